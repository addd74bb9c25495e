"""KorNAT's common knowledge: four-option questions from the Korean school curriculum."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.choice import EMPTY_TEXT, ChoiceBenchmark
from korbench_dagster.benchmarks.item_ids import subset_named, with_item_ids
from korbench_dagster.benchmarks.kornat import layout, prompts
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat, read_gold
from korbench_dagster.benchmarks.split_dataset import FileSettings
from korbench_dagster.core.records import Item, Protocol
from korbench_dagster.readers import Row, column_key

_OPTIONS = 4
_ALIASES = {"Answer": ("정답",), "Subcategory": ("과목", "소분류"), "Type": ("유형",)}
_SUBJECTS = {
    *("korean", "socialstudies", "koreanhistory", "commonsense", "mathematics", "math", "science", "english"),
    *("국어", "사회", "한국사", "상식", "일반상식", "수학", "과학", "영어"),
}


@dataclass(frozen=True, kw_only=True)
class KnowledgeSettings(FileSettings):
    gold_format: GoldFormat = "auto"  # for a copy whose answers are not letters


class KornatKnowledge(ChoiceBenchmark[KnowledgeSettings]):
    settings_type = KnowledgeSettings
    title = "KorNAT common knowledge"
    licence = "CC BY-NC 2.0"
    source = layout.SOURCE
    published_total = 6007
    defect_kinds = {**ChoiceBenchmark.defect_kinds, **EMPTY_TEXT}  # noqa: RUF012
    wordings = prompts.WORDINGS

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("generate", "label", "option_text")

    def select_files(self, listing: Listing) -> list[str]:
        return layout.published_file(listing, "common-knowledge")

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return with_item_ids([item for path in files.values() for item in self._items_in(path)])

    def _items_in(self, path: Path) -> Iterator[Item]:
        rows = layout.labelled_rows(path, _OPTIONS, _ALIASES, self.settings)
        subject, other = sorted(("Subcategory", "Category"), key=lambda c: _likeness(rows, c), reverse=True)
        # A column that only repeats the name of the dataset groups nothing.
        grouping = ("Type", other) if len({layout.cell(row, other) for row in rows}) > 1 else ("Type",)
        spellings: dict[tuple[str, str], str] = {}

        def named(row: Row, column: str) -> str:
            """As first spelt, so that a stray capital or space makes no group of its own."""
            name = " ".join(layout.cell(row, column).split())
            return spellings.setdefault((column, column_key(name)), name)

        for row in rows:
            question, choices = layout.texts_of(row, _OPTIONS, allow_gaps=True)
            groups = {column.lower(): named(row, column) for column in grouping}
            item = Item(
                item_id=layout.cell(row, "id").strip(),
                subset=subset_named(named(row, subject)) or "common_knowledge",
                question=question,
                choices=choices,
                gold=self._gold(row, choices),
                groups={prefix: name for prefix, name in groups.items() if name},
            )
            yield self.annotated(item, row)

    def _gold(self, row: Row, choices: Sequence[str]) -> int:
        written, form = layout.cell(row, "Answer"), self.settings.gold_format
        # A letter is a label, even where the options are themselves letters.
        is_letter = written.strip().upper() in tuple(layout.LETTERS)
        return read_gold(row, written, choices, "label" if is_letter and form == "auto" else form, False)

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return prompts.numbers(item)

    def uncued(self, item: Item, wording: int) -> str:
        return self.prompt(item, "generate", wording).rpartition("\n")[0]

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        return prompts.kornat_prompt(item, wording, labels=self.labels(item, protocol))


def _likeness(rows: Sequence[Row], column: str) -> tuple[int, bool]:
    """How much a column looks like the one with the subjects, which the dataset's card does not name."""
    names = [column_key(layout.cell(row, column)) for row in rows]
    return sum(name in _SUBJECTS for name in names), any(names)
