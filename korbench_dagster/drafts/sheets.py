"""Writing what people open in a spreadsheet program. No cell is a formula, and nobody's work is replaced."""

import csv
import io
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from korbench_dagster.core.files import replacing
from korbench_dagster.core.spreadsheets import as_cell_text, as_plain_text, without_controls
from korbench_dagster.drafts.base import AnyDraft, Column, Record
from korbench_dagster.drafts.review import Standing
from korbench_dagster.drafts.verdicts import FOLDER
from korbench_dagster.readers import as_text

if TYPE_CHECKING:
    from openpyxl import Workbook

_BEFORE = (Column("code", False, 12), Column("item_id", False, 12), Column("source", False, 60))
_REMARKS = (Column("flags", False, 40), Column("earlier", False, 30))
_AFTER = (Column("verdict", width=10), Column("reviewer", width=12), Column("note", width=30))
_GUIDE = (
    "초안을 source와 비교해 verdict 열에 accept(승인), edit(수정), reject(반려) 중 하나를 적어 주세요.",
    "수정할 때는 흰색 칸을 직접 고치고 edit을 적어 주세요. verdict가 비어 있는 행은 읽지 않습니다.",
    "flags 열은 자동 검사의 지적이고, earlier 열은 이전 검토 내용입니다. 회색 칸은 고치지 마세요.",
    "reviewer 열에 이름을 한 번 적어 주세요.",
    "",
    "Compare each draft with its source, and write accept, edit or reject in the verdict column.",
    "To edit, change the white cells themselves and write edit. A row with no verdict is not read.",
    "flags shows what the checks found, and earlier what other rounds said. Do not change the grey cells.",
    "Write your name once in the reviewer column.",
    "",
)


def write_sheet(root: Path, draft: AnyDraft, standings: Sequence[Standing], reviewer: str = "") -> Path:
    """A new sheet of these items, under a name that no file has."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    own = {column.name: column for standing in standings for column in draft.columns(standing.item.source)}
    columns = [*_BEFORE, *own.values(), *_REMARKS, *_AFTER]
    rows = [
        {
            **standing.item.fields,
            "code": standing.code,
            "item_id": standing.item.item_id,
            "source": standing.item.source.text,
            "flags": "\n".join(finding.reason for finding in standing.findings),
            "earlier": "\n".join(standing.history),
            "reviewer": reviewer,
        }
        for standing in standings
    ]
    workbook = _workbook(columns, rows)
    rule = DataValidation(type="list", formula1='"accept,edit,reject"', allow_blank=True)
    letter = get_column_letter(columns.index(_AFTER[0]) + 1)
    rule.add(f"{letter}2:{letter}{len(rows) + 1}")
    workbook.worksheets[0].add_data_validation(rule)
    guide = workbook.create_sheet("안내 guide")
    for line in (*_GUIDE, *draft.guide):
        guide.append([as_cell_text(line)])
    path = _claim_name(root / FOLDER, draft.name, f"-{reviewer}" if reviewer else "")
    try:
        with replacing(path) as scratch:
            workbook.save(scratch)
    except BaseException:
        path.unlink()
        raise
    return path


def table_bytes(name: str, rows: Sequence[Record]) -> bytes:
    """A .xlsx file, or else CSV that Excel opens as UTF-8."""
    names = list(dict.fromkeys(column for row in rows for column in row))
    if name.lower().endswith(".xlsx"):
        content = io.BytesIO()
        _workbook([Column(column, width=30) for column in names], rows).save(content)
        return content.getvalue()
    text = io.StringIO()
    lines = (names, *([as_text(row.get(column)) for column in names] for row in rows))
    csv.writer(text).writerows([as_plain_text(without_controls(cell)) for cell in line] for line in lines)
    return text.getvalue().encode("utf-8-sig")


def _claim_name(folder: Path, start: str, end: str) -> Path:
    folder.mkdir(exist_ok=True)
    # A sheet that was saved in another format keeps its number.
    stems = {path.stem for path in folder.iterdir()}
    stem = next(stem for number in count(1) if (stem := f"{start}-{number}{end}") not in stems)
    (path := folder / f"{stem}.xlsx").touch(exist_ok=False)
    return path


def _workbook(columns: Sequence[Column], rows: Sequence[Record]) -> "Workbook":
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes = "items", "A2"
    wrapped, grey = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", fgColor="EEEEEE")
    for place, column in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(place)].width = column.width
        for number, value in enumerate([column.name, *(row.get(column.name) for row in rows)], 1):
            cell = sheet.cell(number, place)
            if text := as_cell_text(as_text(value)):
                cell.value, cell.data_type = text, "s"  # openpyxl would store #N/A as an error
            # As text, what someone types stays as typed: 1-2 becomes no date, and =x no formula.
            cell.alignment, cell.number_format = wrapped, "@" if len(text) < 256 else "General"
            if not column.is_editable:
                cell.fill = grey
        sheet.cell(1, place).font = Font(bold=True)
    return workbook
