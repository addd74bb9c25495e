"""Checkpoints whose folders a trainer has deleted. Their results cannot be made again, so they stay."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, get_args

from korbench_dagster.backends.base import Backend, Identity, Job, ModelSettings, Workspace
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.keys import cache_name, former_cache_names
from korbench_dagster.project.registry import backend_class
from korbench_dagster.warehouse.store import Key, Result, Store

RECORDS = "checkpoints"
IMPORTED_FROM = "imported_from"  # in the memento of a model whose weights were never here
_INCIDENTAL_IN_FORMAT_1 = {
    *("metadata", "evaluate", "device", "device_map", "gpus", "batch_tokens", "batch_size", "engine"),
    "replicas",
}


class CheckpointFacts(TypedDict):
    name: str
    metadata: dict[str, Any]
    identities: dict[Kind, Identity]
    glob: NotRequired[str | None]  # the `model` of the entry that found it
    memento: NotRequired[dict[str, Any] | None]
    caches: NotRequired[dict[str, str | None]]  # all that it has had, each with the folder that filled it


class _Recalled(Backend[ModelSettings]):
    """For a back end that cannot work out a deleted checkpoint's identity."""

    identities: dict[Kind, Identity]

    def identity(self, kind: Kind) -> Identity:
        return self.identities[kind]

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        return iter(())


def checkpoint_key(name: str) -> Key:
    return RECORDS, name


def caches_of(backend: Backend[Any]) -> set[str]:
    kinds: tuple[Kind, ...] = get_args(Kind)
    return {
        name for kind in kinds for name in (cache_name(backend, kind), *former_cache_names(backend, kind))
    }


def remember_checkpoint(store: Store, backend: Backend[Any], entry: ModelSettings) -> None:
    """Notes what would be needed if the model's folder were deleted."""
    memento, key = backend.memento(), checkpoint_key(backend.name)
    if memento is None and "@" not in backend.name:
        return
    with store.locked(key):
        stored: Result[CheckpointFacts] | None = store.load(key)
        earlier = stored.facts.get("caches", {}) if stored else {}
        facts = CheckpointFacts(
            name=backend.name,
            metadata={"family": backend.settings.metadata.family, "step": backend.settings.metadata.step},
            identities={kind: backend.identity(kind) for kind in get_args(Kind)},
            glob=getattr(entry, "model", None),
            memento=memento,
            caches=earlier | dict.fromkeys(caches_of(backend), (memento or {}).get("folder")),
        )
        store.save(key, Result({}, "", {}, facts))


def was_found_by(record: Result[CheckpointFacts], entry: ModelSettings, lock: LockFile) -> bool:
    if "glob" in record.facts:
        return record.facts["glob"] == getattr(entry, "model", None)
    # Format 1 kept only a digest of the entry's settings, with the pinned dtype written out or not.
    settings = {name: value for name, value in vars(entry).items() if name not in _INCIDENTAL_IN_FORMAT_1}
    dtypes = (settings.get("dtype"), lock.get("dtypes", record.facts["name"].partition("@")[0]), None)
    spellings = (settings | {"dtype": dtype} for dtype in dtypes)
    return record.version in {
        fingerprint({k: v for k, v in own.items() if v is not None}) for own in spellings
    }


def remembered_checkpoints(
    records: Sequence[Result[CheckpointFacts]], entry_name: str, entry: ModelSettings, workspace: Workspace
) -> Iterator[Backend[Any]]:
    """Those that this entry's glob once found. They go stale with its settings, as their siblings do."""
    for record in records:
        name, facts = record.facts["name"], record.facts
        if name.startswith(f"{entry_name}@") and was_found_by(record, entry, workspace.lock):
            settings = replace(entry, metadata=replace(entry.metadata, **facts["metadata"]))
            backend = backend_class(entry.backend).recall(name, settings, workspace, facts)
            if backend is None:
                backend = _Recalled(name, settings, workspace)
                backend.identities = facts["identities"]
            backend.is_pruned, backend.is_imported = True, _is_imported(record)
            yield backend


def imported_instead(store: Store, backend: Backend[Any]) -> Backend[Any]:
    """For a model whose folder is not on this machine, the one that an import found at the same path."""
    path = getattr(backend.settings, "model", None)
    record: Result[CheckpointFacts] | None = store.load(checkpoint_key(backend.name))
    if record and _is_imported(record) and record.facts.get("glob") == path:
        stand_in = backend.recall(backend.name, backend.settings, backend.workspace, record.facts)
        if stand_in and not backend.workspace.resolve(str(path)).exists():
            stand_in.is_pruned = stand_in.is_imported = True
            return stand_in
    return backend


def _is_imported(record: Result[CheckpointFacts]) -> bool:
    return IMPORTED_FROM in (record.facts.get("memento") or {})
