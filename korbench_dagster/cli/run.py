"""korbench run"""

import signal
from collections.abc import Sequence
from itertools import groupby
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
from korbench_dagster.core.errors import KorbenchError

if TYPE_CHECKING:
    from korbench_dagster.defs.launching import Launcher
    from korbench_dagster.pipeline.plan import CellPlan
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
    for entry in opened.empty_globs:
        warn(f"{entry} matches no completely written checkpoint yet.")
    if not (opened.config.models and opened.benchmarks):
        raise KorbenchError("There is nothing to evaluate. korbench.yaml needs a model and a benchmark.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        succeeded = _run(opened, cells)
    except KeyboardInterrupt:
        note("Interrupted. Finished work is kept, and `korbench run` resumes.")
        raise typer.Exit(130) from None
    if not succeeded:
        raise typer.Exit(1)


def _run(project: "Project", cells: Sequence["Cell"]) -> bool:
    from korbench_dagster.cli.lanes import evaluate_in_lanes
    from korbench_dagster.cli.progress import Display
    from korbench_dagster.defs.launching import launcher
    from korbench_dagster.pipeline.plan import Planner
    from korbench_dagster.pipeline.session import Session
    from korbench_dagster.pipeline.tables import publish

    display = Display()
    session = Session(project, log=display.log, progress=display.progress)
    with launcher(session) as dagster:
        broken = _prepare(project, dagster, list(dict.fromkeys(cell.benchmark for cell in cells)))
        planner = Planner(project)
        plans = [planner.cell(cell) for cell in cells if cell.benchmark not in broken]
        _mention_skipped(plans)
        due = [plan for plan in plans if plan.stages]
        with display.showing(len(due)):
            evaluate_in_lanes(session, dagster, due, display)
        publication = publish(project)
        dagster.record_tables(publication)
    _show_results(project, cells, publication, with_warnings=bool(due))
    failed = display.failed + sum(cell.benchmark in broken for cell in cells)
    fresh = sum(plan.state == "fresh" for plan in plans)
    evaluated = len(due) - display.failed
    summary = f"{evaluated} {'cell' if evaluated == 1 else 'cells'} evaluated, {fresh} already fresh"
    summary += f", {failed} failed" if failed else ""
    spent = f", costing {display.spent:.4g}" if display.spent else ""
    if due or failed or publication.problems:
        say(f"\n{summary}. {display.model_calls:,} model calls{spent}.")
    else:
        say("\nEverything is up to date.")
    return not failed and not publication.problems


def _prepare(project: "Project", dagster: "Launcher", names: Sequence[str]) -> set[str]:
    """Returns the benchmarks that cannot be evaluated."""
    prepared = dagster.prepare(names)
    for name, failure in prepared.items():
        if failure:
            complain(f"{name}: {failure}")
        elif curated := project.store.load(("curated", name)):
            for check, finding in curated.facts["checks"].items():
                if finding["count"]:
                    warn(f"{name}, check {check}: {finding['message']}")
    return {name for name, failure in prepared.items() if failure}


def _mention_skipped(plans: Sequence["CellPlan"]) -> None:
    skipped = sorted((plan for plan in plans if plan.state == "not applicable"), key=lambda plan: plan.reason)
    for reason, same in groupby(skipped, lambda plan: plan.reason):
        first, *others = same
        note(f"Not applicable: {first.cell}{f' and {len(others)} more' if others else ''}: {reason}.")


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
