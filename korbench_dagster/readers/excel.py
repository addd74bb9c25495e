"""XLSX workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.readers import limits
from korbench_dagster.readers.excel_display import KOREAN_FORMATS, display
from korbench_dagster.readers.grid import Content, Line, filled_width, find_header, grid_table
from korbench_dagster.readers.options import ReadOptions
from korbench_dagster.readers.table import Schema, Table, Unreadable, column_key

_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")
_LAST_ROW = 2**20


def read_excel(path: Path, schema: Schema, options: ReadOptions, verbatim: bool) -> Table:
    try:
        _check_archive(path)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _choose_sheet(path, workbook.worksheets, schema, options)
            notes = _SheetNotes(path, sheet)
            lines = notes.apply(list(_lines(path, sheet)))
    except KorbenchError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise KorbenchError(
            f"{path} is not a readable XLSX workbook ({error}). Save it again as .xlsx."
        ) from None
    if top := find_header(lines, schema, options.header_row):
        lines = _with_flat_header(lines, top, notes.last_row_merged_with(top.number))
    return grid_table(path, lines, schema, options.header_row, unit="row", verbatim=verbatim)


def _with_flat_header(lines: list[Line], top: Line, last_row: int) -> list[Line]:
    """Joins a header of several rows, such as 보기 above ① to ④. The lowest name in a column counts."""
    header = Line(top.number, list(top.cells))
    for line in lines:
        if top.number < line.number <= last_row:
            for column, name in enumerate(line.names, 1):
                if name:
                    _put(header.cells, column, name)
    return [header if line is top else line for line in lines if not top.number < line.number <= last_row]


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        # zipfile never yields more than a member declares.
        limits.check_bytes(path, sum(member.file_size for member in archive.infolist()), expanded=True)


def _choose_sheet(path: Path, sheets: list[Any], schema: Schema, options: ReadOptions) -> Any:
    if options.sheet is not None:
        named = [sheet for sheet in sheets if sheet.title == str(options.sheet)] or [
            sheet for sheet in sheets if column_key(sheet.title) == column_key(str(options.sheet))
        ]
        if len(named) == 1:
            return named[0]
        if isinstance(options.sheet, int) and 0 < options.sheet <= len(sheets):
            return sheets[options.sheet - 1]
        hint = suggest(str(options.sheet), [sheet.title for sheet in sheets])
        raise KorbenchError(f"{path} has no sheet '{options.sheet}'. Correct `sheet`. {hint}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    missing = {}
    for sheet in visible:
        head = list(islice(_lines(path, sheet), limits.HEADER_SEARCH_ROWS + (options.header_row or 0)))
        if top := find_header(head, schema, options.header_row):
            missing[sheet] = len(schema.missing(top.names))
    fitting = [sheet.title for sheet, count in missing.items() if count == 0]
    if len(fitting) > 1:
        raise KorbenchError(
            f"{path} has several sheets that could be meant: {', '.join(fitting)}. Set `sheet`."
        )
    return min(missing, key=missing.__getitem__, default=visible[0])


def _lines(path: Path, sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs declare too small a range, which would hide rows.
    cell_count = characters = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError("it has more rows than a sheet can hold")
        cells = [_shown(cell, sheet.parent.epoch) for cell in row]
        cell_count += len(cells)
        # A shared string is stored once, so the archive's size does not bound this.
        characters += sum(len(cell) for cell in cells if isinstance(cell, str))
        limits.check_shape(path, rows=number - 1, columns=len(cells), cells=cell_count)
        limits.check_bytes(path, characters, expanded=True)
        if width := filled_width(cells):
            yield Line(number, cells[:width])


def _shown(cell: Any, epoch: Any) -> Content:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), cell.value).replace("\r\n", "\n")
    number_format = KOREAN_FORMATS.get(cell.style_array.numFmtId, cell.number_format)
    text = display(cell.value, number_format, epoch)
    if text is None:
        return Unreadable(
            f"cell {cell.coordinate} has the unsupported format {number_format}. Enter it as text."
        )
    return text


class _SheetNotes:
    """Merged ranges and formulas without a result, which openpyxl's streaming reader does not show."""

    def __init__(self, path: Path, sheet: Any) -> None:
        self._path = path
        self._merged: list[Any] = []
        self._without_result: set[tuple[int, int]] = set()
        self._row = self._column = 0
        self._type = self._element = ""
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._characters
        with sheet._get_source() as source:
            parser.ParseFile(source)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        previous, self._element = self._element, name.rpartition(" ")[2]
        if self._element == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif self._element == "c":
            place = attributes.get("r")
            self._column = coordinate_to_tuple(place)[1] if place else self._column + 1
            self._type = attributes.get("t", "n")
        elif self._element == "f" and previous == "c":
            self._without_result.add((self._row, self._column))
        elif self._element in ("v", "is") and self._type in ("str", "inlineStr"):  # the result may be ""
            self._without_result.discard((self._row, self._column))
        elif self._element == "mergeCell":
            self._merged.append(range_boundaries(attributes["ref"]))

    def _characters(self, text: str) -> None:
        if self._element == "v" and self._type != "e" and text.strip():
            self._without_result.discard((self._row, self._column))

    def apply(self, lines: list[Line]) -> list[Line]:
        rows = dict(lines)
        self._check_work()
        for row, column in self._without_result:
            reason = (
                f"cell {get_column_letter(column)}{row} is a formula with no saved result, or with an error. "
                "Open the file in a spreadsheet program and save it, or enter the cell as text."
            )
            _put(rows.setdefault(row, []), column, Unreadable(reason))
        # A passage or category merged down several rows belongs to each of them.
        for column, first, _, last in self._merged:
            for value in rows.get(first, [])[column - 1 : column]:
                for row in range(first + 1, last + 1):
                    if row in rows:
                        _put(rows[row], column, value)
        return [Line(*numbered) for numbered in sorted(rows.items())]

    def last_row_merged_with(self, row: int) -> int:
        """Where a header that starts in this row ends.

        A lone merged column is a label at the side of the table, and the rows beside it are data.
        """
        ends = sorted(last for _, first, _, last in self._merged if first <= row < last)
        return ends[0] if len(ends) > 1 else row

    def _check_work(self) -> None:
        merged_cells = sum(
            (last - first + 1) * column for column, first, _, last in self._merged if last > first
        )
        limits.check_shape(self._path, cells=merged_cells)


def _put(cells: list[Content], column: int, value: Content) -> None:
    cells.extend([""] * (column - len(cells)))
    cells[column - 1] = value
