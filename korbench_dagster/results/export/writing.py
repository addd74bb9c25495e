"""From a format and an --output to the files that are written."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.files import replacing
from korbench_dagster.project import Project
from korbench_dagster.results.export import formats
from korbench_dagster.results.export.destination import check_destination
from korbench_dagster.results.export.markdown import write_markdown
from korbench_dagster.results.selection import Selection

FOLDER = "exports"
BUNDLE = "bundle"  # It holds responses and no tables, so sharing/ writes it.


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable[[Selection, Sequence[str], Path], None]
    file_per_table: bool = False


FORMATS = {
    "csv": Format(".csv", formats.write_csv, file_per_table=True),
    "parquet": Format(".parquet", formats.write_parquet, file_per_table=True),
    "json": Format(".json", formats.write_json),
    "markdown": Format(".md", write_markdown),
    "duckdb": Format(".duckdb", formats.write_duckdb),
}
_BY_SUFFIX = {kind.suffix: name for name, kind in FORMATS.items()}
_BY_SUFFIX |= {".markdown": "markdown", ".db": "duckdb", ".ddb": "duckdb", ".pq": "parquet"}
_NOT_WRITTEN = {".xlsx", ".xls", ".jsonl", ".tsv", ".txt", ".html", ".pdf", ".yaml", ".sqlite"}


def format_of(given: str | None, output: Path | None, usual: str = "csv") -> str:
    suffix = output.suffix.lower() if output and not output.is_dir() else ""
    implied = BUNDLE if suffix in (".zip", ".bundle") else _BY_SUFFIX.get(suffix)
    if suffix in _NOT_WRITTEN:
        raise KorbenchError(
            f"korbench does not export {suffix} files. Give --output a folder, or a name that ends in "
            f"{', '.join(kind.suffix for kind in FORMATS.values())}. Excel opens the CSV."
        )
    if given and implied and given != implied:
        raise KorbenchError(f"--format is {given}, but {output} is named like {implied}. Change one of them.")
    return given or implied or usual


def export(
    project: Project, selection: Selection, name: str, output: Path | None, tables: Sequence[str]
) -> list[Path]:
    """No file is replaced until all have been written."""
    planned = _plan(selection, name, output or project.root / FOLDER, list(dict.fromkeys(tables)))
    for path in planned:
        check_destination(project, path)
    with ExitStack() as stack:
        for path, held in planned.items():
            FORMATS[name].write(selection, held, stack.enter_context(replacing(path.absolute())))
    return list(planned)


def other_exports(written: Sequence[Path]) -> list[Path]:
    """Files beside those just written that may be from an earlier export."""
    beside = sorted(written[0].parent.iterdir())
    return [
        path for path in beside if path.suffix in _BY_SUFFIX and path.suffix != ".md" and path not in written
    ]


def _plan(selection: Selection, name: str, output: Path, tables: list[str]) -> dict[Path, list[str]]:
    kind = FORMATS[name]
    _check_tables(selection, name, tables)
    is_file = not output.is_dir() and output.suffix.lower() in _BY_SUFFIX
    if is_file and kind.file_per_table:
        if len(tables) > 1:
            raise KorbenchError(f"{output} can hold one table, not {len(tables)}. Give --output a folder.")
        return {output: tables or ["leaderboard"]}
    # `cells` says how each result was made, so it goes with any choice of tables.
    chosen = list(
        dict.fromkeys([*tables, "cells"] if tables else ["leaderboard", "cells", *selection.tables])
    )
    if not kind.file_per_table:
        return {output if is_file else output / f"results{kind.suffix}": chosen}
    paths = {output / f"{table}{kind.suffix}": table for table in chosen}
    # An empty table is written only if asked for, or so that an earlier export's rows do not linger.
    return {
        path: [table]
        for path, table in paths.items()
        if tables or path.exists() or not selection.is_empty(table)
    }


def _check_tables(selection: Selection, name: str, tables: Sequence[str]) -> None:
    if name == "markdown" and set(tables) - {"leaderboard"}:
        raise KorbenchError(
            "The Markdown export holds the leaderboard. For other tables, use another --format."
        )
    for table in tables:
        if table in selection.withheld:
            raise KorbenchError(
                f"{table} is from the project's sql/ folder, so korbench cannot tell whether it holds item "
                "text. Export it without --no-item-text."
            )
        if table not in selection.tables:
            raise KorbenchError(f"There is no table '{table}'. {suggest(table, selection.tables)}")
