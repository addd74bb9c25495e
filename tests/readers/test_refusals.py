"""Files that cannot be trusted are refused with their place and the fix, and settings settle the rest."""

import io
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import ReadOptions, limits, read_table
from tests.office_files import FORMS, write

REFUSED = {
    "long_row.csv": ("q,a\n1,2\n3,4,5\n", "line 3: the row has 3 cells"),
    "short_row.csv": ('q,a\n"1\n1",2\n3\n', "line 4: the row has 1 cells"),
    "shifted_into_an_empty_cell.csv": ("q,a,memo\n1,2,\n1,000,2,\n", "line 3: the row has 4 cells"),
    "unclosed.csv": ('q,a\n1,2\n"3,4\n5,6\n', "line 3: a quote is opened and never closed"),
    "unclosed.tsv": ('q\ta\n"3\t4\n5\t6\n', "line 2: a quote is opened and never closed"),
    "closed_by_a_later_row.csv": ('q,a\n"3,4\n"5",6\n', "line 2: a quote is not closed"),
    "no_column.csv": ("q,b\n1,2\n", "no column 'a'.*found: 'q', 'b'.*header_row"),
    "empty.csv": ("\n,,\n", "is empty"),
    "damaged.csv": ("q,a\n한글로 쓴 글,1\n".encode() + b"\xff,2\n", "line 3: .*not valid utf-8.*`encoding`"),
    "latin.csv": ("q,a\ncafé,1\n".encode("latin-1"), "line 2: .*UTF-8 or cp949.*`encoding`"),
    "japanese.csv": ("q,a\nこんにちは,1\n".encode("shift_jis"), "does not look like Korean"),
    "binary.csv": (b"q,a\n1,\x002\n", "NUL"),
    "old.xls": (b"\xd0\xcf\x11\xe0rest", "Save it as .xlsx"),
    "renamed.csv": (b"PK\x03\x04rest", "Rename it to .xlsx"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "exam.docx": ("", "not in a known format"),
    "text.xlsx": ("q,a\n", "not a readable XLSX"),
    "text.parquet": ("q,a\n", "not a readable Parquet"),
    "broken.jsonl": ('{"q": 1, "a": 2}\n\n{"q": }\n', "line 3: this is not valid JSON"),
    "broken.json": ('\n[\n{"q": 1, "a": 2},\n]', "line 4: this is not valid JSON"),
    "scalar.json": ('[{"q": 1, "a": 2}, 3]', "record 2: a record must be an object"),
    "repeated.jsonl": ('{"q": 1, "a": 2, "a": 3}', "key 'a' twice"),
    "surrogate.jsonl": ('{"q": "\\ud83d", "a": 2}', "surrogate"),
    "two_lists.json": ('{"dev": [{"q": 1}], "test": [{"q": 2}]}', "several lists of records: dev, test"),
    "nested.jsonl": ('{"q": 1, "a": ' + "[" * 40 + "]" * 40 + "}", "limit of 32 levels"),
    "bottomless.json": ("[" * 200_000, "limit of 32 levels"),
    "digits.jsonl": ('{"q": 1, "a": ' + "9" * 5000 + "}", "too many digits"),
    "long_cell.csv": ("q,a\n1," + "x" * 1_000_001, "line 2: .*limit of 1,000,000 characters"),
    "long_cell.jsonl": ('{"q": 1, "a": ["' + "x" * 1_000_001 + '"]}', "limit of 1,000,000 characters"),
    "wide.csv": ("q,a" + ",x" * 20_000, "limit of 16,384 columns"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(KorbenchError, match=message) as refusal:
        read_table(write(tmp_path, name, content), required=["q", "a"])
    assert name in str(refusal.value)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(KorbenchError, match="cannot be read"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(KorbenchError, match="not a regular file"):
        read_table(tmp_path)


@pytest.mark.parametrize("form", ["clean.csv", "plain.xlsx", "array.json", "lines.jsonl", "table.parquet"])
def test_the_row_limit(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "ROWS", 3)
    assert len(read_table(write(tmp_path, form, FORMS[form]([["q", "a"]] + [["1", "2"]] * 3))).rows) == 3
    with pytest.raises(KorbenchError, match="limit of 3 rows"):
        read_table(write(tmp_path, form, FORMS[form]([["q", "a"]] + [["1", "2"]] * 4)))


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(KorbenchError, match="limit of 256 MiB"):
        read_table(tmp_path / "huge.csv")


def test_small_files_that_expand_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 2**20)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    write(tmp_path, "a.xlsx", data.getvalue())
    repeated = pa.array(["x" * 10_000] * 1000)  # stored once, in a dictionary
    pq.write_table(pa.table({"q": repeated}), tmp_path / "b.parquet")
    pq.write_table(pa.table({"q": repeated.dictionary_encode()}), tmp_path / "c.parquet")
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 50_000
        with pytest.raises(KorbenchError, match="expands to more than"):
            read_table(path)


@pytest.mark.parametrize("shape", ["flat", "list", "struct", "delta"])
def test_a_repeated_text_in_parquet_is_refused_without_being_repeated(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 2**21)
    texts = pa.array(["x" * 200_000] * 128)
    nested = {
        "list": pa.ListArray.from_arrays([0, 128], texts),
        "struct": pa.StructArray.from_arrays([texts], "a"),
    }
    delta = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if shape == "delta" else {}
    pq.write_table(pa.table({"q": nested.get(shape, texts)}), tmp_path / "a.parquet", **delta)
    allocated, check_bytes = [], limits.check_bytes

    def watched(*arguments, **options):
        allocated.append(pa.total_allocated_bytes())
        check_bytes(*arguments, **options)

    monkeypatch.setattr(limits, "check_bytes", watched)
    with pytest.raises(KorbenchError, match="expands to more than"):
        read_table(tmp_path / "a.parquet")
    assert max(allocated) - allocated[0] < texts.nbytes / 4


@pytest.mark.parametrize(
    ("template", "entry", "count"),
    [
        ("[@{}]", "{},", 100_000),
        ('{"data": [@{}]}', "{},", 100_000),
        ('{"q": "\\"[", "a": [@1]}', "1.5,", 100_000),
        ("[@[]]", "[" + "[]," * 500 + "[]],", 200),
        ("@", '{"q": [' + "{}," * 500 + "{}]}\n", 200),
    ],
    ids=["list", "wrapped", "cell", "nested", "lines"],
)
def test_too_much_json_is_refused_before_it_is_decoded(tmp_path, monkeypatch, template, entry, count):
    monkeypatch.setattr(limits, "ROWS", 1000)
    monkeypatch.setattr(limits, "CONTAINERS", 4000, raising=False)
    path = write(tmp_path, "a.json", template.replace("@", entry * count))
    tracemalloc.start()
    try:
        with pytest.raises(KorbenchError, match="more than the limit"):
            read_table(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * path.stat().st_size


def test_commas_and_brackets_in_json_strings_are_not_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 3)
    assert (
        len(read_table(write(tmp_path, "a.json", '[{"q": "\\",,,,[", "a": [1, 2]}, {"q": ",,,,"}]')).rows)
        == 2
    )


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("q,a\ncafé,1\n".encode("latin-1"), {"encoding": "latin-1"}, "café"),
        ("q|a\nx,y|1\n", {"delimiter": "|"}, "x,y"),
        ("q,a\nold,1\nq,a\nnew,1\n", {"header_row": 3}, "new"),
        ('q\ta\n"봄"의 뜻\t1\n', {}, '"봄"의 뜻'),
        ("q,a\nx,1,,\n", {}, "x"),
        ("q,a\rx,1\r", {}, "x"),
        ('q,a\n"x\r\ny",1\n', {}, "x\r\ny"),
    ],
)
def test_unusual_files_that_are_read(tmp_path, content, options, expected):
    table = read_table(write(tmp_path, "a.csv", content), required=["q", "a"], options=ReadOptions(**options))
    assert [row.text("q") for row in table.rows] == [expected]


def test_json_values_stay_as_they_are(tmp_path):
    (row,) = read_table(
        write(tmp_path, "a.jsonl", '{"a": 1.50, "b": [1], "c": NaN, "d": "x\u2028y"}\n\n')
    ).rows
    assert [row.get(name) for name in "abcd"] == [1.5, [1], None, "x\u2028y"]
    assert [row.text(name) for name in "abc"] == ["1.50", "[1]", ""]


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "hex"}, {"delimiter": ",,"}, {"header_row": 0}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ReadOptions(**options)
