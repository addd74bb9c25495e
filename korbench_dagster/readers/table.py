"""Tables and rows, whose columns are found however their names are spelt."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError

_IGNORED = re.compile(r"[\s_\-\u200b-\u200d\ufeff]+")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What is left of a name without case, spacing, underscores, hyphens and Unicode form."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True)
class Unreadable:
    """A cell with no trustworthy value. It is an error only in a column that is used."""

    reason: str


class Schema:
    """The columns that a caller expects, and their other spellings."""

    def __init__(self, required: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> None:
        self.required = required
        self.aliases = aliases
        self._names = {column_key(other): name for name, others in aliases.items() for other in others}
        self._names |= {column_key(name): name for name in (*aliases, *required)}

    def name_of(self, header: str) -> str:
        return self._names.get(column_key(header), header)

    def key_of(self, header: str) -> str:
        return column_key(self.name_of(header))

    def known(self, headers: Iterable[str]) -> set[str]:
        return {self._names[key] for key in map(column_key, headers) if key in self._names}

    def missing(self, headers: Iterable[str]) -> list[str]:
        known = self.known(headers)
        return [name for name in self.required if name not in known]


class Header:
    """Where each column of a file is."""

    def __init__(self, path: Path, names: Sequence[str], schema: Schema, unit: str) -> None:
        self.path = path
        self.names = names
        self.schema = schema
        self.unit = unit  # what `Row.line` counts
        self._by_meaning: dict[str, list[int]] = {}
        self._by_spelling: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name:
                self._by_meaning.setdefault(schema.key_of(name), []).append(position)
                self._by_spelling.setdefault(column_key(name), []).append(position)

    def positions(self, column: str) -> Sequence[int]:
        return self._by_meaning.get(self.schema.key_of(column), ())

    def positions_spelt(self, header: str) -> Sequence[int]:
        return self._by_spelling.get(column_key(header), ())


@dataclass(frozen=True, slots=True)
class Row:
    """One record. Columns are named as forgivingly as in `read_table`."""

    line: int  # from 1: the line where it starts, its sheet row, or its record number
    _header: Header
    _cells: Sequence[Any]

    def has(self, column: str) -> bool:
        """Whether this row has the column, even if the cell is empty or null."""
        return bool(self._header.positions(column))

    def get(self, column: str) -> Any:
        """Text from CSV and XLSX, any value from JSON and Parquet, or None if there is no such column."""
        return self._value(column, self._header.positions(column))

    def under(self, header: str) -> Any:
        """Like `get`, for one of `Table.headers`: aliases play no part."""
        return self._value(header, self._header.positions_spelt(header))

    def _value(self, column: str, positions: Sequence[int]) -> Any:
        if not positions:
            return None
        if len(positions) > 1:
            names = " and ".join(f"'{self._header.names[position]}'" for position in positions)
            raise self.error(f"the columns {names} could each be '{column}'. Rename or remove one.")
        value = self._cells[positions[0]] if positions[0] < len(self._cells) else ""
        if isinstance(value, Unreadable):
            raise self.error(value.reason)
        return value

    def text(self, column: str) -> str:
        """The cell as untrimmed text: "" if it is absent or null, and JSON if it is a list or an object."""
        return as_text(self.get(column))

    def error(self, message: str) -> KorbenchError:
        """An error to raise, which names this row's file and place."""
        return KorbenchError(f"{self._header.path}, {self._header.unit} {self.line}: {message}")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]  # in file order; an expected column has the caller's name for it
    rows: list[Row]  # without empty ones
    headers: tuple[str, ...] = ()  # the same columns as the file spells them


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def build_table(path: Path, headers: Iterable[str], rows: list[Row], schema: Schema) -> Table:
    named = tuple(header for header in headers if header)
    return Table(path, tuple(map(schema.name_of, named)), rows, named)


def missing_columns(place: str, headers: Sequence[str], schema: Schema) -> str:
    """The start of a message about required columns that are not among `headers`."""
    wanted = [
        f"'{name}'" + (f" (or {', '.join(schema.aliases[name])})" if schema.aliases.get(name) else "")
        for name in schema.missing(headers)
    ]
    found = ", ".join(repr(header[:40]) for header in headers[:30] if header) or "none"
    return f"{place}: there is no column {' and no column '.join(wanted)}. Columns found: {found}."


class MissingColumnsError(KorbenchError):
    """A caller that has a setting for column names can add it to the message."""
