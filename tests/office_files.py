"""Writes one table in each form that offices and programs save, and loads benchmarks from files."""

import csv
import io
import json
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from korbench_dagster.benchmarks.base import Listing


def delimited(rows, delimiter=",", ending="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending, **dialect).writerows(rows)
    return text.getvalue()


def typed_with_spaces(rows):
    return "\n".join(", ".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows).encode()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def json_lines(rows):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records(rows))


def workbook(rows, prepare=lambda sheet: None):
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = book.active.cell(number, column, value)
            if isinstance(value, str):
                cell.data_type = "s"  # text that starts with = is not a formula
    prepare(book.active)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def parquet(rows):
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records(rows)), data)
    return data.getvalue()


def titled(rows):
    return [["2026년 상반기 평가, 1차; 대외비"], [], ["작성일", "3월 2일"], *rows]


def with_empty_rows(rows):
    return [line for row in rows for line in (row, [], [""] * len(row))]


FORMS = {
    "clean.csv": lambda rows: delimited(rows).encode(),
    "bom.csv": lambda rows: delimited(rows, ending="\r\n").encode("utf-8-sig"),
    "cp949.csv": lambda rows: delimited(rows).encode("cp949"),
    "utf16.csv": lambda rows: delimited(rows).encode("utf-16"),
    "utf16le.csv": lambda rows: delimited(rows).encode("utf-16-le"),
    "utf16be.csv": lambda rows: delimited(rows).encode("utf-16-be"),
    "unicode_text.txt": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "decomposed.csv": lambda rows: unicodedata.normalize("NFD", delimited(rows)).encode(),
    "semicolons.csv": lambda rows: delimited(rows, ";").encode(),
    "tabs.csv": lambda rows: delimited(rows, "\t").encode(),
    "tabs.tsv": lambda rows: delimited(rows, "\t").encode(),
    "quoted.CSV": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL).encode(),
    "typed_with_spaces.csv": typed_with_spaces,
    "sep_line.csv": lambda rows: ("sep=|\n" + delimited(rows, "|")).encode(),
    "converted_to_crlf.csv": lambda rows: delimited(rows).replace("\n", "\r\n").encode(),
    "title.csv": lambda rows: delimited(titled(rows)).encode(),
    "title_semicolons_cp949.csv": lambda rows: delimited(titled(rows), ";", "\r\n").encode("cp949"),
    "empty_rows.csv": lambda rows: delimited(with_empty_rows(rows)).encode(),
    "margins.csv": lambda rows: delimited([["", *row, ""] for row in rows]).encode(),
    "upper_case.csv": lambda rows: delimited([[f" {name.upper()} " for name in rows[0]], *rows[1:]]).encode(),
    "plain.xlsx": workbook,
    "title.xlsx": lambda rows: workbook(with_empty_rows(titled(rows))),
    "array.json": lambda rows: json.dumps(records(rows), indent=2).encode(),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": records(rows)}).encode(),
    "columns.json": lambda rows: json.dumps(
        {name: cells for name, *cells in zip(*rows, strict=True)}
    ).encode(),
    "pandas.json": lambda rows: json.dumps(
        {name: dict(enumerate(cells)) for name, *cells in zip(*rows, strict=True)}
    ).encode(),
    "lines.json": lambda rows: json_lines(rows).encode("utf-8-sig"),
    "lines.jsonl": lambda rows: json_lines(rows).encode(),
    "cp949.jsonl": lambda rows: json_lines(rows).encode("cp949"),
    "decomposed.jsonl": lambda rows: unicodedata.normalize("NFD", json_lines(rows)).encode(),
    "table.parquet": parquet,
}


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def configure(kind, **settings):
    """A benchmark whose settings were validated as those in korbench.yaml are."""
    return kind("test", TypeAdapter(kind.settings_type).validate_python({"type": "test", **settings}))


def load(kind, path, *, as_hub=False, **settings):
    """A benchmark and every item that it reads from a file or a folder."""
    benchmark = configure(kind, path=None if as_hub else str(path), **settings)
    root = path if path.is_dir() else path.parent
    found = sorted(filter(lambda file: file.is_file(), root.rglob("*"))) if path.is_dir() else [path]
    names = [file.relative_to(root).as_posix() for file in found]
    listing = Listing(names, root.joinpath, str(path), is_local=not as_hub, is_single_file=path.is_file())
    return benchmark, benchmark.read({name: root / name for name in benchmark.select_files(listing)})
