"""What a worker runs in, and the kind that is a process on this machine."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from korbench_dagster.backends.placement import Needs
from korbench_dagster.backends.served import keeper

_LOG_BYTES, _LINES = 4000, 3


class Ending(NamedTuple):
    what: str  # follows the host's name
    fix: str = ""
    retries: int = 0  # while its successors answer nothing either
    is_meant: bool = False  # Someone ended it, so its retries are used up even if it has answered.


Status = Literal["queued"] | Ending | None  # None: it runs, as far as is known


class Host(Protocol):
    name: str
    log: Path

    def look(self, log: Callable[[str], None]) -> Status: ...

    def stop(self, *, is_leaving: bool) -> None:
        """`is_leaving`: the worker has said that it ends by itself."""


class LocalProcess:
    def __init__(self, folder: Path, model: str, needs: Needs) -> None:
        self.name, self.log = f"A process of {model}", folder / "log"
        threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // needs.replicas, 1))}
        command = [sys.executable, "-u", "-P", "-m", "korbench_dagster.models.workers.worker", str(folder)]
        with self.log.open("wb") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=threads | dict(os.environ),
                start_new_session=True,
            )

    def look(self, log: Callable[[str], None]) -> Status:
        return None if self._keeper.poll() is None else Ending("died", "It may have run out of memory.")

    def stop(self, *, is_leaving: bool) -> None:
        self._keeper.communicate()


def last_words(log: Path) -> str:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
        telling = [line for line in lines if line.strip("^~ ") and not line.startswith("submitit INFO")]
        return "".join(f"\n  {line[:600]}" for line in telling[-_LINES:]) + f"\nIts log is {log}."
    return ""
