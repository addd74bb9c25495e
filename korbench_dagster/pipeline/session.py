"""What the steps of one process share: the project, the loaded model and the prompts."""

import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Protocol, Request
from korbench_dagster.pipeline.curation import Items, load_items
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Key, Result

_REMEMBERED_REQUESTS = 200_000


@dataclass(frozen=True)
class Prompts:
    """The requests of a benchmark at one shot count. Every model gets the same ones."""

    requests: list[Request]
    digest: str


def build_prompts(project: Project, cell: Cell, items: Items, protocol: Protocol) -> Prompts:
    requests = project.benchmarks[cell.benchmark].requests(items.scored, items.pool, cell.shots, protocol)
    if not requests:
        raise KorbenchError(
            f"No item of {cell.benchmark} can be scored by '{protocol}'. Set `protocol: generate`."
        )
    shots = {shot: fingerprint(vars(shot)) for shot in {shot for r in requests for shot in r.shots}}
    digests = [fingerprint(vars(r) | {"shots": [shots[shot] for shot in r.shots]}) for r in requests]
    return Prompts(requests, fingerprint(digests))


@dataclass
class Session:
    project: Project
    launch_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    log: Callable[[str], None] = lambda message: None
    progress: Callable[[Cell, int, int], None] = lambda cell, done, total: None
    activity: dict[Cell, dict[str, Any]] = field(default_factory=dict)  # what its predictions took
    # By benchmark, since it was last taken. A step that fails has still made its calls.
    usage: defaultdict[str, dict[str, float]] = field(
        default_factory=lambda: defaultdict(lambda: {"model_calls": 0, "spent": 0.0})
    )
    _in_use: dict[str, Backend[Any]] = field(default_factory=dict)
    _items: dict[str, tuple[str, Items]] = field(default_factory=dict)
    _prompts: OrderedDict[tuple[Any, ...], Prompts] = field(default_factory=OrderedDict)

    def take(self, model: str) -> Backend[Any]:
        """A back end that is about to answer. Only one local model stays loaded."""
        backend = self.project.backends[model]
        if backend.lane == "gpu" and model not in self._in_use:
            self.unload_local_model()
        self._in_use[model] = backend
        return backend

    def unload_local_model(self) -> None:
        for name in [name for name, backend in self._in_use.items() if backend.lane == "gpu"]:
            self._in_use.pop(name).close()

    def close(self) -> None:
        while self._in_use:
            self._in_use.popitem()[1].close()
        self.project.hashes.save()

    @contextmanager
    def also_reporting_to(
        self, log: Callable[[str], None], progress: Callable[[Cell, int, int], None]
    ) -> Iterator[None]:
        """Sends messages to the running step's log too."""
        own_log, own_progress = self.log, self.progress

        def log_to_both(message: str) -> None:
            own_log(message)
            log(message)

        def progress_to_both(cell: Cell, done: int, total: int) -> None:
            own_progress(cell, done, total)
            progress(cell, done, total)

        self.log, self.progress = log_to_both, progress_to_both
        try:
            yield
        finally:
            self.log, self.progress = own_log, own_progress

    @contextmanager
    def locked(self, key: Key, what: object) -> Iterator[None]:
        def make_way() -> None:
            self.log(f"Waiting for another run, which is working on {what}.")
            self.unload_local_model()  # That run may be waiting for our GPU.

        with self.project.store.locked(key, make_way):
            yield

    def items(self, name: str, curated: Result) -> Items:
        if name not in self._items or self._items[name][0] != curated.version:
            self._items[name] = (
                curated.version,
                load_items(self.project.store, self.project.benchmarks[name], curated),
            )
        return self._items[name][1]

    def prompts(self, cell: Cell, curated: Result, protocol: Protocol) -> Prompts:
        key = (cell.benchmark, curated.version, cell.shots, protocol)
        if key not in self._prompts:
            while sum(len(prompts.requests) for prompts in self._prompts.values()) > _REMEMBERED_REQUESTS:
                self._prompts.popitem(last=False)
            self._prompts[key] = build_prompts(
                self.project, cell, self.items(cell.benchmark, curated), protocol
            )
        return self._prompts[key]
