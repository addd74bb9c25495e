"""Which results are out of date, and why. It reads records and file stamps, and changes nothing."""

from dataclasses import dataclass
from typing import Literal

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.pipeline import inputs, sources
from korbench_dagster.pipeline.aggregation import aggregation_inputs
from korbench_dagster.pipeline.curation import curation_inputs, refuse_failed_checks
from korbench_dagster.pipeline.failures import last_failure
from korbench_dagster.pipeline.prediction import prediction_inputs
from korbench_dagster.pipeline.scoring import scoring_inputs
from korbench_dagster.project import Cell, NotApplicableError, Project
from korbench_dagster.warehouse.store import Key, Result

CELL_STAGES = ("predictions", "scores", "metrics")
State = Literal["fresh", "stale", "missing", "failed", "not applicable"]


@dataclass(frozen=True)
class Outdated:
    """The first stage of a chain that must be redone."""

    stage: str
    reason: str
    is_error: bool = False
    is_retry: bool = False  # nothing has changed, but some requests failed


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    state: State
    reason: str = ""
    outdated: Outdated | None = None
    result: Result | None = None  # the last metrics, current or not

    @property
    def stages(self) -> tuple[str, ...]:
        """The cell's assets that a run would materialize."""
        if self.outdated is None:
            return ()
        return CELL_STAGES[
            CELL_STAGES.index(self.outdated.stage) if self.outdated.stage in CELL_STAGES else 0 :
        ]

    @property
    def stale_reason(self) -> str | None:
        return self.outdated.reason if self.outdated and not self.outdated.is_retry else None


class Planner:
    """A snapshot: each source and model is looked at once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._benchmarks: dict[str, Result | Outdated] = {}
        self._models: dict[str, inputs.Inputs | KorbenchError] = {}

    def cells(self) -> list[CellPlan]:
        plans = [self.cell(cell) for cell in self.project.cells()]
        self.project.hashes.save()
        return plans

    def cell(self, cell: Cell) -> CellPlan:
        store = self.project.store
        try:
            outdated = self._first_outdated(cell)
        except NotApplicableError as error:
            return CellPlan(cell, "not applicable", str(error))
        except KorbenchError as error:
            outdated = Outdated("predictions", str(error), is_error=True)
        result = store.load(cell.key("metrics"))
        if outdated is None:
            return CellPlan(cell, "fresh", result=result)
        failure = last_failure(store, cell if outdated.stage in CELL_STAGES else cell.benchmark)
        if outdated.is_error or outdated.is_retry or failure:
            reason = outdated.reason if outdated.is_error or not failure else f"last run: {failure}"
            return CellPlan(cell, "failed", reason, outdated, result)
        if store.record_path(cell.key("metrics")).exists():
            return CellPlan(cell, "stale", outdated.reason, outdated, result)
        return CellPlan(cell, "missing", "", outdated)

    def benchmark(self, name: str) -> Result | Outdated:
        """Its curated items, if they are current."""
        if name not in self._benchmarks:
            try:
                self._benchmarks[name] = self._look_at(name)
            except (KorbenchError, OSError) as error:
                self._benchmarks[name] = Outdated("raw", explain(error), is_error=True)
        return self._benchmarks[name]

    def model(self, name: str) -> inputs.Inputs:
        if name not in self._models:
            try:
                self._models[name] = inputs.of_model(self.project.backends[name])
            except (KorbenchError, OSError) as error:
                self._models[name] = KorbenchError(explain(error))
        found = self._models[name]
        if isinstance(found, KorbenchError):
            raise found
        return found

    def _look_at(self, name: str) -> Result | Outdated:
        benchmark, raw = self.project.benchmarks[name], sources.observe(self.project, name)
        if raw is None:
            stored = self.project.store.load(("raw", name))
            changed = (
                inputs.changes(stored.inputs, sources.source_inputs(self.project, name)) if stored else []
            )
            return Outdated("raw", _changed(changed) if changed else "the source has not been downloaded")
        curated = self._compare(("curated", name), curation_inputs(benchmark, raw))
        if isinstance(curated, Result):
            refuse_failed_checks(curated)
        return curated

    def _first_outdated(self, cell: Cell) -> Outdated | None:
        project = self.project
        protocol = project.protocol_of(cell)
        curated = self.benchmark(cell.benchmark)
        if isinstance(curated, Outdated):
            return curated
        if not project.store.record_path(cell.key("predictions")).exists():
            return Outdated("predictions", "there are no predictions")  # No need to look at the weights.
        now = prediction_inputs(project, cell, protocol, curated, self.model(cell.model))
        predictions = self._compare(cell.key("predictions"), now)
        if isinstance(predictions, Outdated):
            return predictions
        scores = self._compare(cell.key("scores"), scoring_inputs(project, cell, curated, predictions))
        metrics = (
            scores
            if isinstance(scores, Outdated)
            else self._compare(cell.key("metrics"), aggregation_inputs(scores))
        )
        for stage, result in (("predictions", predictions), ("scores", scores)):
            if isinstance(result, Result) and result.facts["n_failed"]:
                if isinstance(metrics, Outdated):
                    return Outdated(stage, metrics.reason)
                return Outdated(stage, describe_failed_requests(result), is_retry=True)
        return metrics if isinstance(metrics, Outdated) else None

    def _compare(self, key: Key, now: inputs.Inputs) -> Result | Outdated:
        stage, stored = key[0], self.project.store.load(key)
        if stored is None:
            was_made = self.project.store.record_path(key).exists()
            return Outdated(
                stage, f"a stored file of {stage} is damaged" if was_made else f"{stage} has not been made"
            )
        changed = inputs.changes(stored.inputs, now)
        return Outdated(stage, _changed(changed)) if changed else stored


def describe_failed_requests(result: Result) -> str:
    count = result.facts["n_failed"]
    requests = f"{count} requests" if count > 1 else "1 request"
    return f"{requests} failed, and the next run retries. First: {result.facts['failure']}"


def _changed(names: list[str]) -> str:
    names = [name for name in names if name != "the setting protocol" or "the protocol" not in names]
    return f"{', '.join(names[:3])}{' and more' if len(names) > 3 else ''} changed"
