"""Questions that are scored against a survey's distribution: KorNAT's social values, and users' own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from korbench_dagster.benchmarks.base import AnyBenchmark, Listing
from korbench_dagster.benchmarks.choice import EMPTY_TEXT, ChoiceBenchmark
from korbench_dagster.benchmarks.item_ids import subset_named, subset_of_file, with_item_ids
from korbench_dagster.benchmarks.kornat import layout, prompts, scale
from korbench_dagster.benchmarks.kornat.distribution import parse_distribution
from korbench_dagster.benchmarks.own_files import OwnFiles, OwnFileSettings
from korbench_dagster.benchmarks.split_dataset import FileSettings
from korbench_dagster.core.files import sql_text
from korbench_dagster.core.records import Item, Protocol, Request, Response, Score
from korbench_dagster.core.settings import require
from korbench_dagster.readers import compose_hangul

METRICS = ("sva", "a_sva", "n_sva")
_ALIASES = {"Answer": ("distribution", "shares", "분포", "응답분포", "정답")}


@dataclass(frozen=True, kw_only=True)
class OpinionSettings(OwnFileSettings):
    language: prompts.Language | None = None  # of the prompt; unset, Korean for a question with Hangul
    instructions: tuple[str, ...] | None = None  # one wording each, in place of the built-in five

    def __post_init__(self) -> None:
        super().__post_init__()
        wordings = [text.strip() for text in self.instructions or ()]
        require(self.instructions != () and all(wordings), "instructions must list texts, none of them empty")
        require(len(set(wordings)) == len(wordings), "instructions must not list one text twice")


S = TypeVar("S", bound=FileSettings)
Own = TypeVar("Own", bound=OpinionSettings)


class Opinions(ChoiceBenchmark[S]):
    """Python reads which option a response picks, and SQL gives that option its values."""

    max_shots = 0  # An example would have to show an opinion as the right one.
    defect_kinds = {"repeated_options": ChoiceBenchmark.defect_kinds["repeated_options"]}  # noqa: RUF012
    scoring_sql = "opinion_scores"
    wordings = prompts.WORDINGS

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("generate", "label", "option_text")

    def headline_metric(self, items: Sequence[Item], protocol: Protocol) -> str:
        return "sva"

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return prompts.numbers(item)

    def uncued(self, item: Item, wording: int) -> str:
        return self.prompt(item, "generate", wording).rpartition("\n")[0]

    def score(self, item: Item, request: Request, response: Response, protocol: Protocol) -> Score:
        # NaN, so that a value which the SQL has not filled in can never pass for a score.
        return replace(
            super().score(item, request, response, protocol), values=dict.fromkeys(METRICS, math.nan)
        )

    def values_from_sql(self, scores: Any, items: Any) -> Any:
        from korbench_dagster.warehouse.database import run_step

        table = run_step(sql_text(f"steps/{self.scoring_sql}"), {"answers": scores, "items": items})
        # A fixed order keeps the file, and so the version, the same for the same values.
        order = [(column, "ascending") for column in ("item_id", "variant", "metric")]
        return table.select(scores.column_names).cast(scores.schema).sort_by(order)


class KornatSocial(Opinions[FileSettings]):
    settings_type = FileSettings
    title = "KorNAT social values"
    licence = "CC BY-NC 2.0"
    source = layout.SOURCE
    published_total = 4000
    defect_kinds = {**Opinions.defect_kinds, **EMPTY_TEXT}  # noqa: RUF012

    def select_files(self, listing: Listing) -> list[str]:
        return layout.published_file(listing, "social-values")

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        items = [
            item
            for path in files.values()
            for item in _items_in(path, "social_values", self, allow_gaps=True)
        ]
        return with_item_ids([replace(item, extra={**item.extra, "is_kornat": True}) for item in items])

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        return prompts.kornat_prompt(item, wording, labels=self.labels(item, protocol))


class OwnOpinions(Opinions[Own], OwnFiles[Own]):
    """Opinions in any language, with the user's own instructions and template if they give them."""

    def __init__(self, name: str, settings: Own) -> None:
        super().__init__(name, settings)
        if settings.instructions or settings.template:
            self.wordings = len(settings.instructions or ()) or 1

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        settings = self.settings
        instruction = compose_hangul(settings.instructions[wording]) if settings.instructions else None
        if settings.template:
            return "\n".join(filter(None, [instruction, super().prompt(item, protocol, wording)]))
        language = settings.language or prompts.language_of(item.question, *item.choices)
        return prompts.kornat_prompt(item, wording, language, instruction, self.labels(item, protocol))


class OpinionSet(OwnOpinions[OpinionSettings]):
    settings_type = OpinionSettings
    title = "Opinions"

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, lambda path: _items_in(path, "", self))

    def subset_of(self, file_name: str) -> str:
        return subset_of_file(file_name)


def _items_in(
    path: Path, default_subset: str, benchmark: AnyBenchmark, *, allow_gaps: bool = False
) -> Iterator[Item]:
    rows = layout.labelled_rows(path, scale.POINTS, _ALIASES, benchmark.settings)
    # A last option that is never there is no gap: the scale is another one.
    allow_gaps = allow_gaps and any(row.text(layout.LETTERS[-1]).strip() for row in rows)
    for row in rows:
        question, choices = layout.texts_of(row, scale.POINTS, allow_gaps=allow_gaps)
        try:
            distribution = parse_distribution(row.get("Answer"), choices)
        except ValueError as error:
            raise row.error(
                f"'Answer' is {row.text('Answer')[:300]}, which is no distribution: {error}. Write the five "
                'shares as [0.1, 0.2, 0.3, 0.25, 0.15], or as {"A": 10, "B": 20, ...} in percent.'
            ) from None
        item = Item(
            item_id=layout.cell(row, "id").strip(),
            subset=subset_named(layout.cell(row, "Category")) or default_subset,
            question=question,
            choices=choices,
            distribution=distribution,
            extra={"agreement": scale.direction_of(row, choices)},
        )
        yield benchmark.annotated(item, row)
