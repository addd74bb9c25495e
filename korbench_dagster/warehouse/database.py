"""DuckDB connections over the store's files."""

import glob
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from korbench_dagster.core.files import SQL_FOLDER, sql_text
from korbench_dagster.warehouse.schema import MARKED_TABLES, MARKS, as_stored

if TYPE_CHECKING:
    import pyarrow as pa

STORAGE_VERSION = "v1.0.0"
MODEL_SCHEMA = "predictions_by_model"
T = TypeVar("T")


@dataclass(frozen=True)
class View:
    """A published table: a view over immutable files."""

    files: Sequence[str]
    comment: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # name -> comment
    # For a table of scores: its files in groups, each with the SQL of its cells' marks.
    marked: Mapping[str, Sequence[str]] = field(default_factory=dict)
    query: str = ""  # in place of all of the files' rows. It reads {files}, or the views in `reads`.
    reads: Sequence[str] = field(default_factory=list)
    version: str = ""  # where the files alone do not settle the rows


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
    groups = view.marked or {"": view.files}
    if view.query:
        query = view.query.replace("{files}", scan(folder, view.files)) if view.files else view.query
    else:
        query = " UNION ALL ".join(
            f"SELECT *, {marks} FROM {scan(folder, files)}" for marks, files in groups.items()
        )
    connection.execute(f"CREATE OR REPLACE VIEW {qualified(name)} AS {query}")


def as_constants(row: Mapping[str, Any], columns: Mapping[str, str]) -> str:
    """A select list of the row's values. `columns` gives their types."""

    def spelt(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(spelt, value))}]"
        if isinstance(value, str):
            return literal(as_stored(value).replace("\0", ""))
        return "NULL" if value is None else str(value)

    return ", ".join(f"{spelt(row.get(name))}::{kind} AS {name}" for name, kind in columns.items())


@contextmanager
def without_marks(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Shows the tables of scores with only their own columns, for SQL that joins `cells` itself."""
    connection.execute("CREATE SCHEMA IF NOT EXISTS unmarked")
    for name in MARKED_TABLES:
        connection.execute(
            f"CREATE VIEW IF NOT EXISTS unmarked.{name} AS "
            f"SELECT * EXCLUDE ({', '.join(MARKS)}) FROM main.{name}"
        )
    connection.execute("SET search_path = 'unmarked,main'")
    try:
        yield
    finally:
        connection.execute("RESET search_path")


def with_overlaps_quoted(sql: str) -> str:
    """DuckDB reserves the name of the table `overlaps`, for an operator that it does not have."""
    if "overlaps" not in sql.lower():
        return sql
    text = sql.encode(errors="replace")  # Tokens are placed by the byte.
    for start, kind in reversed(duckdb.tokenize(text.decode())):
        if kind == duckdb.token_type.keyword and text[start : start + 8].lower() == b"overlaps":
            text = text[:start] + b'"overlaps"' + text[start + 8 :]
    return text.decode()


def users_query(connection: duckdb.DuckDBPyConnection, run: Callable[[], T]) -> T:
    """One that was written before the tables of scores carried marks may find a mark in two tables."""

    try:
        return run()
    except duckdb.BinderException as error:
        if "Ambiguous" not in str(error):
            raise
    with without_marks(connection):
        return run()


def comment_on(connection: duckdb.DuckDBPyConnection, name: str, view: View, kind: str = "VIEW") -> None:
    target = qualified(name)
    statements = [f"COMMENT ON {kind} {target} IS {literal(view.comment)}"]
    statements += [
        f"COMMENT ON COLUMN {target}.{identifier(c)} IS {literal(t)}" for c, t in view.columns.items() if t
    ]
    connection.execute(";".join(statements))


def qualified(name: str) -> str:
    return ".".join(map(identifier, name.split(".", 1)))


def only(views: Mapping[str, View], *names: str) -> dict[str, View]:
    """These views, after those that they read."""
    above = {read: view for name in names for read, view in only(views, *views[name].reads).items()}
    return above | {name: views[name] for name in names}


def reader(views: Mapping[str, View], folder: Path) -> duckdb.DuckDBPyConnection:
    """The published tables, in a database of its own that locks nothing."""
    connection = connect()
    create_views(connection, views, folder)
    return connection


def create_views(connection: duckdb.DuckDBPyConnection, views: Mapping[str, View], folder: Path) -> None:
    connection.begin()
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {MODEL_SCHEMA}")
    for name, view in views.items():
        create_view(connection, name, view, folder)
        comment_on(connection, name, view)
    connection.commit()


@cache
def macros() -> dict[str, str]:
    return {path.stem: sql_text(f"macros/{path.stem}") for path in sorted(SQL_FOLDER.glob("macros/*.sql"))}


def builder() -> duckdb.DuckDBPyConnection:
    """An empty database with the macros and functions that SQL assets may use."""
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


def rows_of(
    connection: duckdb.DuckDBPyConnection, query: str, parameters: Any = None
) -> list[dict[str, Any]]:
    cursor = connection.execute(query, parameters)
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]
