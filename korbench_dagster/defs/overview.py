"""project/overview: who leads, what is stale and why, and what it would cost to evaluate the rest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import dagster as dg

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs import observation, scoreboard
from korbench_dagster.defs.costs import estimate_costs
from korbench_dagster.defs.instance import LOCATION
from korbench_dagster.defs.scoreboard import some_of, table
from korbench_dagster.defs.steps import failing_plainly
from korbench_dagster.defs.updates import UPDATE_JOB, is_stale
from korbench_dagster.pipeline.estimate import Estimate
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.tables import Publication, publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, Project

OVERVIEW = dg.AssetKey(["project", "overview"])
Estimates = Mapping[Cell, Estimate]


@dg.observable_source_asset(
    key=OVERVIEW,
    group_name="results",
    description="Who leads, what is stale, and what the rest would cost. "
    "See [every ranking](/assets/leaderboard?view=events), or "
    f"[update the stale results](/locations/{LOCATION}/jobs/{UPDATE_JOB}/playground).",
)
def overview(work: dg.ResourceParam[Work]) -> dg.ObserveResult:
    with failing_plainly():
        project = Project(work.project.root, pin=False)
        plans = Planner(project).cells()
        publication = publish(project) if project.store.records_folder.exists() else None
        metadata = describe(project, plans, publication, estimate_costs(project, plans)[0])
        project.hashes.save()
    return dg.ObserveResult(metadata=metadata, data_version=dg.DataVersion(fingerprint(repr(metadata))))


def show(instance: dg.DagsterInstance, metadata: dict[str, Any]) -> None:
    observation.observe(instance, OVERVIEW, fingerprint(repr(metadata)), metadata)


def describe(
    project: Project, plans: Sequence[CellPlan], publication: Publication | None, estimates: Estimates
) -> dict[str, Any]:
    def problem_of(plan: CellPlan) -> str | None:
        return estimates.get(plan.cell, Estimate()).problem

    def listed(chosen: list[CellPlan], by: Callable[[CellPlan], dict[str, Hashable]]) -> Any:
        groups = defaultdict(list)
        for plan in chosen:
            groups[tuple(by(plan).items())].append(plan)
        return table([_row(dict(shared), own, estimates) for shared, own in groups.items()])

    def by_reason(plan: CellPlan) -> dict[str, Hashable]:
        return {"benchmark": plan.cell.benchmark, "why": problem_of(plan) or plan.reason}

    states = {plan.cell: "failed" if problem_of(plan) else plan.state for plan in plans}
    counted = ", ".join(f"{count} {state}" for state, count in Counter(states.values()).items())
    metadata: dict[str, Any] = {"cells": counted or "None. Add a model and a benchmark to korbench.yaml."}
    if ranked := publication and scoreboard.rankings(project.store, publication):
        metadata["leaders"] = scoreboard.leaders(ranked)
    for state in ("stale", "failed"):
        if chosen := [plan for plan in plans if states[plan.cell] == state]:
            metadata[state] = listed(chosen, by_reason)
    if stale := list(filter(is_stale, plans)):
        metadata["update"] = _total(stale, estimates)
    if due := [plan for plan in plans if plan.stages]:
        metadata["backfill"] = _total(due, estimates)
        metadata["by benchmark"] = listed(due, lambda plan: {"benchmark": plan.cell.benchmark})
        metadata["by partition"] = listed(
            due, lambda plan: {"model": plan.cell.model, "shots": plan.cell.shots}
        )
    return metadata


def _row(shared: dict[str, Any], plans: Sequence[CellPlan], estimates: Estimates) -> dict[str, Any]:
    calls, cost, unknown = _sum(plans, estimates)
    models = {"models": some_of(plan.cell.model for plan in plans)} if "why" in shared else {}
    more = " or more" if unknown else ""
    return (shared | models) | {
        "cells": len(plans),
        "calls": "not estimated" if unknown == len(plans) else f"{calls:,}{more}",
        "cost": "" if cost is None else _money(cost) + more,
    }


def _total(plans: Sequence[CellPlan], estimates: Estimates) -> str:
    calls, cost, unknown = _sum(plans, estimates)
    price = f", costing up to about {_money(cost)} at the configured prices" if cost else ""
    text = f"{len(plans):,} {'cell' if len(plans) == 1 else 'cells'}: {calls:,} model calls{price}."
    if unknown:
        text += (
            f" That leaves out {unknown:,} whose source or model is not at hand yet, or that cannot run. "
            "The job prepare downloads sources, and Observe looks at every model."
        )
    return text


def _sum(plans: Sequence[CellPlan], estimates: Estimates) -> tuple[int, float | None, int]:
    """The calls, the cost of those that have a price, and how many cells have no estimate."""
    own = [estimates.get(plan.cell, Estimate()) for plan in plans]
    costs = [estimate.cost for estimate in own if estimate.cost is not None]
    calls = sum(estimate.model_calls or 0 for estimate in own)
    return calls, sum(costs) if costs else None, sum(estimate.model_calls is None for estimate in own)


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.4f}"
