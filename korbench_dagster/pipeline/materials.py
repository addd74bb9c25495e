"""A benchmark's items and prompts, made once for all the models of a run."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from korbench_dagster.core.records import Protocol
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.conversation import Prompts, build_prompts
from korbench_dagster.pipeline.curation import Items, load_items
from korbench_dagster.pipeline.facts import ItemFacts
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Result

_REMEMBERED_REQUESTS = 200_000


class Materials:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._items: dict[str, tuple[str, Items]] = {}
        self._prompts: OrderedDict[tuple[Any, ...], Prompts] = OrderedDict()

    def items(self, name: str, curated: Result[ItemFacts]) -> Items:
        if name not in self._items or self._items[name][0] != curated.version:
            self.assume(
                name,
                curated.version,
                load_items(self._project.store, self._project.benchmarks[name], curated),
            )
        return self._items[name][1]

    def assume(self, name: str, version: str, items: Items) -> None:
        """Gives the items of a result that is not stored."""
        self._items[name] = version, items

    def prompts(self, cell: Cell, curated: Result[ItemFacts], protocol: Protocol) -> Prompts:
        benchmark = self._project.benchmarks[cell.benchmark]
        key = (
            cell.benchmark,
            curated.version,
            cell.shots,
            protocol,
            *benchmark.file_hashes("prompts").values(),
        )
        if key not in self._prompts:
            while sum(len(prompts.requests) for prompts in self._prompts.values()) > _REMEMBERED_REQUESTS:
                self._prompts.popitem(last=False)
            self._prompts[key] = build_prompts(
                benchmark, self.items(cell.benchmark, curated), cell.shots, protocol
            )
        return self._prompts[key]

    def item_lookup(self, name: str, items: Items) -> Callable[[str], bool]:
        """Whether an id is anywhere in the benchmark's source."""
        project = self._project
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
            if benchmark.settings.path and not benchmark.draft:
                return item_id in in_other_files()
            return subset in getattr(benchmark, "subset_names", ())

        return knows
