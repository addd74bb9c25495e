"""project/overview: who leads, what is stale and why, and what it would cost to evaluate the rest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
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
from korbench_dagster.pipeline.reviewing import stored_summary
from korbench_dagster.pipeline.tables import Publication, publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, DraftCell, Project

OVERVIEW = dg.AssetKey(["project", "overview"])
Estimates = Mapping[Cell, Estimate]


@dg.observable_source_asset(
    key=OVERVIEW,
    group_name="results",
    description="Who leads, what is stale, and what the rest would cost. "
    "See [every ranking](/assets/leaderboard?view=events), or "
    f"[update the stale results](/locations/{LOCATION}/jobs/{UPDATE_JOB}/playground). "
    "A stale cell keeps its green dot under Partitions.",
)
def overview(work: dg.ResourceParam[Work]) -> dg.ObserveResult:
    with failing_plainly():
        project = Project(work.project.root, pin=False)
        planner = Planner(project)
        plans = [*planner.drafts(), *planner.cells()]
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

    stale = list(filter(is_stale, plans))
    drafts = [plan for plan in plans if isinstance(plan.cell, DraftCell)]
    plans = [plan for plan in plans if not isinstance(plan.cell, DraftCell)]
    states = {plan.cell: "failed" if problem_of(plan) else plan.state for plan in plans}
    counted = ", ".join(f"{count} {state}" for state, count in Counter(states.values()).items())
    metadata: dict[str, Any] = {"cells": counted or "None. Add a model and a benchmark to korbench.yaml."}
    for title, rows in scoreboard.rankings(project.store, publication).items() if publication else ():
        metadata[title] = scoreboard.leader_of(rows)
    if drafts:
        metadata["drafts"] = table([_draft_row(project, plan, estimates) for plan in drafts])
    for state in ("stale", "failed", "waiting"):
        chosen = [plan for plan in plans if states[plan.cell] == state]
        reasons = _grouped(chosen, lambda plan: f"{plan.cell.benchmark}: {problem_of(plan) or plan.reason}")
        lines = [
            {"why": f"{why} ({some_of(plan.cell.model for plan in own)})", "cells": len(own)}
            for why, own in reasons.items()
        ]
        metadata |= {state: table(lines)} if lines else {}
    if stale:
        metadata["update"] = _total(stale, estimates)
    if due := [plan for plan in plans if plan.stages]:
        metadata["backfill"] = _total(due, estimates)
        benchmarks = _grouped(due, lambda plan: plan.cell.benchmark)
        partitions = _grouped(due, lambda plan: f"{plan.cell.model}, {plan.cell.shots}-shot")
        for name, groups in (("benchmark", benchmarks), ("partition", partitions)):
            metadata[f"by {name}"] = _bill(name, groups, estimates)
    return metadata


def _draft_row(project: Project, plan: CellPlan, estimates: Estimates) -> dict[str, Any]:
    name, estimate = plan.cell.benchmark, estimates.get(plan.cell, Estimate(None if plan.stages else 0))
    why = estimate.problem or plan.reason
    return {
        "draft": name,
        "state": ("failed" if estimate.problem else plan.state) + (f": {why}" if why else ""),
        "items": stored_summary(project, name),
        "calls": "not estimated" if estimate.model_calls is None else f"{estimate.model_calls:,}",
        "cost": "" if estimate.cost is None else _money(estimate.cost),
    }


def _grouped(plans: Sequence[CellPlan], by: Callable[[CellPlan], str]) -> dict[str, list[CellPlan]]:
    groups = defaultdict(list)
    for plan in plans:
        groups[by(plan)].append(plan)
    return groups


def _bill(name: str, groups: Mapping[str, list[CellPlan]], estimates: Estimates) -> dg.TableMetadataValue:
    """The dearest first."""
    sums, rows = {label: _sum(own, estimates) for label, own in groups.items()}, []
    for label in sorted(sums, key=lambda label: (sums[label][1] or 0, sums[label][0]), reverse=True):
        calls, cost, unknown = sums[label]
        more = " or more" if unknown else ""
        rows.append(
            {
                name: label,
                "calls": "not estimated" if unknown == len(groups[label]) else f"{calls:,}{more}",
                "cost": "" if cost is None else _money(cost) + more,
            }
        )
    return table(rows)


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
