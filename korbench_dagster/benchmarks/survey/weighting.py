"""Runs the SQL steps that screen the participants and weight their responses."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from korbench_dagster.benchmarks.survey.population import Population
from korbench_dagster.benchmarks.survey.questions import Question
from korbench_dagster.benchmarks.survey.responses import Responses
from korbench_dagster.core.files import sql_text

if TYPE_CHECKING:
    import pyarrow as pa

SCREENING = "steps/survey_screening"
WEIGHTING = "steps/survey_weighting"
RULES = ("min_attention_answers", "min_consistency_answers", "max_inconsistent_answers")
_REASONS = {
    "failed_attention": "failed an attention question (check `expected`)",
    "inconsistent": "exceeded `max_inconsistent_answers: {max_inconsistent_answers}`",
    "too_few_checks": (
        "fell short of `min_attention_answers: {min_attention_answers}` or `min_consistency_answers: "
        "{min_consistency_answers}` (set them to 0 for a survey without such questions)"
    ),
}


class Screened(NamedTuple):
    tables: Mapping[str, "pa.Table"]  # questions, responses and screening
    verdicts: Mapping[str, str]  # by participant

    @property
    def kept(self) -> list[str]:
        return [participant for participant, verdict in self.verdicts.items() if verdict == "kept"]


def screen(questions: Mapping[str, Question], responses: Responses, rules: Mapping[str, int]) -> Screened:
    tables = {
        "questions": _table(
            ("question", "kind", "expected", "is_descending"),
            (
                (key, question.kind, question.expected, question.item.extra["agreement"] == "descending")
                for key, question in questions.items()
            ),
        ),
        "responses": _table(
            ("participant", "question", "answer"), ((*key, answer) for key, answer in responses.items())
        ),
    }
    screening = _run(SCREENING, tables, dict(rules))
    verdicts = {row["participant"]: row["verdict"] for row in screening.to_pylist()}
    return Screened({**tables, "screening": screening}, verdicts)


def why_none_is_kept(survey: Screened, rules: Mapping[str, int]) -> str:
    counts = Counter(survey.verdicts.values()).most_common()
    reasons = "; ".join(f"{count} {_REASONS[verdict].format(**rules)}" for verdict, count in counts)
    return f"no participant passes the screening: {reasons}."


def weigh(
    survey: Screened, memberships: Iterable[tuple[str, str, str]], population: Population, strata: str
) -> dict[str, dict[str, Any]]:
    """By question, its distribution and how well that is known."""
    shares = ((variable, *group) for variable, groups in population.items() for group in groups.items())
    tables = {
        **survey.tables,
        "memberships": _table(("participant", "variable", "level"), memberships),
        "population": _table(("variable", "level", "share"), shares),
    }
    return {row["question"]: row for row in _run(WEIGHTING, tables, {"strata": strata}).to_pylist()}


def _table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> "pa.Table":
    import pyarrow as pa

    listed = list(rows)
    return pa.table({name: [row[index] for row in listed] for index, name in enumerate(columns)})


def _run(step: str, tables: Mapping[str, "pa.Table"], parameters: Mapping[str, Any]) -> "pa.Table":
    from korbench_dagster.warehouse.database import run_step

    return run_step(sql_text(step), tables, parameters)
