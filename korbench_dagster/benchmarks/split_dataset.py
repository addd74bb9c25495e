"""The shared shape of Hub datasets with a config for each subset: a subclass turns a row into an item."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import ClassVar

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.choice import EMPTY_TEXT, ChoiceBenchmark, ChoiceSettings
from korbench_dagster.benchmarks.item_ids import subset_named, with_item_ids
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Defect, Item, Protocol, Request
from korbench_dagster.core.settings import require
from korbench_dagster.readers import ReadOptions, Row, column_key, read_table, table_names
from korbench_dagster.readers.splits import CARD, SplitFile, file_by_name, files_in_card

_REPEATS = "repeats_example"


@dataclass(frozen=True, kw_only=True)
class FileSettings(ChoiceSettings, ReadOptions):
    """A choice benchmark's settings, with those for reading its files."""


class SplitDataset(ChoiceBenchmark[FileSettings]):
    settings_type = FileSettings
    defect_kinds = {  # noqa: RUF012
        **ChoiceBenchmark.defect_kinds,
        **EMPTY_TEXT,
        _REPEATS: "No scored item is also a few-shot example.",
    }
    subset_names: ClassVar[Collection[str]]
    other_spellings: ClassVar[Mapping[str, str]] = {}  # beyond case and punctuation, which never matter
    test_split: ClassVar[str] = "test"
    example_split: ClassVar[str | None] = None
    file_example: ClassVar[str]  # for messages

    def __init__(self, name: str, settings: FileSettings) -> None:
        if settings.subsets:
            settings = replace(settings, subsets=tuple(map(self.subset_for, settings.subsets)))
        for subset in () if settings.path else settings.subsets or ():
            known = subset in self.subset_names
            require(known, f"subsets has the unknown name '{subset}'. {suggest(subset, self.subset_names)}")
        super().__init__(name, settings)

    @abstractmethod
    def items_in(self, path: Path, file: SplitFile) -> Iterator[Item]:
        """The file's items, each with the source's own id or "". `file.config` may be only a guess."""

    def subset_for(self, spelling: str) -> str:
        known = {**{name: name for name in self.subset_names}, **self.other_spellings}
        key = column_key(spelling)
        return next((known[name] for name in known if column_key(name) == key), subset_named(spelling))

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        card = listing.fetch(CARD) if CARD in listing.names else None
        files = self._locate(listing.names, card, card_is_complete=not listing.is_local)
        # Where a file's name does not tell its subset, only its rows can.
        chosen = [file for file in files if file.config not in self.subset_names or self.wants(file.config)]
        if not any(file.split == self.test_split for file in chosen):
            found = (
                ", ".join(sorted({file.config for file in files if file.split == self.test_split})) or "none"
            )
            wanted = f" for {', '.join(self.settings.subsets)}" if self.settings.subsets else ""
            raise KorbenchError(
                f"{listing.location} has no {self.title} test file{wanted}, such as {self.file_example}. "
                f"Subsets found: {found}. Correct `path` or `subsets`."
            )
        return [file.name for file in chosen] + ([CARD] if card else [])

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        if len(files) == 1:  # a file that `path` names is scored, whatever it is called
            located = [self._renamed(file_by_name(name))._replace(split=self.test_split) for name in files]
        else:
            located = self._locate(files, files.get(CARD), card_is_complete=False)
        items = [
            replace(item, is_example=file.split != self.test_split)
            for file in located
            for item in self.items_in(files[file.name], file)
        ]
        return with_item_ids(list(_with_repeats_marked(items)))

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        if shots == 0 or self.settings.fewshot == "per_item":
            return super().requests(items, pool, shots, protocol)
        requests = []
        for repeated, run in groupby(items, key=lambda item: item if _REPEATS in item.extra else None):
            rows = _with_stand_in(pool, repeated, shots) if repeated else pool
            requests += super().requests(list(run), rows, shots, protocol)
        return requests

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        yield from super().defects(items)
        for item in items:
            if _REPEATS in item.extra:
                yield Defect(item.item_id, _REPEATS, "The same question is among the few-shot examples.")

    def split_by_name(self, file: SplitFile) -> str:
        """The split of a file that no card describes."""
        return file.split or (self.test_split if file.config in self.subset_names else "")

    def _renamed(self, file: SplitFile) -> SplitFile:
        return file._replace(config=self.subset_for(file.config))

    def _locate(
        self, names: Collection[str], card: Path | None, *, card_is_complete: bool
    ) -> list[SplitFile]:
        splits = (self.test_split, self.example_split)
        described = [self._renamed(file) for file in files_in_card(card, names)] if card else []
        files = [file for file in described if file.split in splits and file.name in names]
        if described and card_is_complete:
            for file in described:
                if file.split in splits and file.name not in names and self.wants(file.config):
                    raise KorbenchError(
                        f"The card of {self.title} names {file.name}, which is absent. Set `revision`."
                    )
        else:
            rest = sorted(set(table_names(names)) - {file.name for file in described})
            guesses = [self._renamed(file_by_name(name)) for name in rest]
            guesses = [file._replace(split=self.split_by_name(file)) for file in guesses]
            taken = {(file.config, file.split) for file in files}
            guesses = [file for file in guesses if file.split in splits and file[:2] not in taken]
            self.refuse_copies(guesses)
            files += guesses
        return sorted(files, key=lambda file: file[:2])

    def refuse_copies(self, files: Iterable[SplitFile]) -> None:
        """The same split in two formats or folders would be counted twice."""
        for (config, split), same in groupby(sorted(files), key=lambda file: file[:2]):
            names = sorted({file.unsharded_name for file in same})
            if len(names) > 1:
                raise KorbenchError(
                    f"Several files could be the {split} rows of '{config}': {', '.join(names)}. Keep one."
                )


def _content(item: Item) -> tuple[object, ...]:
    return item.subset, item.passage, item.question, item.choices


def _with_repeats_marked(items: Sequence[Item]) -> Iterator[Item]:
    examples = {_content(item) for item in items if item.is_example}
    for item in items:
        repeats = not item.is_example and _content(item) in examples
        yield replace(item, extra={**item.extra, _REPEATS: True}) if repeats else item


def _with_stand_in(pool: Sequence[Item], item: Item, shots: int) -> list[Item]:
    """The examples for a test row that is one of them. Where too few are left, test rows fill the gap."""
    others = [row for row in pool if row.subset == item.subset and _content(row) != _content(item)]
    examples = [row for row in others if row.is_example]
    tests = [replace(row, is_example=True) for row in others if not row.is_example]
    return examples + tests[: max(shots - len(examples), 0)]


def complete_rows(path: Path, columns: Sequence[str], options: ReadOptions) -> list[Row]:
    """The rows of a file, each of which must have a value in all these columns."""
    rows = read_table(path, required=columns, options=options).rows
    if not rows:
        raise KorbenchError(f"{path} has a header but no rows. Copy the file again.")
    for row in rows:
        for column in columns:
            if row.get(column) is None:
                raise row.error(f"'{column}' is missing or null. Fill it in, or remove the row.")
    return rows


def numbered_gold(row: Row, column: str, *, first: int, count: int) -> int:
    """The index of the option that a dataset names by its number, counted from `first`."""
    numbers = [str(first + index) for index in range(count)]
    written = row.text(column).strip().removesuffix(".0")
    if written not in numbers:
        raise row.error(f"'{column}' is {written[:40]!r}, but must be one of {', '.join(numbers)}.")
    return numbers.index(written)
