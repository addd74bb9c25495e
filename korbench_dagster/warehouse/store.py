"""The result store: immutable Parquet files, named by their content, and small records that point to them.

A file is whole before any record names it, and a record is replaced in one step. So a crash at any point
leaves either the old result or the new one.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from filelock import FileLock, Timeout

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import FileHashes, fingerprint

if TYPE_CHECKING:
    import pyarrow as pa

STATE_FOLDER = ".korbench"
STORE_FORMAT = 2
Key = tuple[str, ...]
Facts = TypeVar("Facts", covariant=True)


@dataclass(frozen=True)
class Result(Generic[Facts]):
    """One stage's output, and what it was made from."""

    inputs: dict[str, str]  # what `korbench status` calls an input -> its fingerprint
    version: str  # of the output: Dagster's data version, and an input of the next stage
    files: dict[str, str]  # table -> file name
    facts: Facts
    made_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


class Store:
    def __init__(self, folder: Path, hashes: FileHashes) -> None:
        self.folder = folder
        self.files_folder = folder / "files"
        self.records_folder = folder / "records"
        self.locks_folder = folder / "locks"
        self.cache_folder = folder / "cache"
        self._hashes = hashes
        self._marker = folder / "format.json"
        self.read_format()

    def path(self, name: str) -> Path:
        return self.files_folder / name

    def put(self, table: "pa.Table") -> str:
        import pyarrow as pa
        import pyarrow.parquet as pq

        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        content = sink.getvalue().to_pybytes()
        name = f"{hashlib.sha256(content).hexdigest()[:32]}.parquet"
        if not self.is_intact(name):
            self._mark_format()
            write_atomically(self.path(name), content)
        return name

    def get(self, name: str, columns: list[str] | None = None) -> "pa.Table":
        import pyarrow.parquet as pq

        return pq.ParquetFile(self.path(name)).read(columns)

    def is_intact(self, name: str) -> bool:
        try:
            return self._hashes.of(self.path(name))[:32] == name[:32]
        except OSError:
            return False

    def record_path(self, key: Key) -> Path:
        # A Hangul file name would mean another file under another locale.
        *folders, name = (part if part.isascii() else f"~{fingerprint(part)}" for part in key)
        return self.records_folder.joinpath(*folders, f"{name}.json")

    def keys(self, *pattern: str) -> list[Key]:
        """The keys that have a record. A part may be `*`."""
        found = self.records_folder.glob(str(self.record_path(pattern).relative_to(self.records_folder)))
        return [path.relative_to(self.records_folder).with_suffix("").parts for path in sorted(found)]

    def load_all(self, kind: str) -> list[Result[Any]]:
        return [result for key in self.keys(kind, "*") if (result := self.load(key))]

    def load(self, key: Key) -> Result[Any] | None:
        """None where there is no result, or where it or one of its files is damaged."""
        result = self.record(key)
        return result if result and all(map(self.is_intact, result.files.values())) else None

    def record(self, key: Key) -> Result[Any] | None:
        """As `load`, whatever has become of its files."""
        try:
            content = json.loads(self.record_path(key).read_bytes())
            return Result(**content) if content.pop("checksum") == fingerprint(content) else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def save(self, key: Key, result: Result[Facts]) -> Result[Facts]:
        self._mark_format()
        content = vars(result)
        write_atomically(self.record_path(key), json.dumps(content | {"checksum": fingerprint(content)}))
        return result

    def drop(self, key: Key) -> None:
        self.record_path(key).unlink(missing_ok=True)

    @contextmanager
    def locked(self, key: Key, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keeps other processes, on any machine that shares the folder, from doing the same work."""
        self._mark_format()
        self.locks_folder.mkdir(exist_ok=True)
        lock = FileLock(self.locks_folder / f"{fingerprint(key)}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            self._hashes.save()

    def read_format(self) -> None:
        self.format_version = STORE_FORMAT
        self.notes: dict[str, Any] = {}  # what an upgrade has left for later runs to heed
        try:
            self.notes = json.loads(self._marker.read_bytes())
            found = self.format_version = int(self.notes["format_version"])
        except FileNotFoundError:
            return
        except (ValueError, KeyError, TypeError) as error:
            raise KorbenchError(
                f"{self._marker} is damaged, so the store's format is unknown. Restore it, "
                "or delete that one "
                "file if no newer korbench has used this project."
            ) from error
        if found > STORE_FORMAT:
            raise KorbenchError(
                f"The results in {self.folder} have format version {found}, "
                "from a newer korbench; this one reads "
                f"up to {STORE_FORMAT}. Upgrade korbench. Nothing was changed."
            )

    def write_format(self, **notes: Any) -> None:
        write_atomically(self._marker, json.dumps(self.notes | notes | {"format_version": STORE_FORMAT}))
        self.read_format()

    def _mark_format(self) -> None:
        if not self._marker.exists():
            self.write_format()
