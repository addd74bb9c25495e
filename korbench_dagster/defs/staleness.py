"""Making Dagster show as stale exactly what korbench's plan does.

By itself, Dagster looks one asset up the graph, knows one version of a model for all its cells, and sees a
judge or a rubric not at all. So each step of each cell also depends on a partition of `project/changes`,
which has a data version for as long as the plan has that step to redo.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import dagster as dg

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs import internals
from korbench_dagster.defs.observation import report_check, report_observation
from korbench_dagster.defs.partitions import MODELS, partition_of
from korbench_dagster.defs.scoreboard import headline_figures, result_line, some_of, table
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.stages import stages_of
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project

CHANGES = dg.AssetKey(["project", "changes"])
CHECK = "up_to_date"


def changes_asset(project: Project) -> dg.AssetSpec:
    steps = [_step(key, shots) for key in _cell_keys(project) for shots in project.shots]
    return dg.AssetSpec(
        CHANGES,
        partitions_def=dg.MultiPartitionsDefinition(
            {"model": MODELS, "step": dg.StaticPartitionsDefinition(steps)}
        ),
        group_name="inputs",
        kinds={"yaml"},
        description="What has changed since each result was made. The sensor keep_in_step notes it here, "
        "which marks that result as unsynced. project/overview lists the reasons.",
    )


def dep_on_changes(project: Project, key: dg.AssetKey) -> dg.AssetDep:
    own = dg.StaticPartitionMapping({_step(key, shots): str(shots) for shots in project.shots})
    dimensions = {
        "model": dg.DimensionPartitionMapping("model", dg.IdentityPartitionMapping()),
        "step": dg.DimensionPartitionMapping("shots", own),
    }
    return dg.AssetDep(CHANGES, partition_mapping=dg.MultiPartitionMapping(dimensions))


def up_to_date_check(benchmark: str) -> dg.AssetChecksDefinition:
    """The graph shows no partition's staleness, but it does show a check."""

    @dg.asset_check(
        asset=dg.AssetKey(["metrics", benchmark]),
        name=CHECK,
        description="No score of this benchmark is stale or incomplete.",
    )
    def up_to_date(work: dg.ResourceParam[Work]) -> dg.AssetCheckResult:
        planner = Planner(Project(work.project.root, pin=False))
        cells = [cell for cell in planner.project.cells() if cell.benchmark == benchmark]
        return dg.AssetCheckResult(**_verdict([planner.cell(cell) for cell in cells]))

    return up_to_date


def show_staleness(instance: dg.DagsterInstance, project: Project, plans: Sequence[CellPlan]) -> None:
    """It reads the log once for each asset, whatever the number of models, and writes only what differs."""
    by_benchmark = defaultdict(list)
    for plan in plans:
        by_benchmark[plan.cell.benchmark].append(plan)
    flagged = internals.observed_versions(instance, CHANGES)
    for key in _cell_keys(project):
        (stage, benchmark), made = key.path, internals.materialization_ids(instance, key)
        for plan in by_benchmark[benchmark]:
            partition = dg.MultiPartitionKey({"model": plan.cell.model, "step": _step(key, plan.cell.shots)})
            is_due = stage in plan.stages and partition_of(plan.cell) in made
            if is_due != (partition in flagged):
                report_observation(
                    instance, CHANGES, partition, "due" if is_due else None, {"status": _status(plan)}
                )
        if stage == "metrics":
            _mark_scores(instance, key, by_benchmark[benchmark], made)
            if any(plan.result for plan in by_benchmark[benchmark]):
                report_check(
                    instance, dg.AssetCheckEvaluation(key, CHECK, **_verdict(by_benchmark[benchmark]))
                )


def _mark_scores(
    instance: dg.DagsterInstance, key: dg.AssetKey, plans: Sequence[CellPlan], made: dict[str, int]
) -> None:
    """A partition's page puts a later observation's metadata first, in place of the materialization's."""
    marked = internals.observed_versions(instance, key)
    for plan in plans:
        partition = partition_of(plan.cell)
        is_marked = plan.outdated and (plan.result or partition in made)
        situation = [made.get(partition), _status(plan), plan.result and plan.result.version]
        version = fingerprint(situation) if is_marked else None
        if version != marked.get(partition):
            metadata: dict[str, Any] = {"status": _status(plan)}
            if plan.result:
                facts = plan.result.facts
                metadata |= {"result": result_line(facts, plan.stale_reason), **headline_figures(facts)}
            report_observation(instance, key, partition, version, metadata)


def _verdict(plans: Sequence[CellPlan]) -> dict[str, Any]:
    cells = defaultdict(list)
    for plan in plans:
        if plan.result and plan.outdated:
            cells[plan.cell.shots, _status(plan)].append(plan.cell.model)
    rows = [{"models": some_of(models), "shots": shots, "why": why} for (shots, why), models in cells.items()]
    count = sum(map(len, cells.values()))
    return {
        "passed": not cells,
        "severity": dg.AssetCheckSeverity.WARN,
        # It is read as Markdown, so a reason, which may quote a server, goes in the table.
        "description": f"Scores that are stale or incomplete: {count}." if cells else None,
        "metadata": {"cells": table(rows)} if rows else {},
    }


def _status(plan: CellPlan) -> str:
    if plan.outdated is None:
        return plan.reason or "up to date"
    return f"{plan.state.upper()}: {plan.reason or plan.outdated.reason}"


def _cell_keys(project: Project) -> list[dg.AssetKey]:
    return [
        dg.AssetKey([stage.name, name])
        for name, benchmark in project.benchmarks.items()
        for stage in stages_of(benchmark)
        if stage.per_cell
    ]


def _step(key: dg.AssetKey, shots: int) -> str:
    return f"{key.to_user_string()} {shots}-shot"
