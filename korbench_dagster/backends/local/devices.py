"""Giving each GPU to one model at a time, across all korbench processes on a machine."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


@cache
def gpu_count() -> int:
    """The CUDA devices that torch would see, found without the seconds that importing it takes."""
    present = 0 if version("torch").endswith("+cpu") else len(_listed_gpus())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, len(list(takewhile(lambda name: name.strip() not in ("", "-1"), visible.split(",")))))


def visible_gpus() -> dict[int, str]:
    """Those that a program with a torch of its own may use: place on the bus -> name for a `Lease`."""
    listed = _listed_gpus()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return listed
    names = [name.strip() for name in visible.split(",")]
    return {
        index: uuid
        for name in takewhile(lambda name: name not in ("", "-1"), names)
        for index, uuid in listed.items()
        if name == str(index) or f"GPU-{uuid}".startswith(name)
    }


def _listed_gpus() -> dict[int, str]:
    tool = shutil.which("nvidia-smi")
    listing = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout if tool else ""
    lines = [line for line in listing.splitlines() if line.startswith("GPU ")]
    return {index: re.sub(r".*UUID: (?:GPU-)?|[^\w-]", "", line) for index, line in enumerate(lines)}


class Lease:
    """Exclusive use of some devices. The operating system ends it if the process dies."""

    def __init__(
        self,
        devices: Mapping[int, str],
        count: int,
        log: Callable[[str], None],
        cancelled: threading.Event | None = None,
    ) -> None:
        """Waits for `count` of the devices, which are given as index -> a name that all processes share."""
        folder = Path(os.environ.get("KORBENCH_DEVICE_LOCKS") or tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        self._held: dict[int, BaseFileLock] = {}
        has_waited = False
        while True:
            for index, name in devices.items():
                lock = FileLock(folder / f"korbench-gpu-{name}.lock", mode=0o666, thread_local=False)
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    continue
                self._held[index] = lock
                if len(self._held) == count:
                    return
            self.release()  # Holding some while waiting for others could deadlock two large models.
            if not has_waited:
                log("Waiting for a free GPU.")
                has_waited = True
            if (cancelled or threading.Event()).wait(0.5):
                raise KeyboardInterrupt

    @property
    def indices(self) -> list[int]:
        return list(self._held)

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()
