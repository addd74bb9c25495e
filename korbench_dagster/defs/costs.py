"""What the cells that are due would cost, remembered so that a sensor rehearses each only once."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.drafting import source_versions
from korbench_dagster.pipeline.estimate import Estimate, Estimator
from korbench_dagster.pipeline.lanes import models_asked
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.reviewing import review_versions
from korbench_dagster.pipeline.stages import stages_of
from korbench_dagster.project import Cell, DraftCell, Project
from korbench_dagster.project.config import CONFIG_NAME
from korbench_dagster.project.evaluations import EVALUATIONS_NAME


def estimate_costs(
    project: Project, plans: Sequence[CellPlan], seconds: float = math.inf
) -> tuple[dict[Cell, Estimate], bool]:
    """The estimates, and whether time ran out. Without a limit, all are made afresh.

    Within one, a local model that has never run is left out, as its weights would be downloaded or hashed.
    """
    file, is_limited = project.store.folder / "estimates.json", seconds < math.inf
    remembered: dict[str, Any] = {}
    with suppress(FileNotFoundError, ValueError):
        remembered = json.loads(file.read_bytes()) if is_limited else {}
    planner, deadline = Planner(project), time.monotonic() + seconds
    estimator, familiar = Estimator(planner), _models_that_ran(plans)
    estimates, kept, is_cut_short = dict[Cell, Estimate](), dict[str, Any](), False

    @cache
    def version_of(benchmark: str) -> str:
        with suppress(KorbenchError, OSError):
            own, raw = project.benchmarks[benchmark], sources.observe(project, benchmark)
            files = filter(Path.exists, (project.root / CONFIG_NAME, project.root / EVALUATIONS_NAME))
            config = list(map(project.hashes.of, files))
            return fingerprint([config, raw and raw.version, [stage.inputs(own) for stage in stages_of(own)]])
        return ""

    @cache
    def draft_version(name: str | None) -> str:
        with suppress(KorbenchError, OSError):
            if name is not None:
                own, config = project.drafts[name], project.hashes.of(project.root / CONFIG_NAME)
                return fingerprint([config, source_versions(project, own), review_versions(project, name)])
        return ""

    def is_at_hand(plan: CellPlan) -> bool:
        asked = models_asked(project, plan.cell, plan.stages)
        return all(name in familiar or project.backends[name].lane != "gpu" for name in asked)

    # Stale cells first, so that their sum does not count on a missing cell to pay for what both ask.
    for plan in sorted(plans, key=lambda plan: (plan.result is None, plan.cell[1:])):
        if not plan.stages:
            continue
        made_at = plan.result and plan.result.made_at
        name = plan.cell.benchmark
        if isinstance(plan.cell, DraftCell):
            version = draft_version(name)
        else:
            version = version_of(name) + draft_version(project.benchmarks[name].draft)
        key = fingerprint([plan.cell, plan.stages, plan.reason, made_at, version])
        if key in remembered:
            estimates[plan.cell] = Estimate(**remembered[key])
        elif is_limited and not is_at_hand(plan):
            continue
        elif time.monotonic() > deadline and kept.keys() - remembered.keys():
            is_cut_short = True
            continue
        else:
            estimates[plan.cell] = estimator.of(plan)
        kept[key] = asdict(estimates[plan.cell])
    if kept != remembered or not is_limited:
        write_atomically(file, json.dumps(kept))
    return estimates, is_cut_short


def _models_that_ran(plans: Sequence[CellPlan]) -> set[str]:
    return {
        name
        for plan in plans
        if plan.result
        for name in (plan.cell.model, *(plan.result.facts["cell"].get("judged_by") or ()))
    }
