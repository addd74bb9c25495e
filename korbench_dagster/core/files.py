"""Listing files, and writing them so that a crash or a full disk never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from korbench_dagster.core.errors import KorbenchError

# The repository's assets_sql/, which is installed inside the package. The GPU tests run without installing.
_SQL_PACKAGE = "korbench_dagster.assets_sql"
SQL_FOLDER = (
    Path(str(files(_SQL_PACKAGE))) if find_spec(_SQL_PACKAGE) else Path(__file__).parents[2] / "assets_sql"
)
PARTIAL_SUFFIX = ".partial"
_MOST_FILES = 100_000


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sql_text(name: str) -> str:
    """A file of assets_sql/ that runs inside another asset, such as `metrics` or `steps/...`."""
    return (SQL_FOLDER / f"{name}.sql").read_text(encoding="utf-8")


def is_locked(path: Path) -> bool:
    """Whether a living process holds this lock."""
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def files_below(folder: Path) -> list[str]:
    """Sorted, relative and with forward slashes."""
    names: list[str] = []
    visited = set()
    for parent, folders, held in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name != "korbench-databases"
        )
        names += [(Path(parent) / file).relative_to(folder).as_posix() for file in held]
        if len(names) > _MOST_FILES:
            raise KorbenchError(
                f"{folder} holds over {_MOST_FILES:,} files. Set `path` to a folder of its own."
            )
    return sorted(names)
