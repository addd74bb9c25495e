"""Sensors. Those that can launch a run, and so spend money, are off until the user turns them on."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs import observation
from korbench_dagster.defs.instance import ACTIVE, fail_dead_runs
from korbench_dagster.defs.partitions import PARTITION_TAG, partition_of
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.lanes import split_at_judging
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.stages import stages_of
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.project import Project

# A long backfill shows its finished cells in korbench.duckdb this often.
_PUBLISH_WHILE_BUSY_SECONDS = 120


def sync(instance: dg.DagsterInstance, project: Project) -> None:
    fail_dead_runs(instance)
    observation.sync_partitions(instance, project)
    # Looking at a model that has never run could mean hashing its weights, or asking the Hub.
    evaluated = {c.model for c in project.cells() if project.store.record_path(c.key("predictions")).exists()}
    observation.observe_models(instance, project, sorted(evaluated))
    observation.observe_sources(instance, project)
    observation.observe_ratings(instance, project)
    project.hashes.save()


def sensors(root: Path, evaluate: Any) -> list[dg.SensorDefinition]:
    @dg.sensor(
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=15,
        description="Keeps the partitions, staleness and korbench.duckdb in step with the project. "
        "Launches nothing.",
    )
    def keep_in_step(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        try:
            project = Project(root, pin=False)
            sync(context.instance, project)
            is_due = time.time() - float(context.cursor or 0) > _PUBLISH_WHILE_BUSY_SECONDS
            if project.store.records_folder.exists() and (is_due or not _unfinished_runs(context.instance)):
                for notice in publish(project).notices:
                    context.log.warning(notice)
                context.update_cursor(str(time.time()))
        except (KorbenchError, OSError) as error:
            return dg.SkipReason(explain(error))
        return dg.SkipReason("In step with the project.")

    def launching(name: str, description: str, wants: Callable[[CellPlan], bool]) -> dg.SensorDefinition:
        @dg.sensor(name=name, job=evaluate, minimum_interval_seconds=30, description=description)
        def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
            try:
                project = Project(root, pin=False)
                observation.sync_partitions(context.instance, project)
                tried = json.loads(context.cursor or "{}")
                requests = list(_run_requests(context.instance, Planner(project), wants, tried))
            except (KorbenchError, OSError) as error:
                return dg.SkipReason(explain(error))
            if not requests:
                return dg.SkipReason("Nothing to do, other than cells that are running or have been tried.")
            return dg.SensorResult(run_requests=requests, cursor=json.dumps(tried))

        return sensor

    return [
        keep_in_step,
        launching(
            "refresh_stale_results",
            "Redoes existing results whose source, weights or settings changed. It never starts a new cell.",
            lambda plan: plan.stale_reason is not None and (plan.result is not None or plan.state == "stale"),
        ),
        launching(
            "evaluate_new_checkpoints",
            "Evaluates each completely written checkpoint that a glob in `models` finds.",
            lambda plan: "@" in plan.cell.model and plan.result is None,
        ),
    ]


def _unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *ACTIVE])))


def _run_requests(
    instance: dg.DagsterInstance, planner: Planner, wants: Callable[[CellPlan], bool], tried: dict[str, str]
) -> Iterator[dg.RunRequest]:
    """Notes each cell's situation in `tried`, so that a failure is not repeated until something changes."""
    busy = {run.tags.get(PARTITION_TAG) for run in _unfinished_runs(instance)}
    selections: dict[dg.MultiPartitionKey, list[dg.AssetKey]] = defaultdict(list)
    for plan in planner.cells():
        cell, outdated = plan.cell, plan.outdated
        if not outdated or outdated.is_error or not wants(plan) or partition_of(cell) in busy:
            continue
        # The judges' pass is a run of its own, in their lane, which a later tick asks for.
        stages = next(filter(None, split_at_judging(plan)))
        try:
            situation = fingerprint(_situation(planner, plan, stages))
        except KorbenchError:
            continue
        if tried.get(str(cell)) != situation:
            tried[str(cell)] = situation
            selections[partition_of(cell)] += [dg.AssetKey([stage, cell.benchmark]) for stage in stages]
    for partition, selection in selections.items():
        yield dg.RunRequest(partition_key=partition, asset_selection=selection)


def _situation(planner: Planner, plan: CellPlan, stages: tuple[str, ...]) -> list[Any]:
    project, cell = planner.project, plan.cell
    raw = sources.observe(project, cell.benchmark)
    inputs = [planner.inputs_of(stage, cell, {}) for stage in stages_of(project.benchmarks[cell.benchmark])]
    return [raw and raw.version, inputs, stages[-1], plan.result and plan.result.made_at]
