"""Bringing a store from an earlier format to the present one. No step repeats a model call."""

import shutil
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace

from korbench_dagster.backends.base import ModelSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import kind_of
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.keys import folder_name, spelling_of
from korbench_dagster.project import pruned
from korbench_dagster.project.registry import backend_class
from korbench_dagster.warehouse.store import STORE_FORMAT, Store


def upgrade(store: Store, lock: LockFile, entries: Mapping[str, ModelSettings]) -> None:
    """Each step can be cut short and done again. On a read-only disk the store is read as it is."""
    if store.format_version < STORE_FORMAT:
        with suppress(OSError), store.locked(("upgrade",)):
            store.read_format()
            if store.format_version == 1:
                _merge_spellings(store)
                _note_checkpoints(store, lock, entries)
                _rewrite_records(store)
                store.write_format(upgraded_from=1)


def _merge_spellings(store: Store) -> None:
    """Moves each result's responses to where they are looked for, whatever the config says by now."""
    stored = map(store.load, store.keys("predictions", "*", "*", "*"))
    for facts in {result.facts["cache"]: result.facts for result in stored if result}.values():
        identity, kind = dict(facts["model_identity"]), kind_of(facts["protocol"])
        name = identity.pop("backend")
        with suppress(KorbenchError):  # a plug-in that is no longer installed
            backend = backend_class(name)
            if spelling := spelling_of(backend, identity):
                folder = store.cache_folder / folder_name(name, kind, backend.as_sent(identity))
                with closing(ResponseCache(folder, {store.cache_folder / facts["cache"]: spelling})) as cache:
                    cache.take_over_former()
                shutil.rmtree(store.cache_folder / facts["cache"], ignore_errors=True)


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
        if entry and pruned.was_found_by(record, entry, lock):
            facts["glob"] = getattr(entry, "model", None)
        store.save(pruned.checkpoint_key(facts["name"]), replace(record, facts=facts))
