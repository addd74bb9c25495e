"""The session of a run that Dagster itself launched: from the UI, a sensor or a Celery worker."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import dagster as dg

from korbench_dagster.defs.instance import HEARTBEAT_TAG, heartbeat
from korbench_dagster.defs.observation import observe_models, observe_ratings
from korbench_dagster.defs.partitions import MODEL_TAG
from korbench_dagster.defs.steps import failing_plainly
from korbench_dagster.pipeline.session import Session
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.project import Project


def session_resource(root: Path) -> dg.ResourceDefinition:
    @dg.resource(description="The project, and the one model that a run keeps loaded.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        instance, run = context.instance, context.run
        assert instance is not None and run is not None
        with failing_plainly():
            project = Project(root)
        model = run.tags.get(MODEL_TAG)
        with heartbeat(project) as tags:
            instance.add_run_tags(run.run_id, tags)
            try:
                observe_models(instance, project, [model] if model in project.backends else [])
                observe_ratings(instance, project)
                with closing(Session(project, run.tags.get("dagster/backfill", run.run_id))) as opened:
                    yield opened
                # The last run of a backfill publishes for all of them.
                if model and not instance.get_runs(
                    dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED]), limit=1
                ):
                    for notice in publish(Project(root)).notices:
                        instance.report_engine_event(notice, run)
            finally:
                instance.add_run_tags(run.run_id, {HEARTBEAT_TAG: ""})

    return session
