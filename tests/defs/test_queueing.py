import dagster as dg
import pytest
from dagster._core.run_coordinator import SubmitRunContext
from dagster._daemon.run_coordinator import QueuedRunCoordinatorDaemon

from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.defs.instance import HEARTBEAT_TAG, fail_abandoned_runs, fail_dead_runs, heartbeat
from korbench_dagster.defs.queueing import CELERY_QUEUE_TAG
from korbench_dagster.project import Project
from tests.defs.deployment import deployed
from tests.projects import CHANCE, api_model, haerae_project

STARTING = dg.DagsterRunStatus.STARTING


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    monkeypatch.setenv("KORBENCH_PROJECT", str(tmp_path))
    local = {"backend": "transformers", "model": "weights"}
    return haerae_project(tmp_path, {"local": local, "served": api_model(server), "chance": CHANCE})


def submit(dagster, model, **tags):
    run = dagster.create_run(f"{model}|0", tags=tags)
    return dagster.instance.run_coordinator.submit_run(SubmitRunContext(run, None))


def next_to_start(dagster):
    instance = dagster.instance
    runs = QueuedRunCoordinatorDaemon(1)._get_runs_to_dequeue(
        instance, instance.get_concurrency_config(), None
    )
    return [run.tags["dagster/partition"].removesuffix("|0") for run in runs]


def test_api_runs_do_not_wait_behind_gpu_runs(project):
    slots = max(gpu_count(), 1)
    with deployed(project) as dagster:
        runs = [submit(dagster, model) for model in (*["local"] * (slots + 1), "served", "chance")]
        assert next_to_start(dagster) == [*["local"] * slots, "served", "chance"]
        assert [run.tags[CELERY_QUEUE_TAG] for run in runs[-3:]] == ["gpu", "api", "api"]
        assert submit(dagster, "local", **{CELERY_QUEUE_TAG: "big"}).tags[CELERY_QUEUE_TAG] == "big"


def test_a_project_sets_its_own_limits(project):
    limit = "{key: korbench/lane, value: api, limit: 1}"
    project.write("dagster.yaml", f"concurrency: {{runs: {{tag_concurrency_limits: [{limit}]}}}}")
    with deployed(project) as dagster:
        for model in ("served", "served", "chance"):
            submit(dagster, model)
        assert next_to_start(dagster) == ["served", "chance"]
        assert not dagster.instance.telemetry_enabled


def test_dead_runs_give_up_their_place_and_living_ones_keep_it(project):
    with deployed(project) as dagster, heartbeat(Project(project.root)) as alive:
        instance, gone = dagster.instance, {HEARTBEAT_TAG: str(project.root / "gone.lock")}
        living, dead = (dagster.create_run("local|0", tags=tags, status=STARTING) for tags in (alive, gone))
        again = submit(dagster, "local", **gone)  # A re-execution inherits the tags.
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_STARTING", "evaluate"), again.run_id)

        def have_failed():
            return [instance.get_run_by_id(run.run_id).is_failure for run in (living, dead, again)]

        fail_dead_runs(instance)
        assert have_failed() == [False, True, False]
        fail_abandoned_runs(instance)  # when the UI starts or stops
        assert have_failed() == [False, True, True]
