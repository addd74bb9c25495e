"""Finding what nothing in the project refers to any more."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import PARTIAL_SUFFIX, is_locked
from korbench_dagster.models.workers.crew import WORKERS_FOLDER
from korbench_dagster.pipeline.overlap_scan import SCAN
from korbench_dagster.pipeline.overlap_tables import verdicts_key
from korbench_dagster.pipeline.stages import DRAFT_STAGES, stages_of
from korbench_dagster.project import Cell, DraftCell, Project, pruned
from korbench_dagster.warehouse.publication import Publisher
from korbench_dagster.warehouse.store import Key


@dataclass(frozen=True)
class Garbage:
    results: list[Path]  # can be made again from the cache at no cost
    responses: list[Path]  # the caches of models, or versions of them, that the config no longer has


def gone_checkpoints(project: Project) -> dict[str, list[str]]:
    """By name, the caches of models whose folders are gone, whether or not the config still has them."""
    gone = {}
    for record in project.store.load_all(pruned.RECORDS):
        name = record.facts["name"]
        is_live = name in project.backends and not project.backends[name].is_pruned
        caches = [
            cache
            for cache, folder in record.facts.get("caches", {}).items()
            if (not (project.root / folder).exists() if folder else not is_live)
        ]
        if caches or name in project.pruned:
            gone[name] = caches
    return gone


def find_garbage(project: Project, *, with_gone_checkpoints: bool = False) -> Garbage:
    store = project.store
    if any(map(is_locked, store.locks_folder.glob("process-*.lock"))):
        raise KorbenchError("A run is in progress. Free space once it has finished.")
    # Listed first, so that nothing that a run writes from now on is among them.
    records = set(store.records_folder.rglob("*.json"))
    files, caches = (
        set(store.files_folder.glob("*.parquet")),
        {path.name for path in store.cache_folder.glob("*/")},
    )
    scraps = [path for path in store.folder.rglob(f"*{PARTIAL_SUFFIX}") if path.is_file()]
    scraps += (project.workspace.state / WORKERS_FOLDER).glob("*/")  # the logs of those that failed
    files -= set(map(store.path, Publisher(project.root, store).files_in_use()))
    keys = list(_live_keys(project))
    for name, own in {} if with_gone_checkpoints else gone_checkpoints(project).items():
        caches -= set(own)
        keys += [pruned.checkpoint_key(name), *store.keys("*", "*", name, "*")]
    for key in keys:
        records.discard(store.record_path(key))
        if result := store.load(key):
            files -= set(map(store.path, result.files.values()))
            caches -= {
                result.facts.get("cache"),
                *(result.facts.get("caches", ()) if key[0] == "judgements" else ()),
            }
    for name, backend in project.backends.items():
        try:
            caches -= pruned.caches_of(backend)
        except KorbenchError as error:
            raise KorbenchError(
                f"Nothing was freed, since the responses of {name} cannot be told apart: {error}"
            ) from None
    return Garbage(
        sorted({*records, *files, *scraps}), [store.cache_folder / name for name in sorted(caches)]
    )


def size_of(paths: list[Path]) -> int:
    return sum(
        file.stat().st_size for path in paths for file in (path.iterdir() if path.is_dir() else [path])
    )


def remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _live_keys(project: Project) -> Iterator[Key]:
    yield from (("warehouse",), SCAN, *map(verdicts_key, project.benchmarks))
    yield from map(pruned.checkpoint_key, project.backends)
    yield from (("failures", name) for name in project.benchmarks)
    yield from (cell.key("failures") for cell in project.cells())
    for draft in map(DraftCell.named, project.drafts):
        yield from (draft.key("failures"), *(stage.key(draft) for stage in DRAFT_STAGES))
    for cell in (*project.cells(), *map(Cell.of_benchmark, project.benchmarks)):
        yield from (stage.key(cell) for stage in stages_of(project.benchmarks[cell.benchmark]))
