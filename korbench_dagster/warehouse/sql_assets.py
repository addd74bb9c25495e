"""SQL files as assets: one SELECT each, with its description, column comments and lineage."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from korbench_dagster.core.errors import suggest
from korbench_dagster.core.files import SQL_FOLDER
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.warehouse.database import macros, with_overlaps_quoted
from korbench_dagster.warehouse.schema import BASE_TABLES

if TYPE_CHECKING:
    from sqlglot import exp

_RESERVED = {*BASE_TABLES, "warehouse", "report", "predictions_by_model"}
_SELF_CONTAINED = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")


@dataclass(frozen=True)
class SqlAsset:
    name: str
    path: Path
    text: str
    reads: tuple[str, ...] = ()
    problem: str | None = None  # why it cannot be built
    reads_files: bool = False  # through a function such as read_csv, so it is built on every look

    @property
    def is_built_in(self) -> bool:
        return self.path.is_relative_to(SQL_FOLDER)

    @property
    def description(self) -> str:
        """The comment at the top of the file."""
        return " ".join(line for line in self._header() if line and not line.startswith("@"))

    @property
    def annotations(self) -> dict[str, str]:
        """Header lines of the form `-- @name: text`, which comment on columns."""
        return self._lines(r"@([^@\s]\S*): *(.*)")

    @property
    def directives(self) -> dict[str, str]:
        """Header lines of the form `-- @@name: text`, which say how a built-in table is kept up to date."""
        return self._lines(r"@@(\w+): *(.*)") if self.is_built_in else {}

    @property
    def code_version(self) -> str:
        return fingerprint([self.text, *_macros_used_by(self.text)])

    def _lines(self, pattern: str) -> dict[str, str]:
        return {match[1]: match[2] for line in self._header() if (match := re.fullmatch(pattern, line))}

    def _header(self) -> list[str]:
        header = re.match(r"(?:\s*--[^\n]*\n)*", self.text)
        return [
            line.strip().removeprefix("--").strip() for line in (header[0] if header else "").splitlines()
        ]


@cache
def built_in(relative: str) -> SqlAsset:
    """A file of assets_sql/ that runs inside another asset, such as `metrics` or `steps/...`."""
    path = SQL_FOLDER / f"{relative}.sql"
    return SqlAsset(path.stem, path, path.read_text(encoding="utf-8"))


def _macros_used_by(text: str) -> list[str]:
    used = [body for name, body in macros().items() if f"{name}(" in text and body != text]
    return [*used, *(inner for body in used for inner in _macros_used_by(body))]


def sql_checks() -> list[SqlAsset]:
    """Asset checks. Each names its asset in `@asset`, and every row that it returns is a warning."""
    return [_with_reads(path) for path in sorted(SQL_FOLDER.glob("checks/*.sql"))]


def sql_assets(root: Path) -> dict[str, SqlAsset]:
    """korbench's tables and those in the project's sql/ folder, each after those that it reads."""
    found = {
        path.stem: _with_reads(path) for path in sorted(SQL_FOLDER.glob("*.sql")) if path.stem != "metrics"
    }
    for path in sorted(root.glob("sql/[!.]*.sql")):
        name, asset = path.stem.lower(), parsed(path)
        if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
            problem = (
                "its name must be ASCII letters, digits and _, and not start with a digit. Rename the file"
            )
        elif name in found or name in _RESERVED:
            problem = f"there already is a table '{name}'. Rename the file"
        else:
            found[name] = asset
            continue
        stand_in = f"unusable_{fingerprint(path.name)[:8]}"
        found[stand_in] = SqlAsset(stand_in, path, asset.text, problem=problem)
    return _in_order({name: _with_known_reads(asset, found) for name, asset in found.items()})


@cache
def _with_reads(path: Path) -> SqlAsset:
    """A built-in file. Parsing them all would slow every run, so a test holds this to the parser's answer."""
    text = path.read_text(encoding="utf-8")
    query = re.sub(r"--.*", "", text)
    named = set(re.findall(r"\b(?:FROM|JOIN|PIVOT|UNPIVOT)\s+(\w+)", query))
    tables = {*BASE_TABLES, *(file.stem for file in SQL_FOLDER.glob("*.sql") if file != path)}
    return SqlAsset(path.stem, path, text, tuple(sorted(named & tables)))


def parsed(path: Path) -> SqlAsset:
    import sqlglot
    from sqlglot import exp

    content = path.read_bytes()
    try:
        text = with_overlaps_quoted(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return SqlAsset(path.stem.lower(), path, "", problem="it is not UTF-8. Save it as UTF-8")
    asset = SqlAsset(path.stem.lower(), path, text)
    try:
        statements = [
            s for s in sqlglot.parse(text, dialect="duckdb") if s and not isinstance(s, exp.Semicolon)
        ]
        if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Pivot):
            return replace(asset, problem="it must hold exactly one SELECT")
        functions = {_function_name(table) for table in statements[0].find_all(exp.Table)}
        if functions & {"query", "query_table"}:
            problem = (
                "query_table() and query() hide which tables it reads, so it would never be rebuilt. "
                "Name the tables after FROM"
            )
            return replace(asset, problem=problem)
        reads_files = not functions <= {None, *_SELF_CONTAINED}
        return replace(asset, reads=_tables_read(statements[0], path), reads_files=reads_files)
    except sqlglot.errors.SqlglotError as error:
        return replace(asset, problem=f"its SQL cannot be read: {str(error).splitlines()[0].rstrip('.')}")


def _function_name(table: "exp.Table") -> str | None:
    from sqlglot import exp

    source = table.this
    if not isinstance(source, exp.Func):
        return None
    return (source.name if isinstance(source, exp.Anonymous) else source.sql_name()).lower()


def _tables_read(query: "exp.Query | exp.Pivot", path: Path) -> tuple[str, ...]:
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    # A name that a WITH defines is no table, except inside that very definition.
    local = {
        id(table)
        for scope in (traverse_scope(query) if isinstance(query, exp.Query) else ())
        for table in scope.tables
        if not table.db and table.name in scope.cte_sources
    }
    defined = {cte.alias.lower() for cte in query.find_all(exp.CTE)} - set(BASE_TABLES)
    names = {
        "predictions" if table.db.lower() == "predictions_by_model" else table.name.lower()
        for table in query.find_all(exp.Table)
        if table.name and id(table) not in local
    }
    files = {
        file.stem.lower()
        for folder in (SQL_FOLDER, path.parent)
        for file in folder.glob("*.sql")
        if file != path
    }
    return tuple(sorted(name for name in names if name not in defined or name in files))


def _with_known_reads(asset: SqlAsset, assets: Mapping[str, SqlAsset]) -> SqlAsset:
    known = {*BASE_TABLES, *assets}
    unknown = [name for name in asset.reads if name not in known]
    if not unknown:
        return asset
    usable = [name for name in known if name != asset.name and not name.startswith("unusable_")]
    problem = f"it reads '{unknown[0]}', which is not a table. {suggest(unknown[0], usable).rstrip('.')}"
    return replace(asset, reads=tuple(name for name in asset.reads if name in known), problem=problem)


def _in_order(assets: dict[str, SqlAsset]) -> dict[str, SqlAsset]:
    while True:
        try:
            order = TopologicalSorter({name: asset.reads for name, asset in assets.items()}).static_order()
            return {name: assets[name] for name in order if name in assets}
        except CycleError as error:
            problem = f"it reads itself, through {' -> '.join(error.args[1])}. Break the circle"
            assets |= {name: replace(assets[name], reads=(), problem=problem) for name in error.args[1]}
