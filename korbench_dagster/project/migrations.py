"""Bringing a store from an earlier format to the present one. No step repeats a model call."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from korbench_dagster.backends.base import Backend, ModelSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import kind_of
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.keys import folder_name, spelling_of
from korbench_dagster.project import pruned
from korbench_dagster.project.registry import backend_class
from korbench_dagster.warehouse.store import STORE_FORMAT, Result, Store

_INCIDENTAL_IN_FORMAT_1 = {
    *("metadata", "evaluate", "device", "device_map", "gpus", "batch_tokens", "batch_size", "engine")
}


def upgrade(
    store: Store, lock: LockFile, entries: Mapping[str, ModelSettings], backends: Mapping[str, Backend[Any]]
) -> None:
    """Each step can be cut short and done again. On a read-only disk the store is read as it is."""
    if store.format_version < STORE_FORMAT:
        with suppress(OSError), store.locked(("upgrade",)):
            store.read_format()
            if store.format_version == 1:
                _merge_spellings(store)
                _note_checkpoints(store, lock, entries)
                _rewrite_records(store)
                store.write_format(upgraded_from=1, short_caps=sorted(_thinking_cells(store, backends)))


def _stored_predictions(store: Store) -> Iterator[tuple[str, Result[Any]]]:
    """Each with its benchmark."""
    for key in store.keys("predictions", "*", "*", "*"):
        if result := store.load(key):
            yield key[1], result


def _merge_spellings(store: Store) -> None:
    """Moves each result's responses to where they are looked for, whatever the config says by now."""
    for facts in {result.facts["cache"]: result.facts for _, result in _stored_predictions(store)}.values():
        identity, kind = dict(facts["model_identity"]), kind_of(facts["protocol"])
        name = identity.pop("backend")
        with suppress(KorbenchError):  # a plug-in that is no longer installed
            backend = backend_class(name)
            if spelling := spelling_of(backend, identity):
                folder = store.cache_folder / folder_name(name, kind, backend.as_sent(identity))
                with closing(ResponseCache(folder, {store.cache_folder / facts["cache"]: spelling})) as cache:
                    cache.take_over_former()


def _rewrite_records(store: Store) -> None:
    """Its fingerprints were made another way, and would name causes that never were."""
    for key in (*store.keys("curated", "*"), *store.keys("predictions", "*", "*", "*")):
        if result := store.load(key):
            store.save(key, replace(result, inputs={}))
    for key in store.keys("metrics", "*", "*", "*"):
        if (result := store.load(key)) and "cell" not in result.facts:
            store.save(
                key, replace(result, facts={"cell": result.facts, "headline": result.facts["headline"]})
            )


def _note_checkpoints(store: Store, lock: LockFile, entries: Mapping[str, ModelSettings]) -> None:
    """Format 1 tied a checkpoint to a digest of all its glob's settings, and did not list its caches."""
    for record in store.load_all(pruned.RECORDS):
        facts = record.facts
        entry_name = facts["name"].partition("@")[0]
        entry = entries.get(entry_name)
        name = entry.backend if entry else "transformers"
        caches = {
            folder_name(name, kind, spelt)
            for kind, identity in facts["identities"].items()
            for spelt in (identity, backend_class(name).as_sent(identity))
        }
        facts = facts | {"caches": dict.fromkeys(sorted(caches))}
        if entry and record.version in _format_1_versions(entry, lock.get("dtypes", entry_name)):
            facts["glob"] = getattr(entry, "model", None)
        store.save(pruned.checkpoint_key(facts["name"]), replace(record, facts=facts))


def _format_1_versions(entry: ModelSettings, pinned_dtype: str | None) -> set[str]:
    """With the pinned dtype written out, and without."""
    settings = {name: value for name, value in vars(entry).items() if name not in _INCIDENTAL_IN_FORMAT_1}
    spellings = (settings | {"dtype": dtype} for dtype in (settings.get("dtype"), pinned_dtype, None))
    return {fingerprint({k: v for k, v in own.items() if v is not None}) for own in spellings}


def _thinking_cells(store: Store, backends: Mapping[str, Backend[Any]]) -> set[tuple[str, str]]:
    """The entries and benchmarks whose replies were paid for before thinking got a higher default cap."""
    return {
        (model.partition("@")[0], benchmark)
        for benchmark in {benchmark for benchmark, _ in _stored_predictions(store)}
        for model, backend in backends.items()
        if backend.thinks and store.keys("predictions", benchmark, model, "*")
    }
