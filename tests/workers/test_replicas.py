"""Copies of a model on one machine, and what all workers share."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from korbench_dagster.backends.local.checkpoints import is_complete
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.models.workers import worker
from korbench_dagster.models.workers.crew import portions
from korbench_dagster.models.workers.mail import ALIVE, Mailbox
from korbench_dagster.project import Cell, Project
from tests.projects import build, haerae_project
from tests.tiny_models import save_tiny_model
from tests.workers.asking import ECHO, ask, asked_once, questions
from tests.workers.backends import calls


def test_two_copies_sample_and_score_as_one_does(tmp_path):
    weights = save_tiny_model(tmp_path / "weights")
    model = {"backend": "noted", "model": str(weights), "temperature": 0.8, "device": "cpu"}
    one, two = (haerae_project(tmp_path / str(n), {"m": model | {"replicas": n}}) for n in (1, 2))
    generated = questions(24)
    scored = [replace(request, continuations=(" 가", " 나 다")) for request in generated]
    alone, shared = (ask(folder, "m", generated, scored) for folder in (one, two))
    assert [r.text for r in shared] == [r.text for r in alone] and len({r.text for r in alone}) > 12
    assert [r.logprobs for r in shared[24:]] == [pytest.approx(r.logprobs, abs=1e-4) for r in alone[24:]]
    assert len({call["pid"] for call in calls(two.root)} - {os.getpid()}) == 2
    two.config["models"]["m"]["replicas"] = 1
    assert ask(two, "m", generated, scored) == shared and asked_once(two) == 48


def test_each_copy_has_a_gpu_and_none_waits_for_one_that_has_not(tmp_path, monkeypatch):
    project = haerae_project(tmp_path, {"m": ECHO | {"replicas": 3, "company": 2}})
    listing = "#!/bin/sh\necho 'GPU 0: X (UUID: GPU-aa)'\necho 'GPU 1: X (UUID: GPU-bb)'\n"
    project.write("bin/nvidia-smi", listing).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("KORBENCH_DEVICE_LOCKS", str(tmp_path / "locks"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    ask(project, "m", questions(60))
    assert {call["CUDA_VISIBLE_DEVICES"] for call in calls(tmp_path)} == {"GPU-aa", "GPU-bb"}
    assert asked_once(project) == 60


def test_a_copy_that_is_killed_is_replaced_and_a_failure_is_told(tmp_path):
    models = {name: ECHO | {"model": name, "replicas": 2} for name in ("m", "dies", "refuses")}
    project = haerae_project(tmp_path, models)
    project.write("crash-m-3", "")
    assert [r.text for r in ask(project, "m", questions(6))] == ["m"] * 6
    assert asked_once(project) == 6 and len({call["pid"] for call in calls(tmp_path)}) == 2
    with pytest.raises(KorbenchError, match=r"^These weights are damaged.$"):
        ask(project, "refuses", questions(1))
    with pytest.raises(KorbenchError, match=r"(?s)A process of dies died.*ECC error.*exit status 3"):
        ask(project, "dies", questions(1))
    assert len(list(tmp_path.glob(".korbench/backends/workers/*/log"))) == 2
    build(project, [Cell("m", "gk", 0)]).korbench("gc")
    assert not list(tmp_path.glob(".korbench/backends/workers/*"))


@pytest.mark.parametrize(("count", "replicas", "sizes"), [(9, 1, [9]), (5, 4, [5]), (240, 4, [60] * 4)])
def test_portions_fill_a_batch_where_they_can(count, replicas, sizes):
    wanted = {request.item_id: request for request in questions(count)}
    assert [len(portion) for portion in portions(wanted, replicas)] == sizes


def test_portions_of_a_large_cell_shrink_and_keep_neighbours_together():
    wanted = {request.item_id: request for request in questions(9000)}
    found = list(portions(wanted, 4))
    assert [r.text for portion in found for r in portion.values()] == sorted(r.text for r in wanted.values())
    assert len(found[0]) == 1125 and len(found[-2]) == 256


def test_a_journal_is_read_only_as_far_as_it_has_arrived(tmp_path):
    writer, reader, journal = Mailbox(tmp_path, 0), Mailbox(tmp_path, 0), tmp_path / "0.journal"
    writer.report("log", "first")
    first = journal.stat().st_size
    writer.report("log", "second")
    whole, heard = journal.read_bytes(), []
    for size in range(first, len(whole)):  # NFS may show a part, or zeros in the place of one.
        for padding in (0, len(whole)):
            journal.write_bytes(whole[:size].ljust(padding, b"\0"))
            heard += reader.events()
    assert heard == [("log", "first")]
    journal.write_bytes(whole)
    assert list(reader.events()) == [("log", "second")]


def test_loading_submitit_touches_no_logging_handler():
    """Another thread may hold its lock, and be waiting for logging's own."""
    script = """
import logging, threading
from korbench_dagster.models.workers.slurm import _submitit
handler = logging.StreamHandler()
with handler.lock:
    (loading := threading.Thread(target=_submitit, daemon=True)).start()
    loading.join(30)
    assert not loading.is_alive()
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"SUBMITIT_LOG_LEVEL": "INFO"}, check=True
    )


def test_a_job_ends_itself_once_its_run_has_been_silent_for_minutes(tmp_path, monkeypatch):
    alive, ages = tmp_path / ALIVE, [100, 400]
    alive.touch()
    now = alive.stat().st_mtime
    is_done = SimpleNamespace(wait=lambda _: os.utime(alive, (now, now - ages.pop(0))))
    monkeypatch.setattr(worker.os, "_exit", ages.append)
    worker._end_when_abandoned(tmp_path, is_done)
    assert ages == [1]


@pytest.mark.parametrize("backend", ["transformers", "vllm"])
def test_the_default_dtype_is_that_of_the_jobs_and_not_of_the_login_node(tmp_path, backend):
    model = {"backend": backend, "model": "weights"}
    project = haerae_project(tmp_path, {"gpu": model, "cpu": model | {"device": "cpu"}})
    project.write("weights/config.json", "{}")
    project.config["slurm"] = None
    project.save()
    backends = Project(tmp_path).backends
    assert [backends[name].identity("generate")["dtype"] for name in backends] == ["bfloat16", "float32"]
    assert [backend.needs().gpus for backend in backends.values()] == [1, 0]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("{partiton: a}", "unknown key 'partiton'. Did you mean 'partition'"),
        ("{hours: 4:00:00}", "hours must be a number of hours"),
        ("{jobs: 0}", "jobs must be at least 1"),
        ("{options: {nodes: 2}}", "options cannot set nodes"),
        ("{options: {--mem: 2}}", "long options"),
        ('{partition: "a\\nb"}', "a single line"),
        ("{models: {n: {}}}", "slurm.models: there is no model 'n'"),
        ("{models: {m: {cpus: 0}}}", "slurm.models.m: cpus must be above 0"),
        ("{models: {m: {jobs: 2}}}", "unknown key 'jobs'"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, written, message):
    (tmp_path / "korbench.yaml").write_text(f"models: {json.dumps({'m': ECHO})}\nslurm: {written}", "utf-8")
    with pytest.raises(KorbenchError, match=message):
        Project(tmp_path)


def test_without_sbatch_the_same_project_can_run_here(tmp_path, monkeypatch):
    project = haerae_project(tmp_path, {"m": ECHO})
    project.config["slurm"] = {}
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(KorbenchError, match=r"sbatch is not on PATH.*KORBENCH_SLURM=0"):
        ask(project, "m", questions(1))
    monkeypatch.setenv("KORBENCH_SLURM", "0")
    ask(project, "m", questions(1))
    assert [call["pid"] for call in calls(tmp_path)] == [os.getpid()]


def test_a_hub_model_is_fetched_for_a_job_that_is_offline(tmp_path, monkeypatch):
    import huggingface_hub

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    backend = Project(
        haerae_project(tmp_path, {"m": {"backend": "transformers", "model": name}}).root
    ).backends["m"]
    asked, download = [], huggingface_hub.hf_hub_download
    backend.identity("generate")
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda repo, file, **pin: asked.append(file) or download(repo, file, **pin),
    )
    (folder,) = backend.fetch(print)
    assert is_complete(folder, need_tokenizer=True) and {"model.safetensors", "tokenizer.json"} <= set(asked)
    assert not [file for file in asked if "/" in file or file.endswith(".bin")]  # its ONNX copies and logs
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)  # The login node may be so too.
    assert backend.fetch(print) == [folder]
