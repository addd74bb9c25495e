"""Finding the header and the rows in a grid of cells, from delimited text or a sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.table import (
    Header,
    MissingColumnsError,
    Row,
    Schema,
    Table,
    Unreadable,
    build_table,
    missing_columns,
)
from korbench_dagster.readers.text import compose_hangul

Content = str | Unreadable


class Line(NamedTuple):
    number: int
    cells: list[Content]

    @property
    def names(self) -> list[str]:
        return [compose_hangul(cell.strip()) if isinstance(cell, str) else "" for cell in self.cells]


def filled_width(cells: Sequence[Content]) -> int:
    """The number of cells up to the last one that holds anything."""
    for position in range(len(cells), 0, -1):
        cell = cells[position - 1]
        if not isinstance(cell, str) or cell.strip():
            return position
    return 0


def find_header(lines: Sequence[Line], schema: Schema, header_row: int | None) -> Line | None:
    """The likeliest header, which may still lack required columns."""
    if header_row is not None:
        return next((line for line in lines if line.number == header_row), None)
    head = lines[: limits.HEADER_SEARCH_ROWS]
    if schema.required and any(schema.known(line.names) for line in head):
        return max(head, key=lambda line: header_fit(line, schema))
    # With nothing required, a later row that happens to hold more known names must not win.
    recognised = (line for line in head if len(schema.known(line.names)) > 1)
    wide = (line for line in head if sum(map(bool, line.names)) > 1)
    return next(recognised, None) or next(wide, None) or next(iter(head), None)


def header_fit(line: Line, schema: Schema) -> tuple[int, int, bool]:
    names = line.names
    return -len(schema.missing(names)), len(schema.known(names)), sum(map(bool, names)) > 1


def grid_table(
    path: Path, lines: Sequence[Line], schema: Schema, header_row: int | None, *, unit: str, verbatim: bool
) -> Table:
    """`lines` are those that are not empty, and `unit` is what their numbers count."""
    if not lines:
        raise KorbenchError(f"{path} is empty. It needs a header and at least one row.")
    top = find_header(lines, schema, header_row)
    if top is None:
        raise KorbenchError(f"{path}, {unit} {header_row}: there is no header here. Correct `header_row`.")
    names = top.names
    if schema.missing(names):
        problem = missing_columns(f"{path}, {unit} {top.number}", names, schema)
        raise MissingColumnsError(
            f"{problem} Rename the columns or, if this is not the header, set `header_row`."
        )
    header = Header(path, names, schema, unit)
    rows = []
    for number, cells in lines:
        if number > top.number:
            row = Row(number, header, cells if verbatim else [_composed(cell) for cell in cells])
            if any(isinstance(cell, str) and len(cell) > limits.CELL_CHARACTERS for cell in cells):
                raise row.error(limits.long_cell())
            rows.append(row)
    return build_table(path, names, rows, schema)


def _composed(cell: Content) -> Content:
    return compose_hangul(cell) if isinstance(cell, str) else cell
