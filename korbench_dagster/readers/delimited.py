"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Final

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.grid import Line, filled_width, find_header, grid_table, header_fit
from korbench_dagster.readers.options import ReadOptions
from korbench_dagster.readers.table import Schema, Table
from korbench_dagster.readers.text import read_text

_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_QUOTING = (
    'Put a cell in quotes if it holds a delimiter, a quote or a line break, and write a quote in it as "".'
)


class _TextAfterQuoteError(KorbenchError):
    """A cell goes on after its closing quote."""


def read_delimited(path: Path, schema: Schema, options: ReadOptions, verbatim: bool) -> Table:
    text = read_text(path, options.encoding)
    # Without one bare line feed, the breaks inside cells were converted along with those between rows.
    if not verbatim and text.count("\n") == text.count("\r\n"):
        text = text.replace("\r\n", "\n")
    declared = _SEP_LINE.match(text)
    if declared:
        text = text[declared.end() :]
    if not text.strip(" \t\r\n,;"):
        text = ""
    delimiter = options.separator or (
        declared[1] if declared else _detect_delimiter(path, text, schema, options)
    )
    limits.check_shape(path, cells=text.count(delimiter))  # before one line can become so many
    header = find_header(_head(path, text, delimiter, options), schema, options.header_row)
    lines = _all_lines(path, text, delimiter, spaced=header is not None and _is_spaced(header))
    table = grid_table(path, lines, schema, options.header_row, unit="line", verbatim=verbatim)
    top = find_header(lines, schema, options.header_row)
    if top is not None:
        _refuse_ragged(path, top, [line for line in lines if line.number > top.number])
    return table


def _head(path: Path, text: str, delimiter: str, options: ReadOptions) -> list[Line]:
    """The lines among which the header may be."""
    head: list[Line] = []
    with suppress(KorbenchError):  # The wrong delimiter may fail anywhere; the right one reports later.
        lines = _parse(path, text[: 4 * limits.CELL_CHARACTERS], delimiter, strict=False)
        head.extend(islice(lines, limits.HEADER_SEARCH_ROWS + (options.header_row or 0)))
    return head


def _is_spaced(header: Line) -> bool:
    """Whether a space follows each delimiter, as in a typed "a, b, c"."""
    first, *rest = (str(cell).startswith(" ") for cell in header.cells[: filled_width(header.cells)])
    return not first and bool(rest) and all(rest)


def _detect_delimiter(path: Path, text: str, schema: Schema, options: ReadOptions) -> str:
    def fit(delimiter: str) -> tuple[int, ...]:
        head = _head(path, text, delimiter, options)
        top = find_header(head, schema, options.header_row)
        if top is None:
            return (-len(schema.required) - 1,)
        regular = sum(len(line.cells) == len(top.cells) for line in head if line.number >= top.number)
        return (*header_fit(top, schema), regular, len(top.cells))

    return max("\t,;" if path.suffix.lower() == ".tsv" else ",\t;", key=fit)


def _all_lines(path: Path, text: str, delimiter: str, *, spaced: bool) -> list[Line]:
    try:
        return list(_parse(path, text, delimiter, spaced=spaced))
    except _TextAfterQuoteError:
        # Many programs write tab-separated text with no quoting, where a quote is part of the cell.
        if delimiter != "\t" or '""' in text:
            raise
        return list(_parse(path, text, delimiter, spaced=spaced, quoted=False))


def _parse(
    path: Path, text: str, delimiter: str, *, strict: bool = True, spaced: bool = False, quoted: bool = True
) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    quoting: Final = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        strict=strict,
        quoting=quoting,
        skipinitialspace=spaced,
    )
    number, cell_count = 1, 0
    try:
        for count, cells in enumerate(reader):
            cell_count += len(cells)
            if strict:
                limits.check_shape(path, rows=count, columns=len(cells), cells=cell_count)
            if filled_width(cells):
                yield Line(number, [*cells])
            number = reader.line_num + 1
    except csv.Error as error:
        place = f"{path}, line {number}"
        if "field limit" in str(error):
            raise KorbenchError(f"{place}: a quote is never closed, or {limits.long_cell()}") from None
        if "end of data" in str(error):
            raise KorbenchError(f"{place}: a quote is opened and never closed. {_QUOTING}") from None
        raise _TextAfterQuoteError(
            f"{place}: a quote is not closed at the end of its cell. {_QUOTING}"
        ) from None


def _refuse_ragged(path: Path, top: Line, body: list[Line]) -> None:
    """One delimiter too many or too few moves every later cell into the wrong column."""
    named = filled_width(top.cells)
    uniform = len({len(line.cells) for line in body}) == 1
    for number, cells in body:
        # Empty cells beyond the header are padding only if every row has them.
        if (
            len(cells) < named
            or filled_width(cells) > len(top.cells)
            or (len(cells) > len(top.cells) and not uniform)
        ):
            raise KorbenchError(
                f"{path}, line {number}: the row has {len(cells)} cells, but the header on line "
                f"{top.number} has {named}. Give every row as many, empty if need be. {_QUOTING} "
                "If the file was split wrongly, set `delimiter` or `header_row`."
            )
