"""Sending scores by step to MLflow, Weights & Biases and TensorBoard, each point once.

A client runs in a process of its own. So it can be given up on when its server hangs, and it cannot disturb
the run that a training script has open in the same tracker.
"""

import json
import os
import subprocess
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import duckdb

from korbench_dagster.core.errors import explain
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.tables import Publication
from korbench_dagster.project import Project
from korbench_dagster.project.trackers import TrackerSettings, read_trackers
from korbench_dagster.results.marks import scale_of
from korbench_dagster.results.selection import Row
from korbench_dagster.results.trackers.clients import SENT, Point
from korbench_dagster.warehouse import database

_SCORES = """
    SELECT board.*, family, step, finished_at
    FROM leaderboard board JOIN models USING (model) JOIN cells USING (model, benchmark, shots)
    ORDER BY step, model, benchmark, shots
"""
# Where a client sends to, if the settings do not say.
_PLACED_BY = {
    "mlflow": ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"),
    "wandb": ("WANDB_BASE_URL", "WANDB_PROJECT", "WANDB_ENTITY", "WANDB_MODE"),
}


def values_of(row: Row) -> dict[str, float]:
    """What is logged for a row of `leaderboard`. A tracker has no marks, so the name carries them."""
    if row["value"] is None or row["is_stale"] or not row["is_complete"]:
        return {}
    marks = [mark for mark in ("sample", "limited", "partial", "unreviewed") if row.get(f"is_{mark}")]
    setting = "_".join([f"{row['shots']}shot", row["protocol"], *marks])
    key = f"korbench/{row['benchmark']}/{setting}/{row['metric']}"
    top = scale_of(row, row["metric"]) or 1
    values = {key: row["value"], f"{key}_ci_low": row["ci_low"], f"{key}_ci_high": row["ci_high"]}
    scaled = {name: value * top for name, value in values.items() if value is not None}
    return scaled | {f"{key}_unanswered": float(row["n_unanswered"] or 0)}


def trackers_of(project: Project, also: Sequence[str] = ()) -> dict[str, TrackerSettings]:
    return read_trackers(dict.fromkeys(also)) | dict(project.config.trackers)


def send_scores(
    project: Project, publication: Publication, trackers: Mapping[str, TrackerSettings]
) -> list[str]:
    """Returns what went wrong, and never raises. What was not sent goes with the next run."""
    problems = []
    for name, settings in trackers.items() if "leaderboard" in publication.views else ():
        try:
            with project.store.locked(("trackers", name)):
                problem = _send(project, publication, name, settings)
        except (OSError, duckdb.Error) as error:
            problem = explain(error)
        if problem:
            problems.append(
                f"Scores were not sent to {name}: {problem.rstrip('.')}. The next run tries again."
            )
    return problems


def _points(project: Project, publication: Publication) -> Iterator[tuple[str, Point]]:
    """Each with its run: a family of checkpoints, or a model that has no step."""
    views = {name: publication.views[name] for name in ("leaderboard", "models", "cells")}
    with closing(database.reader(views, project.store.files_folder)) as connection:
        rows = database.rows_of(connection, _SCORES)
    owners: dict[tuple[str, int], str] = {}
    for row in rows:
        is_on_curve = row["family"] and row["step"] is not None
        # Of two models at one step, such as a checkpoint and its quantized copy, the second stands alone.
        is_on_curve = (
            is_on_curve and owners.setdefault((row["family"], row["step"]), row["model"]) == row["model"]
        )
        at = datetime.fromisoformat(row["finished_at"]).timestamp()
        for key, value in values_of(row).items():
            yield row["family"] if is_on_curve else row["model"], Point(key, value, row["step"] or 0, at)


def _send(project: Project, publication: Publication, name: str, settings: TrackerSettings) -> str | None:
    if find_spec(name) is None:
        return f"it needs korbench's extra `{name}`. In korbench's folder: pip install '.[{name}]'"
    own = {key: value for key, value in asdict(settings).items() if key != "timeout"}
    place = fingerprint([own, [os.environ.get(variable) for variable in _PLACED_BY.get(name, ())]])
    file = project.store.folder / "trackers" / f"{name}-{place}.json"
    ledger = _read(file)
    due = defaultdict(list)
    for run, point in _points(project, publication):
        if ledger["sent"].get(run, {}).get(f"{point.key}@{point.step}") != point.value:
            due[run].append(point)
    if not due:
        return None
    write_atomically(file, json.dumps(ledger))  # Its id names the runs, whatever happens next.
    runs = [{"name": run, "id": fingerprint([ledger["id"], run]), "points": due[run]} for run in due]
    printed, problem = _call_client(
        project.root, {"tracker": name, "settings": own, "runs": runs}, settings.timeout
    )
    for run in (
        json.loads(line.removeprefix(SENT)) for line in printed.splitlines() if line.startswith(SENT)
    ):
        ledger["sent"].setdefault(run, {}).update({f"{p.key}@{p.step}": p.value for p in due[run]})
    write_atomically(file, json.dumps(ledger))
    return problem


def _read(file: Path) -> dict[str, Any]:
    try:
        saved = json.loads(file.read_bytes())
        return {"id": saved["id"], "sent": dict(saved["sent"])}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {"id": uuid.uuid4().hex, "sent": {}}


def _call_client(root: Path, order: dict[str, Any], timeout: float) -> tuple[str, str | None]:
    # -P keeps the project's folders `wandb` and `tensorboard` from standing in for the libraries.
    command = [sys.executable, "-P", str(Path(__file__).with_name("clients.py"))]
    try:
        done = subprocess.run(
            command, input=json.dumps(order).encode(), cwd=root, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired as late:
        return (late.stdout or b"").decode(errors="replace"), f"it did not answer in {timeout:g} s"
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return done.stdout.decode(errors="replace"), (
        last_words or "its client failed"
    ) if done.returncode else None
