"""From a back end into the cache, in the process that has the model."""

import math
from collections.abc import Collection, Generator, Mapping
from dataclasses import replace
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.keys import cache_name, spelling_of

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


def find_cached(
    cache: ResponseCache, backend: Backend[Any], kind: Kind, keys: Collection[str]
) -> dict[str, Response]:
    stops = set(getattr(backend.settings, "stop", None) or ())

    def serves(response: Response) -> bool:
        return stops.issuperset(response.ended_by) and backend.trusts(response)

    return cache.find(keys, serves, spelling_of(backend, backend.identity(kind)))


def _raw(backend: Backend[Any], request: Request, response: Response) -> Response:
    """Without what `finish` works out again."""
    if response.raw is None:
        return response
    bare = (replace(response, text=None, reasoning=None), replace(response, text=None))
    return next((less for less in bare if backend.finish(request, less) == response), response)


def refuse_unusable(model: str, request: Request, response: Response) -> None:
    if request.continuations and response.status == "ok":
        scores = response.logprobs or ()
        if (
            len(scores) != len(request.continuations)
            or any(map(math.isnan, scores))
            or math.isinf(max(scores))
        ):
            raise KorbenchError(
                f"{model} scored the {len(request.continuations)} options of {request.item_id} as "
                f"{response.logprobs}. Each needs a log-likelihood that is a number. Check the model."
            )
