"""What a run would ask of the models."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Protocol
from korbench_dagster.pipeline import answering, curation, sources
from korbench_dagster.pipeline.downloads import download_of
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.session import Prompts, build_prompts
from korbench_dagster.project import Cell
from korbench_dagster.warehouse.store import Result


@dataclass(frozen=True)
class Estimate:
    model_calls: int | None = None  # None before the source has been downloaded
    cost: float | None = None  # None without prices
    problem: str | None = None  # why the run would fail


class Estimator:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._project = planner.project
        self._counted: dict[str, set[str]] = defaultdict(set)
        self._items = lru_cache(maxsize=None)(self._read_items)
        self._prompts = lru_cache(maxsize=64)(self._build_prompts)

    def of(self, plan: CellPlan) -> Estimate:
        if "predictions" not in plan.stages:
            return Estimate(0)
        if plan.outdated and plan.outdated.is_error:
            return Estimate()
        cell, backend = plan.cell, self._project.backends[plan.cell.model]
        try:
            prompts = self._prompts(cell._replace(model=""), self._project.protocol_of(cell))
            if prompts is None:
                return Estimate()
            requests = answering.uncached(self._project, backend, prompts.requests)
            if requests:  # Of two cells that ask the same, only the first pays.
                counted = self._counted[answering.cache_name(backend, requests[0].kind)]
                by_key = {backend.request_key(request): request for request in requests}
                requests = [request for key, request in by_key.items() if key not in counted]
                counted.update(by_key)
            return Estimate(len(requests), backend.estimate_cost(requests))
        except KorbenchError as error:
            return Estimate(problem=str(error))

    def _build_prompts(self, cell: Cell, protocol: Protocol) -> Prompts | None:
        items = self._items(cell.benchmark)
        return build_prompts(self._project, cell, items, protocol) if items else None

    def _read_items(self, name: str) -> curation.Items | None:
        project, curated = self._project, self._planner.benchmark(name)
        if isinstance(curated, Result):
            return curation.load_items(project.store, project.benchmarks[name], curated)
        if download_of(project, name):
            return None
        return curation.read_items(project.benchmarks[name], sources.files_of(project, name))
