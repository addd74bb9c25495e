"""An opinion benchmark built from a survey's raw responses, by KorNAT's screening and weighting."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.item_ids import with_item_ids
from korbench_dagster.benchmarks.kornat.opinions import OpinionSettings, OwnOpinions
from korbench_dagster.benchmarks.survey import weighting
from korbench_dagster.benchmarks.survey.folder import locate, passed_over
from korbench_dagster.benchmarks.survey.population import read_participants, read_population, strata_of
from korbench_dagster.benchmarks.survey.questions import Question, read_questions
from korbench_dagster.benchmarks.survey.responses import DRAFTED_ID, Responses, drafted_id, read_responses
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.core.settings import require

_DRAFT_DEFECTS = {
    "unsurveyed": "Every question that the draft gives has responses.",
    "retired_question": "Every response is to a question that the draft still gives.",
    "idle_screening": "The consistency questions are enough for a participant to fail them.",
}
_UNREAD = (
    "{} is not read. If it holds answers, put it in responses/ with all the others, or else move it away."
)


@dataclass(frozen=True, kw_only=True)
class SurveySettings(OpinionSettings):
    strata: str | None = None  # the population variable within whose groups the questions were handed out
    min_attention_answers: int = 1
    min_consistency_answers: int = 3
    max_inconsistent_answers: int = 2
    max_error_bound: float = 0.1  # a question beyond it is reported, and kept

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in weighting.RULES:
            require(0 <= getattr(self, name) <= 1_000_000, f"{name} must be from 0 to 1000000")
        require(0 < self.max_error_bound <= 1, "max_error_bound must be a fraction above 0, such as 0.1")


class Survey(OwnOpinions[SurveySettings]):
    settings_type = SurveySettings
    title = "Survey"
    reads_drafts_as = "survey"
    draft_file = "questions.parquet"
    draft_replaces_path = False
    defect_kinds = {  # noqa: RUF012
        **OwnOpinions.defect_kinds,
        "wide_error_bound": "Every question's shares are known to within max_error_bound.",
        "unheard_groups": "Every group of the population answered every question.",
        "unread_file": "Every file whose name suggests answers is read.",
    }

    def __init__(self, name: str, settings: SurveySettings) -> None:
        super().__init__(name, settings)
        self._left_out: list[Defect] = []  # by the last `read`. They are about no item that it gave.
        if self.draft:
            self.defect_kinds = {**self.defect_kinds, **_DRAFT_DEFECTS}  # type: ignore[misc]

    def select_files(self, listing: Listing) -> list[str]:
        located = locate(listing.names, listing.location, self.draft)
        return [*(name for names in located.values() for name in names), *passed_over(listing.names, located)]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        settings = self.settings
        drafted = {"questions": [self.draft_file]} if self.draft else {}
        own = [name for name in files if name not in drafted.get("questions", ())]
        located = locate(own, str(settings.path), self.draft) | drafted
        paths = {role: [files[name] for name in names] for role, names in located.items()}
        questions = read_questions(paths["questions"][0], settings.language, settings)
        population = read_population(paths["population"][0], settings)
        strata = strata_of(population, settings.strata, paths["population"][0])
        participants = read_participants(paths.get("participants", paths["responses"]), population, settings)
        responses, retired = read_responses(
            paths["responses"], questions, participants, settings, is_drafted=bool(self.draft)
        )

        rules = {name: getattr(settings, name) for name in weighting.RULES}
        survey = weighting.screen(questions, responses, rules)
        if not survey.kept:
            raise KorbenchError(f"{paths['responses'][0]}: {weighting.why_none_is_kept(survey, rules)}")
        results = weighting.weigh(survey, participants.memberships(survey.kept), population, strata)
        opinions = [question for question in questions.values() if question.kind == "opinion"]
        self._left_out = [
            Defect(name, "unread_file", _UNREAD.format(name)) for name in passed_over(own, located)
        ]
        if self.draft:  # It goes on changing after its forms went out.
            self._left_out += _left_out([q.item for q in opinions if q.item.item_id not in results], retired)
            self._left_out += _idle_screening(questions, responses, settings.max_inconsistent_answers)
            opinions = [q for q in opinions if q.item.item_id in results] or opinions
        return with_item_ids([self.annotated(_item(q, results.get(q.item.item_id)), q.row) for q in opinions])

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        yield from super().defects(items)
        yield from self._left_out
        for item in items:
            bound, count, unheard = (
                item.extra[key] for key in ("error_bound", "n_responses", "unheard_groups")
            )
            if bound > self.settings.max_error_bound:
                reason = f"With {count} responses, a share may be off by {bound:.3f}."
                yield Defect(item.item_id, "wide_error_bound", reason)
            if unheard:
                reason = f"Nobody answered from {', '.join(unheard)}. The shares describe the other groups."
                yield Defect(item.item_id, "unheard_groups", reason)


def _left_out(unsurveyed: Sequence[Item], retired: Mapping[str, int]) -> list[Defect]:
    return [
        Defect(item.item_id, "unsurveyed", f"It is left out until people have answered it: {item.question}")
        for item in with_item_ids(unsurveyed)
    ] + [
        Defect(
            key if DRAFTED_ID.fullmatch(key) else drafted_id("opinion", key),
            "retired_question",
            f"{count} responses are not used, since the draft has no question '{key}'.",
        )
        for key, count in retired.items()
    ]


def _idle_screening(
    questions: Mapping[str, Question], responses: Responses, allowed: int
) -> Iterator[Defect]:
    counts = Counter(participant for participant, key in responses if questions[key].kind == "consistency")
    most = max(counts.values(), default=0)
    departures = 2 * most // 3  # at most: with three sides, a third of the answers are on the usual one
    if 0 < departures <= allowed:
        yield Defect(
            "consistency",
            "idle_screening",
            f"Nobody can fail {most} consistency questions. "
            f"Set max_inconsistent_answers to {departures - 1}.",
        )


def _item(question: Question, result: Mapping[str, Any] | None) -> Item:
    if result is None:
        raise question.row.error(
            f"no participant who passed the screening answered '{question.item.item_id}'. "
            "Add responses, or remove the question together with its responses."
        )
    details = {key: value for key, value in result.items() if key not in ("question", "distribution")}
    return replace(
        question.item, distribution=tuple(result["distribution"]), extra={**question.item.extra, **details}
    )
