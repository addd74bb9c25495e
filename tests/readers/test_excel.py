import io
import zipfile
from datetime import date, datetime, time

import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import ReadOptions, read_table
from tests.office_files import workbook, write


def read(tmp_path, content, **options):
    return read_table(
        write(tmp_path, "a.xlsx", content), required=["q", "a"], options=ReadOptions(**options)
    ).rows


def with_sheet_xml(content, old, new):
    """A workbook as another program writes it."""
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(data, "w") as copy:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return data.getvalue()


def formatted(value, number_format):
    return workbook(
        [["q", "a"], [value, "x"]], lambda sheet: setattr(sheet["A2"], "number_format", number_format)
    )


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (3, "General", "3"),
        (0, "General", "0"),
        (0.1 + 0.2, "General", "0.3"),
        (-1200.0, "General", "-1200"),
        (True, "General", "TRUE"),
        (7, "000", "007"),
        (2.5, "0", "3"),
        (1.5, "0.00", "1.50"),
        (0.5, "0%", "50%"),
        (0.075, "0.0%", "7.5%"),
        (1234567, '#,##0"원"', "1,234,567원"),
        (3, '0"번"', "3번"),
        (1500, '_-* #,##0_-;\\-* #,##0_-;_-* "-"_-;_-@_-', "1,500"),
        (0, '_-* #,##0_-;\\-* #,##0_-;_-* "-"_-;_-@_-', "-"),
        (0, '_(* #,##0.00_);_(* \\(#,##0.00\\);_(* "-"??_);_(@_)', "-"),
        (-5, "#,##0_);[Red]\\(#,##0\\)", "(5)"),
        (5000, "[$₩-412]#,##0", "₩5,000"),
        (1.5, "# ?/?", "1 1/2"),
        (12345, "0.00E+00", "1.23E+04"),
        (date(1919, 3, 1), "mm-dd-yy", "1919-03-01"),
        (date(2026, 3, 1), 'm"월" d"일"', "3월 1일"),
        (date(2026, 3, 1), "yyyy/mm/dd\\(aaa\\)", "2026/03/01(일)"),
        (datetime(2026, 3, 1, 14, 5), "yyyy-mm-dd h:mm", "2026-03-01 14:05"),
        (time(14, 5), "[$-412]AM/PM h:mm", "오후 2:05"),
        (1.5, "[h]:mm", "36:00"),
    ],
)
def test_values_read_as_displayed(tmp_path, value, number_format, shown):
    assert read(tmp_path, formatted(value, number_format))[0].text("q") == shown


def test_a_korean_date_format_that_is_given_by_number_alone(tmp_path):
    content = with_sheet_xml(formatted(46082, "0.00"), b'numFmtId="2"', b'numFmtId="31"')
    assert read(tmp_path, content)[0].text("q") == "2026년 03월 01일"


def test_an_unknown_format_is_not_guessed(tmp_path):
    with pytest.raises(KorbenchError, match="row 2: cell A2 has the unsupported format"):
        read(tmp_path, formatted(3, "[DBNum4][$-412]General"))[0].text("q")


def test_a_formula_needs_a_saved_result(tmp_path):
    content = workbook([["q", "a"], ["", "x"]], lambda sheet: sheet.cell(2, 1, "=1+1"))
    (row,) = read(tmp_path, content)
    assert row.text("a") == "x"
    with pytest.raises(KorbenchError, match="A2 is a formula with no saved result"):
        row.text("q")
    assert read(tmp_path, with_sheet_xml(content, b"</f>", b"</f><v>2</v>"))[0].text("q") == "2"


def test_cells_merged_downwards_belong_to_each_row(tmp_path):
    def merge(sheet):
        sheet.merge_cells("A1:B1")
        sheet.merge_cells("A3:A4")

    rows = read(tmp_path, workbook([["제목"], ["q", "a"], ["공통", "1"], [None, "2"], [None, "3"]], merge))
    assert [(row.line, row.text("q")) for row in rows] == [(3, "공통"), (4, "공통"), (5, "")]


def test_a_header_merged_over_two_rows_is_not_read_as_a_row(tmp_path):
    def merge(sheet):
        for cells in ("A1:A2", "B1:C1", "D1:D2"):
            sheet.merge_cells(cells)

    content = workbook([["q", "보기", None, "a"], [None, "①", "②", None], ["문제", "가", "나", "1"]], merge)
    (row,) = read(tmp_path, content)
    assert [row.text(name) for name in ("q", "①", "②", "a")] == ["문제", "가", "나", "1"]


def test_a_label_merged_down_the_side_is_no_header(tmp_path):
    content = workbook(
        [["1교시", "q", "a"], [None, "1", "2"], [None, "3", "4"]], lambda s: s.merge_cells("A1:A3")
    )
    assert [row.text("q") for row in read(tmp_path, content)] == ["1", "3"]


def test_a_wrong_declared_range_hides_no_rows(tmp_path):
    content = with_sheet_xml(workbook([["q", "a"], ["1", "2"], ["3", "4"]]), b"A1:B3", b"A1:B2")
    assert len(read(tmp_path, content)) == 2


def test_the_sheet_with_the_columns_is_chosen_and_two_are_ambiguous(tmp_path):
    def book(*titles):
        def add(cover):
            for title in titles:
                sheet = cover.parent.create_sheet(title)
                sheet.append(["q", "a"])
                sheet.append([title, "1"])

        return workbook([["표지"]], add)

    assert read(tmp_path, book("1회"))[0].text("q") == "1회"
    with pytest.raises(KorbenchError, match=r"1회, 2회\. Set `sheet`"):
        read(tmp_path, book("1회", "2회"))
    assert read(tmp_path, book("1회", "2회"), sheet="2회")[0].text("q") == "2회"
    assert read(tmp_path, book("1회", "2회"), sheet=2)[0].text("q") == "1회"
    with pytest.raises(KorbenchError, match="no sheet '3회'"):
        read(tmp_path, book("1회"), sheet="3회")
