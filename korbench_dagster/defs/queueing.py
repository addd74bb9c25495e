"""Sorting runs into lanes, so that API models never wait for a GPU. Dagster's queue does the rest."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import dagster as dg

from korbench_dagster.backends.base import Lane
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.draft_assets import DRAFT_JOB
from korbench_dagster.defs.instance import HEARTBEAT_TAG, PATIENCE_SECONDS
from korbench_dagster.defs.internals import quicken_backfills
from korbench_dagster.defs.partitions import PARTITION_TAG, model_of, partition_of
from korbench_dagster.pipeline.lanes import lane_of, models_asked, places
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.project import DraftCell, Project, find_root
from korbench_dagster.project.config import slurm_named_in

LANE_TAG = "korbench/lane"
CELERY_QUEUE_TAG = "dagster-celery/queue"
_RETRY_SECONDS = 20
_CELERY_QUEUES = {"gpu": "gpu", "api": "api", "instant": "api"}


class LaneCoordinator(dg.QueuedRunCoordinator[dg.DagsterInstance]):
    """Tags each run by its model. A backfill cannot give its runs different tags by itself."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        quicken_backfills()
        room = places(slurm_named_in(find_root()))
        limits = [{"key": LANE_TAG, "value": lane, "limit": limit} for lane, limit in room.items()]
        defaults = {
            "max_concurrent_runs": -1,
            "tag_concurrency_limits": limits,
            "dequeue_interval_seconds": 1,
            # While the definitions cannot be reached or loaded, a run goes back into the queue.
            "max_user_code_failure_retries": PATIENCE_SECONDS // _RETRY_SECONDS,
            "user_code_failure_retry_delay": _RETRY_SECONDS,
        }
        return super().from_config_value(inst_data, {**defaults, **config_value})

    def submit_run(self, context: dg.SubmitRunContext) -> dg.DagsterRun:
        run = context.dagster_run
        if run.status == dg.DagsterRunStatus.NOT_STARTED:
            lane = _lane_of(run)
            # A re-execution inherits its parent's tags, with the heartbeat of a process that is gone.
            tags = {LANE_TAG: lane, HEARTBEAT_TAG: ""}
            if run.tags.get(CELERY_QUEUE_TAG, "api") in _CELERY_QUEUES.values():  # else the user's own
                tags[CELERY_QUEUE_TAG] = _CELERY_QUEUES[lane]
            self._instance.add_run_tags(run.run_id, tags)
        return super().submit_run(context)


def _lane_of(run: dg.DagsterRun) -> Lane:
    """That of the scarcest model that its assets may ask."""
    has_drafts = run.job_name == DRAFT_JOB or any(
        key.path[0] == "drafts" for key in run.asset_selection or ()
    )
    if model_of(run) is None and not has_drafts:
        return "instant"
    with suppress(KorbenchError, OSError, KeyError):  # The run itself will say what is wrong.
        project, selected = Project(find_root(), pin=False), run.asset_selection
        cells = [cell for cell in project.cells() if partition_of(cell) == run.tags.get(PARTITION_TAG)]
        asked = []
        for cell in [*cells, *map(DraftCell.named, project.drafts if has_drafts else ())]:
            stages = [
                name
                for name, stage in STAGES.items()
                if (stage.scope == "draft") == isinstance(cell, DraftCell)
                and (not selected or dg.AssetKey([name, cell.benchmark]) in selected)
            ]
            asked += models_asked(project, cell, stages)
        return lane_of(project, asked)
    return "gpu"  # It may yet turn out to need one.
