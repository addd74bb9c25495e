"""The program that talks to one tracker. It reads an order as JSON, and names each run that it has sent."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

SENT = "korbench sent "
_MLFLOW_BATCH = 1000


class Point(NamedTuple):
    key: str
    value: float
    step: int
    at: float  # when the score was made, in seconds


def _to_mlflow(settings: dict[str, Any], name: str, run_id: str, points: Sequence[Point]) -> None:
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # By default it tries for four minutes.
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client = MlflowClient(settings["uri"] or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db")
    title = settings["experiment"] or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "korbench"
    found = client.get_experiment_by_name(title)
    experiment = found.experiment_id if found else client.create_experiment(title)
    runs = client.search_runs([experiment], f"tags.korbench_id = '{run_id}'")
    run = runs[0] if runs else client.create_run(experiment, tags={"korbench_id": run_id}, run_name=name)
    # MLflow drops a point that it has with the same time, so none is doubled after a crash.
    metrics = [Metric(point.key, point.value, int(point.at * 1000), point.step) for point in points]
    for start in range(0, len(metrics), _MLFLOW_BATCH):
        client.log_batch(run.info.run_id, metrics[start : start + _MLFLOW_BATCH])
    client.set_terminated(run.info.run_id)


def _to_wandb(settings: dict[str, Any], name: str, run_id: str, points: Sequence[Point]) -> None:
    for variable in ("WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_ID"):  # They belong to a training run.
        os.environ.pop(variable, None)
    import wandb

    project = settings["project"] or os.environ.get("WANDB_PROJECT") or "korbench"
    quiet = wandb.Settings(
        silent=True, console="off", x_disable_stats=True, x_disable_meta=True, disable_git=True
    )
    options = {"entity": settings["entity"], "mode": settings["mode"], "resume": "allow", "settings": quiet}
    with wandb.init(project=project, name=name, id=run_id, job_type="korbench", **options) as run:
        # Its own step only rises, and an earlier checkpoint may be evaluated later.
        run.define_metric("korbench/*", step_metric="training_step")
        for step, own in groupby(points, lambda point: point.step):
            run.log({"training_step": step} | {point.key: point.value for point in own})


def _to_tensorboard(settings: dict[str, Any], name: str, run_id: str, points: Sequence[Point]) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter(str(Path(settings["path"]).expanduser() / re.sub(r"[/\\]|^\.", "-", name)))
    for point in points:
        summary = Summary(value=[Summary.Value(tag=point.key, simple_value=point.value)])
        writer.add_event(Event(wall_time=point.at, step=point.step, summary=summary))
    writer.close()


_CLIENTS: dict[str, Callable[[dict[str, Any], str, str, Sequence[Point]], None]] = {
    "mlflow": _to_mlflow,
    "wandb": _to_wandb,
    "tensorboard": _to_tensorboard,
}


def main() -> None:
    order = json.load(sys.stdin)
    for run in order["runs"]:
        try:
            points = [Point(*point) for point in run["points"]]
            _CLIENTS[order["tracker"]](order["settings"], run["name"], run["id"], points)
        except Exception as error:  # Each client has errors of its own.
            without_passwords = re.sub(r"//[^/@\s]+@", "//", " ".join(str(error).split()))
            sys.exit(without_passwords[:300] or type(error).__name__)
        print(f"\n{SENT}{json.dumps(run['name'])}", flush=True)


if __name__ == "__main__":
    main()
