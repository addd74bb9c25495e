"""korbench status"""

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    ShotsOption,
    open_project,
    select_cells,
)
from korbench_dagster.cli.terminal import print_table, say, warn

if TYPE_CHECKING:
    from korbench_dagster.pipeline.estimate import Estimate
    from korbench_dagster.pipeline.plan import CellPlan
    from korbench_dagster.project import Project


def status(
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
    project: ProjectOption = None,
) -> None:
    """Show each cell as fresh, stale (and why), missing or failed, and what a run would cost."""
    from korbench_dagster.pipeline.estimate import Estimator
    from korbench_dagster.pipeline.plan import Planner
    from korbench_dagster.pipeline.tables import publish_if_possible
    from korbench_dagster.warehouse.publication import Publisher

    opened = open_project(project)
    planner = Planner(opened)
    estimator = Estimator(planner)
    plans = [planner.cell(cell) for cell in select_cells(opened, model, benchmark, shots)]
    is_filtered = model or benchmark or shots
    names = opened.drafts_behind(plan.cell for plan in plans) if is_filtered else opened.drafts
    drafts = [_draft_row(opened, plan, estimator.of(plan)) for plan in map(planner.draft, names)]
    rows = [_row(plan, estimator.of(plan)) for plan in plans]
    opened.hashes.save()
    if any(plan.result and plan.stale_reason for plan in plans):
        publish_if_possible(opened)  # So that korbench.duckdb says the same.
    if output_format == "json":
        print(json.dumps([*rows, *drafts], ensure_ascii=False))
        return
    _print_rows(drafts, "draft", "state", "items")
    _print_rows(rows, "model", "benchmark", "shots", "state")
    say(_summary([*drafts, *rows]))
    due = {plan.cell.benchmark for plan in plans if "predictions" in plan.stages}
    if any(getattr(opened.benchmarks[name].settings, "answer_matcher", None) for name in due):
        say("An answer_matcher adds up to one call for each reply that cannot be read.")
    if opened.pruned:
        say(f"These checkpoints' folders are gone, and their results are kept: {', '.join(opened.pruned)}.")
    for warning in opened.twin_warnings({plan.cell.model for plan in plans}):
        warn(warning)
    for entry in opened.empty_globs:
        say(f"{entry} matches no completely written checkpoint yet.")
    for notice in Publisher(opened.root, opened.store).kept():
        say(notice)


def _print_rows(rows: list[dict[str, Any]], *first: str) -> None:
    if rows:
        optional = ("model_calls", "cost", "redo_from", "reason")
        columns = [*first, *(name for name in optional if any(row[name] for row in rows))]
        print_table(
            [name.replace("_", " ") for name in columns], [[row[name] for name in columns] for row in rows]
        )
        say()


def _draft_row(project: "Project", plan: "CellPlan", estimate: "Estimate") -> dict[str, Any]:
    from korbench_dagster.pipeline.reviewing import stored_summary

    name = plan.cell.benchmark
    own = {"draft": name, "items": stored_summary(project, name)}
    return _row(plan, estimate) | dict.fromkeys(plan.cell._fields) | own


def _row(plan: "CellPlan", estimate: "Estimate") -> dict[str, Any]:
    return {
        **plan.cell._asdict(),
        "state": "failed" if estimate.problem else plan.state,
        "redo_from": plan.outdated.stage if plan.outdated and plan.state == "stale" else None,
        "reason": estimate.problem or plan.reason,
        "model_calls": estimate.model_calls,
        "cost": estimate.cost,
    }


def _summary(rows: list[dict[str, Any]]) -> str:
    if not rows:
        return "There are no cells. Add a model and a benchmark to korbench.yaml."
    states = Counter(row["state"] for row in rows)
    counted = ", ".join(f"{count} {state}" for state, count in states.items())
    if set(states) <= {"fresh", "waiting", "not applicable"}:
        return f"{counted}. A run has nothing to evaluate."
    calls, costs = sum(row["model_calls"] or 0 for row in rows), [row["cost"] for row in rows if row["cost"]]
    price = f", costing up to about {sum(costs):.4g} at the configured prices" if costs else ""
    unknown = sum(row["model_calls"] is None for row in rows)
    rest = f" That leaves out {unknown} cells whose source or model is not at hand yet." if unknown else ""
    return f"{counted}. A run would make {calls:,} model calls{price}.{rest}"
