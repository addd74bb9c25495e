"""Materializing what a plan asks for, in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import dagster as dg

from korbench_dagster.defs import observation
from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.defs.instance import fail_dead_runs, heartbeat, make_runs_reexecutable, open_instance
from korbench_dagster.defs.partitions import partition_of
from korbench_dagster.defs.queueing import LANE_TAG
from korbench_dagster.defs.table_assets import published_version
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.failures import last_failure
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.session import Session
from korbench_dagster.pipeline.tables import Publication
from korbench_dagster.project import Cell
from korbench_dagster.warehouse.store import Result

_INTERRUPTIONS = ("KeyboardInterrupt", "DagsterExecutionInterruptedError")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class CellOutcome:
    cell: Cell
    failure: str | None
    facts: Mapping[str, Any]  # the plain values among its assets' metadata


@contextmanager
def launcher(session: Session) -> Iterator["Launcher"]:
    with open_instance(session.project) as instance, heartbeat(session.project) as tags, closing(session):
        fail_dead_runs(instance)
        make_runs_reexecutable(instance)
        observation.sync_partitions(instance, session.project)
        yield Launcher(session, instance, tags)


class Launcher:
    def __init__(self, session: Session, instance: dg.DagsterInstance, tags: Mapping[str, str]) -> None:
        self._session = session
        self._project = session.project
        self._instance = instance
        self._tags = {**tags, "korbench/launch": session.launch_id[:8]}

    @cached_property
    def _definitions(self) -> dg.Definitions:
        return build_definitions(self._project, self._session)

    def prepare(self, names: Iterable[str]) -> dict[str, str | None]:
        """Curates the benchmarks that need it. Returns those, each with its failure if it had one."""
        planner = Planner(self._project)
        keys = {name: [dg.AssetKey([stage, name]) for stage in ("raw", "curated")] for name in names}
        reported = observation.last_reported(self._instance, [key for pair in keys.values() for key in pair])

        def is_current(name: str) -> bool:
            curated = planner.benchmark(name)
            if not isinstance(curated, Result):
                return False
            raw = sources.observe(self._project, name)
            return [reported.get(key, ("",))[0] for key in keys[name]] == [
                raw and raw.version,
                curated.version,
            ]

        outdated = [name for name in keys if not is_current(name)]
        if not outdated:
            return {}
        self._execute("prepare", [key for name in outdated for key in keys[name]])
        after = Planner(self._project)
        found = {name: after.benchmark(name) for name in outdated}
        return {
            name: None
            if isinstance(state, Result)
            else last_failure(self._project.store, name) or state.reason
            for name, state in found.items()
        }

    def evaluate(self, plans: Sequence[CellPlan]) -> Iterator[CellOutcome]:
        """One model's cells, in one run for each shot count."""
        model = plans[0].cell.model
        observation.observe_models(self._instance, self._project, [model])
        for _, same_shots in groupby(
            sorted(plans, key=lambda plan: plan.cell.shots), lambda plan: plan.cell.shots
        ):
            together = list(same_shots)
            keys = [dg.AssetKey([stage, plan.cell.benchmark]) for plan in together for stage in plan.stages]
            tags = {LANE_TAG: self._project.backends[model].lane}
            result = self._execute("evaluate", keys, partition_of(together[0].cell), tags)
            yield from (self._outcome(plan.cell, result) for plan in together)
        self._session.close()

    def record_tables(self, publication: Publication) -> None:
        """Materializes the tables that differ from what Dagster last saw, and those below them."""
        observation.observe_ratings(self._instance, self._project)
        graph = self._definitions.resolve_asset_graph()
        keys = self._definitions.resolve_job_def("publish").asset_layer.executable_asset_keys
        reported = observation.last_reported(self._instance, keys)
        changed = [
            key
            for key in keys
            if reported.get(key) != (published_version(publication, key.path[0]), graph.get(key).code_version)
        ]
        if changed:
            self._execute(
                "publish", sorted(dg.AssetSelection.assets(*changed).downstream().resolve(graph) & set(keys))
            )

    def _execute(
        self,
        job: str,
        keys: Sequence[dg.AssetKey],
        partition: str | None = None,
        tags: Mapping[str, str] = {},
    ) -> dg.ExecuteInProcessResult:
        result = self._definitions.resolve_job_def(job).execute_in_process(
            _QUIET,
            instance=self._instance,
            partition_key=partition,
            asset_selection=keys,
            tags={**self._tags, **tags},
            raise_on_error=False,
        )
        # Dagster turns Ctrl-C and SIGTERM into a failure, after which the next run would go on spending.
        errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
        if any(error and error.cls_name in _INTERRUPTIONS for error in errors):
            raise KeyboardInterrupt
        return result

    def _outcome(self, cell: Cell, result: dg.ExecuteInProcessResult) -> CellOutcome:
        facts: dict[str, Any] = {}
        for event in result.get_asset_materialization_events():
            made = event.materialization
            if made.asset_key.path[1] == cell.benchmark:
                values = {name: entry.value for name, entry in made.metadata.items()}
                facts |= {
                    name: value for name, value in values.items() if isinstance(value, str | int | float)
                }
        facts |= self._session.usage.pop(cell.benchmark, {})
        if "score" in facts or "not_applicable" in facts:
            return CellOutcome(cell, None, facts)
        failure = last_failure(self._project.store, cell)
        for event in result.get_step_failure_events():
            data = event.step_failure_data
            if str(event.step_key).partition("__")[2] == cell.benchmark.replace("-", "_"):
                described = data.user_failure_data.description if data.user_failure_data else None
                failure = described or failure or (data.error.message.strip() if data.error else None)
        return CellOutcome(cell, failure or "Its run failed. `korbench ui` has the log.", facts)
