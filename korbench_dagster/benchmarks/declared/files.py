"""Finding the files that a declaration's source names, on the Hub or in a copy."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.declared.declaration import Source, listed
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import column_key, table_names
from korbench_dagster.readers.splits import CARD, file_by_name, files_in_card


def example_files(source: Source, names: Iterable[str]) -> list[str]:
    return _matching(listed(source.examples), sorted(names))


def declared_files(source: Source, listing: Listing, title: str) -> list[str]:
    tables = sorted(table_names(listing.names))
    examples = example_files(source, tables)
    if source.examples and not examples and not listing.is_local:
        raise KorbenchError(
            f"{listing.location} has no {listed(source.examples)[0]}. Correct `source.examples`."
        )
    others = [name for name in tables if name not in examples]
    tests = _matching(listed(source.files), others)
    # A copy may have been renamed, but a download that lacks the file is another dataset.
    if not tests and (listing.is_local or not source.files):
        tests = _of_split(source, listing, others) or (
            others if len(others) == 1 and listing.is_local else []
        )
    if not tests:
        wanted = " or ".join(listed(source.files)) or f"file of the split '{source.split}'"
        fix = "`path`, or name the file in it" if listing.is_local else "`source.files` or `revision`"
        found = ", ".join(tables[:20]) or "none"
        raise KorbenchError(
            f"{listing.location} has no {wanted} for {title}. Tables found: {found}. Correct {fix}."
        )
    first: dict[str, str] = {}
    for name in tests:
        if (other := first.setdefault(name.rpartition(".")[0], name)) != name:
            raise KorbenchError(f"{other} and {name} could be the same rows of {title}. Keep one.")
    return tests + examples


def _matching(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """By the whole path. Failing that, a copy may lie in another folder, or be in another format."""
    found: dict[str, None] = {}
    for pattern in patterns:
        stem = column_key(PurePosixPath(pattern).stem)
        alike = [
            name
            for name in names
            if stem.strip("*") and fnmatchcase(column_key(PurePosixPath(name).stem), stem)
        ]
        exact = [name for name in names if fnmatchcase(name, pattern)]
        if not exact and len(alike) > 1 and not set(pattern) & set("*?["):
            raise KorbenchError(f"Several files could be {pattern}: {', '.join(alike)}. Keep one.")
        found |= dict.fromkeys(exact or alike)
    return list(found)


def _of_split(source: Source, listing: Listing, names: Sequence[str]) -> list[str]:
    described = files_in_card(listing.fetch(CARD), names) if CARD in listing.names else []
    files = [
        file
        for file in described or map(file_by_name, names)
        if file.split == source.split and source.config in (None, file.config) and file.name in names
    ]
    return list(dict.fromkeys(file.name for file in files))
