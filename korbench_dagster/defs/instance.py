"""The Dagster instance of a project, which `korbench run` and `korbench ui` share."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import is_locked, write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.internals import NO_COMPUTE_LOGS, SETTINGS_ERRORS, location_of, storage_settings
from korbench_dagster.project import Project

LOCATION = "korbench"
HEARTBEAT_TAG = ".dagster/korbench_alive_while_locked"  # The UI hides tags with this prefix.
PATIENCE_SECONDS = 1800  # with one of Dagster's own processes, on a machine that is very busy
ACTIVE = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def dagster_home(project: Project) -> Path:
    """$DAGSTER_HOME as it is; else a folder in the project, whose dagster.yaml overrides our defaults."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    if given := os.environ.get("DAGSTER_HOME"):
        if not Path(given).expanduser().is_dir():
            raise KorbenchError(
                f"DAGSTER_HOME is {given}, which is not a folder. Create it, or unset the variable."
            )
        return Path(given).expanduser().resolve()
    own, file = (
        project.root / "dagster.yaml",
        _plainly_named(project.store.folder / "dagster") / "dagster.yaml",
    )
    settings = _default_settings() | settings_in(own)
    if "storage" not in settings:  # Dagster takes either that or its parts.
        settings = storage_settings(file.parent) | settings
    content = yaml.safe_dump(settings).encode()
    if not file.is_file() or file.read_bytes() != content:
        write_atomically(file, content)
    return file.parent


def _plainly_named(home: Path) -> Path:
    """Dagster reads its home as a glob and as a URL, so a folder such as `[과제] 평가` gets a link to it."""
    if not re.search(r"[\[*?%#]", str(home)):
        return home
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    link = cache / "korbench" / fingerprint(str(home))
    for folder in (home, link.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(home)
    return link


def open_instance(project: Project) -> dg.DagsterInstance:
    with project.store.locked(("dagster",)):  # Two first runs at once would both create its databases.
        home = dagster_home(project)
        try:
            instance = dg.DagsterInstance.from_config(str(home))
            instance.get_runs(limit=1)
            instance.get_asset_keys(limit=1)
            _ = instance.run_launcher  # Dagster loads each part when it is first used.
        except Exception as error:
            if problem := _explain_unusable(project, home, error):
                raise KorbenchError(problem) from error
            raise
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


@contextmanager
def watched(instance: dg.DagsterInstance, project: Project, run_id: str) -> Iterator[None]:
    """Gives a run that Dagster launched the heartbeat of this process."""
    with heartbeat(project) as tags:
        run = instance.get_run_by_id(run_id)
        outer = run.tags.get(HEARTBEAT_TAG, "") if run else ""
        instance.add_run_tags(run_id, tags)
        try:
            yield
        finally:
            instance.add_run_tags(run_id, {HEARTBEAT_TAG: outer})


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *ACTIVE])))


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """A killed run would otherwise look busy, and keep its place in the queue, for ever."""
    for run in instance.get_runs(dg.RunsFilter(statuses=ACTIVE)):
        if run.tags.get(HEARTBEAT_TAG) and not is_locked(Path(run.tags[HEARTBEAT_TAG])):
            latest = instance.get_run_by_id(run.run_id)
            if latest and not latest.is_finished and latest.tags.get(HEARTBEAT_TAG):
                instance.report_run_failed(
                    latest, "Its process was killed. Running it again resumes the work."
                )


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """While the UI is stopped, a run that it launched on this machine can no longer start."""
    fail_dead_runs(instance)
    if isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        for run in instance.get_runs(dg.RunsFilter(statuses=ACTIVE)):
            if location_of(run) == LOCATION and not run.tags.get(HEARTBEAT_TAG):
                instance.report_run_failed(run, "The UI was stopped. Running it again resumes the work.")


def _explain_unusable(project: Project, home: Path, error: Exception) -> str | None:
    if "not a database" in str(error) or "malformed" in str(error):
        return (
            f"Dagster's run history in {home} is damaged. Move that folder away; no result is lost with it."
        )
    own = project.root / "dagster.yaml"
    file = (
        own
        if own.is_file() and home.resolve().is_relative_to(project.store.folder)
        else home / "dagster.yaml"
    )
    if re.search(r"import.*dagster_(postgres|celery)|No module named 'dagster_(postgres|celery)", str(error)):
        return f"{file} needs korbench's extra `celery`. Install it with: pip install '.[celery]'"
    if type(error).__name__ == "DagsterPostgresException":
        cause = str(error.__cause__).splitlines()[0]
        return f"The PostgreSQL database of {file} cannot be used: {cause}. Check the server and its address."
    if isinstance(error, SETTINGS_ERRORS):
        return f"Dagster cannot use the settings in {file}: {error}"
    return None


def _default_settings() -> dict[str, Any]:
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "python_logs": {"python_log_level": "INFO"},  # Or every event of a run is printed, too.
        # Capturing a step's output would swallow the progress bars.
        "compute_logs": NO_COMPUTE_LOGS,
        "code_servers": {"local_startup_timeout": PATIENCE_SECONDS, "reload_timeout": PATIENCE_SECONDS},
        "run_coordinator": {"module": "korbench_dagster.defs.queueing", "class": "LaneCoordinator"},
    }


def settings_in(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(file.read_bytes()) if file.is_file() else None
    except yaml.YAMLError as error:
        raise KorbenchError(f"{file} is not valid YAML. Correct or remove it. {error}") from None
    if not isinstance(settings, dict | None):
        raise KorbenchError(f"{file} must map Dagster's settings to their values. Correct or remove it.")
    return settings or {}
