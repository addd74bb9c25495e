"""The Dagster instance of a project, which `korbench run` and `korbench ui` share."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock, Timeout

from korbench_dagster.backends.transformers.devices import gpu_count
from korbench_dagster.defs.history import EventLog
from korbench_dagster.defs.queueing import LANE_TAG, LaneCoordinator
from korbench_dagster.errors import KorbenchError
from korbench_dagster.files import write_atomically
from korbench_dagster.project import Project

HEARTBEAT_TAG = "korbench/alive_while_locked"
ACTIVE = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def dagster_home(project: Project) -> Path:
    """$DAGSTER_HOME as it is; else a folder in the project, which follows any dagster.yaml there."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    if given := os.environ.get("DAGSTER_HOME"):
        if not Path(given).expanduser().is_dir():
            raise KorbenchError(
                f"DAGSTER_HOME is {given}, which is not a folder. Create it, or unset the variable."
            )
        return Path(given).expanduser().resolve()
    own, file = project.root / "dagster.yaml", project.store.folder / "dagster" / "dagster.yaml"
    settings = _default_settings(file.parent) | _own_settings(own)
    if "storage" in settings:
        del settings["event_log_storage"]  # Dagster takes one or the other.
    content = yaml.safe_dump(settings).encode()
    if not file.is_file() or file.read_bytes() != content:
        write_atomically(file, content)
    return file.parent


def open_instance(project: Project) -> dg.DagsterInstance:
    with project.store.locked(("dagster",)):  # Two first runs at once would both create its databases.
        home = dagster_home(project)
        try:
            instance = dg.DagsterInstance.from_config(str(home))
            instance.get_runs(limit=1)
            instance.get_asset_keys(limit=1)
        except dg.DagsterError as error:
            raise KorbenchError(
                f"Dagster cannot use the settings in {home / 'dagster.yaml'}: {error}"
            ) from error
        except Exception as error:
            if "not a database" not in str(error) and "malformed" not in str(error):
                raise
            raise KorbenchError(
                f"Dagster's run history in {home} is damaged. "
                "Move that folder away; no result is lost with it."
            ) from error
    return instance


@contextmanager
def heartbeat(project: Project) -> Iterator[dict[str, str]]:
    """Yields a run tag by which `fail_dead_runs` can tell that this process has died."""
    path = project.store.locks_folder / f"process-{uuid.uuid4().hex}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path):
            yield {HEARTBEAT_TAG: str(path)}
    finally:
        path.unlink(missing_ok=True)


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """A killed run would otherwise look busy, and keep its place in the queue, for ever."""
    for run in instance.get_runs(dg.RunsFilter(statuses=ACTIVE)):
        if run.tags.get(HEARTBEAT_TAG) and not _is_locked(Path(run.tags[HEARTBEAT_TAG])):
            latest = instance.get_run_by_id(run.run_id)
            if latest and not latest.is_finished and latest.tags.get(HEARTBEAT_TAG):
                instance.report_run_failed(
                    latest, "Its process was killed. Running it again resumes the work."
                )


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def _own_settings(file: Path) -> dict[str, object]:
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {}) if file.is_file() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise KorbenchError(f"{file} is not a mapping in valid YAML: {error}. Correct it.") from None


def _own_settings(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(file.read_bytes()) if file.is_file() else None
    except yaml.YAMLError as error:
        raise KorbenchError(f"{file} is not valid YAML. Correct or remove it. {error}") from None
    if not isinstance(settings, dict | None):
        raise KorbenchError(f"{file} must map Dagster's settings to their values. Correct or remove it.")
    return settings or {}
