"""Writing tables as CSV, Parquet, JSON or DuckDB. Rows are streamed, so memory does not grow with them."""

import codecs
import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from korbench_dagster.core.spreadsheets import as_plain_text
from korbench_dagster.results.selection import Selection
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View, identifier, literal

_BATCH_ROWS = 20_000


def write_csv(selection: Selection, tables: Sequence[str], path: Path) -> None:
    (table,) = tables
    columns = selection.tables[table].columns
    flat = ", ".join(_flattened(identifier(name), kind) for name, (kind, _) in columns.items())
    reader = selection.connection.sql(f"SELECT {flat} FROM {identifier(table)}").to_arrow_reader(_BATCH_ROWS)
    schema = pa.schema(zip(map(as_plain_text, columns), reader.schema.types, strict=True))
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel reads Korean in the system's code page.
        with pyarrow.csv.CSVWriter(file, schema) as writer:
            for batch in reader:
                writer.write_batch(pa.record_batch(list(map(_defused, batch.columns)), schema=schema))


def _flattened(column: str, kind: str) -> str:
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return f"to_json({column})::VARCHAR"
    is_number = kind in ("BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE")
    return column if is_number else f"{column}::VARCHAR"


def _defused(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column
    encoded = column.dictionary_encode()  # Most columns repeat a few values.
    return pa.array(map(as_plain_text, encoded.dictionary.to_pylist()), column.type).take(encoded.indices)


def write_parquet(selection: Selection, tables: Sequence[str], path: Path) -> None:
    (table,) = tables
    about = literal(json.dumps(selection.about()))
    options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{korbench: {about}}}"
    selection.connection.execute(f"COPY (FROM {identifier(table)}) TO {literal(str(path))} ({options})")


def write_json(selection: Selection, tables: Sequence[str], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{"export_info": {json.dumps(selection.about())}')
        for table in tables:
            file.write(f',\n"{table}": [')
            result = selection.connection.execute(f"SELECT to_json(_row) FROM {identifier(table)} _row")
            separator = "\n"
            while rows := result.fetchmany(_BATCH_ROWS):
                file.write(separator + ",\n".join(_strict(row) for (row,) in rows))
                separator = ",\n"
            file.write("\n]")
        file.write("}\n")


def _strict(row: str) -> str:
    """JSON has no NaN or Infinity, though DuckDB writes them."""
    if "NaN" not in row and "Infinity" not in row:
        return row
    return json.dumps(json.loads(row, parse_constant=lambda _: None), ensure_ascii=False)


def write_duckdb(selection: Selection, tables: Sequence[str], path: Path) -> None:
    source = selection.connection
    database.create_file(path)
    source.execute(f"ATTACH {literal(str(path))} AS export (TYPE duckdb)")
    try:
        for table in tables:
            source.execute(f"CREATE TABLE export.main.{identifier(table)} AS FROM {identifier(table)}")
    finally:
        source.execute("DETACH export")
    with database.connect(path) as target:
        for name in tables:
            described = selection.tables[name]
            comments = {column: text for column, (_, text) in described.columns.items()}
            database.comment_on(target, name, View([], described.comment, comments), "TABLE")
        about = selection.about()
        values = ", ".join(f"${key} AS {key}" for key in about)
        target.execute(f"CREATE TABLE IF NOT EXISTS export_info AS SELECT {values}", about)
        if "predictions" in tables:
            target.execute(f"CREATE SCHEMA {MODEL_SCHEMA}")
            for (model,) in target.execute("SELECT DISTINCT model FROM predictions").fetchall():
                target.execute(
                    f"CREATE VIEW {MODEL_SCHEMA}.{identifier(model)} AS "
                    f"FROM main.predictions WHERE model = {literal(model)}"
                )
