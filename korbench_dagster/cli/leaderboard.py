"""korbench leaderboard"""

from typing import Annotated

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    QuietOption,
    ShotsOption,
    results_in,
)
from korbench_dagster.cli.sql import FormatOption, print_rows
from korbench_dagster.cli.terminal import print_panels


def leaderboard(
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    detail: Annotated[
        bool, typer.Option("--detail", help="A ranking for each benchmark, shots and protocol.")
    ] = False,
    output_format: FormatOption = "table",
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Show the headline scores, with models against benchmarks."""
    board = results_in(project, quiet=quiet).leaderboard(
        model or (), benchmark or (), shots or (), in_detail=detail
    )
    if output_format == "table":
        print_panels(board)
    else:
        print_rows(board.columns, [list(row.values()) for row in board], output_format)
