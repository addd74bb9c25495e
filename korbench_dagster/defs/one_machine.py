"""Keeping a SQLite history to one machine at a time. Its WAL needs memory that NFS cannot share."""

import re
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import is_locked
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.instance import dagster_home, settings_in
from korbench_dagster.project import Project


@contextmanager
def only_machine_of(project: Project) -> Iterator[None]:
    """Other processes of this machine may use the history too."""
    with ExitStack() as held:
        with project.store.locked(("dagster",)):
            home = dagster_home(project)
            settings = settings_in(home / "dagster.yaml")
            if not re.search("postgres|mysql", str(settings.get("storage") or settings.get("run_storage"))):
                folder, machine = home / "korbench-machines", _this_machine()
                folder.mkdir(exist_ok=True)
                _refuse_others(folder, machine)
                own = folder / f"{machine}.{uuid.uuid4().hex}.{socket.gethostname()}.lock"
                held.callback(own.unlink, missing_ok=True)
                held.enter_context(FileLock(own))
        yield


def _refuse_others(folder: Path, machine: str) -> None:
    for path in folder.glob("*.*.*.lock"):
        other, _, host = path.stem.split(".", 2)
        if not is_locked(path):
            path.unlink(missing_ok=True)
        elif other != machine:
            raise KorbenchError(
                f"korbench is running this project on {host}, and two machines at once would damage "
                f"Dagster's history in {folder.parent}. Run this on {host}, or stop it there."
            )


def _this_machine() -> str:
    """By its kernel, since containers on one machine have host names of their own."""
    with suppress(OSError):
        return fingerprint(Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii"))
    return fingerprint(None)  # A Mac changes its host name with the network, so it is not told apart.
