"""Giving each GPU to one model at a time, across all korbench processes on a machine."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


@cache
def gpu_count() -> int:
    """The CUDA devices that torch would see, found without the seconds that importing it takes."""
    tool = shutil.which("nvidia-smi")
    if tool is None or version("torch").endswith("+cpu"):
        return 0
    listing = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, len(list(takewhile(lambda name: name.strip() not in ("", "-1"), visible.split(",")))))


class Lease:
    """Exclusive use of some devices. The operating system ends it if the process dies."""

    def __init__(self, devices: Mapping[int, str], count: int, log: Callable[[str], None]) -> None:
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
            time.sleep(0.5)

    @property
    def indices(self) -> list[int]:
        return list(self._held)

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()
