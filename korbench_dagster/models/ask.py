"""The one way to ask a model. It owns the cache, its locks, the loaded model and the spending."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request, Response
from korbench_dagster.models.answering import answer_into, cache_of, find_cached, refuse_unusable
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.claims import Claims
from korbench_dagster.models.keys import cache_name
from korbench_dagster.models.workers.crew import Crew, needs_crew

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
        self._in_use: dict[str, Backend[Any] | Crew] = {}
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
            self._take(model)
            answered = dict(backend.answer(requests, job))
            for index, response in answered.items():
                refuse_unusable(model, requests[index], response)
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
        kind, wanted = requests[0].kind, dict(zip(keys, requests, strict=True))
        known = find_cached(cache_of(backend, kind, self._cache_folder), backend, kind, wanted)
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
            cache_of(backend, kind, self._cache_folder).take_over_former()

    def unload_local_model(self) -> None:
        for name in [name for name in self._in_use if self._backends[name].lane == "gpu"]:
            self._in_use.pop(name).close()

    def close(self, *, keep: Sequence[str] = ()) -> None:
        for name in [name for name in self._in_use if name not in keep]:
            self._in_use.pop(name).close()

    def _take(self, model: str) -> Backend[Any] | Crew:
        """What is about to answer for it. Only one local model stays loaded."""
        backend = self._backends[model]
        if model not in self._in_use:
            if backend.lane == "gpu":
                self.unload_local_model()
            self._in_use[model] = Crew(backend) if needs_crew(backend) else backend
        return self._in_use[model]

    def _get(
        self, model: str, wanted: dict[str, Request], job: Job, ledger: Ledger, progress: Progress
    ) -> dict[str, Response]:
        backend, kind = self._backends[model], next(iter(wanted.values())).kind
        name, known = cache_name(backend, kind), dict[str, Response]()
        claims = Claims(self._locks_folder / "claims" / name)
        with closing(cache_of(backend, kind, self._cache_folder)) as cache:
            while len(known) < len(wanted):
                with ExitStack() as claim:
                    with claims.deciding:
                        cache.take_over_former()
                        # Claims first: one that ends meanwhile has left its responses in the cache.
                        others = claims.living()
                        unknown = {key: request for key, request in wanted.items() if key not in known}
                        known |= find_cached(cache, backend, kind, unknown)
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
        backend = self._backends[model]
        if backend.is_imported:
            raise KorbenchError(
                f"{len(wanted)} requests are new, but the weights of {model} are not on this machine. "
                "Copy them here, or import from a project that has made those requests."
            )
        if backend.is_pruned:
            raise KorbenchError(
                f"{len(wanted)} requests are new, but the folder of {model} is gone. Restore it, "
                "or drop its results with `korbench gc --pruned-checkpoints`."
            )
        if job.cancelled.is_set():
            raise KeyboardInterrupt
        source, known, started = self._take(model), {}, time.monotonic()
        if isinstance(source, Crew):
            stream = source.answer_into(cache, wanted, job)
        else:
            stream = answer_into(cache, source, wanted, job)
        try:
            progress(0, len(wanted))
            for done, (key, response) in enumerate(stream, 1):
                known[key] = response
                ledger.model_calls += 1
                ledger.spent += response.cost
                ledger.tokens += response.input_tokens + response.output_tokens
                progress(done, len(wanted))
                if job.cancelled.is_set() and not backend.winds_down:
                    raise KeyboardInterrupt
        finally:
            ledger.seconds += time.monotonic() - started - (source.queued if isinstance(source, Crew) else 0)
            stream.close()
        return known
