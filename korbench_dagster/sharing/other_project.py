"""Reading another project's responses. It is never opened as a project, which would upgrade and lock it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import FileHashes, fingerprint
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Kind, kind_of
from korbench_dagster.models.cache import Entry, ResponseCache
from korbench_dagster.models.keys import Spelling, folder_name, spelling_of
from korbench_dagster.project import pruned
from korbench_dagster.project.registry import backend_class
from korbench_dagster.sharing.offer import Described, Offer, OfferedCache, Pins, Weights, fault_in, weights_in
from korbench_dagster.warehouse.store import STATE_FOLDER, Store

_UNUSABLE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def read_project(root: Path) -> Offer:
    state = root / STATE_FOLDER
    store = Store(state, FileHashes(state / "file-hashes.json"))
    described = _described(store)
    caches = []
    for folder in sorted(store.cache_folder.glob("*/")):
        # One that has been taken over is there again, under the identity that its model really has.
        if re.fullmatch("[0-9a-f]{32}", folder.name) and not ResponseCache.is_taken_over(folder):
            about = described.get(folder.name) or Described(cache=folder.name)
            caches.append(OfferedCache(about, partial(_read, folder, about.kind), _as_sent(about)))
    return Offer(
        origin=str(root),
        caches=caches,
        weights=weights_of(store),
        pins=pins_of(LockFile(root / "korbench.lock", state, persist=False)),
        has_format_1_caches=store.notes.get("upgraded_from", store.format_version) == 1,
    )


def weights_of(store: Store) -> list[Weights]:
    found = []
    for facts in _facts(store, pruned.RECORDS, "*").values():
        with suppress(*_UNUSABLE):  # Format 1 did not record the path.
            found.append(weights_in(facts))
    return found


def pins_of(lock: LockFile) -> Pins:
    try:
        return Pins(models=lock.section("models"), dtypes=sorted(set(lock.section("dtypes").values())))
    except _UNUSABLE:
        raise KorbenchError(f"{lock.path} is damaged. Restore it from version control.") from None


def _read(folder: Path, kind: Kind | None, spelling: Spelling) -> Iterator[tuple[str, Entry] | None]:
    cache = ResponseCache(folder)
    try:
        for key, entry in cache.entries(spelling):
            yield None if fault_in(entry, kind) or not re.fullmatch("[0-9a-f]{32}", key) else (key, entry)
    except _UNUSABLE:
        raise KorbenchError(
            f"{folder} holds lines that korbench did not write. Nothing was imported. Move that folder away."
        ) from None
    yield from (None for _ in range(cache.damaged_lines))


def _facts(store: Store, *pattern: str) -> dict[tuple[str, ...], Any]:
    """Not `Store.load`, which reads the result's files too, and may write down their hashes."""
    found = {}
    for key in store.keys(*pattern):
        with suppress(OSError, *_UNUSABLE):
            content = json.loads(store.record_path(key).read_bytes())
            if content.pop("checksum") == fingerprint(content):
                found[key] = content["facts"]
    return found


def _described(store: Store) -> dict[str, Described]:
    found: dict[str, Described] = {}

    def note(cache: str, model: str, backend: str | None, kind: Kind, identity: dict[str, Any]) -> None:
        earlier = found.get(cache) or Described(cache=cache, backend=backend, kind=kind, identity=identity)
        found[cache] = earlier.model_copy(update={"models": sorted({*earlier.models, model})})

    # The record of a model with a Hangul name is filed under a digest.
    names = {key[1]: facts.get("name") for key, facts in _facts(store, pruned.RECORDS, "*").items()}
    for key, facts in _facts(store, "predictions", "*", "*", "*").items():
        with suppress(*_UNUSABLE):
            identity = dict(facts["model_identity"])
            name = names.get(key[2]) or (identity.get("model", key[2]) if key[2][0] == "~" else key[2])
            note(facts["cache"], str(name), identity.pop("backend"), kind_of(facts["protocol"]), identity)
    for facts in _facts(store, "judgements", "*", "*", "*").values():
        with suppress(*_UNUSABLE):
            for cache, (name, identity) in zip(facts["caches"], facts["judges"].items(), strict=True):
                note(cache, name, None, "generate", identity)
    return found


def _as_sent(about: Described) -> dict[str, Spelling]:
    """Format 1 named a folder by how the config spelt its settings."""
    with suppress(KorbenchError, *_UNUSABLE):  # a plug-in that is not installed here
        if about.backend and about.kind:
            backend = backend_class(about.backend)
            name = folder_name(about.backend, about.kind, backend.as_sent(about.identity))
            if name != about.cache:
                return {name: spelling_of(backend, about.identity)}
    return {}
