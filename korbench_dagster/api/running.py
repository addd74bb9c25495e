"""Evaluating what is missing or stale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from korbench_dagster.api.reading import leaderboard_of
from korbench_dagster.api.reporter import Reporter
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.launching import DagsterLauncher, open_launcher
from korbench_dagster.models.ask import Ledger
from korbench_dagster.pipeline.executor import CellOutcome, LocalExecutor
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.reviewing import stored_summary
from korbench_dagster.pipeline.tables import Publication, publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, Project
from korbench_dagster.results.board import Leaderboard
from korbench_dagster.results.trackers import send_scores, trackers_of

_MOST_CHECKS_SHOWN = 2  # of one benchmark's data


@dataclass
class RunSummary:
    publication: Publication = field(repr=False)
    evaluated: list[Cell]
    fresh: list[Cell]
    failures: dict[Cell, str]
    ledger: Ledger
    leaderboard: Leaderboard = field(repr=False)  # of the cells that were asked for
    warnings: dict[str, list[str]]  # about them, by check
    drafted: list[str] = field(default_factory=list)
    waiting: list[Cell] = field(default_factory=list)  # for a review, or for a survey's answers

    @property
    def succeeded(self) -> bool:
        return not self.failures and not self.publication.problems

    def to_dict(self) -> dict[str, Any]:
        return {
            "succeeded": self.succeeded,
            "evaluated": [cell._asdict() for cell in self.evaluated],
            "fresh": [cell._asdict() for cell in self.fresh],
            "failed": [cell._asdict() | {"reason": reason} for cell, reason in self.failures.items()],
            "waiting": [cell._asdict() for cell in self.waiting],
            "drafted": self.drafted,
            "model_calls": self.ledger.model_calls,
            "cache_hits": self.ledger.cache_hits,
            "cost": self.ledger.spent,
            "leaderboard": list(self.leaderboard),
            "warnings": self.warnings,
            "problems": self.publication.problems,
        }


def run(
    project: Project,
    cells: Sequence[Cell],
    reporter: Reporter,
    *,
    every_draft: bool = False,
    track: Sequence[str] = (),
    launch_id: str | None = None,
) -> RunSummary:
    """Without `every_draft`, it makes only the drafts that the cells need."""
    drafts = list(project.drafts) if every_draft else project.drafts_behind(cells)
    trackers = trackers_of(project, track)
    for entry in project.empty_globs:
        reporter.warn(f"{entry} matches no completely written checkpoint yet.")
    if not (drafts or (project.config.models and project.benchmarks)):
        raise KorbenchError("There is nothing to evaluate. korbench.yaml needs a model and a benchmark.")
    for warning in project.twin_warnings({cell.model for cell in cells}):
        reporter.warn(warning)
    with open_launcher(Work(project, launch_id, [reporter])) as launcher:
        drafted = [outcome for name in drafts if (outcome := _draft(launcher, name, reporter))]
        broken = _prepare(launcher, list(dict.fromkeys(cell.benchmark for cell in cells)), reporter)
        planner = Planner(project)
        plans = [planner.cell(cell) for cell in cells if cell.benchmark not in broken]
        _mention_skipped(plans, reporter)
        due = [plan for plan in plans if plan.stages]
        reporter.starting(len(due))
        outcomes = LocalExecutor(launcher, open_launcher, reporter).execute(due)
        publication = publish(project)
        launcher.record_tables(publication)
    failures = {cell: broken[cell.benchmark] for cell in cells if cell.benchmark in broken}
    warnings = _warnings_about(project, cells, publication)
    if outcomes or broken or reporter.verbose:
        _sum_up(warnings, reporter)
    for problem in send_scores(project, publication, trackers):
        reporter.warn(problem)
    return RunSummary(
        publication,
        evaluated=[outcome.cell for outcome in outcomes if not outcome.failure],
        fresh=[plan.cell for plan in plans if plan.state == "fresh"],
        failures=failures
        | {outcome.cell: outcome.failure for outcome in (*drafted, *outcomes) if outcome.failure},
        ledger=sum((outcome.ledger for outcome in (*drafted, *outcomes)), Ledger()),
        drafted=[outcome.cell.benchmark for outcome in drafted if not outcome.failure],
        waiting=[plan.cell for plan in plans if plan.state == "waiting"],
        leaderboard=leaderboard_of(project, publication.views, cells),
        warnings=warnings,
    )


def _draft(launcher: DagsterLauncher, name: str, reporter: Reporter) -> CellOutcome | None:
    outcome = launcher.draft(name)
    if outcome and outcome.failure:
        reporter.complain(f"The draft {name}: {outcome.failure}")
    elif outcome:
        reporter.log(f"The draft {name}: {stored_summary(launcher.work.project, name)}")
    return outcome


def _prepare(launcher: DagsterLauncher, names: Sequence[str], reporter: Reporter) -> dict[str, str]:
    """Returns the benchmarks that cannot be evaluated, with the reason."""
    prepared = launcher.prepare(names)
    for name, failure in prepared.items():
        if failure:
            reporter.complain(f"{name}: {failure}")
        elif curated := launcher.work.project.store.load(("curated", name)):
            found = {check: own["message"] for check, own in curated.facts["checks"].items() if own["count"]}
            lines = [f"check {check}: {message}" for check, message in found.items()]
            if len(found) > _MOST_CHECKS_SHOWN and not reporter.verbose:
                briefs = (
                    f"check {check}: {text.partition(': ')[0].rstrip('.')}" for check, text in found.items()
                )
                lines = [f"{'; '.join(briefs)}. The table errata and the UI say more."]
            for line in lines:
                reporter.warn(f"{name}, {line}")
    return {name: failure for name, failure in prepared.items() if failure}


def _mention_skipped(plans: Sequence[CellPlan], reporter: Reporter) -> None:
    for name, reason in {
        plan.cell.benchmark: plan.reason for plan in plans if plan.state == "waiting"
    }.items():
        reporter.log(f"{name} waits. {reason}")
    skipped = sorted((plan for plan in plans if plan.state == "not applicable"), key=lambda plan: plan.reason)
    for reason, same in groupby(skipped, lambda plan: plan.reason):
        first, *others = same
        reporter.log(f"Not applicable: {first.cell}{f' and {len(others)} more' if others else ''}: {reason}.")


def _warnings_about(
    project: Project, cells: Sequence[Cell], publication: Publication
) -> dict[str, list[str]]:
    """A message starts with the name of its cell, if it is about one."""
    others = set(map(str, set(project.cells()) - set(cells)))
    found = {
        check: [message for message in messages if message.partition(":")[0] not in others]
        for check, messages in publication.warnings.items()
    }
    return {check: messages for check, messages in found.items() if messages}


def _sum_up(warnings: Mapping[str, Sequence[str]], reporter: Reporter) -> None:
    for first, *others in warnings.values():
        rest = f" ({len(others)} more like this; --verbose lists them.)" if others else ""
        for message in (first, *others) if reporter.verbose else [first + rest]:
            reporter.warn(message)
