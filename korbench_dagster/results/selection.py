"""The tables as they are passed on: narrowed to some cells, marked, and perhaps without item text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import duckdb

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project import Cell
from korbench_dagster.results.item_text import without_item_text
from korbench_dagster.results.marks import BENCHMARK_FLAGS, CELL_FLAGS
from korbench_dagster.warehouse.database import identifier, literal, rows_of
from korbench_dagster.warehouse.schema import BASE_TABLES

Row = dict[str, Any]
SCHEMA = "selected"
# The leaderboard is often passed on alone, so it carries what is needed to repeat it.
_PROVENANCE = (
    *("benchmark_type", "model_fingerprint", "model_identity", "benchmark_settings", "data_revision"),
    *("data_hashes", "versions", "engine", "finished_at", "n_imported", "origins"),
)
_COLUMNS = """
    SELECT table_name, views.comment, column_name, data_type, columns.comment
    FROM duckdb_columns() columns JOIN duckdb_views() views ON table_oid = view_oid
    WHERE NOT views.internal AND views.schema_name = 'main'
    ORDER BY table_name, column_index
"""


@dataclass
class Table:
    comment: str = ""
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)  # name -> SQL type, comment


class Selection:
    """Adds a view of each table to `connection`. After that, a table's plain name means that view."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        cells: Sequence[Cell] | None = None,
        *,
        item_text: bool = True,
    ) -> None:
        self.connection = connection
        self.cells = cells
        self.item_text = item_text
        self.made_at = datetime.now(UTC)
        self.tables: dict[str, Table] = {}
        self.withheld: list[str] = []  # the project's own tables, whose columns could hold anything
        connection.execute(f"SET parquet_metadata_cache = true; CREATE SCHEMA {SCHEMA}")
        for name, table in _published(connection).items():
            if _is_built_in(name):
                self._add(name, table, self._marked_query(name, table))
            elif item_text:
                self._add(name, table, f"FROM main.{identifier(name)} own WHERE {self._filter(table)}")
            else:
                self.withheld.append(name)
        connection.execute(f"USE {SCHEMA}")
        if self.is_empty("cells"):
            raise KorbenchError("There are no such results yet. `korbench status` says what is missing.")

    def rows(self, query: str, parameters: Any = None) -> list[Row]:
        return rows_of(self.connection, query, parameters)

    def is_empty(self, table: str) -> bool:
        return not self.rows(f"SELECT 1 FROM {identifier(table)} LIMIT 1")

    def about(self) -> Row:
        return {
            "korbench_version": version("korbench"),
            "exported_at": self.made_at.isoformat(timespec="seconds"),
            "has_item_text": self.item_text,
            "has_all_cells": self.cells is None,
        }

    def _add(self, name: str, table: Table, query: str) -> None:
        self.connection.execute(f"CREATE VIEW {SCHEMA}.{identifier(name)} AS {query}")
        self.tables[name] = table

    def _marked_query(self, name: str, table: Table) -> str:
        own = [
            f"{f'own.{identifier(column)}' if self.item_text else without_item_text(name, column, kind)}"
            f" AS {identifier(column)}"
            for column, (kind, _) in table.columns.items()
        ]
        wanted, join = _marks_for(name, table.columns)
        added = [column for column in wanted if column not in table.columns]
        table.columns |= {column: BASE_TABLES["cells"].columns[column] for column in added}
        selected = ", ".join([*own, *(f"marks.{column}" for column in added)])
        where = self._filter(table)
        if name == "published_results":
            where = "true"
        elif name == "beside_published":
            where = f"if(origin = 'published', {self._filter(table, 'benchmark')}, {where})"
        order = "ORDER BY own.benchmark, own.shots, own.protocol, own.rank NULLS LAST, own.model"
        return (
            f"SELECT {selected} FROM main.{identifier(name)} own {join if added else ''} "
            f"WHERE {where} {order if name == 'leaderboard' else ''}"
        )

    def _filter(self, table: Table, *only: str) -> str:
        conditions = ["true"]
        for dimension in (only or Cell._fields) if self.cells is not None else ():
            chosen = {literal(str(getattr(cell, dimension))) for cell in self.cells or ()}
            conditions += [
                f"own.{column}::VARCHAR IN ({', '.join(sorted(chosen)) or 'NULL'})"
                for column in (dimension, f"{dimension}_a", f"{dimension}_b")
                if column in table.columns
            ]
        return " AND ".join(conditions)


def _marks_for(name: str, columns: Mapping[str, Any]) -> tuple[Sequence[str], str]:
    """The columns of `cells` that a table must carry, and the join that brings them."""
    if set(Cell._fields) <= set(columns):
        keys = [f"own.{key} = marks.{key}" for key in Cell._fields]
        keys += ["own.origin = 'project'"] if name == "beside_published" else []
        wanted = (*CELL_FLAGS, *(_PROVENANCE if name == "leaderboard" else ()))
        return wanted, f"LEFT JOIN main.cells marks ON {' AND '.join(keys)}"
    # The other tables are made from current cells, which agree on these marks.
    flags = ", ".join(f"bool_or({flag}) AS {flag}" for flag in BENCHMARK_FLAGS)
    current = "main.cells WHERE NOT is_stale"
    if "benchmark" in columns:
        join = f"LEFT JOIN (SELECT benchmark, {flags} FROM {current} GROUP BY ALL) marks"
        return BENCHMARK_FLAGS, f"{join} ON own.benchmark = marks.benchmark"
    if "benchmark_a" in columns:
        both = f"SELECT {flags} FROM {current} AND benchmark IN (own.benchmark_a, own.benchmark_b)"
        return BENCHMARK_FLAGS, f", LATERAL ({both}) marks"
    return (), ""


def _published(connection: duckdb.DuckDBPyConnection) -> dict[str, Table]:
    tables: dict[str, Table] = defaultdict(Table)
    for name, comment, column, kind, text in connection.execute(_COLUMNS).fetchall():
        tables[name].comment = comment or ""
        tables[name].columns[column] = kind, text or ""
    return tables


def _is_built_in(name: str) -> bool:
    return name in BASE_TABLES or files("korbench_dagster.assets_sql").joinpath(f"{name}.sql").is_file()
