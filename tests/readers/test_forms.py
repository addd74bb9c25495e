"""Every form of a table gives the same cells, and no damage gives anything but a KorbenchError."""

import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import as_list, compose_hangul, find_by_stem, read_table
from tests.office_files import FORMS, write

HEADER = ["문제", "note", "answer"]
AWKWARD = [
    "NA",
    "0",
    "007",
    "1.50",
    "null",
    "=1+1",
    "①",
    "똠방각하",
    '"인용"',
    "a,b;c\td",
    "두\n줄",
    " 앞뒤 ",
    "漢字",
]
CELLS = st.sampled_from(AWKWARD) | st.text('가각한글 a1,;\t"\n|', max_size=8).filter(
    lambda text: text == "" or text.strip()
)
TABLES = st.lists(st.tuples(st.sampled_from(AWKWARD), CELLS, CELLS).map(list), min_size=1, max_size=4)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def cells_of(path):
    return [[row.text(name) for name in HEADER] for row in read_table(path, required=HEADER).rows]


@pytest.mark.parametrize("form", FORMS)
def test_any_table_survives_the_form(tmp_path, form):
    @seeded
    @given(TABLES)
    def check(rows):
        assert cells_of(write(tmp_path, form, FORMS[form]([HEADER, *rows]))) == rows

    check()


@pytest.mark.parametrize("form", ["clean.csv", "utf16.csv", "plain.xlsx", "array.json", "table.parquet"])
def test_damage_never_crashes_the_reader(tmp_path, form):
    whole = FORMS[form]([HEADER, *([cell, cell, cell] for cell in AWKWARD)])

    @settings(seeded, max_examples=80)
    @given(st.integers(0, len(whole)), st.integers(0, 8), st.binary(max_size=8))
    def check(start, length, noise):
        with suppress(KorbenchError):
            rows = cells_of(write(tmp_path, form, whole[:start] + noise + whole[start + length :]))
            assert all(isinstance(cell, str) for row in rows for cell in row)

    check()


@seeded
@given(st.text(st.characters(min_codepoint=ord("가"), max_codepoint=ord("힣"))))
def test_composing_undoes_decomposition_and_leaves_other_scripts(hangul):
    untouched = "\uf914①e\u0301ㄱㅏ"
    assert compose_hangul(unicodedata.normalize("NFD", hangul) + untouched) == hangul + untouched


@pytest.mark.parametrize("form", ["decomposed.csv", "decomposed.jsonl"])
def test_verbatim_keeps_jamo_but_still_finds_the_header(tmp_path, form):
    path = write(tmp_path, form, FORMS[form]([HEADER, ["한", "", ""]]))
    assert read_table(path, required=HEADER, verbatim=True).rows[0].text("문제") == "\u1112\u1161\u11ab"


def test_columns_are_found_by_any_spelling(tmp_path):
    path = write(tmp_path, "a.csv", "Item ID,응답,Extra\nx,y,\n")
    table = read_table(path, required=["item_id", "response"], aliases={"response": ["응답"]})
    (row,) = table.rows
    assert table.columns == ("item_id", "response", "Extra")
    assert (row.get("ITEM_ID"), row.get("response"), row.get("extra"), row.get("absent")) == (
        "x",
        "y",
        "",
        None,
    )
    assert (row.has("extra"), row.has("absent"), row.text("absent")) == (True, False, "")
    assert str(row.error("bad.")) == f"{path}, line 2: bad."


def test_a_repeated_column_is_refused_only_when_it_is_used(tmp_path):
    (row,) = read_table(write(tmp_path, "a.csv", "a,memo,Memo\n1,2,3\n"), required=["a"]).rows
    assert row.text("a") == "1"
    with pytest.raises(KorbenchError, match="'memo' and 'Memo'"):
        row.text("memo")


def test_a_link_takes_its_format_from_its_own_name(tmp_path):
    (tmp_path / "rows.jsonl").symlink_to(write(tmp_path, "3f9a", '{"a": 1}'))
    assert read_table(tmp_path / "rows.jsonl").rows[0].get("a") == 1


def test_find_by_stem():
    names = [
        "README.md",
        "data/Math-Test.XLSX",
        "data/~$Math-Test.xlsx",
        ".old/math-test.csv",
        "b.csv",
        "x/b.json",
    ]
    assert find_by_stem(names, "math-test") == "data/Math-Test.XLSX"
    assert find_by_stem(names, "README") is None
    with pytest.raises(KorbenchError, match=r"b\.csv, x/b\.json"):
        find_by_stem(names, "b")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('["가", 1.50]', ["가", "1.50"]),
        ("['가', \"it's\"]", ["가", "it's"]),
        ("['가' '나'\n '다']", ["가", "나", "다"]),
        ("[print('x')]", None),
        ("[f'{1}']", None),
        ("['가'", None),
        ("[" * 5000, None),
        ("가, 나", None),
    ],
    ids=range(8),
)
def test_lists_in_one_cell(cell, expected):
    assert as_list(cell) == expected
