"""How a run and a worker talk: through files in one folder, each with a single writer, and no locks.

That asks of a network file system only that a file opened after a sync shows what was synced. A worker that
Slurm restarts is a new `life`, with a journal and orders of its own.
"""

import os
import pickle
import struct
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.records import Request

ALIVE = "alive"  # touched for as long as the run lives
BACKEND = "backend.pickle"
_HEADER = struct.Struct("<QI")  # length and checksum


class Order(NamedTuple):
    wanted: dict[str, Request]
    cache: Path
    job: dict[str, Any]  # those of a Job's fields that are plain values
    paths: list[Path]  # the model's


def pause(quiet_for: float) -> float:
    """Before the next look. Quick in mid-conversation, and light on the file server otherwise."""
    return min(0.02 + quiet_for / 20, 1)


def lives_in(folder: Path) -> list[int]:
    """By a listing, since NFS remembers for up to a minute that a name was missing."""
    return sorted(int(path.stem) for path in folder.iterdir() if path.suffix == ".journal")


class Mailbox:
    """Of one life. The run sends orders and reads events; the worker takes orders and reports events."""

    def __init__(self, folder: Path, life: int) -> None:
        self.life = life
        self._folder = folder
        self._journal = folder / f"{life}.journal"
        self._orders = 0
        self._read = 0
        self._writing = threading.Lock()
        self._descriptor: int | None = None

    def send(self, order: Order | None) -> None:
        """None dismisses the worker."""
        write_atomically(self._next_order, pickle.dumps(order))
        self._orders += 1

    def has_order(self) -> bool:
        return self._next_order in self._folder.iterdir()

    def take(self) -> Order | None:
        order: Order | None = pickle.loads(self._next_order.read_bytes())
        self._next_order.unlink()
        self._orders += 1
        return order

    def report(self, *event: Any) -> None:
        body = pickle.dumps(event)
        rest = memoryview(_HEADER.pack(len(body), zlib.crc32(body)) + body)
        with self._writing:
            if self._descriptor is None:
                self._descriptor = os.open(self._journal, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]

    def sync(self) -> None:
        if self._descriptor is not None:
            os.fsync(self._descriptor)

    def events(self) -> Iterator[tuple[Any, ...]]:
        """The new ones that have arrived whole. Another machine's writes may show in part, or as zeros."""
        with self._journal.open("rb") as file:
            file.seek(self._read)
            content, start = file.read(), self._read
        while (at := self._read - start + _HEADER.size) <= len(content):
            size, checksum = _HEADER.unpack_from(content, at - _HEADER.size)
            body = content[at : at + size]
            if not size or len(body) < size or zlib.crc32(body) != checksum:
                return
            self._read += _HEADER.size + size
            yield pickle.loads(body)

    @property
    def _next_order(self) -> Path:
        return self._folder / f"{self.life}-{self._orders}.order"
