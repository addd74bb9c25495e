"""Which requests a living run is asking, so that no other pays for them too, and the rest need not wait."""

import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from korbench_dagster.core.files import is_locked


class Claims:
    """Those on one folder of the cache. A claim is a list of keys, and lives while its file is locked."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.deciding = FileLock(folder / "deciding.lock")  # held from reading claims until making one

    def living(self) -> dict[Path, set[str]]:
        found = {}
        for path in self._folder.glob("*.keys"):
            with suppress(FileNotFoundError):
                if is_locked(path.with_suffix(".lock")):
                    found[path] = set(path.read_bytes().decode().split())
                else:
                    _withdraw(path)
        return found

    @contextmanager
    def claiming(self, keys: Collection[str]) -> Iterator[None]:
        path = self._folder / f"{uuid.uuid4().hex}.keys"
        try:
            with FileLock(path.with_suffix(".lock")):
                path.write_bytes("\n".join(keys).encode())
                yield
        finally:
            _withdraw(path)

    @staticmethod
    def wait_for(claim: Path, cancelled: threading.Event) -> None:
        while is_locked(claim.with_suffix(".lock")):
            if cancelled.wait(0.1):
                raise KeyboardInterrupt


def _withdraw(claim: Path) -> None:
    claim.unlink(missing_ok=True)
    claim.with_suffix(".lock").unlink(missing_ok=True)
