"""A number that threads and processes share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock


@dataclass
class Held:
    value: float


class Tally:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._among_threads = threading.Lock()  # so that they queue, and do not poll the file lock
        self._among_processes = FileLock(path.with_suffix(".lock"))

    @contextmanager
    def held(self) -> Iterator[Held]:
        """Yields the number, 0 at first, and saves a change to it."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._among_threads, self._among_processes.acquire(poll_interval=0.002):
            try:
                before = float(self._path.read_bytes())
            except (FileNotFoundError, ValueError):
                before = 0.0
            number = Held(before)
            yield number
            if number.value != before:
                # Not synced to disk: it changes with every request, and matters only while the run lives.
                scratch = self._path.with_suffix(".new")
                scratch.write_bytes(repr(number.value).encode())
                scratch.replace(self._path)
