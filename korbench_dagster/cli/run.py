"""korbench run"""

import signal
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    ShotsOption,
    open_project,
    select_cells,
)
from korbench_dagster.cli.leaderboard import leaderboard_rows, print_leaderboard
from korbench_dagster.cli.terminal import complain, note, say, warn

if TYPE_CHECKING:
    from korbench_dagster.pipeline.tables import Publication
    from korbench_dagster.project import Cell, Project

_WARNINGS_PER_CHECK = 3
_MOST_LEADERBOARD_ROWS = 60


def run(
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    project: ProjectOption = None,
) -> None:
    """Evaluate what is missing or stale. Exits with 1 if a cell or a request failed."""
    opened = open_project(project, pin=True)
    cells = select_cells(opened, model, benchmark, shots)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        succeeded = _run(opened, cells, every_draft=not (model or benchmark or shots))
    except KeyboardInterrupt:
        note("Interrupted. Finished work is kept, and `korbench run` resumes.")
        raise typer.Exit(130) from None
    if not succeeded:
        raise typer.Exit(1)


def _run(project: "Project", cells: Sequence["Cell"], *, every_draft: bool) -> bool:
    from korbench_dagster.api import running
    from korbench_dagster.cli.progress import Display

    with closing(Display()) as display:
        summary = running.run(project, cells, display, every_draft=every_draft)
    evaluated, failed, ledger = len(summary.evaluated), len(summary.failures), summary.ledger
    _show_results(project, cells, summary.publication, with_warnings=bool(evaluated or failed))
    counts = (
        f"{evaluated} {'cell' if evaluated == 1 else 'cells'} evaluated, {len(summary.fresh)} already fresh"
    )
    counts += f", {failed} failed" if failed else ""
    counts += f", {len(summary.waiting)} waiting" if summary.waiting else ""
    spent = f", costing {ledger.spent:.4g}" if ledger.spent else ""
    if evaluated or summary.drafted or summary.waiting or not summary.succeeded:
        say(f"\n{counts}. {ledger.model_calls:,} model calls{spent}.")
    else:
        say("\nEverything is up to date.")
    return summary.succeeded


def _show_results(
    project: "Project", cells: Sequence["Cell"], publication: "Publication", *, with_warnings: bool
) -> None:
    from korbench_dagster.warehouse import database

    if "leaderboard" in publication.views:
        views = {"leaderboard": publication.views["leaderboard"]}
        with database.reader(views, project.store.files_folder) as connection:
            _, rows = leaderboard_rows(connection, cells)
        if len(rows) > _MOST_LEADERBOARD_ROWS:
            say(f"`korbench leaderboard` shows the {len(rows)} results.")
        elif rows:
            print_leaderboard(rows)
    for check, found in publication.warnings.items() if with_warnings else ():
        for message in found[:_WARNINGS_PER_CHECK]:
            warn(message)
        if len(found) > _WARNINGS_PER_CHECK:
            warn(f"The check {check} has {len(found) - _WARNINGS_PER_CHECK} more like these.")
    for notice in publication.notices:
        say(notice)
    for problem in publication.problems.values():
        complain(problem)
