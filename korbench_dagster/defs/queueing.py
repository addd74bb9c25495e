"""Sorting runs into lanes, so that API models never wait for a GPU. Dagster's queue does the rest."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import dagster as dg
from dagster._core.run_coordinator import QueuedRunCoordinator, SubmitRunContext
from dagster._serdes import ConfigurableClassData

from korbench_dagster.backends.base import Lane
from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.instance import HEARTBEAT_TAG
from korbench_dagster.defs.partitions import model_of
from korbench_dagster.project import Project, find_root

LANE_TAG = "korbench/lane"
CELERY_QUEUE_TAG = "dagster-celery/queue"
_CELERY_QUEUES = {"gpu": "gpu", "api": "api", "instant": "api"}


class LaneCoordinator(QueuedRunCoordinator[dg.DagsterInstance]):
    """Tags each run by its model. A backfill cannot give its runs different tags by itself."""

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        _quicken_backfills()
        at_once = {"gpu": max(gpu_count(), 1), "api": 4, "instant": 2}
        limits = [{"key": LANE_TAG, "value": lane, "limit": limit} for lane, limit in at_once.items()]
        defaults = {
            "max_concurrent_runs": -1,
            "tag_concurrency_limits": limits,
            "dequeue_interval_seconds": 1,
        }
        return super().from_config_value(inst_data, {**defaults, **config_value})

    def submit_run(self, context: SubmitRunContext) -> dg.DagsterRun:
        run = context.dagster_run
        if run.status == dg.DagsterRunStatus.NOT_STARTED:
            lane = _lane_of(run)
            # A re-execution inherits its parent's tags, with the heartbeat of a process that is gone.
            tags = {LANE_TAG: lane, HEARTBEAT_TAG: ""}
            if run.tags.get(CELERY_QUEUE_TAG, "api") in _CELERY_QUEUES.values():  # else the user's own
                tags[CELERY_QUEUE_TAG] = _CELERY_QUEUES[lane]
            self._instance.add_run_tags(run.run_id, tags)
        return super().submit_run(context)


def _quicken_backfills() -> None:
    """The daemon advances a backfill every 30 s and has no setting for it. One takes up to four steps."""
    if controller := sys.modules.get("dagster._daemon.controller"):
        vars(controller)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = 5


def _lane_of(run: dg.DagsterRun) -> Lane:
    if model := model_of(run):
        with suppress(KorbenchError, OSError, KeyError):  # The run itself will say what is wrong.
            return Project(find_root(), pin=False).backends[model].lane
        return "gpu"  # It may yet turn out to need one.
    return "instant"
