"""The shared shape of benchmarks built from a user's own files."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import ClassVar, TypeVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings, Listing
from korbench_dagster.benchmarks.choice import ChoiceBenchmark
from korbench_dagster.benchmarks.item_ids import subset_key, subset_named, subset_of_file, with_item_ids
from korbench_dagster.benchmarks.option_lists import OPTION_LINE, option_labels, plain_prompt
from korbench_dagster.benchmarks.split_dataset import FileSettings
from korbench_dagster.benchmarks.templates import filled
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Protocol
from korbench_dagster.readers import TABLE_SUFFIXES, Row, as_text, table_names
from korbench_dagster.readers.splits import examples_by_test_file, own_file_key

LONE_SUBSET = "default"


@dataclass(frozen=True, kw_only=True)
class OwnFileSettings(FileSettings):
    """The base of the settings of `OwnFiles`."""


B = TypeVar("B", bound=BenchmarkSettings)
S = TypeVar("S", bound=OwnFileSettings)


class OwnFolder(Benchmark[B]):
    """How a user's file, or folder of files, becomes subsets and examples."""

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        names = sorted(table_names(listing.names))
        if not names:
            raise KorbenchError(
                f"{listing.location} has no file in {', '.join(TABLE_SUFFIXES)}. Correct `path`."
            )
        first: dict[tuple[str, ...], str] = {}
        for name in names:
            if (other := first.setdefault(own_file_key(name), name)) != name:
                raise KorbenchError(
                    f"Several files could be '{PurePosixPath(other).stem}': {other}, {name}. "
                    "Keep only one in the folder."
                )
        return names

    def read_each(self, files: Mapping[str, Path], items_in: Callable[[Path], Iterable[Item]]) -> list[Item]:
        """The items of every file, with those of development files as examples.

        `items_in` gives each item its own id and its category, or "" for either.
        """
        examples = examples_by_test_file(list(files))
        stems = Counter(map(self.subset_of, examples))
        subsets = {name: self.subset_of(name) for name in examples}
        for name, subset in subsets.items():
            if stems[subset] > 1:  # math/test.csv beside law/test.csv
                subsets[name] = subset_named(PurePosixPath(name).parent.name) or subset
        return self.read_with_examples(files, items_in, examples, subsets)

    def read_with_examples(
        self,
        files: Mapping[str, Path],
        items_in: Callable[[Path], Iterable[Item]],
        examples: Mapping[str, list[str]],
        file_subsets: Mapping[str, str],
    ) -> list[Item]:
        """Both mappings are by the name of a file to score."""
        homes: dict[str, dict[str, None]] = {}  # for a file of examples, the subsets that it serves
        items: list[Item] = []
        for name, partners in examples.items():
            tests = [
                replace(item, subset=item.subset or file_subsets[name]) for item in items_in(files[name])
            ]
            items += tests
            for partner in partners:
                homes.setdefault(partner, {}).update(dict.fromkeys(item.subset for item in tests))
        for name, subsets in homes.items():
            shown = [replace(item, is_example=True) for item in items_in(files[name])]
            # Categories pair examples with questions only where both files have them.
            is_by_category = {subset_key(item.subset) for item in shown} & set(map(subset_key, subsets))
            for item in shown:
                own = (item.subset,) if item.subset and is_by_category else subsets
                items += [replace(item, subset=subset) for subset in own]
        return with_item_ids(items)

    def subset_of(self, file_name: str) -> str:
        """A folder has a subset for each file. A lone file can be renamed or converted, and keep its ids."""
        is_lone = PurePosixPath(self.settings.path or "").suffix == PurePosixPath(file_name).suffix
        return LONE_SUBSET if is_lone else subset_of_file(file_name)


class OwnFiles(OwnFolder[S], ChoiceBenchmark[S]):
    """A subclass needs only a `title` and `read`."""

    settings_type: ClassVar[type[BenchmarkSettings]] = OwnFileSettings

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return option_labels(item, protocol)

    def worded(self, item: Item, protocol: Protocol, wording: int) -> str:
        return self.prompt(item, protocol, wording)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        if self.settings.template is None:
            return plain_prompt(self.standalone(item), protocol, self.labels(item, protocol))
        line = None if self.settings.common("labels") else OPTION_LINE
        return filled(self.settings.template, self.standalone(item), self.labels(item, protocol), line)


def single_value(row: Row, header: str | None) -> str:
    """The text under a header, or "" without one."""
    value = None if header is None else row.under(header)
    if isinstance(value, list | dict | bytes):
        raise row.error(f"'{header}' must hold one text or number, not {as_text(value)[:40]}.")
    return as_text(value)
