"""The resource of a run that Dagster itself launched: from the UI, a sensor or a Celery worker."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import dagster as dg

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.defs.draft_assets import DRAFT_JOB
from korbench_dagster.defs.instance import watched
from korbench_dagster.defs.observation import observe_drafts, observe_ratings
from korbench_dagster.defs.partitions import PARTITION_TAG, model_of, partition_of
from korbench_dagster.defs.steps import failing_plainly
from korbench_dagster.defs.table_assets import report_tables
from korbench_dagster.defs.updates import UPDATE_TAG
from korbench_dagster.pipeline.materialization import prepare_for_free
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from korbench_dagster.results.trackers import send_scores

_BACKFILL_TAG, _TICK_TAG = "dagster/backfill", "dagster/tick"
_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


class ProjectResource(dg.ConfigurableResource[Work]):
    """The project, and the one model that a run keeps loaded."""

    root: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Work]:
        instance, run = context.instance, context.run
        assert instance is not None and run is not None
        with failing_plainly():
            project = Project(Path(self.root))
        model = model_of(run)
        with watched(instance, project, run.run_id):
            observe_ratings(instance, project)
            observe_drafts(instance, project)
            launch = run.tags.get(_BACKFILL_TAG) or run.tags.get(UPDATE_TAG) or run.run_id
            with closing(Work(project, launch)) as work:
                _prepare_unselected(work, run)
                yield work
            if (model or run.job_name == DRAFT_JOB) and not _more_will_follow(instance, run):
                for message in _publish(instance, project):
                    instance.report_engine_event(message, run)


def _prepare_unselected(work: Work, run: dg.DagsterRun) -> None:
    """A backfill of the partitioned assets alone still needs its items, and a stage never runs its parent."""
    for cell in work.project.cells() if run.asset_selection else ():
        if partition_of(cell) == run.tags.get(PARTITION_TAG):
            keys = run.asset_selection or ()
            if selected := {key.path[0] for key in keys if key.path[1:] == [cell.benchmark]}:
                prepare_for_free(work, cell, selected)


def _more_will_follow(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """The last runs of a backfill, or of a sensor's tick, publish for all of them."""
    siblings = {tag: run.tags[tag] for tag in (_BACKFILL_TAG, _TICK_TAG) if tag in run.tags}
    return bool(siblings and instance.get_runs(dg.RunsFilter(statuses=_WAITING, tags=siblings), limit=1))


def _publish(instance: dg.DagsterInstance, project: Project) -> list[str]:
    try:
        publication = publish(project)
    except (KorbenchError, OSError) as error:
        return [f"The results are stored, but korbench.duckdb was not updated. {explain(error)}"]
    report_tables(instance, project, publication)
    unsent = send_scores(project, publication, project.config.trackers)
    return [*publication.notices, *publication.problems.values(), *unsent]
