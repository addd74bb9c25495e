"""Fingerprints of values, files and code."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from korbench_dagster.core.files import write_atomically

_MOST_LINES = 1000


def fingerprint(value: Any) -> str:
    """A digest of a JSON value, the same on every machine."""
    text = json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileHashes:
    """SHA-256 of files, remembered until a file is touched, so that weights are read only once."""

    def __init__(self, memo: Path) -> None:
        self._memo = memo
        self._lines = 0
        self._known = self._read_memo()
        self._learnt: dict[str, list[Any]] = {}

    def of(self, path: Path) -> str:
        stat = path.stat()
        # The inode survives moving the project. The change time gives away a restored modification time.
        key, stamp = f"{stat.st_ino}:{path.name}", [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        known = self._known.get(key)
        if isinstance(known, list) and known[:-1] == stamp:
            return str(known[-1])
        settled = _has_settled(stat)
        digest = sha256_of(path)
        if settled:
            self._known[key] = self._learnt[key] = [*stamp, digest]
            if stat.st_size > 50_000_000:
                self.save()
        return digest

    def save(self) -> None:
        """Adds a line, since rewriting the memo would cost each cell more as the project grows."""
        if self._learnt:
            learnt, self._learnt = self._learnt, {}
            with suppress(OSError):  # Only time is lost when the folder is read-only or full.
                if self._lines < _MOST_LINES and self._memo.exists():
                    with self._memo.open("ab", buffering=0) as file:
                        file.write(f"\n{json.dumps(learnt)}".encode())
                    self._lines += 1
                else:
                    write_atomically(self._memo, json.dumps(self._read_memo() | learnt))
                    self._lines = 1

    def _read_memo(self) -> dict[str, Any]:
        known: dict[str, Any] = {}
        with suppress(OSError):
            lines = self._memo.read_bytes().splitlines()
            self._lines = len(lines)
            for line in lines:
                with suppress(ValueError, TypeError):
                    known.update(json.loads(line))
        return known


def _has_settled(stat: os.stat_result) -> bool:
    """Whether a further write would get a later timestamp. File systems tick coarsely, some by the second."""
    tick = 2_000_000_000 if stat.st_ctime_ns % 1_000_000_000 == 0 else 20_000_000
    return time.time_ns() - stat.st_ctime_ns > tick
