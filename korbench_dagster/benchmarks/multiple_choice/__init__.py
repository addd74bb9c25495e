"""A user's own multiple-choice questions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from korbench_dagster.benchmarks.item_ids import subset_named as subset_named
from korbench_dagster.benchmarks.multiple_choice.columns import Columns, questions_in, read_exam
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat, read_gold
from korbench_dagster.benchmarks.multiple_choice.options import read_inline_options, read_options
from korbench_dagster.benchmarks.own_files import OwnFiles, OwnFileSettings, single_value
from korbench_dagster.core.errors import KorbenchError as KorbenchError
from korbench_dagster.core.records import Item


@dataclass(frozen=True, kw_only=True)
class MultipleChoiceSettings(OwnFileSettings):
    columns: Columns = field(default_factory=Columns)
    gold_format: GoldFormat = "auto"


class MultipleChoice(OwnFiles[MultipleChoiceSettings]):
    settings_type = MultipleChoiceSettings
    title = "Multiple choice"
    reads_drafts_as = "multiple_choice"

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        table, layout = read_exam(path, self.settings.columns, self.settings)
        gold_format = "label" if self.draft else self.settings.gold_format
        for row, item in questions_in(table, layout):
            if layout.choices:
                question, choices = item.question, read_options(row, layout.choices)
            else:
                question, choices = read_inline_options(row, item.question)
            written = single_value(row, layout.answer)
            gold = read_gold(row, written, choices, gold_format, layout.counts_from_zero)
            yield self.annotated(replace(item, question=question, choices=choices, gold=gold), row)
