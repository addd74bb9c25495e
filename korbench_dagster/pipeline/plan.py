"""Which results are out of date, and why. It reads records and file stamps, and changes nothing."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from korbench_dagster.core.errors import KorbenchError, WaitingError, explain
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind
from korbench_dagster.pipeline import inputs, sources
from korbench_dagster.pipeline.curation import refuse_failed_checks
from korbench_dagster.pipeline.facts import AskingFacts, ItemFacts, MetricFacts, ReviewFacts
from korbench_dagster.pipeline.failures import last_failure
from korbench_dagster.pipeline.reviewing import refuse_unless_ready
from korbench_dagster.pipeline.stages import DRAFT_STAGES, STAGES, Stage, stages_of
from korbench_dagster.project import Cell, DraftCell, NotApplicableError, Project
from korbench_dagster.warehouse.store import Result

State = Literal["fresh", "stale", "missing", "failed", "waiting", "not applicable"]
Upstream = dict[str, Result[Any]]
T = TypeVar("T")


@dataclass(frozen=True)
class Outdated:
    """The first stage of a chain that must be redone."""

    stage: str
    reason: str
    is_error: bool = False
    is_retry: bool = False  # nothing has changed, but some requests failed
    is_waiting: bool = False  # for people, so that no run can help
    draft: str | None = None  # whose stage it is


@dataclass(frozen=True)
class CellPlan:
    """Of a cell or, with no result, of a draft."""

    cell: Cell
    state: State
    reason: str = ""
    outdated: Outdated | None = None
    result: Result[MetricFacts] | None = None  # the last metrics, current or not
    stages: tuple[str, ...] = ()  # the assets that a run would materialize

    @property
    def stale_reason(self) -> str | None:
        return self.outdated.reason if self.outdated and not self.outdated.is_retry else None


class Planner:
    """A snapshot: each source and model is looked at once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._seen: dict[Hashable, Any] = {}

    def cells(self) -> list[CellPlan]:
        plans = [self.cell(cell) for cell in self.project.cells()]
        self.project.hashes.save()
        return plans

    def cell(self, cell: Cell) -> CellPlan:
        if isinstance(cell, DraftCell):
            return self.draft(cell.benchmark)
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
        if outdated.is_waiting:
            return CellPlan(cell, "waiting", outdated.reason, outdated, result)
        chain = [stage.name for stage in self._chain(cell.benchmark)]
        stages = tuple(chain[chain.index(outdated.stage) if STAGES[outdated.stage].per_cell else 0 :])
        failure = last_failure(store, cell if STAGES[outdated.stage].per_cell else cell.benchmark)
        if outdated.is_error or outdated.is_retry or failure:
            reason = outdated.reason if outdated.is_error or not failure else f"last run: {failure}"
            return CellPlan(cell, "failed", reason, outdated, result, stages)
        if store.record_path(cell.key("metrics")).exists():
            return CellPlan(cell, "stale", outdated.reason, outdated, result, stages)
        return CellPlan(cell, "missing", "", outdated, None, stages)

    def drafts(self) -> list[CellPlan]:
        return [self.draft(name) for name in self.project.drafts]

    def draft(self, name: str) -> CellPlan:
        cell, store = DraftCell.named(name), self.project.store
        outdated = self.reviews(name)
        if isinstance(outdated, Result):
            return CellPlan(cell, "fresh")
        chain = [stage.name for stage in DRAFT_STAGES]
        stages, failure = tuple(chain[chain.index(outdated.stage) :]), last_failure(store, cell)
        if outdated.is_error or outdated.is_retry or failure:
            reason = outdated.reason if outdated.is_error or not failure else f"last run: {failure}"
            return CellPlan(cell, "failed", reason, outdated, stages=stages)
        if store.record_path(cell.key("reviews")).exists():
            return CellPlan(cell, "stale", outdated.reason, outdated, stages=stages)
        return CellPlan(cell, "missing", "", outdated, stages=stages)

    def reviews(self, name: str) -> Result[ReviewFacts] | Outdated:
        """A draft's reviewed items, if they are current."""
        upstream: Upstream = {}
        try:
            outdated = self._walk(DRAFT_STAGES, DraftCell.named(name), upstream)
        except KorbenchError as error:
            outdated = Outdated("reviews" if upstream else "drafts", str(error), is_error=True)
        return replace(outdated, draft=name) if outdated else upstream["reviews"]

    def benchmark(self, name: str) -> Result[ItemFacts] | Outdated:
        """Its curated items, if they are current."""
        try:
            return self._once(("benchmark", name), lambda: self._look_at(name))
        except WaitingError as error:
            return Outdated("raw", str(error), is_waiting=True)
        except KorbenchError as error:
            return Outdated("raw", str(error), is_error=True)

    def model(self, name: str, kind: Kind, role: str = "model") -> inputs.Inputs:
        return self._once(
            (name, kind, role), lambda: inputs.of_model(self.project.backends[name], kind, role)
        )

    def situation(self, plan: CellPlan) -> str:
        """While this stays the same, trying a failed cell again would most likely fail again."""
        project, cell = self.project, plan.cell
        name = cell.benchmark if isinstance(cell, DraftCell) else project.benchmarks[cell.benchmark].draft
        own = [self.inputs_of(stage, DraftCell.named(name), {}) for stage in DRAFT_STAGES] if name else []
        if plan.outdated and plan.outdated.draft:
            return fingerprint(own)
        raw = sources.observe(project, cell.benchmark)
        own += [self.inputs_of(stage, cell, {}) for stage in stages_of(project.benchmarks[cell.benchmark])]
        return fingerprint([raw and raw.version, own, plan.result and plan.result.made_at])

    def inputs_of(self, stage: Stage, cell: Cell, upstream: Upstream) -> inputs.Inputs:
        return self._stored_inputs(stage, cell, upstream) | stage.observed(self.project, cell, self.model)

    def upstream_of(self, stage: Stage, cell: Cell) -> Upstream | Outdated:
        """The stored results above a stage, if they were made from each other and by the present code.

        Sources and models are not looked at, so that what a model has just answered is scored even if its
        checkpoint has been deleted meanwhile.
        """
        upstream: Upstream = {}
        if stage.name == "curated":
            return self._sources_of(cell.benchmark)
        chain = DRAFT_STAGES if stage.scope == "draft" else self._chain(cell.benchmark)
        for above in (above for above in chain[: chain.index(stage)] if above.name != "raw"):
            stored = self.project.store.load(above.key(cell))
            if stored is None:
                return self._absent(above, cell)
            now = self._stored_inputs(above, cell, upstream) if above.per_cell else {}
            if changed := [name for name in now if stored.inputs.get(name) != now[name]]:
                return Outdated(above.name, _changed(changed))
            upstream[above.name] = stored
        return upstream

    def _chain(self, benchmark: str) -> list[Stage]:
        return self._once(("chain", benchmark), lambda: stages_of(self.project.benchmarks[benchmark]))

    def _stored_inputs(self, stage: Stage, cell: Cell, upstream: Upstream) -> inputs.Inputs:
        subject = stage.subject(self.project, cell)
        own = self._once((stage.name, cell.benchmark), lambda: stage.inputs(subject))
        return {
            STAGES[name].as_input: upstream[name].version for name in stage.parents if name in upstream
        } | own

    def _once(self, key: Hashable, look: Callable[[], T]) -> T:
        if key not in self._seen:
            try:
                self._seen[key] = look()
            except (KorbenchError, OSError) as error:
                self._seen[key] = error if isinstance(error, WaitingError) else KorbenchError(explain(error))
        found: T | KorbenchError = self._seen[key]
        if isinstance(found, KorbenchError):
            raise found
        return found

    def _sources_of(self, name: str) -> Upstream | Outdated:
        """What a benchmark's items are made from."""
        benchmark, upstream = self.project.benchmarks[name], dict[str, Result[Any]]()
        if draft := benchmark.draft:
            reviews = self._once(("draft", draft), lambda: self.reviews(draft))
            if isinstance(reviews, Outdated):
                reason = f"the draft {draft}: {reviews.reason}"
                # Whatever is retried, the items may change.
                return replace(reviews, reason=reason, is_retry=False)
            refuse_unless_ready(benchmark, reviews)
            upstream["reviews"] = reviews
        raw = sources.observe(self.project, name)
        if raw is None:
            stored = self.project.store.load(("raw", name))
            changed = (
                inputs.changes(stored.inputs, sources.source_inputs(self.project, name)) if stored else []
            )
            return Outdated("raw", _changed(changed) if changed else "the source has not been downloaded")
        return upstream | {"raw": raw}

    def _look_at(self, name: str) -> Result[ItemFacts] | Outdated:
        upstream = self._sources_of(name)
        if isinstance(upstream, Outdated):
            return upstream
        curated = self._compare(STAGES["curated"], Cell.of_benchmark(name), upstream)
        if isinstance(curated, Result):
            refuse_failed_checks(curated)
        return curated

    def _first_outdated(self, cell: Cell) -> Outdated | None:
        self.project.protocol_of(cell)
        curated = self.benchmark(cell.benchmark)
        if isinstance(curated, Outdated):
            return curated
        return self._walk([s for s in self._chain(cell.benchmark) if s.per_cell], cell, {"curated": curated})

    def _walk(self, chain: Sequence[Stage], cell: Cell, upstream: Upstream) -> Outdated | None:
        """Adds each current result to `upstream`."""
        retry = None
        for stage in chain:
            found = self._compare(stage, cell, upstream)
            if isinstance(found, Outdated):
                return Outdated(retry.stage, found.reason) if retry else found
            if retry is None and found.facts.get("n_failed"):
                retry = Outdated(stage.name, describe_failed_requests(found), is_retry=True)
            upstream[stage.name] = found
        return retry

    def _compare(self, stage: Stage, cell: Cell, upstream: Upstream) -> Result[Any] | Outdated:
        stored = self.project.store.load(stage.key(cell))
        if stored is None:
            return self._absent(stage, cell)  # No need to look at the weights.
        if not stored.inputs:
            return Outdated(stage.name, "korbench's version changed")
        changed = inputs.changes(stored.inputs, self.inputs_of(stage, cell, upstream))
        return Outdated(stage.name, _changed(changed)) if changed else stored

    def _absent(self, stage: Stage, cell: Cell) -> Outdated:
        if self.project.store.record_path(stage.key(cell)).exists():
            return Outdated(stage.name, f"a stored file of {stage.name} is damaged")
        return Outdated(stage.name, f"{stage.name} has not been made")


def describe_failed_requests(result: Result[AskingFacts]) -> str:
    count = result.facts["n_failed"]
    requests = f"{count} requests" if count > 1 else "1 request"
    return f"{requests} failed, and the next run retries. First: {result.facts['failure']}"


def _changed(names: list[str]) -> str:
    if "the protocol" in names:  # It brings another part of the model's identity with it.
        names = [name for name in names if not name.startswith(("the setting protocol", "the model's"))]
    return f"{', '.join(names[:3])}{' and more' if len(names) > 3 else ''} changed"
