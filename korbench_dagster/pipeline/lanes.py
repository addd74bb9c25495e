"""Sorting a plan's work into passes and lanes. `korbench run` and Dagster's queue both go by this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from korbench_dagster.backends.base import Lane
from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.backends.placement import SlurmSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.plan import CellPlan
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.project import Cell, Project

_SCARCEST_FIRST: tuple[Lane, ...] = ("gpu", "api", "instant")


@dataclass
class Task:
    """Work that one place in a lane does in turn, so that its model is loaded once."""

    lane: Lane
    stages: dict[Cell, tuple[str, ...]] = field(default_factory=dict)
    local_models: list[str] = field(default_factory=list)


def places(slurm: SlurmSettings | None) -> dict[Lane, int]:
    """How many tasks each lane runs at once."""
    return {"gpu": slurm.jobs if slurm else max(gpu_count(), 1), "api": 4, "instant": 2}


def models_asked(project: Project, cell: Cell, stages: Iterable[str]) -> list[str]:
    names: list[str] = []
    for stage in stages:
        with suppress(KorbenchError, OSError):  # The step itself will say what is wrong.
            names += STAGES[stage].asks(project, cell)
    return [name for name in names if not project.backends[name].is_pruned]


def lane_of(project: Project, models: Iterable[str]) -> Lane:
    return min((project.backends[name].lane for name in models), key=_SCARCEST_FIRST.index, default="instant")


def split_at_judging(plan: CellPlan) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its stages in the candidate's pass, and in the judges'."""
    place = plan.stages.index("judgements") if "judgements" in plan.stages else len(plan.stages)
    return plan.stages[:place], plan.stages[place:]


def passes(project: Project, plans: Sequence[CellPlan]) -> list[list[Task]]:
    """The candidates, then the judges, so that a local judge and the candidates do not evict each other."""
    both: list[dict[object, Task]] = [defaultdict(lambda: Task("instant")) for _ in range(2)]
    for plan in plans:
        for number, (tasks, stages) in enumerate(zip(both, split_at_judging(plan), strict=True)):
            if stages:
                models = models_asked(project, plan.cell, stages)
                lane = lane_of(project, models)
                # All that is judged locally is one task, as it may share judges.
                task = tasks[plan.cell.model if number == 0 else lane if lane == "gpu" else tuple(models)]
                task.lane = min(task.lane, lane, key=_SCARCEST_FIRST.index)
                task.stages[plan.cell] = stages
                task.local_models += [
                    m for m in models if project.backends[m].lane == "gpu" and m not in task.local_models
                ]
    candidates, judges = (list(tasks.values()) for tasks in both)
    first_judges = [task.local_models[:1] for task in judges if task.local_models]
    # A candidate that is also the judge goes last, and stays loaded.
    return [sorted(candidates, key=lambda task: task.local_models in first_judges), judges]
