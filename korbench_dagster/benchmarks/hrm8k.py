"""HRM8K: maths problems in Korean, from school level to olympiads."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from korbench_dagster.benchmarks.base import BenchmarkSettings, HubSource, Listing
from korbench_dagster.benchmarks.item_ids import with_item_ids
from korbench_dagster.benchmarks.open_questions import OpenQuestions
from korbench_dagster.benchmarks.split_dataset import complete_rows
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item, Request
from korbench_dagster.readers import ReadOptions, column_key, table_names
from korbench_dagster.readers.splits import SplitFile, file_by_name
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.maths.options import listed_options, mended
from korbench_dagster.scorers.maths.scorer import Hrm8kScorer

_ROWS = {"gsm8k": 1319, "math": 2885, "omni_math": 1909, "mmmlu": 470, "ksm": 1428}
_SYSTEM_PROMPT = (
    "Solve the given question.\n"
    r"After solving the problem, state your final answer in the following format: $\boxed{N}$."
)
_BAD_GOLDS = {f"ksm/{row}" for row in (3, 109, 201, 1254, 1262, 1427)}


@dataclass(frozen=True, kw_only=True)
class Hrm8kSettings(BenchmarkSettings, ReadOptions):
    pass


class Hrm8k(OpenQuestions[Hrm8kSettings]):
    settings_type = Hrm8kSettings
    title = "HRM8K"
    licence = "MIT"
    source = HubSource("HAERAE-HUB/HRM8K", "c360cabf8d733a82455565358b3dc965aab9ba8d", branch="main")
    licence = "MIT"
    published_rows = _ROWS
    headline_subset = "macro"
    defect_kinds = {  # noqa: RUF012
        "bad_gold": "No item's answer is known to be wrong or unusable.",
        "date_for_fraction": "No option is a fraction that a spreadsheet turned into a date.",
    }

    def __init__(self, name: str, settings: Hrm8kSettings) -> None:
        if settings.subsets:
            settings = replace(settings, subsets=tuple(_subset(own) or own for own in settings.subsets))
        super().__init__(name, settings)

    def select_files(self, listing: Listing) -> list[str]:
        files = [file for file in _located(table_names(listing.names)) if self.wants(file.config)]
        if not files:
            wanted = ", ".join(self.settings.subsets or _ROWS)
            raise KorbenchError(
                f"{listing.location} has no file named after a subset of HRM8K ({wanted}), such as "
                "GSM8K.csv. Correct `path`, or rename the file."
            )
        for subset in _ROWS:
            copies = sorted({file.unsharded_name for file in files if file.config == subset})
            if len(copies) > 1:
                raise KorbenchError(f"Several files could be '{subset}': {', '.join(copies)}. Keep one.")
        return [file.name for file in files]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return with_item_ids(
            [item for file in _located(files) for item in self._items(files[file.name], file)]
        )

    def _items(self, path: Path, file: SplitFile) -> Iterator[Item]:
        for row in complete_rows(path, ("question", "answer"), self.settings):
            question, gold = row.text("question"), re.sub(r"^(-?\d+)\.0$", r"\1", row.text("answer").strip())
            if self.settings.path and not (question.strip() and gold):
                raise row.error("the question or the answer is empty. Fill it in, or remove the row.")
            item = Item(item_id="", subset=file.config, question=question, gold_text=gold)
            yield self.annotated(item, row)

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        # The bad golds are known by their rows, which mean something else in part of a file.
        is_whole = sum(item.subset == "ksm" for item in items) == _ROWS["ksm"]
        for item in items:
            if is_whole and item.item_id in _BAD_GOLDS:
                yield Defect(item.item_id, "bad_gold", "The published answer is wrong or unusable.")
            for option in listed_options(item.question):
                if mended(option) != option:
                    reason = f"The option {option} stands for {mended(option)}."
                    yield Defect(item.item_id, "date_for_fraction", reason)
                    break

    def request(self, item: Item) -> Request:
        return Request(
            item_id=item.item_id,
            prompt=item.question,
            system_prompt=_SYSTEM_PROMPT,
            max_tokens=2048,
            plain_format="문제: {prompt}\n답변:",
            plain_stop=("\n문제:",),
        )

    @property
    def scorer(self) -> Scorer:
        return Hrm8kScorer()


def _subset(spelling: str) -> str | None:
    """The Hub's files are called `gsm8k_test.csv` and `omni-math_do_test.csv`."""
    return {column_key(subset): subset for subset in _ROWS}.get(column_key(spelling).removesuffix("do"))


def _located(names: Iterable[str]) -> list[SplitFile]:
    files = [file for file in map(file_by_name, sorted(names)) if file.split in ("", "test")]
    return [
        file._replace(config=subset) for subset in _ROWS for file in files if _subset(file.config) == subset
    ]
