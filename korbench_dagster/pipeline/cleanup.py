"""Finding what nothing in the project refers to any more."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from filelock import FileLock, Timeout

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import PARTIAL_SUFFIX
from korbench_dagster.core.records import Kind
from korbench_dagster.pipeline.answering import cache_name
from korbench_dagster.pipeline.plan import CELL_STAGES
from korbench_dagster.project import Project
from korbench_dagster.project.pruned import checkpoint_key
from korbench_dagster.warehouse.publication import Publisher
from korbench_dagster.warehouse.store import Key


@dataclass(frozen=True)
class Garbage:
    results: list[Path]  # can be made again from the cache at no cost
    responses: list[Path]  # the caches of models, or versions of them, that the config no longer has


def find_garbage(project: Project) -> Garbage:
    store = project.store
    _refuse_while_busy(store.locks_folder)
    # Listed first, so that nothing that a run writes from now on is among them.
    records = set(store.records_folder.rglob("*.json"))
    files, caches = set(store.files_folder.glob("*.parquet")), set(store.cache_folder.glob("*/"))
    scraps = [path for path in store.folder.rglob(f"*{PARTIAL_SUFFIX}") if path.is_file()]
    files -= set(map(store.path, Publisher(project.root, store).files_in_use()))
    for key in _live_keys(project):
        records.discard(store.record_path(key))
        if result := store.load(key):
            files -= set(map(store.path, result.files.values()))
            caches.discard(store.cache_folder / result.facts.get("cache", ""))
    for name, backend in project.backends.items():
        try:
            caches -= {store.cache_folder / cache_name(backend, kind) for kind in get_args(Kind)}
        except KorbenchError as error:
            raise KorbenchError(
                f"Nothing was freed, since the responses of {name} cannot be told apart: {error}"
            ) from None
    return Garbage(sorted({*records, *files, *scraps}), sorted(caches))


def size_of(paths: list[Path]) -> int:
    return sum(
        file.stat().st_size for path in paths for file in (path.iterdir() if path.is_dir() else [path])
    )


def remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _live_keys(project: Project) -> Iterator[Key]:
    from korbench_dagster.warehouse.sql_assets import sql_assets

    yield ("warehouse",)
    yield from map(checkpoint_key, project.backends)
    yield from (("tables", name) for name in sql_assets(project.root))
    yield from ((stage, name) for name in project.benchmarks for stage in ("raw", "curated", "failures"))
    yield from (cell.key(stage) for cell in project.cells() for stage in (*CELL_STAGES, "failures"))


def _refuse_while_busy(locks: Path) -> None:
    for path in locks.glob("process-*.lock"):
        try:
            FileLock(path, blocking=False).acquire().lock.release()
        except Timeout:
            raise KorbenchError("A run is in progress. Free space once it has finished.") from None
