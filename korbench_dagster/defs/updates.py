"""Asking Dagster for the runs that a plan needs, and the job by which a person asks for the stale ones."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.defs.draft_assets import DRAFT_JOB, draft_keys
from korbench_dagster.defs.instance import unfinished_runs
from korbench_dagster.defs.partitions import PARTITION_TAG, partition_of
from korbench_dagster.defs.steps import failing_plainly
from korbench_dagster.pipeline.lanes import split_at_judging
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import Cell, Project

UPDATE_JOB, UPDATE_TAG = "update_stale_results", "korbench/update"
Tried = dict[str, str]  # a cell's pass -> the situation in which it was last launched


def is_stale(plan: CellPlan) -> bool:
    """Whether it has a result that a run can bring up to date."""
    can_run = plan.outdated is not None and not plan.outdated.is_error and bool(plan.stages)
    return can_run and plan.stale_reason is not None and (plan.result is not None or plan.state == "stale")


def run_requests(
    instance: dg.DagsterInstance,
    plans: Iterable[CellPlan],
    tried: Tried,
    situation_of: Callable[[CellPlan], str],
    tags: dict[str, str] | None = None,
) -> list[dg.RunRequest]:
    """Notes each cell's situation in `tried`, so that a failure is not repeated until something changes."""
    busy = _busy_partitions(instance)
    selections: dict[tuple[dg.MultiPartitionKey, bool], list[dg.AssetKey]] = defaultdict(list)
    drafts: dict[str, None] = {}
    for plan in plans:
        cell = plan.cell
        if not (plan.outdated and plan.stages) or plan.outdated.is_error:
            continue
        if (DRAFT_JOB if (draft := plan.outdated.draft) else partition_of(cell)) in busy:
            continue
        # A draft and the judges' pass are runs of their own, in their lanes. A later tick asks for the next.
        first, second = split_at_judging(plan)
        try:
            attempt = f"{cell}{', drafted' if draft else '' if first else ', judged'}"
            situation = situation_of(plan)
        except KorbenchError:
            continue
        if tried.get(attempt) != situation:
            tried[attempt] = situation
            if draft:
                drafts[draft] = None
                continue
            keys = [dg.AssetKey([stage, cell.benchmark]) for stage in first or second]
            selections[partition_of(cell), bool(first)] += keys
    return [
        *(dg.RunRequest(job_name=DRAFT_JOB, asset_selection=draft_keys(name), tags=tags) for name in drafts),
        *(
            dg.RunRequest(job_name="evaluate", partition_key=partition, asset_selection=selection, tags=tags)
            for (partition, _), selection in selections.items()
        ),
    ]


def update_job(root: Path) -> dg.JobDefinition:
    # It takes no resource: a browser remembers a job's settings, and would bring another project's folder.
    @dg.op(description="Notes which cells are stale now. The sensor keep_in_step launches their runs.")
    def choose_stale_cells(context: dg.OpExecutionContext) -> None:
        with failing_plainly():
            project = Project(root, pin=False)
            planner = Planner(project)
            stale = list(filter(is_stale, [*planner.drafts(), *planner.cells()]))
            order = {"id": context.run.run_id, "cells": [plan.cell for plan in stale]}
            write_atomically(_order_file(project), json.dumps(order))
        for plan in stale:
            context.log.info(f"{plan.cell}: {plan.reason}.")
        follow = f"Stale cells: {len(stale)}. Their runs appear under Runs, if the sensor keep_in_step is on."
        context.log.info(follow if stale else "No result is stale.")

    @dg.job(
        name=UPDATE_JOB,
        description="Redoes exactly the results that are stale. project/overview says what that will cost.",
    )
    def update() -> None:
        choose_stale_cells()

    return update


def runs_for_update(
    instance: dg.DagsterInstance, project: Project, plans: Iterable[CellPlan], tried: Tried
) -> list[dg.RunRequest]:
    """The next runs of the last update that was asked for. Each pass of each of its cells is tried once."""
    file = _order_file(project)
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        tried.clear()
        return []
    order = json.loads(content)
    cells = {Cell(*cell) for cell in order["cells"]}
    waiting = [plan for plan in plans if plan.cell in cells and is_stale(plan)]
    is_running = not _busy_partitions(instance).isdisjoint([DRAFT_JOB, *map(partition_of, cells)])
    requests = run_requests(instance, waiting, tried, lambda _: order["id"], {UPDATE_TAG: order["id"]})
    if requests or is_running:
        return requests
    # A run may have ended since the plans were made, and left its cell to the judges.
    planner = Planner(project)
    if (
        all(planner.cell(plan.cell).outdated == plan.outdated for plan in waiting)
        and file.read_bytes() == content
    ):
        file.unlink()
    return []


def _order_file(project: Project) -> Path:
    return project.store.folder / "update.json"


def _busy_partitions(instance: dg.DagsterInstance) -> set[str]:
    return {run.tags.get(PARTITION_TAG, run.job_name) for run in unfinished_runs(instance)}
