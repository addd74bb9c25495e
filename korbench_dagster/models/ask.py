"""The one way to ask a model. It owns the cache, its locks, the loaded model and the spending."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.claims import Claims
from korbench_dagster.models.keys import cache_name, former_cache_names, spelling_of

Progress = Callable[[int, int], None]  # done, of how many
_LOST = Response(status="failed", detail="The back end returned nothing for it.")


@dataclass
class Ledger:
    """What some asking took. It is kept up as responses arrive, since a step that fails has still paid."""

    model_calls: int = 0
    cache_hits: int = 0
    spent: float = 0.0
    tokens: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def tokens_per_second(self) -> float:
        return round(self.tokens / max(self.seconds, 1e-9), 1)


class Estimate(NamedTuple):
    model_calls: int
    cost: float | None  # None without prices
    cached: list[Response | None]  # one for each request


class Asker:
    def __init__(self, backends: Mapping[str, Backend[Any]], cache_folder: Path, locks_folder: Path) -> None:
        self._backends = backends
        self._cache_folder = cache_folder
        self._locks_folder = locks_folder
        self._in_use: dict[str, Backend[Any]] = {}
        self._estimated: dict[str, set[str]] = defaultdict(set)

    def ask(
        self,
        model: str,
        requests: Sequence[Request],
        job: Job | None = None,
        ledger: Ledger | None = None,
        progress: Progress = lambda done, total: None,
    ) -> list[Response]:
        """One response for each request, all of one kind. Each is cached before the next is taken."""
        backend, job, ledger = self._backends[model], job or Job(), ledger or Ledger()
        if not requests:
            return []
        if not backend.cached:
            answered = dict(self._take(model).answer(requests, job))
            for index, response in answered.items():
                _refuse_unusable(model, requests[index], response)
            return [answered.get(index, _LOST) for index in range(len(requests))]
        keys = list(map(backend.request_key, requests))
        before = ledger.model_calls
        known = self._get(model, dict(zip(keys, requests, strict=True)), job, ledger, progress)
        ledger.cache_hits += len(keys) - (ledger.model_calls - before)
        return [backend.finish(request, known[key]) for key, request in zip(keys, requests, strict=True)]

    def cached(self, model: str, requests: Sequence[Request]) -> list[Response | None]:
        """What the cache holds. It changes nothing."""
        backend = self._backends[model]
        if not (requests and backend.cached):
            return [None] * len(requests)
        keys = list(map(backend.request_key, requests))
        known = _find(self._cache_of(backend, requests[0].kind), backend, requests[0].kind, keys)
        return [
            known.get(key) and backend.finish(r, known[key]) for key, r in zip(keys, requests, strict=True)
        ]

    def estimate(self, model: str, requests: Sequence[Request]) -> Estimate:
        """What `ask` would take, once all that was estimated before has been asked."""
        backend, cached = self._backends[model], self.cached(model, requests)
        if not (requests and backend.cached):
            return Estimate(0, backend.estimate_cost([]), cached)
        counted = self._estimated[cache_name(backend, requests[0].kind)]
        unknown = {backend.request_key(r): r for r, found in zip(requests, cached, strict=True) if not found}
        due = [request for key, request in unknown.items() if key not in counted]
        counted.update(unknown)
        return Estimate(len(due), backend.estimate_cost(due), cached)

    def take_over_former(self, model: str, kind: Kind) -> None:
        """Moves in what format 1 cached for the model. `ask` does it by itself."""
        backend = self._backends[model]
        with Claims(self._locks_folder / "claims" / cache_name(backend, kind)).deciding:
            self._cache_of(backend, kind).take_over_former()

    def unload_local_model(self) -> None:
        for name in [name for name, backend in self._in_use.items() if backend.lane == "gpu"]:
            self._in_use.pop(name).close()

    def close(self, *, keep: Sequence[str] = ()) -> None:
        for name in [name for name in self._in_use if name not in keep]:
            self._in_use.pop(name).close()

    def _take(self, model: str) -> Backend[Any]:
        """A back end that is about to answer. Only one local model stays loaded."""
        backend = self._backends[model]
        if backend.lane == "gpu" and model not in self._in_use:
            self.unload_local_model()
        self._in_use[model] = backend
        return backend

    def _cache_of(self, backend: Backend[Any], kind: Kind) -> ResponseCache:
        former = former_cache_names(backend, kind) if backend.workspace.has_format_1_caches else {}
        folders = {self._cache_folder / name: spelling for name, spelling in former.items()}
        return ResponseCache(self._cache_folder / cache_name(backend, kind), folders, backend.name)

    def _get(
        self, model: str, wanted: dict[str, Request], job: Job, ledger: Ledger, progress: Progress
    ) -> dict[str, Response]:
        backend, kind = self._backends[model], next(iter(wanted.values())).kind
        name, known = cache_name(backend, kind), dict[str, Response]()
        claims = Claims(self._locks_folder / "claims" / name)
        with closing(self._cache_of(backend, kind)) as cache:
            while len(known) < len(wanted):
                with ExitStack() as claim:
                    with claims.deciding:
                        cache.take_over_former()
                        # Claims first: one that ends meanwhile has left its responses in the cache.
                        others = claims.living()
                        known |= _find(cache, backend, kind, wanted.keys() - known.keys())
                        taken = set(known).union(*others.values())
                        ours = {key: request for key, request in wanted.items() if key not in taken}
                        claim.enter_context(claims.claiming(ours))
                    if ours:
                        if cache.damaged_lines:
                            job.log(
                                f"{cache.damaged_lines} entries in the cache of {model} are damaged, "
                                "and ignored."
                            )
                        known |= dict.fromkeys(ours, _LOST) | self._call(
                            model, ours, cache, job, ledger, progress
                        )
                for other, keys in others.items():
                    if not keys.isdisjoint(wanted.keys() - known.keys()):
                        job.log(f"Waiting for another run, which is asking {model} the same.")
                        self.unload_local_model()  # That run may be waiting for our GPU.
                        claims.wait_for(other, job.cancelled)
        return known

    def _call(
        self,
        model: str,
        wanted: dict[str, Request],
        cache: ResponseCache,
        job: Job,
        ledger: Ledger,
        progress: Progress,
    ) -> dict[str, Response]:
        backend, keys, requests = self._backends[model], list(wanted), list(wanted.values())
        if backend.is_pruned:
            raise KorbenchError(
                f"{len(requests)} requests are new, but the folder of {model} is gone. Restore it, "
                "or drop its results with `korbench gc --pruned-checkpoints`."
            )
        if job.cancelled.is_set():
            raise KeyboardInterrupt
        name, known, started = cache_name(backend, requests[0].kind), {}, time.monotonic()
        stream = self._take(model).answer(requests, job)
        try:
            progress(0, len(keys))
            for done, (index, response) in enumerate(stream, 1):
                if done == 1 and cache_name(backend, requests[0].kind) != name:
                    raise KorbenchError(f"{model} changed while it was being loaded. Run again.")
                _refuse_unusable(model, requests[index], response)
                known[keys[index]] = response
                ledger.model_calls += 1
                ledger.spent += response.cost
                ledger.tokens += response.input_tokens + response.output_tokens
                if response.status != "failed":
                    cache.add(keys[index], _raw(backend, requests[index], response))
                progress(done, len(keys))
                if job.cancelled.is_set() and not backend.winds_down:
                    raise KeyboardInterrupt
        finally:
            ledger.seconds += time.monotonic() - started
            if isinstance(stream, Generator):
                stream.close()
        return known


def _find(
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


def _refuse_unusable(model: str, request: Request, response: Response) -> None:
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
