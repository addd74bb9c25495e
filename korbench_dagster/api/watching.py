"""Keeping a project up to date while checkpoints appear, without the UI."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.api import running
from korbench_dagster.api.process_state import left_as_it_was
from korbench_dagster.api.reporter import Reporter
from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import Cell, DraftCell, Project

_RETRY_AFTER_SECONDS = (60, 300, 1800)  # After these, a failed cell waits until something changes.


@dataclass(frozen=True)
class _Failure:
    situation: str
    tries: int
    at: float


def watch(
    root: Path,
    select: Callable[[Project], Sequence[Cell]],
    reporter: Reporter,
    interval: float,
    track: Sequence[str] = (),
) -> Iterator[running.RunSummary]:
    """Yields after each run, for ever. All are one launch, so a model's `max_cost` covers them together."""
    launch_id, failures, said = uuid.uuid4().hex, dict[Cell, _Failure](), ""
    project = Project(root)
    cells, is_first = select(project), True
    while True:
        try:
            if not is_first:
                planner = Planner(project := Project(root))
                plans = map(planner.cell, select(project))
                cells = [plan.cell for plan in plans if _is_due(planner, plan, failures.get(plan.cell))]
                project.hashes.save()
            if cells or is_first:
                with left_as_it_was():
                    summary = running.run(project, cells, reporter, track=track, launch_id=launch_id)
                _note_failures(Planner(project), summary, failures)
                yield summary
                reporter.log(f"Watching for new checkpoints and changes, every {interval:g} s. Ctrl-C stops.")
            said = ""
        except (KorbenchError, OSError) as error:  # korbench.yaml may be half edited, or a disk away.
            if is_first:
                raise
            if said != (said := explain(error)):
                reporter.complain(f"{said} Still watching.")
        is_first = False
        time.sleep(interval)


def _is_due(planner: Planner, plan: CellPlan, failure: _Failure | None) -> bool:
    if not plan.stages or failure is None or failure.situation != _situation(planner, plan):
        return bool(plan.stages)
    waits = _RETRY_AFTER_SECONDS[failure.tries - 1 :]
    return bool(waits) and time.monotonic() - failure.at > waits[0]


def _note_failures(planner: Planner, summary: running.RunSummary, failures: dict[Cell, _Failure]) -> None:
    for cell in summary.evaluated:
        failures.pop(cell, None)
    # A draft is tried again when a cell that needs it is.
    for cell in (cell for cell in summary.failures if not isinstance(cell, DraftCell)):
        tries = failures[cell].tries if cell in failures else 0
        failures[cell] = _Failure(_situation(planner, planner.cell(cell)), tries + 1, time.monotonic())


def _situation(planner: Planner, plan: CellPlan) -> str:
    """With the model's settings, since a corrected address or key's name is no part of its identity."""
    settings = repr(planner.project.backends[plan.cell.model].settings)
    with suppress(KorbenchError, OSError):
        return settings + planner.situation(plan)
    return settings + plan.reason
