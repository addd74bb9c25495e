"""The Celery app of a worker machine: `celery -A korbench_dagster.defs.worker worker`.

It takes the broker from the project's dagster.yaml, so that the workers and the UI cannot disagree.
"""

import os
import sys
from typing import Any

import dagster as dg
from celery import Celery, Task
from dagster_celery.launcher import CeleryRunLauncher

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.instance import dagster_home, heartbeat, open_instance
from korbench_dagster.defs.internals import add_celery_task, run_id_in
from korbench_dagster.project import Project, find_root


class _WatchedRun(Task):  # type: ignore[misc]
    """Celery never learns that a worker was killed. The heartbeat tells, from a run's first moment."""

    project: Project

    def __call__(self, execute_job_args_packed: dict[str, Any]) -> Any:
        run_id = run_id_in(execute_job_args_packed)
        with heartbeat(self.project) as tags:
            with dg.DagsterInstance.get() as instance:
                instance.add_run_tags(run_id, tags)
            return super().__call__(execute_job_args_packed=execute_job_args_packed)


def _make_app() -> Celery:
    project = Project(find_root(), pin=False)
    with open_instance(project) as instance:
        launcher = instance.run_launcher
    if not isinstance(launcher, CeleryRunLauncher):
        raise KorbenchError(f"{project.root} is not set up for Celery. Copy cluster/dagster.yaml into it.")
    os.environ["DAGSTER_HOME"] = str(dagster_home(project))
    celery = launcher.celery
    # A new process for each run reads korbench.yaml afresh, and gives back the GPU's memory.
    celery.conf.worker_max_tasks_per_child = 1
    # A busy worker must not hold on to a run that an idle one could take.
    celery.conf.worker_disable_prefetch = True
    add_celery_task(celery, base=_WatchedRun, project=project)
    return celery


try:
    app = _make_app()
except KorbenchError as error:
    sys.exit(f"Error: {error}")
