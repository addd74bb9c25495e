"""Building the tables that SQL files define. One whose SQL and inputs are unchanged is not built again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View
from korbench_dagster.warehouse.sql_assets import SqlAsset, sql_assets, sql_checks
from korbench_dagster.warehouse.store import Result, Store


class Derivation:
    def __init__(self, root: Path, store: Store, base: Mapping[str, View]) -> None:
        self._root = root
        self._store = store
        self._views = dict(base)
        self._connection = database.builder()
        self.problems: dict[str, str] = {}
        self.reads_files = False

    def __enter__(self) -> Self:
        self._connection.execute(f"SET file_search_path = {database.literal(str(self._root))}")
        self._connection.execute("SET parquet_metadata_cache = true")
        for name, view in self._views.items():
            database.create_view(self._connection, name, view, self._store.files_folder)
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def build_tables(self) -> dict[str, View]:
        """A table that fails is left out, with those that read it; `problems` says why."""
        built = {}
        for name, asset in sql_assets(self._root).items():
            self.reads_files |= asset.reads_files
            broken = [read for read in asset.reads if read in self.problems]
            problem = asset.problem or (broken and f"it reads {broken[0]}, which failed")
            try:
                if not problem:
                    built[name] = self._views[name] = self._build(asset)
                    database.create_view(self._connection, name, built[name], self._store.files_folder)
            except (duckdb.Error, pa.ArrowException) as error:
                built.pop(name, None)
                problem = str(error).split("\n\n")[0].rstrip(".")
            if problem:
                self.problems[name] = f"{asset.path} cannot be built: {problem}."
        return built

    def run_checks(self) -> dict[str, list[str]]:
        warnings = {}
        for check in sql_checks():
            if not self.problems.keys() & {check.annotations["asset"]}:
                try:
                    rows = self._query(check).to_pylist()
                except duckdb.Error as error:
                    rows = [{"message": f"The check {check.name} could not run: {error}"}]
                warnings[check.name] = [str(row.get("message", row)) for row in rows]
        return warnings

    def _query(self, asset: SqlAsset) -> pa.Table:
        def run() -> pa.Table:
            # The outer SELECT tells apart columns that share a name.
            return self._connection.sql(asset.text).select("*").to_arrow_table()

        if not asset.is_built_in:
            return database.users_query(self._connection, run)
        with database.without_marks(self._connection):
            return run()

    def _build(self, asset: SqlAsset) -> View:
        now = {read: fingerprint([self._views[read].files, self._views[read].marked]) for read in asset.reads}
        now["its SQL"] = fingerprint([asset.code_version, code_version(database.builder)])
        result = self._store.load(("tables", asset.name))
        if result is None or result.inputs != now or asset.reads_files:
            table = self._query(asset)
            file = self._store.put(table)
            result = Result(now, file, {"table": file}, {"columns": table.column_names})
            self._store.save(("tables", asset.name), result)
        sources = [*(name for name in self._views if not name.startswith(MODEL_SCHEMA)), *asset.reads]
        comments = {
            column: text for name in sources for column, text in self._views[name].columns.items() if text
        }
        comments |= asset.annotations
        columns = {column: comments.get(column, "") for column in result.facts["columns"]}
        return View([result.files["table"]], asset.description, columns)
