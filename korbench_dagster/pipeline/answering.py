"""Getting responses: from the cache where it has them, else from the model."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, Protocol, Request, Response
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.curation import Items
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Result


@dataclass(frozen=True)
class Answers:
    responses: list[Response]  # one for each request
    fresh: list[Response]  # those that a real model was asked for just now
    cache_hits: int
    seconds: float

    def activity(self) -> dict[str, Any]:
        """What this step did, as against what its result holds."""
        tokens = sum(response.input_tokens + response.output_tokens for response in self.fresh)
        return {
            "model_calls": len(self.fresh),
            "cache_hits": self.cache_hits,
            "tokens_per_second": round(tokens / max(self.seconds, 1e-9), 1),
            "spent": sum(response.cost for response in self.fresh),
        }


def cache_name(backend: Backend[Any], kind: Kind) -> str:
    return fingerprint([backend.settings.backend, kind, backend.identity(kind)])


def uncached(project: Project, backend: Backend[Any], requests: Sequence[Request]) -> list[Request]:
    """The distinct requests that would be model calls. Baselines and replays make none."""
    if not backend.cached:
        return []
    by_key = {backend.request_key(request): request for request in requests}
    found = ResponseCache(project.store.cache_folder / cache_name(backend, requests[0].kind)).find(by_key)
    return [request for key, request in by_key.items() if key not in found]


def answer(
    session: Session,
    cell: Cell,
    curated: Result,
    protocol: Protocol,
    requests: Sequence[Request],
    *,
    may_call: bool,
) -> Answers:
    """Asks `cell.model`. Each response is in the cache before the next one is taken."""
    project = session.project
    backend, kind = project.backends[cell.model], requests[0].kind
    name = cache_name(backend, kind)
    keys = (
        [backend.request_key(r) for r in requests] if backend.cached else list(map(str, range(len(requests))))
    )
    with ExitStack() as stack:
        response_cache = stack.enter_context(closing(ResponseCache(project.store.cache_folder / name)))
        known: dict[str, Response] = {}
        if backend.cached:
            # Other entries in the config may ask the same model the same things.
            stack.enter_context(
                session.locked(("requests", name, curated.facts["dataset"], str(cell.shots)), cell)
            )
            known = response_cache.find(keys)
        pending = {key: request for key, request in zip(keys, requests, strict=True) if key not in known}
        if pending and backend.cached and not may_call:
            raise KorbenchError(
                f"{cell.model} has yet to answer {len(pending)} requests of this cell. "
                f"Materialize predictions/{cell.benchmark} too, or use `korbench run`."
            )
        if pending and response_cache.damaged_lines:
            session.log(
                f"{response_cache.damaged_lines} entries in the cache of {cell.model} are damaged, "
                "and ignored."
            )
        asked, started = list(pending), time.monotonic()
        if pending:
            job = _job(session, cell, session.items(cell.benchmark, curated), protocol)
            stream = session.take(cell.model).answer(list(pending.values()), job)
            if isinstance(stream, Generator):
                stack.callback(stream.close)
            session.progress(cell, 0, len(asked))
            for done, (index, response) in enumerate(stream, 1):
                if done == 1 and cache_name(backend, kind) != name:
                    raise KorbenchError(f"{cell.model} changed while it was being loaded. Run again.")
                _refuse_unusable(cell, pending[asked[index]], response)
                known[asked[index]] = response
                session.usage[cell.benchmark]["model_calls"] += backend.cached
                session.usage[cell.benchmark]["spent"] += response.cost
                if backend.cached and response.status != "failed":
                    response_cache.add(asked[index], response)
                session.progress(cell, done, len(asked))
    lost = Response(status="failed", detail="The back end returned nothing for it.")
    fresh = [known.get(key, lost) for key in asked if backend.cached]
    return Answers(
        [known.get(key, lost) for key in keys], fresh, len(keys) - len(asked), time.monotonic() - started
    )


def _refuse_unusable(cell: Cell, request: Request, response: Response) -> None:
    if request.continuations and response.status == "ok":
        scores = response.logprobs or ()
        if (
            len(scores) != len(request.continuations)
            or any(map(math.isnan, scores))
            or math.isinf(max(scores))
        ):
            raise KorbenchError(
                f"{cell.model} scored the {len(request.continuations)} options of {request.item_id} as "
                f"{response.logprobs}. Each needs a log-likelihood that is a number. Check the model."
            )


def _job(session: Session, cell: Cell, items: Items, protocol: Protocol) -> Job:
    return Job(
        benchmark=cell.benchmark,
        shots=cell.shots,
        protocol=protocol,
        items={item.item_id: item for item in items.selected},
        knows_item=_item_lookup(session.project, cell.benchmark, items),
        launch_id=session.launch_id,
        log=session.log,
    )


def _item_lookup(project: Project, name: str, items: Items) -> Callable[[str], bool]:
    benchmark = project.benchmarks[name]
    read = {item.item_id for item in items.pool}

    @cache
    def in_other_files() -> set[str]:
        whole = type(benchmark)(name, replace(benchmark.settings, subsets=None))
        return {item.item_id for item in whole.read(sources.files_of(project, name, whole))}

    def knows(item_id: str) -> bool:
        subset, _, key = item_id.partition("/")
        if item_id in read or benchmark.wants(subset):
            return item_id in read
        # The files of the other subsets have not been read, and perhaps not downloaded.
        if key.isdecimal() and int(key) < benchmark.published_rows.get(subset, 0):
            return True
        if benchmark.settings.path:
            return item_id in in_other_files()
        return subset in getattr(benchmark, "subset_names", ())

    return knows
