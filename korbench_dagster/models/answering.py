"""From a back end into the cache, in the process that has the model."""

import math
from collections.abc import Generator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.keys import cache_name, former_cache_names, spelling_of

Answers = Generator[tuple[str, Response]]  # by request key


def answer_into(
    cache: ResponseCache, backend: Backend[Any], wanted: Mapping[str, Request], job: Job
) -> Answers:
    """Each response is cached before it is yielded."""
    keys, requests = list(wanted), list(wanted.values())
    stream = backend.answer(requests, job)
    try:
        for done, (index, response) in enumerate(stream):
            if not done and cache_name(backend, requests[0].kind) != cache.folder.name:
                raise KorbenchError(f"{backend.name} changed while it was being loaded. Run again.")
            refuse_unusable(backend.name, requests[index], response)
            if response.status != "failed":
                cache.add(keys[index], _raw(backend, requests[index], response))
            yield keys[index], response
    finally:
        if isinstance(stream, Generator):
            stream.close()


def cache_of(backend: Backend[Any], kind: Kind, cache_folder: Path) -> ResponseCache:
    former = former_cache_names(backend, kind) if backend.workspace.has_format_1_caches else {}
    folders = {cache_folder / name: spelling for name, spelling in former.items()}
    return ResponseCache(cache_folder / cache_name(backend, kind), folders, backend.name)


def serves(backend: Backend[Any], response: Response) -> bool:
    """Whether a cached response is what the model would give under its present settings."""
    stops = getattr(backend.settings, "stop", None) or ()
    return all(stop in stops for stop in response.ended_by) and backend.trusts(response)


def find_cached(
    cache: ResponseCache, backend: Backend[Any], kind: Kind, wanted: Mapping[str, Request]
) -> dict[str, Response]:
    found = cache.find(wanted, partial(serves, backend), spelling_of(backend, backend.identity(kind)))
    # An import sees no requests, so only now can it be told whether a response has a score for each option.
    return {key: response for key, response in found.items() if _is_usable(wanted[key], response)}


def _raw(backend: Backend[Any], request: Request, response: Response) -> Response:
    """Without what `finish` works out again."""
    if response.raw is None:
        return response
    bare = (replace(response, text=None, reasoning=None), replace(response, text=None))
    return next((less for less in bare if backend.finish(request, less) == response), response)


def _is_usable(request: Request, response: Response) -> bool:
    if not request.continuations or response.status != "ok":
        return True
    scores = response.logprobs or ()
    return (
        len(scores) == len(request.continuations)
        and not any(map(math.isnan, scores))
        and not math.isinf(max(scores))
    )


def refuse_unusable(model: str, request: Request, response: Response) -> None:
    if not _is_usable(request, response):
        raise KorbenchError(
            f"{model} scored the {len(request.continuations)} options of {request.item_id} as "
            f"{response.logprobs}. Each needs a log-likelihood that is a number. Check the model."
        )
