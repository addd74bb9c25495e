"""Real jobs, on a real Slurm of one node."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from korbench_dagster.backends.base import Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.models.workers import slurm as slurm_jobs
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from tests.defs.deployment import deployed
from tests.projects import api_model, build, haerae_project, wait_until
from tests.tiny_models import save_tiny_model
from tests.workers.asking import ECHO, ask, asked_once, held_job, questions
from tests.workers.backends import calls
from tests.workers.cluster import cancel_all, jobs, slurm, slurm_cluster


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster():
        yield


@pytest.fixture
def thread(cluster):
    with ThreadPoolExecutor(1) as pool:
        yield pool
        cancel_all()


@pytest.fixture
def project(tmp_path, cluster):
    folder = haerae_project(tmp_path / "평가 #1", {"echo": dict(ECHO)})
    folder.config["slurm"] = {}
    yield folder
    cancel_all()


def jobs_of(project, show):
    ours = {call["SLURM_JOB_ID"] for call in calls(project.root)}
    listed = (line.split(" ", 1) for line in jobs("all", f"%i {show}"))
    return [shown for job, shown in listed if job in ours]


def test_a_glob_survives_scancel_and_requeue_with_the_tables_of_a_local_run(project, tmp_path, server):
    for step in (1, 2):
        save_tiny_model(tmp_path / f"runs/checkpoint-{step}", seed=step)
    run = {"backend": "noted", "model": str(tmp_path / "runs/checkpoint-*"), "dtype": "float32"}
    project.config["models"] = models = {"run": run, "api": api_model(server)}
    project.write("hold-run@checkpoint-1-2", "")
    with project.spawn("run") as process:
        try:
            cancelled = held_job(project, lambda: process.poll() is not None)
            project.write("hold-run@checkpoint-1-4", "")
            slurm("scancel", cancelled)
            requeued = held_job(project, lambda: process.poll() is not None)
            slurm("scontrol", "requeue", requeued)  # It waits out the cluster's cred_expire.
            output = process.communicate(timeout=180)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    assert f"job {cancelled} of run@checkpoint-1 was cancelled" in output, output
    assert f"job {requeued} of run@checkpoint-1 was requeued" in output, output
    assert "18 model calls" in output and asked_once(project) == 12
    wait_until(lambda: not jobs(), "the jobs to end")
    assert sorted(jobs_of(project, "%T %b")) == ["CANCELLED gres:gpu:1", *["COMPLETED gres:gpu:1"] * 2]
    assert not list(project.root.glob(".korbench/backends/workers/*"))

    local = build(haerae_project(tmp_path / "local", models))
    assert not any(call["SLURM_JOB_ID"] for call in calls(local.root))
    for table in ("predictions", "scores", "metrics"):
        ours, theirs = (folder.sql(f"FROM {table} ORDER BY ALL") for folder in (project, local))
        assert len(ours) >= 3
        for row, same in zip(ours, theirs, strict=True):
            # A resumed cell is batched otherwise, which moves the last digits.
            assert row == {name: pytest.approx(v, abs=1e-4) if v else v for name, v in same.items()}


def test_a_job_asks_for_what_the_model_needs_and_serves_all_its_rounds(project):
    project.config["models"]["echo"]["gpus"] = 2
    project.config["slurm"] = {
        **{"partition": "closed", "cpus": 3, "memory_gb": 0.5, "gpu_type": "tiny"},
        **{"setup": "export FROM_SETUP=yes", "options": {"comment": "a b"}},
        "models": {"echo": {"partition": "main", "hours": 1.5}},
    }
    assert [r.text for r in ask(project, "echo", questions(2), questions(3))] == ["1"] * 5
    assert jobs_of(project, "%P %b %C %m %l %k") == ["main gres:gpu:tiny:2 6 1G 1:30:00 a b"]
    assert {(call["HF_HUB_OFFLINE"], call["FROM_SETUP"]) for call in calls(project.root)} == {("1", "yes")}
    before = jobs("all")
    ask(project, "echo", questions(3))
    assert jobs("all") == before and asked_once(project) == 3


def test_a_preempted_job_resumes_and_a_second_scancel_is_obeyed(project, thread):
    project.config["models"]["echo"]["gpus"] = 4
    for count in (1, 2, 3):
        project.write(f"hold-echo-{count}", "")
    said = []
    asking = thread.submit(ask, project, "echo", questions(5), log=said.append)
    held_job(project, asking.done)
    slurm("sbatch", "--partition=urgent", "--gres=gpu:4", "--output=/dev/null", "--wrap=true")
    for _ in range(2):
        slurm("scancel", held_job(project, asking.done))
    with pytest.raises(KorbenchError, match=r"was cancelled. That is the second time"):
        asking.result(60)
    assert any("was preempted" in line for line in said) and asked_once(project) == 3


def test_a_cell_is_spread_over_jobs_and_waits_for_none_that_is_queued(project):
    project.config["models"]["echo"] |= {"gpus": 2, "replicas": 3, "company": 2}  # The node has four GPUs.
    responses = ask(project, "echo", questions(60))
    assert asked_once(project) == 60 and len({r.reasoning for r in responses}) == 60
    assert len(jobs_of(project, "%T")) == 2
    wait_until(lambda: not jobs(), "the third job to be cancelled", 30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_run_cancels_its_running_and_queued_jobs(project, number):
    project.config["models"] |= {"queued": ECHO}
    project.config["slurm"] = {"models": {"queued": {"partition": "closed"}}}
    project.write("hold-echo-2", "")
    with project.spawn("run", start_new_session=True) as process:
        try:
            held_job(project, lambda: process.poll() is not None)
            wait_until(lambda: len(jobs()) == 2, "both jobs")
        finally:
            os.killpg(process.pid, number)
        process.communicate(timeout=60)
    wait_until(lambda: not jobs(), "the jobs to be cancelled", 30)
    del project.config["slurm"]
    build(project)
    assert asked_once(project) == 12


def test_a_run_that_dagster_launches_has_a_job_for_its_judge_too(project, monkeypatch):
    monkeypatch.setenv("KORBENCH_PROJECT", str(project.root))
    project.write("chats.jsonl", json.dumps({"question": "안녕?"}))
    project.write("rubric.md", "공손한가?")
    project.config["models"]["judge"] = ECHO | {"model": "[[4]]", "evaluate": False}
    judged = {
        "type": "judged",
        "path": "chats.jsonl",
        "judge": "judge",
        "rubric": "rubric.md",
        "scale": [1, 5],
    }
    project.config |= {"benchmarks": {"chat": judged}, "slurm": {"jobs": 5}}
    with deployed(project) as dagster:
        limits = dagster.instance.get_concurrency_config().run_queue_config.tag_concurrency_limits
        assert {limit["value"]: limit["limit"] for limit in limits}["gpu"] == 5
        assert dagster.execute("echo|0").success
    assert [name.split("-")[1] for name in jobs_of(project, "%j")] == ["echo", "judge"]
    assert project.value("SELECT score FROM judgements") == 4


@pytest.mark.parametrize(
    ("settings", "model", "reason"),
    [
        ({"partition": "nowhere"}, {}, "Slurm refused the job of echo: invalid partition specified: nowhere"),
        ({}, {"gpus": 8}, "node configuration is not available. It asks for 8 GPUs"),
        ({"hours": 100}, {}, r"can never start \(PartitionTimeLimit\). Lower `slurm.hours`"),
        ({"setup": ["echo no module cuda; exit 1"]}, {}, r"of echo failed.\n  no module cuda\nIts log is"),
        ({}, {"model": "dies"}, r"(?s)of echo failed.*uncorrectable ECC error\nIts log is"),
    ],
)
def test_a_job_that_never_starts_or_dies_says_why_for_each_cell(
    project, monkeypatch, settings, model, reason
):
    monkeypatch.setattr(slurm_jobs, "_HOPE_SECONDS", 0)
    project.config |= {"slurm": settings, "models": {"echo": ECHO | model}}
    project.save()
    asker, before = Work(Project(project.root)).asker, len(jobs("all"))
    for count in (1, 2):
        with pytest.raises(KorbenchError, match=reason):
            asker.ask("echo", questions(count))
    assert len(jobs("all")) <= before + 1
    wait_until(lambda: not jobs(), "the job to be cancelled", 30)


def test_a_waiting_job_says_what_for(project):
    def log(message):
        if message.endswith("of echo is waiting: PartitionDown."):
            raise KeyboardInterrupt

    project.config["slurm"] = {"partition": "closed"}
    with pytest.raises(KeyboardInterrupt):
        ask(project, "echo", questions(1), log=log)
    assert not jobs()


def test_a_node_that_cannot_see_the_weights_says_so(project):
    project.write("m.gguf", "")
    project.config["models"] = {"m": {"backend": "llama_cpp", "model": "m.gguf"}}
    project.save()
    work = Work(Project(project.root))

    def hide(message):
        (project.root / "m.gguf").unlink(missing_ok=True)

    with closing(work), pytest.raises(KorbenchError, match=r"cannot see .*m\.gguf"):
        work.asker.ask("m", questions(1), Job(log=hide))
