"""DuckDB connections over the store's files."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

STORAGE_VERSION = "v1.0.0"
MODEL_SCHEMA = "predictions_by_model"


@dataclass(frozen=True)
class View:
    """A published table: a view over immutable files."""

    files: Sequence[str]
    comment: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # name -> comment


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(path: Path | None = None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(str(path or ":memory:"))
    connection.execute("SET enable_progress_bar = false")
    return connection


def create_file(path: Path) -> None:
    """An empty database that older clients can open. A file keeps the format that it was made in."""
    with connect() as connection:
        connection.execute(
            f"ATTACH {literal(str(path))} AS made (TYPE duckdb, STORAGE_VERSION '{STORAGE_VERSION}')"
        )


def scan(folder: Path, files: Iterable[str]) -> str:
    """Names each file, since a glob would see unfinished work, and fails when it matches nothing."""
    paths = ", ".join(literal(glob.escape(str(folder / name))) for name in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def create_view(connection: duckdb.DuckDBPyConnection, name: str, view: View, folder: Path) -> None:
    """`name` is a table's, or `predictions_by_model.<model>`."""
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {MODEL_SCHEMA}")
    connection.execute(
        f"CREATE OR REPLACE VIEW {qualified(name)} AS SELECT * FROM {scan(folder, view.files)}"
    )


def comment_on(connection: duckdb.DuckDBPyConnection, name: str, view: View, kind: str = "VIEW") -> None:
    target = qualified(name)
    statements = [f"COMMENT ON {kind} {target} IS {literal(view.comment)}"]
    statements += [
        f"COMMENT ON COLUMN {target}.{identifier(c)} IS {literal(t)}" for c, t in view.columns.items() if t
    ]
    connection.execute(";".join(statements))


def qualified(name: str) -> str:
    return ".".join(map(identifier, name.split(".", 1)))


def reader(views: Mapping[str, View], folder: Path) -> duckdb.DuckDBPyConnection:
    """The published tables, in a database of its own that locks nothing."""
    connection = connect()
    create_views(connection, views, folder)
    return connection


def create_views(connection: duckdb.DuckDBPyConnection, views: Mapping[str, View], folder: Path) -> None:
    connection.begin()
    for name, view in views.items():
        create_view(connection, name, view, folder)
        comment_on(connection, name, view)
    connection.commit()


def builder() -> duckdb.DuckDBPyConnection:
    """An empty database with the macros and functions that SQL assets may use."""
    from korbench_dagster.warehouse.sql_assets import macros
    from korbench_dagster.warehouse.statistics import register_functions

    connection = connect()
    register_functions(connection)
    pending = dict(macros())
    while pending:  # A macro is created after those that it calls.
        name = next(n for n, body in pending.items() if not any(f"{o}(" in body for o in pending if o != n))
        connection.execute(pending.pop(name))
    return connection


_shared_builder = cache(builder)


def run_step(sql: str, tables: Mapping[str, "pa.Table"], parameters: Any = None) -> "pa.Table":
    """Runs one query over tables in memory."""
    with _shared_builder().cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        return cursor.sql(sql, params=parameters).to_arrow_table()
