"""korbench leaderboard"""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    ShotsOption,
    open_project,
    open_results,
    select_cells,
)
from korbench_dagster.cli.sql import FormatOption, print_rows
from korbench_dagster.cli.terminal import print_table, say
from korbench_dagster.results.marks import notes_of, setting_of, shown_score

if TYPE_CHECKING:
    import duckdb

    from korbench_dagster.project import Cell


def leaderboard(
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    output_format: FormatOption = "table",
    project: ProjectOption = None,
) -> None:
    """Show each cell's headline score, ranked within its benchmark, shots and protocol."""
    cells = select_cells(open_project(project), model, benchmark, shots)
    with open_results(project, may_be_empty=True) as connection:
        columns, rows = leaderboard_rows(connection, cells)
    if output_format == "table":
        print_leaderboard(rows)
    else:
        print_rows(columns, [list(row.values()) for row in rows], output_format)


def leaderboard_rows(
    connection: "duckdb.DuckDBPyConnection", cells: Sequence["Cell"]
) -> tuple[list[str], list[dict[str, Any]]]:
    result = connection.sql("FROM leaderboard ORDER BY benchmark, shots, protocol, rank NULLS LAST, model")
    rows, wanted = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()], set(cells)
    return result.columns, [row for row in rows if (row["model"], row["benchmark"], row["shots"]) in wanted]


def print_leaderboard(rows: Sequence[dict[str, Any]]) -> None:
    if not rows:
        say("There is nothing to rank. `korbench status` says what is missing.")
    for (benchmark, shots, protocol), group in groupby(
        rows, lambda r: (r["benchmark"], r["shots"], r["protocol"])
    ):
        board = list(group)
        lines = [
            [
                row["rank"],
                row["model"],
                row["metric"],
                shown_score(row["value"], row["scale_top"]),
                _interval(row),
                row["n"],
                row["n_unanswered"],
                "; ".join(_notes(row, board[0])),
            ]
            for row in board
        ]
        say()
        columns = ["rank", "model", "metric", "value", "95% interval", "n", "unanswered", "notes"]
        title = [
            benchmark,
            f"{shots}-shot",
            f"protocol {protocol}",
            *setting_of(board[0], with_defaults=True),
        ]
        print_table(columns, lines, ", ".join(title))
    if any(row["is_sample"] for row in rows):
        say("\nSample data is a few model-written items. Its scores say nothing about a model.")


def _interval(row: dict[str, Any]) -> str:
    if row["ci_low"] is None:
        return ""
    top, digits = (row["scale_top"], 2) if row["scale_top"] else (1, 3)
    return f"{row['ci_low'] * top:.{digits}f} to {row['ci_high'] * top:.{digits}f}"


def _notes(row: dict[str, Any], first: dict[str, Any]) -> list[str]:
    """A stale result may have had another prompt or judge than the one in the table's title."""
    own = setting_of(row, with_defaults=True) if setting_of(row) != setting_of(first) else []
    return [*notes_of(row), *own, *["not told apart from the next"] * bool(row["tied_with_next"])]
