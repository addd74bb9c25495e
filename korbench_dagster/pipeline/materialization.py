"""Making one stage's result from its parents' stored results. A stage never runs its parent."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, takewhile
from typing import Any

from korbench_dagster.core.errors import KorbenchError, WaitingError
from korbench_dagster.pipeline import judging
from korbench_dagster.pipeline.estimate import Estimator
from korbench_dagster.pipeline.failures import remembering_failure
from korbench_dagster.pipeline.plan import Outdated, Planner, Upstream
from korbench_dagster.pipeline.stages import STAGES, Stage, stages_of
from korbench_dagster.pipeline.work import Step, Work
from korbench_dagster.project import Cell
from korbench_dagster.warehouse.store import Result


def materialize(work: Work, stage: Stage, cell: Cell) -> Result[Any]:
    """The stored result where it is current. Raises NotApplicableError for a cell that does not apply."""
    project, key = work.project, stage.key(cell)
    subject = cell.benchmark if stage.scope == "benchmark" else cell
    with remembering_failure(project.store, subject), work.locked(key, subject):
        if stage.per_cell:
            project.protocol_of(cell)
        planner = Planner(project)
        upstream = parents_of(planner, stage, cell)
        now, stored = planner.inputs_of(stage, cell, upstream), project.store.load(key)
        # A source has no parent whose version would tell that it has changed.
        if stored and stage.name != "raw" and stored.inputs == now and not stored.facts.get("n_failed"):
            return stored
        made = stage.compute(work, Step(cell, stage.subject(project, cell), upstream, now, stored))
        return (
            stored
            if stored and made == replace(stored, made_at=made.made_at)
            else project.store.save(key, made)
        )


def prepare_for_free(work: Work, cell: Cell, selected: Collection[str]) -> None:
    """Makes the outdated stages above the selected ones, as far as that calls no model."""
    project = work.project
    chain = [stage.name for stage in stages_of(project.benchmarks[cell.benchmark])]
    above = list(takewhile(lambda name: name not in selected, chain))
    with suppress(KorbenchError, OSError):  # The selected step will say what is wrong.
        if (draft := project.benchmarks[cell.benchmark].draft) and above:
            draft_for_free(work, draft)
        for name in (name for name in Planner(project).cell(cell).stages if name in above):
            planner = Planner(project)
            if (
                STAGES[name].asks(project, cell)
                and Estimator(planner).of(planner.cell(cell)).model_calls != 0
            ):
                return
            materialize(work, STAGES[name], cell)


def draft_for_free(work: Work, name: str) -> None:
    """Makes a draft's outdated stages, unless that calls a model."""
    planner = Planner(work.project)
    if Estimator(planner).of(plan := planner.draft(name)).model_calls == 0:
        for stage in plan.stages:
            materialize(work, STAGES[stage], plan.cell)


def hear_judges_in_turn(work: Work, cells: Sequence[Cell], local_models: Sequence[str]) -> None:
    """Fills the cache one local model at a time, since cell by cell they would evict each other."""
    for name, cell in product(local_models, cells):
        with suppress(KorbenchError):  # The cell's own step will meet it again, and say so.
            benchmark = work.project.benchmarks[cell.benchmark]
            step = Step(cell, benchmark, parents_of(Planner(work.project), STAGES["judgements"], cell))
            job = work.job(step, [])
            cases, _ = judging.cases_to_judge(work, step, job)
            if benchmark.judging and name in benchmark.judging.judges:
                judging.hear_judge(work, step, job, name, cases)


def parents_of(planner: Planner, stage: Stage, cell: Cell) -> Upstream:
    upstream = planner.upstream_of(stage, cell)
    if stage.name == "predictions":  # No call is spent on items that the source no longer has.
        curated = planner.benchmark(cell.benchmark)
        upstream = curated if isinstance(curated, Outdated) else upstream
    if isinstance(upstream, Outdated):
        if upstream.is_waiting:
            raise WaitingError(upstream.reason)
        fix = f"Materialize {upstream.stage}/{upstream.draft or cell.benchmark} first, or use `korbench run`."
        raise KorbenchError(
            upstream.reason if upstream.is_error else f"{upstream.reason.capitalize()}. {fix}"
        )
    return upstream
