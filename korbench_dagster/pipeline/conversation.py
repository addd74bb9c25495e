"""From a benchmark's items to every request of a cell: its repeats, and its turns in batched rounds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Protocol, Request, Response, Shot
from korbench_dagster.pipeline.curation import Items
from korbench_dagster.scorers.base import reply_of

Ask = Callable[[list[Request]], Sequence[Response]]
Exchange = tuple[Request, Response]
ROOM_TO_THINK = 16_384  # tokens


@dataclass(frozen=True)
class Prompts:
    """The opening requests of a benchmark at one shot count. Every model gets the same ones."""

    requests: list[Request]
    follow_ups: Mapping[tuple[str, int], Sequence[str]]  # by item and the opening request's variant
    widths: Mapping[str, int]  # by item: how far apart the variants of two turns are
    digest: str


def build_prompts(benchmark: AnyBenchmark, items: Items, shots: int, protocol: Protocol) -> Prompts:
    settings, by_id = benchmark.settings, {item.item_id: item for item in items.scored}
    first = benchmark.opening_requests(items.scored, items.pool, shots, protocol)
    if not first:
        raise KorbenchError(
            f"No item of {benchmark.name} can be scored by '{protocol}'. Set `protocol: generate`."
        )
    later = [tuple(benchmark.follow_ups(by_id[request.item_id], request)) for request in first]
    widths, turns = defaultdict[str, int](int), defaultdict[str, int](int)
    for request, prompts in zip(first, later, strict=True):
        widths[request.item_id] = max(widths[request.item_id], request.variant + 1)
        turns[request.item_id] = max(turns[request.item_id], len(prompts) + 1)
    requests, follow_ups = [], {}
    for request, prompts in zip(first, later, strict=True):
        # Repeats are numbered outermost, so that adding some renumbers nothing.
        for repeat in range(settings.n_repeats):
            variant = request.variant + repeat * turns[request.item_id] * widths[request.item_id]
            requests.append(
                replace(request, repeat=repeat, variant=variant, first_variant=request.variant)
                if repeat
                else request
            )
            if prompts:
                follow_ups[request.item_id, variant] = prompts
    shown = {shot: fingerprint(vars(shot)) for shot in {s for r in first for s in (*r.shots, *r.history)}}
    digests = [
        fingerprint(
            vars(r) | {"shots": [shown[s] for s in r.shots], "history": [shown[s] for s in r.history]}
        )
        for r in first
    ]
    return Prompts(requests, follow_ups, widths, fingerprint([digests, later, settings.n_repeats]))


def with_room_to_think(backend: Backend[Any], requests: Sequence[Request]) -> list[Request]:
    """A default cap is sized for an answer alone."""
    if not backend.thinks:
        return list(requests)
    return [
        r if r.continuations else replace(r, max_tokens=max(r.max_tokens, ROOM_TO_THINK)) for r in requests
    ]


def converse(prompts: Prompts, ask: Ask) -> list[Exchange]:
    """Each conversation's turns, in order. One round asks the same turn of all conversations."""
    threads: list[list[Exchange]] = [[] for _ in prompts.requests]
    waiting = dict(enumerate(prompts.requests))
    while waiting:
        unsent = {
            index: lost for index in waiting if threads[index] and (lost := _unsent(threads[index][-1][1]))
        }
        responses = iter(ask([request for index, request in waiting.items() if index not in unsent]))
        asked, waiting = waiting, {}
        for index, request in asked.items():
            thread, opening = threads[index], prompts.requests[index]
            thread.append((request, unsent.get(index) or next(responses)))
            for prompt in prompts.follow_ups.get((opening.item_id, opening.variant), ())[len(thread) - 1 :][
                :1
            ]:
                waiting[index] = replace(
                    request,
                    prompt=prompt,
                    history=(*request.history, Shot(request.prompt, reply_of(thread[-1][1]).text)),
                    variant=request.variant + prompts.widths[request.item_id],
                    first_variant=opening.variant if opening.first_variant is None else opening.first_variant,
                )
    return [exchange for thread in threads for exchange in thread]


def _unsent(earlier: Response) -> Response | None:
    """A turn cannot be asked without the one before it, and will not fit where that did not."""
    if earlier.status in ("failed", "too_long"):
        return Response(status=earlier.status, detail=earlier.detail)
    return None
