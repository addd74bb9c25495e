"""Sorting runs into lanes, so that API models never wait for a GPU. Dagster's queue does the rest."""

from contextlib import suppress

import dagster as dg
from dagster._core.run_coordinator import QueuedRunCoordinator, SubmitRunContext

from korbench_dagster.backends.base import Lane
from korbench_dagster.defs.partitions import MODEL_TAG
from korbench_dagster.errors import KorbenchError
from korbench_dagster.project import Project, find_root

LANE_TAG = "korbench/lane"
_CELERY_QUEUE_TAG = "dagster-celery/queue"


class LaneCoordinator(QueuedRunCoordinator):
    """Tags each run by its model. A backfill cannot give its runs different tags by itself."""

    def submit_run(self, context: SubmitRunContext) -> dg.DagsterRun:
        run = context.dagster_run
        lane: Lane = "instant"
        if MODEL_TAG in run.tags:
            with suppress(KorbenchError, KeyError):  # The run itself will say what is wrong.
                lane = Project(find_root(), pin=False).backends[run.tags[MODEL_TAG]].lane
        tags = {LANE_TAG: lane, _CELERY_QUEUE_TAG: "gpu" if lane == "gpu" else "api"}
        self._instance.add_run_tags(
            run.run_id, {key: value for key, value in tags.items() if key not in run.tags}
        )
        return super().submit_run(context)
