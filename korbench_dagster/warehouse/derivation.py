"""Building the tables that SQL files define. Only the parts whose SQL or inputs have changed are built again.

A built-in file's `@@per` line says what a part is; docs/development.md describes the kinds.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.warehouse import database, pair_parts
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View
from korbench_dagster.warehouse.pair_parts import Roster, StoredCell, Tile
from korbench_dagster.warehouse.parts import Parts, Source, put_in_parts
from korbench_dagster.warehouse.schema import arrow_schema
from korbench_dagster.warehouse.sql_assets import SqlAsset, sql_assets, sql_checks
from korbench_dagster.warehouse.store import Store

Benchmarks = Collection[str] | None  # None for all
_PAIRS = "unadjusted_tests"
_OF_HEADLINES = (
    "FROM ({}) WHERE (benchmark, subset, metric) IN "
    "(SELECT (benchmark, coalesce(headline_subset, 'all'), headline_metric) FROM cells)"
)
_EMPTY: dict[str, pa.Table] = {}  # each table with no rows, by its code, for the life of the process


class Derivation:
    """`kept` is what `made` was after the last build by the same code."""

    def __init__(
        self,
        root: Path,
        store: Store,
        base: Mapping[str, Source],
        cells: Sequence[StoredCell],
        kept: Mapping[str, Any],
    ) -> None:
        self.sources = dict(base)
        self.problems: dict[str, str] = {}
        self.reads_files = False
        self.made: dict[str, Any] = {}
        self.files: set[str] = set()
        self._root, self._store, self._kept = root, store, kept
        self._assets = sql_assets(root)
        self._cells: dict[str, list[StoredCell]] = defaultdict(list)
        for cell in cells:
            self._cells[cell.row["benchmark"]].append(cell)
        self._benchmarks = sorted({name for source in base.values() for name in source.parts or ()})
        self._code: dict[str, str] = {}  # of each table's SQL, and of all above it
        self._shown: dict[str, View] = {}
        self._shown_to_users: set[str] = set()
        self._opened: list[duckdb.DuckDBPyConnection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._opened:
            connection.close()

    def build_tables(self) -> None:
        """A table that fails is left out, with those that read it; `problems` says why."""
        for name, asset in self._assets.items():
            self.reads_files |= asset.reads_files
            broken = [read for read in asset.reads if read in self.problems]
            problem = asset.problem or (broken and f"it reads {broken[0]}, which failed")
            try:
                if not problem:
                    self.sources[name] = self._build(asset)
            except (duckdb.Error, pa.ArrowException) as error:
                problem = str(error).split("\n\n")[0].rstrip(".")
            if problem:
                self.problems[name] = f"{asset.path} cannot be built: {problem}."

    def run_checks(self) -> dict[str, list[str]]:
        warnings = {}
        for check in sql_checks():
            if not self.problems.keys() & {check.annotations["asset"], *check.reads}:
                key, inputs = (
                    f"checks/{check.name}",
                    fingerprint([check.code_version, self._inputs(check, None)]),
                )
                self.made[key] = self._kept.get(key, {})
                if self.made[key].get("inputs") != inputs:
                    try:
                        rows = self._query(check, None).to_pylist()
                    except duckdb.Error as error:
                        rows, inputs = [{"message": f"The check {check.name} could not run: {error}"}], ""
                    self.made[key] = {
                        "inputs": inputs,
                        "found": [str(row.get("message", row)) for row in rows],
                    }
                warnings[check.name] = self.made[key]["found"]
        return warnings

    def _build(self, asset: SqlAsset) -> Source:
        code = self._code[asset.name] = fingerprint([asset.code_version, *map(self._code.get, asset.reads)])
        kept = self._kept.get(asset.name, {})
        made = dict(kept) if kept.get("code") == code else {"code": code}
        builders = {"query": self._on_demand, "pair": self._in_pairs, "": self._whole}
        source = builders.get(asset.directives.get("per", ""), self._in_parts)(asset, made)
        self.made[asset.name] = made
        sources = [*(name for name in self.sources if not name.startswith(MODEL_SCHEMA)), *asset.reads]
        comments = {
            c: text for name in sources for c, text in self.sources[name].view.columns.items() if text
        }
        comments |= asset.annotations
        columns = {column: comments.get(column, "") for column in made["columns"]}
        return replace(source, view=replace(source.view, comment=asset.description, columns=columns))

    def _whole(self, asset: SqlAsset, made: dict[str, Any]) -> Source:
        inputs = self._inputs(asset, None)
        if made.get("inputs") != inputs or asset.reads_files or not self._store.is_intact(made["file"]):
            table = self._query(asset, None) if asset.is_built_in else self._users_query(asset)
            made |= {"inputs": inputs, "file": self._store.put(table), "columns": table.column_names}
        return Source(View([made["file"]]))

    def _on_demand(self, asset: SqlAsset, made: dict[str, Any]) -> Source:
        if "columns" not in made:
            made["columns"] = self._empty(asset).column_names
        versions = {
            name: fingerprint([made["code"], self._inputs(asset, [name])]) for name in self._benchmarks
        }
        return Source(
            View(
                [], query=asset.text, reads=list(asset.reads), version=fingerprint([made["code"], versions])
            ),
            None,
            versions,
        )

    def _in_parts(self, asset: SqlAsset, made: dict[str, Any]) -> Source:
        """One query builds all the parts that are due."""
        column, kept = asset.directives["per"], made.get("parts", {})
        units: dict[str, list[str]] = (
            {} if column != "benchmark" else {name: [name] for name in self._benchmarks}
        )
        for name in self._benchmarks if column != "benchmark" else ():
            for unit in sorted({cell.row[column] for cell in self._cells[name]}):
                units.setdefault(unit, []).append(name)
        inputs = {unit: self._inputs(asset, benchmarks) for unit, benchmarks in units.items()}
        parts: Parts = {
            unit: files
            for unit, (before, files) in kept.items()
            if inputs.get(unit) == before and all(map(self._store.is_intact, files))
        }
        due = sorted({name for unit in units.keys() - parts.keys() for name in units[unit]})
        if due and (due := self._with_rows(asset, due)):
            table = self._query(asset, due)
            made["columns"], _EMPTY[made["code"]] = table.column_names, table.schema.empty_table()
            parts = put_in_parts(self._store, table, column) | parts
        parts = {unit: parts.get(unit, []) for unit in units}
        made["parts"] = {unit: [inputs[unit], files] for unit, files in parts.items()}
        view = View(list(chain(*parts.values())) or [self._empty_file(asset, made)])
        return Source(view, parts if column == "benchmark" else None)

    def _in_pairs(self, asset: SqlAsset, made: dict[str, Any]) -> Source:
        files = self.sources["current_cells"].view.files
        keys = [
            tuple(row.values())
            for f in files
            for row in self._store.get(f, ["benchmark", "model", "shots"]).to_pylist()
        ]
        is_current, serials = set(keys).__contains__, count(made.get("next_serial", 0))
        rosters, current = {}, {}
        tiles: list[Tile] = []
        for name, cells in self._cells.items():
            if cells:
                roster = rosters[name] = self._roster(asset, made.get("rosters", {}).get(name), name)
                roster.keep_only(cells)
                current[name] = [c for c in cells if is_current((name, c.row["model"], c.row["shots"]))]
                if any(cell.version not in roster.members for cell in current[name]):
                    rows = pq.read_metadata(self._store.path(current[name][0].files["metrics"])).num_rows
                    tiles += roster.admit(cells, current[name], serials, max(rows, 1))
        for together in pair_parts.packed(tiles):
            table = self._test_pairs(asset, together)
            _EMPTY[made["code"]] = table.schema.empty_table()
            stored = put_in_parts(self._store, table)
            for tile in together:
                rosters[tile.benchmark].files |= {
                    file: list(tile.new) for file in stored.get(tile.benchmark, ())
                }
        made |= {
            "rosters": {name: vars(roster) for name, roster in rosters.items()},
            "next_serial": next(serials),
        }
        if made["code"] not in _EMPTY and not self._store.is_intact(made.get("empty", "")):
            _EMPTY[made["code"]] = self._test_pairs(asset, [])
        empty = self._empty_file(asset, made)
        made["columns"] = [name for name in made["columns"] if name not in pair_parts.SERIALS]
        parts = {name: list(roster.files) for name, roster in rosters.items()}
        hidden = [serial for name, roster in rosters.items() for serial in roster.hidden(current[name])]
        versions = {
            name: fingerprint([made["code"], roster.inputs, sorted(cell.version for cell in current[name])])
            for name, roster in rosters.items()
        }
        view = View(
            list(chain(*parts.values())) or [empty],
            query=pair_parts.view_without(hidden, made["columns"]),
            version=fingerprint(versions),
        )
        return Source(view, parts, versions)

    def _roster(self, asset: SqlAsset, kept: dict[str, Any] | None, benchmark: str) -> Roster:
        shared = [read for read in asset.reads if read not in (*pair_parts.OF_A_CELL, "current_cells")]
        inputs = fingerprint([self.sources[read].version([benchmark]) for read in shared])
        is_usable = kept and kept["inputs"] == inputs and all(map(self._store.is_intact, kept["files"]))
        return Roster(**kept) if kept and is_usable else Roster(inputs)

    def _test_pairs(self, asset: SqlAsset, tiles: Sequence[Tile]) -> pa.Table:
        cells = {serial: cell for tile in tiles for serial, cell in {**tile.new, **tile.rivals}.items()}
        new, rivals = {s for tile in tiles for s in tile.new}, {s for tile in tiles for s in tile.rivals}
        rows = [
            c.facts | {"serial": s, "is_new": s in new, "is_rival": s in rivals} for s, c in cells.items()
        ]
        marks = [
            pa.field("serial", pa.int32()),
            pa.field("is_new", pa.bool_()),
            pa.field("is_rival", pa.bool_()),
        ]
        for read in asset.reads:
            if read in pair_parts.OF_A_CELL:
                files = [cell.files[read] for cell in cells.values() if read in cell.files]
                self._show(read, self.sources[read].of_files(files))
            else:
                self._narrow(read, [tile.benchmark for tile in tiles])
        with self._connection.cursor() as cursor:
            cursor.register(
                "current_cells", pa.Table.from_pylist(rows, pa.schema([*arrow_schema("cells"), *marks]))
            )
            return cursor.sql(pair_parts.with_serials(asset.text)).to_arrow_table()

    def _inputs(self, asset: SqlAsset, benchmarks: Benchmarks) -> str:
        return fingerprint([self.sources[read].version(benchmarks) for read in asset.reads])

    def _empty(self, asset: SqlAsset) -> pa.Table:
        code = self._code[asset.name]
        if code not in _EMPTY:
            _EMPTY[code] = self._query(asset, []).schema.empty_table()
        return _EMPTY[code]

    def _empty_file(self, asset: SqlAsset, made: dict[str, Any]) -> str:
        if not self._store.is_intact(made.get("empty", "")):
            made |= {"empty": self._store.put(self._empty(asset)), "columns": self._empty(asset).column_names}
        self.files.add(made["empty"])
        return str(made["empty"])

    def _with_rows(self, asset: SqlAsset, benchmarks: list[str]) -> list[str]:
        """Most tables are about few benchmarks, and asking which is far quicker than planning their SQL."""
        if not (needs := asset.directives.get("needs")):
            return benchmarks
        for read in asset.reads:
            if re.search(rf"\b{read}\b", needs):
                self._narrow(read, benchmarks)
        found = self._connection.execute(f"SELECT DISTINCT benchmark FROM ({needs})").fetchall()
        return [name for name in benchmarks if (name,) in found]

    def _query(self, asset: SqlAsset, benchmarks: Benchmarks) -> pa.Table:
        for read in asset.reads:
            self._narrow(read, benchmarks)
        if asset.directives.get("tests") == "headline":
            self._narrow("cells", benchmarks)
            pairs = self.sources[_PAIRS].narrowed(benchmarks)
            self._show(_PAIRS, replace(pairs, query=_OF_HEADLINES.format(pairs.query)))
        # The outer SELECT tells apart columns that share a name.
        return self._connection.sql(asset.text).select("*").to_arrow_table()

    def _narrow(self, name: str, benchmarks: Benchmarks) -> None:
        """Shows built-in SQL only these benchmarks' share of a table."""
        view = self.sources[name].narrowed(benchmarks)
        for read in view.reads:
            self._narrow(read, benchmarks)
        self._show(name, view)

    def _show(self, name: str, view: View) -> None:
        if self._shown.get(name) != view:
            database.create_view(self._connection, name, view, self._store.files_folder)
            self._shown[name] = view

    def _users_query(self, asset: SqlAsset) -> pa.Table:
        connection = self._users_connection
        for name, source in self.sources.items():
            is_wanted = not name.startswith(MODEL_SCHEMA) or MODEL_SCHEMA in asset.text.lower()
            if is_wanted and name not in self._shown_to_users:
                database.create_view(connection, name, source.view, self._store.files_folder)
                self._shown_to_users.add(name)
        return database.users_query(
            connection, lambda: connection.sql(asset.text).select("*").to_arrow_table()
        )

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        return self._open()

    @cached_property
    def _users_connection(self) -> duckdb.DuckDBPyConnection:
        """It has every table as it is published."""
        connection = self._open()
        connection.execute(
            f"SET file_search_path = {database.literal(str(self._root))}; CREATE SCHEMA {MODEL_SCHEMA}"
        )
        return connection

    def _open(self) -> duckdb.DuckDBPyConnection:
        self._opened.append(connection := database.builder())
        connection.execute("SET parquet_metadata_cache = true")
        return connection
