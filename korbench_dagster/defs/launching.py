"""Materializing what a plan asks for, in this process."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property

import dagster as dg

from korbench_dagster.defs import observation
from korbench_dagster.defs.draft_assets import DRAFT_JOB, draft_keys
from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.defs.instance import LOCATION, fail_dead_runs, heartbeat, open_instance
from korbench_dagster.defs.internals import configure_logging_once, make_runs_reexecutable
from korbench_dagster.defs.one_machine import only_machine_of
from korbench_dagster.defs.overlap_asset import OVERLAPS, scan_metadata
from korbench_dagster.defs.partitions import partition_of
from korbench_dagster.defs.queueing import LANE_TAG
from korbench_dagster.defs.table_assets import published_version
from korbench_dagster.models.ask import Ledger
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.executor import CellOutcome
from korbench_dagster.pipeline.failures import last_failure
from korbench_dagster.pipeline.lanes import Task, lane_of, models_asked
from korbench_dagster.pipeline.materialization import hear_judges_in_turn
from korbench_dagster.pipeline.overlap_scan import ScanSummary
from korbench_dagster.pipeline.plan import Outdated, Planner
from korbench_dagster.pipeline.tables import Publication
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, DraftCell
from korbench_dagster.warehouse.store import Result

_INTERRUPTIONS = ("KeyboardInterrupt", "DagsterExecutionInterruptedError")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@contextmanager
def open_launcher(work: Work) -> Iterator["DagsterLauncher"]:
    with (
        only_machine_of(work.project),
        open_instance(work.project) as instance,
        heartbeat(work.project) as tags,
        closing(work),
    ):
        fail_dead_runs(instance)
        make_runs_reexecutable(instance, LOCATION)
        configure_logging_once(instance)
        observation.sync_partitions(instance, work.project)
        yield DagsterLauncher(work, instance, tags)


class DagsterLauncher:
    _defining = threading.Lock()  # Dagster builds a job with the help of global state.

    def __init__(self, work: Work, instance: dg.DagsterInstance, tags: Mapping[str, str]) -> None:
        self.work = work
        self._project = work.project
        self._instance = instance
        self._tags = {**tags, "korbench/launch": work.launch_id[:8]}

    def beside(self, work: Work) -> "DagsterLauncher":
        return DagsterLauncher(work, self._instance, self._tags)

    @cached_property
    def _definitions(self) -> dg.Definitions:
        return build_definitions(self._project, self.work)

    def draft(self, name: str) -> CellOutcome | None:
        """Makes a draft and reads its reviews. None where both are current."""
        cell, store, keys = DraftCell.named(name), self._project.store, draft_keys(name)
        observation.observe_drafts(self._instance, self._project)
        is_due = Planner(self._project).draft(name).stages
        if not is_due and observation.knows_draft(self._instance, self._project, name):
            return None
        lane = lane_of(self._project, models_asked(self._project, cell, ["drafts"]))
        self._execute(DRAFT_JOB, keys, tags={LANE_TAG: lane})
        self.work.asker.close()
        after = Planner(self._project).draft(name)
        failure = (last_failure(store, cell) or after.reason or "Its run failed.") if after.stages else None
        return CellOutcome(cell, failure, self.work.ledgers.pop(cell, Ledger()))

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

        def is_waiting(name: str) -> bool:
            curated = planner.benchmark(name)
            return isinstance(curated, Outdated) and curated.is_waiting

        outdated = [name for name in keys if not (is_current(name) or is_waiting(name))]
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

    def evaluate(self, task: Task) -> Iterator[CellOutcome]:
        """In one run for each model and shot count."""
        if len(task.local_models) > 1:
            hear_judges_in_turn(self.work, list(task.stages), task.local_models)
        runs: dict[str, dict[Cell, tuple[str, ...]]] = defaultdict(dict)
        for cell, stages in sorted(task.stages.items(), key=lambda entry: entry[0].shots):
            runs[partition_of(cell)][cell] = stages
        for partition, together in runs.items():
            planner, keys = Planner(self._project), []
            for cell, stages in together.items():
                # A source may be edited during a long run.
                if stages[0] == "predictions" and not isinstance(planner.benchmark(cell.benchmark), Result):
                    stages = ("raw", "curated", *stages)
                keys += [dg.AssetKey([stage, cell.benchmark]) for stage in stages]
            result = self._execute("evaluate", keys, partition, {LANE_TAG: task.lane})
            yield from (self._outcome(cell, stages[-1], result) for cell, stages in together.items())

    def record_scan(self, scan: ScanSummary) -> None:
        if not scan.unreadable:
            metadata = scan_metadata(self._project, scan)
            self._instance.report_runless_asset_event(dg.AssetMaterialization(OVERLAPS, metadata=metadata))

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
        with self._defining:
            chosen = self._definitions.resolve_job_def(job)
        result = chosen.execute_in_process(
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

    def _outcome(self, cell: Cell, last_stage: str, result: dg.ExecuteInProcessResult) -> CellOutcome:
        store, ledger = self._project.store, self.work.ledgers.pop(cell, Ledger())
        made = {event.materialization.asset_key for event in result.get_asset_materialization_events()}
        if dg.AssetKey([last_stage, cell.benchmark]) in made:
            metrics = store.load(cell.key("metrics")) if last_stage == "metrics" else None
            return CellOutcome(cell, None, ledger, metrics.facts if metrics else None, can_go_on=True)
        failure, is_incomplete = last_failure(store, cell), False
        for event in result.get_step_failure_events():
            data = event.step_failure_data
            if str(event.step_key).partition("__")[2] == cell.benchmark.replace("-", "_"):
                described = data.user_failure_data.description if data.user_failure_data else None
                failure = described or failure or (data.error.message.strip() if data.error else None)
                is_incomplete = bool(data.user_failure_data and data.user_failure_data.metadata)
        failure = failure or "Its run failed. `korbench ui` has the log."
        return CellOutcome(cell, failure, ledger, can_go_on=is_incomplete)
