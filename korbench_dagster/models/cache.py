"""The request cache: every response that a model has given, so that none is paid for twice.

Each process appends to a file of its own, one checksummed line per response. That needs no locks, works on
a shared folder, and loses only the damaged line to a crash or a bad disk.
"""

import json
import os
import time
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from io import FileIO
from pathlib import Path
from typing import Any

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import RawReply, Response
from korbench_dagster.models.keys import Spelling

_CHECKSUM, _KEY = slice(0, 8), slice(9, 41)
Entry = dict[str, Any]
_RECEIPT = "taken-by-"


class ResponseCache:
    """The responses of one model identity, by request key."""

    def __init__(self, folder: Path, former: Mapping[Path, Spelling] = {}, model: str = "") -> None:
        """`former` are folders of format 1 with responses of the same identity, for `model` to take over."""
        self.folder = folder
        self._receipt = f"{_RECEIPT}{fingerprint(model)}"
        self._former = {
            path: spelling
            for path, spelling in former.items()
            if path.is_dir() and not (path / self._receipt).exists()
        }
        self._file: FileIO | None = None
        self._synced_at = 0.0
        self.damaged_lines = 0

    def find(
        self,
        keys: Collection[str],
        serves: Callable[[Response], bool] = lambda _: True,
        spelling: Mapping[str, Any] = {},
    ) -> dict[str, Response]:
        """The first for each key. Of two that format 1 kept apart, the one that it kept for this spelling."""
        found: dict[str, Response] = {}
        settled, own = set(), fingerprint(spelling)
        for key, entry in self._entries({self.folder: {}, **self._former}, {key.encode() for key in keys}):
            if key not in settled and serves(response := response_of(entry)):
                if fingerprint(entry.get("spelling", {})) == own:
                    settled.add(key)
                if key in settled or key not in found:
                    found[key] = response
        return found

    def entries(self, spelling: Spelling | None = None) -> Iterator[tuple[str, Entry]]:
        """All of them, in order. `spelling` is for a folder that format 1 kept for one."""
        return self._entries({self.folder: spelling or {}, **self._former}, None)

    @staticmethod
    def is_taken_over(folder: Path) -> bool:
        return any(folder.glob(f"{_RECEIPT}*"))

    def add(self, key: str, response: Response) -> None:
        self._append(key, asdict(response))

    def take_over_former(self) -> None:
        """Once for each model, so that a later change that format 1 was blind to cannot find them again.

        The folders stay, since a copy of the same checkpoint may need them too.
        """
        while self._former:
            folder, spelling = self._former.popitem()
            if spelling or not self._link(folder):
                for key, entry in self._entries({folder: spelling}, None):
                    self._append(key, entry)
                self.close()
            (folder / self._receipt).touch()

    def _link(self, folder: Path) -> bool:
        """False on a file system without hard links."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            for log in folder.glob("*.log"):
                with suppress(FileExistsError):
                    (self.folder / log.name).hardlink_to(log)
        except OSError:
            return False
        return True

    def close(self) -> None:
        if self._file is not None:
            with self._file as file:
                self._file = None
                os.fsync(file.fileno())

    def _entries(
        self, folders: Mapping[Path, Spelling], wanted: set[bytes] | None
    ) -> Iterator[tuple[str, Entry]]:
        self.damaged_lines = 0
        for folder, spelling in folders.items():
            for path in sorted(folder.glob("*.log")):
                with path.open("rb") as file:
                    for line in file:
                        if line[_CHECKSUM] != _checksum(line[_KEY.start :]):
                            self.damaged_lines += 1
                        elif wanted is None or line[_KEY] in wanted:
                            entry = json.loads(line[_KEY.stop :].decode("utf-8", "surrogatepass"))
                            yield line[_KEY].decode(), _from_format_1(entry, spelling) if spelling else entry

    def _append(self, key: str, entry: Entry) -> None:
        if self._file is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(self.folder / _new_name(), "a")
        # Unbuffered, so it survives kill -9 at once. Against a power cut it is synced every second.
        rest = memoryview(line_of(key, entry))
        while rest:
            rest = rest[self._file.write(rest) :]
        if time.monotonic() - self._synced_at > 1:
            os.fsync(self._file.fileno())
            self._synced_at = time.monotonic()


def line_of(key: str, entry: Entry) -> bytes:
    body = f"{key} {json.dumps(entry, ensure_ascii=False)}\n".encode("utf-8", "surrogatepass")
    return _checksum(body) + b" " + body


def imported_log(folder: Path) -> Path:
    """It sorts after the project's own files, so that their responses are found first."""
    return folder / f"imported-{_new_name()}"


def _new_name() -> str:
    return f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.log"


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


def _from_format_1(entry: Entry, spelling: Spelling) -> Entry:
    """It cut a reply at a stop string before storing it, and did not say whether it had."""
    stops = spelling.get("stop", ()) if entry["status"] == "ok" else ()
    return entry | {"spelling": spelling, "ended_by": stops}


def response_of(entry: Entry) -> Response:
    values = _fields_of(Response, entry)
    if values.get("raw"):
        values["raw"] = RawReply(**_fields_of(RawReply, values["raw"]))
    return Response(**values)


def _fields_of(record: Any, entry: Entry) -> Entry:
    values = {own.name: entry[own.name] for own in fields(record) if own.name in entry}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
