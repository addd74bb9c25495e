"""Which folder of the cache holds a model's responses. `Backend.request_key` names each one within it."""

from typing import Any

from korbench_dagster.backends.base import Backend, Identity
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind

Spelling = dict[str, Any]


def folder_name(backend_name: str, kind: Kind, identity: Identity) -> str:
    return fingerprint([backend_name, kind, identity])


def cache_name(backend: Backend[Any], kind: Kind) -> str:
    return folder_name(backend.settings.backend, kind, backend.as_sent(backend.identity(kind)))


def spelling_of(backend: Backend[Any] | type[Backend[Any]], identity: Identity) -> Spelling:
    """The settings that the config writes otherwise than the cache does."""
    sent = backend.as_sent(identity)
    return {
        name: value for name, value in identity.items() if fingerprint(value) != fingerprint(sent.get(name))
    }


def former_cache_names(backend: Backend[Any], kind: Kind) -> dict[str, Spelling]:
    """Where format 1 may have put them, since it gave each spelling a folder of its own."""
    names: dict[str, Spelling] = {}
    for identity in backend.former_identities(kind):
        names[folder_name(backend.settings.backend, kind, identity)] = spelling_of(backend, identity)
        names[folder_name(backend.settings.backend, kind, backend.as_sent(identity))] = {}
    names.pop(cache_name(backend, kind), None)
    return names
