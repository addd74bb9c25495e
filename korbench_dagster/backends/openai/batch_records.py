"""The batches that have been submitted, on disk, so that a restart does not pay for them again."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint


@dataclass
class BatchRecord:
    file_id: str  # the uploaded requests; it finds the batch if a crash lost the batch's own id
    keys: list[str]  # the requests whose results have not been collected yet
    batch_id: str | None = None


class BatchRecords:
    """The records of one model identity. Hold `lock` from reading them until new ones are saved."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.lock = FileLock(folder / "records.lock")

    def take_over(self, folder: Path) -> None:
        """Format 1 kept batches apart by settings that are not sent."""
        with self.lock:
            for path in list(folder.glob("*.json")):
                path.replace(self._folder / path.name)

    def exist(self) -> bool:
        return any(self._folder.glob("*.json"))

    def path_of(self, record: BatchRecord) -> Path:
        return self._folder / f"{fingerprint(record.file_id)}.json"

    def read(self) -> list[BatchRecord]:
        return [_read(path) for path in sorted(self._folder.glob("*.json"))]

    def save(self, record: BatchRecord) -> None:
        write_atomically(self.path_of(record), json.dumps(asdict(record)))

    def strike(self, record: BatchRecord, keys: Collection[str]) -> None:
        """Forgets these requests. The others stay, for a cell that still wants them."""
        path = self.path_of(record)
        with self.lock:
            if path.exists():
                current = _read(path)
                current.keys = sorted(set(current.keys).difference(keys))
                if current.keys:
                    self.save(current)
                else:
                    path.unlink()


def _read(path: Path) -> BatchRecord:
    try:
        return BatchRecord(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise KorbenchError(
            f"{path} records a submitted batch, but is damaged. Restore it, or delete it to pay for "
            "those requests again."
        ) from None
