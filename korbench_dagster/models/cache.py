"""The request cache: every response that a model has given, so that none is paid for twice.

Each process appends to a file of its own, one checksummed line per response. That needs no locks, works on
a shared folder, and loses only the damaged line to a crash or a bad disk.
"""

import json
import os
import time
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from io import FileIO
from pathlib import Path

from korbench_dagster.core.records import Response

_CHECKSUM, _KEY = slice(0, 8), slice(9, 41)


class ResponseCache:
    """The responses of one model identity, by request key."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: FileIO | None = None
        self._synced_at = 0.0
        self.damaged_lines = 0

    def find(self, keys: Iterable[str]) -> dict[str, Response]:
        wanted: dict[bytes, str] = {key.encode(): key for key in keys}
        found = {}
        self.damaged_lines = 0
        for path in sorted(self._folder.glob("*.log")):
            with path.open("rb") as file:
                for line in file:
                    if line[_CHECKSUM] != _checksum(line[_KEY.start :]):
                        self.damaged_lines += 1
                    elif key := wanted.pop(line[_KEY], None):
                        found[key] = _response(line[_KEY.stop :])
        return found

    def add(self, key: str, response: Response) -> None:
        body = f"{key} {json.dumps(asdict(response), ensure_ascii=False)}\n".encode("utf-8", "surrogatepass")
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.log", "a")
        # Unbuffered, so it survives kill -9 at once. Against a power cut it is synced every second.
        rest = memoryview(_checksum(body) + b" " + body)
        while rest:
            rest = rest[self._file.write(rest) :]
        if time.monotonic() - self._synced_at > 1:
            os.fsync(self._file.fileno())
            self._synced_at = time.monotonic()

    def close(self) -> None:
        if self._file is not None:
            with self._file as file:
                self._file = None
                os.fsync(file.fileno())


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


def _response(content: bytes) -> Response:
    fields = json.loads(content.decode("utf-8", "surrogatepass"))
    logprobs = fields.pop("logprobs")
    return Response(**fields, logprobs=None if logprobs is None else tuple(logprobs))
