"""Sensors. Those that launch runs unasked, and so spend money, are off until the user turns them on."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs import observation, overview, updates
from korbench_dagster.defs.costs import estimate_costs
from korbench_dagster.defs.instance import fail_dead_runs, unfinished_runs
from korbench_dagster.defs.staleness import show_staleness
from korbench_dagster.defs.table_assets import report_tables
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.tables import publish, ratings_version, stored_reviews
from korbench_dagster.project import Project
from korbench_dagster.project.config import CONFIG_NAME, declarations_named_in
from korbench_dagster.project.evaluations import EVALUATIONS_NAME

# A long backfill shows its finished cells in korbench.duckdb this often.
_PUBLISH_EVERY_SECONDS = 120
_ESTIMATING_SECONDS = 3  # of one tick


@dataclass
class _Progress:
    """The cursor of keep_in_step."""

    published_at: float = 0
    published: str = ""  # a digest of the project, as the tables and the overview show it
    tried: updates.Tried = field(default_factory=dict)


def sync(instance: dg.DagsterInstance, project: Project) -> list[CellPlan]:
    """Tells Dagster what has changed outside it. Returns the plans that it went by."""
    fail_dead_runs(instance)
    observation.sync_partitions(instance, project)
    observation.observe_sources(instance, project)
    observation.observe_ratings(instance, project)
    observation.observe_drafts(instance, project)
    planner = Planner(project)
    plans = planner.cells()
    show_staleness(instance, project, plans)
    return [*planner.drafts(), *plans]


def definition_files(root: Path) -> dict[str, int]:
    """The stamps of the files that the asset graph is built from."""
    named = (root / name for name in (EVALUATIONS_NAME, *declarations_named_in(root)))
    declared = filter(Path.is_file, (*sorted(root.glob("benchmarks/[!.]*.y*ml")), *named))
    paths = (root / CONFIG_NAME, *sorted(root.glob("sql/[!.]*.sql")), *declared)
    return {path.name: path.stat().st_mtime_ns for path in paths}


def sensors(root: Path, jobs: Sequence[Any]) -> list[dg.SensorDefinition]:
    @dg.sensor(
        jobs=jobs,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=15,
        description="Keeps the partitions, staleness, the overview and korbench.duckdb in step with the "
        f"project. It launches only what the job {updates.UPDATE_JOB} has asked for.",
    )
    def keep_in_step(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        saved = json.loads(context.cursor or "{}")
        progress = _Progress(**saved) if isinstance(saved, dict) else _Progress()
        requests, said = [], "In step with the project."
        try:
            project = Project(root, pin=False)
            plans = sync(context.instance, project)
            requests = updates.runs_for_update(context.instance, project, plans, progress.tried)
            _show_results(context, project, plans, progress)
        except (KorbenchError, OSError) as error:
            said, progress.published = explain(error), ""
            overview.show(context.instance, {"problem": said})
        return dg.SensorResult(requests, None if requests else said, json.dumps(asdict(progress)))

    def launching(name: str, description: str, wants: Callable[[CellPlan], bool]) -> dg.SensorDefinition:
        @dg.sensor(name=name, jobs=jobs, minimum_interval_seconds=30, description=description)
        def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
            try:
                planner = Planner(Project(root, pin=False))
                observation.sync_partitions(context.instance, planner.project)
                tried = json.loads(context.cursor or "{}")
                wanted = filter(wants, [*planner.drafts(), *planner.cells()])
                requests = updates.run_requests(context.instance, wanted, tried, planner.situation)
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
            updates.is_stale,
        ),
        launching(
            "evaluate_new_checkpoints",
            "Evaluates each completely written checkpoint that a glob in `models` finds.",
            lambda plan: "@" in plan.cell.model and plan.result is None,
        ),
    ]


def _show_results(
    context: dg.SensorEvaluationContext, project: Project, plans: Sequence[CellPlan], progress: _Progress
) -> None:
    instance = context.instance
    cells = [(plan.cell, plan.stages, plan.reason, plan.result and plan.result.made_at) for plan in plans]
    drafts = [(own.made_at, name) for name, own in stored_reviews(project).items()]
    now = fingerprint([cells, drafts, definition_files(project.root), ratings_version(project)])
    is_due = time.time() - progress.published_at > _PUBLISH_EVERY_SECONDS
    if not is_due and (now == progress.published or unfinished_runs(instance)):
        return
    # Looking at a model that has never run could mean hashing its weights, or asking the Hub.
    observation.observe_models(instance, project, sorted({plan.cell.model for plan in plans if plan.result}))
    publication = publish(project) if project.store.records_folder.exists() else None
    if publication:
        report_tables(instance, project, publication)
        for notice in publication.notices:
            context.log.warning(notice)
    estimates, is_cut_short = estimate_costs(project, plans, _ESTIMATING_SECONDS)
    overview.show(instance, overview.describe(project, plans, publication, estimates))
    project.hashes.save()
    progress.published_at, progress.published = time.time(), "" if is_cut_short else now
