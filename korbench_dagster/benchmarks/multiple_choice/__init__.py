"""A user's own multiple-choice questions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from korbench_dagster.benchmarks.item_ids import subset_named
from korbench_dagster.benchmarks.multiple_choice.columns import Columns, read_exam
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat, read_gold
from korbench_dagster.benchmarks.multiple_choice.options import read_inline_options, read_options
from korbench_dagster.benchmarks.own_files import OwnFiles, OwnFileSettings, single_value
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item


@dataclass(frozen=True, kw_only=True)
class MultipleChoiceSettings(OwnFileSettings):
    columns: Columns = field(default_factory=Columns)
    gold_format: GoldFormat = "auto"


class MultipleChoice(OwnFiles[MultipleChoiceSettings]):
    settings_type = MultipleChoiceSettings
    title = "Multiple choice"

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        table, layout = read_exam(path, self.settings.columns, self.settings)
        if not table.rows:
            raise KorbenchError(f"{path} has a header but no questions. Add rows below it.")
        for row in table.rows:
            question, passage = single_value(row, layout.question), single_value(row, layout.passage)
            if not question.strip():
                raise row.error(
                    f"the question in '{layout.question}' is empty. Fill it in, or remove the row."
                )
            if layout.choices:
                choices = read_options(row, layout.choices)
            else:
                question, choices = read_inline_options(row, question)
            written = single_value(row, layout.answer)
            item = Item(
                item_id=single_value(row, layout.id).strip(),
                subset=subset_named(single_value(row, layout.category)),
                question=question,
                passage=passage if passage.strip() else None,
                choices=choices,
                gold=read_gold(row, written, choices, self.settings.gold_format, layout.counts_from_zero),
            )
            yield self.annotated(item, row)
