"""Checkpoints whose folders a trainer has deleted. Their results cannot be made again, so they stay."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, get_args

from korbench_dagster.backends.base import Backend, Job, ModelSettings, Workspace
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.warehouse.store import Key, Result, Store

_RECORDS = "checkpoints"
_INCIDENTAL = {"metadata", "evaluate", "device", "device_map", "gpus", "batch_tokens", "batch_size", "engine"}


class PrunedCheckpoint(Backend[ModelSettings]):
    """Has the identity that the checkpoint had, so its cached responses can still be scored."""

    lane = "instant"
    identities: dict[Kind, dict[str, Any]]

    def identity(self, kind: Kind) -> dict[str, Any]:
        return self.identities[kind]

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        raise KorbenchError(
            f"{len(requests)} requests are new, but the folder of {self.name} is gone. Restore it, "
            "or drop its "
            "results with `korbench gc --pruned-checkpoints`."
        )


def checkpoint_key(name: str) -> Key:
    return _RECORDS, name


def remember_checkpoint(store: Store, backend: Backend[Any], entry: ModelSettings) -> None:
    facts = {
        "name": backend.name,
        "metadata": {"family": backend.settings.metadata.family, "step": backend.settings.metadata.step},
        "identities": {kind: backend.identity(kind) for kind in get_args(Kind)},
    }
    store.save(checkpoint_key(backend.name), Result({}, _version_of(entry), facts=facts))


def remembered_checkpoints(
    store: Store, entry_name: str, entry: ModelSettings, workspace: Workspace
) -> Iterator[PrunedCheckpoint]:
    """Those that ran under this entry's present settings, so that a curve never mixes two set-ups."""
    for record in store.load_all(_RECORDS):
        name, facts = record.facts["name"], record.facts
        if name.startswith(f"{entry_name}@") and record.version == _version_of(entry):
            metadata = replace(entry.metadata, **facts["metadata"])
            checkpoint = PrunedCheckpoint(name, replace(entry, metadata=metadata), workspace)
            checkpoint.identities = facts["identities"]
            yield checkpoint


def _version_of(entry: ModelSettings) -> str:
    return fingerprint({k: v for k, v in asdict(entry).items() if v is not None and k not in _INCIDENTAL})
