import json
import shutil
import socket

import korbench
import pytest

from korbench_dagster.api import watching
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.project import Project
from korbench_dagster.results.trackers import send_scores
from tests.projects import api_model, build, haerae_project
from tests.scripted_server import chat, error
from tests.tiny_models import save_tiny_model

KEY = "korbench/gk/0shot_label_partial/accuracy"


def checkpoint(step):
    return {"backend": "baseline", "seed": step, "metadata": {"family": "sft", "step": step}}


def send(folder):
    project = Project(build(folder).root)
    return send_scores(project, publish(project), project.config.trackers)


def in_tensorboard(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return [(event.step, event.value) for event in events.Scalars(KEY)]


def in_mlflow(root):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{root}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("korbench").experiment_id])
    assert run.info.run_name == "sft" and f"{KEY}_ci_low" in run.data.metrics
    return [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, KEY)]


def in_wandb(root):
    """An offline run is a log of protobuf records, in which keys and values are JSON."""
    from wandb.proto.wandb_internal_pb2 import Record

    points = []
    for file in root.glob("wandb/offline-run-*/*.wandb"):
        log, at = file.read_bytes(), 7  # LevelDB's framing, after a header
        while size := int.from_bytes(log[at + 4 : at + 6], "little"):
            items = Record.FromString(log[at + 7 : at + 7 + size]).history.item
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            points += [(row["training_step"], row[KEY])] if KEY in row else []
            at += 7 + size
    return points


def test_each_tracker_gets_each_current_point_once(tmp_path):
    project = haerae_project(tmp_path, {"late": checkpoint(200)}, rows=20)
    project.config["trackers"] = {"mlflow": {}, "wandb": {"mode": "offline"}, "tensorboard": None}
    assert send(project) == []
    project.config["models"]["early"] = checkpoint(100)
    assert send(project) == send(project) == []
    curve = [tuple(row.values()) for row in project.sql("SELECT step, value FROM checkpoint_curves")]
    assert len(curve) == 2
    for found in (in_mlflow(tmp_path), in_wandb(tmp_path), in_tensorboard(tmp_path / "tensorboard/sft")):
        assert sorted(found) == [pytest.approx(point) for point in curve]


def test_a_tracker_that_hangs_or_fails_fails_no_run_and_gets_the_points_later(tmp_path):
    project = haerae_project(tmp_path, {"only": checkpoint(100)})
    blocked = project.write("tensorboard", "a file in its way")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = {"uri": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout": 1}
        project.config["trackers"] = {"mlflow": hanging}
        ran = project.run("--track", "tensorboard", "--format", "json")
    assert json.loads(ran.stdout)["succeeded"]
    assert "not sent to mlflow: it did not answer" in ran.stderr and "not sent to tensorboard" in ran.stderr
    blocked.unlink()
    project.config["trackers"] = {"tensorboard": {}}
    assert send(project) == [] and len(in_tensorboard(tmp_path / "tensorboard/sft")) == 1


class Script:
    """Stands in for the pause between two looks, and does the next thing instead."""

    def __init__(self, monkeypatch, *steps):
        self.steps, self.now = list(steps), 0
        monkeypatch.setattr(watching, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        if not self.steps:
            raise KeyboardInterrupt
        self.steps.pop(0)()


def test_watch_takes_each_checkpoint_once_it_is_whole_and_outlives_a_bad_edit(tmp_path, monkeypatch):
    project = haerae_project(tmp_path, {"sft": {"backend": "transformers", "model": "runs/checkpoint-*"}})
    whole, folder = save_tiny_model(tmp_path / "whole"), tmp_path / "runs/checkpoint-7"
    Script(
        monkeypatch,
        lambda: shutil.copytree(whole, folder, ignore=shutil.ignore_patterns("*.safetensors")),
        lambda: project.write("korbench.yaml", "models: ["),
        lambda: None,
        project.save,
        lambda: shutil.copy(whole / "model.safetensors", folder),
        lambda: None,
    )
    watched = project.run("--watch", "--format", "json", code=130)
    runs = [json.loads(line) for line in watched.stdout.splitlines()]
    assert [[cell["model"] for cell in run["evaluated"]] for run in runs] == [[], ["sft@checkpoint-7"]]
    assert watched.stderr.count("Still watching") == 1


def test_watch_retries_a_failed_cell_only_now_and_then_or_after_a_change(tmp_path, monkeypatch, server):
    project = haerae_project(tmp_path, {"paid": api_model(server)}, rows=1)
    server.steps = [error(500, "down")]

    def mend():
        server.steps = [chat("1")]
        project.config["models"]["paid"]["timeout"] = 60
        project.save()

    Script(monkeypatch, *[lambda: None] * 9, mend)
    outcomes = []
    with pytest.raises(KeyboardInterrupt):
        outcomes += (run.succeeded for run in korbench.open(tmp_path, quiet=True).watch(interval=10))
    assert outcomes == [False, False, True] and len(server.calls) == 3
