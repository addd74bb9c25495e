"""Backfills on two real Celery workers, with the files in cluster/ as they are."""

import os
import shutil
import subprocess
import sys
import threading
import zlib
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pytest
from dotenv import dotenv_values

from korbench_dagster.defs.instance import open_instance
from korbench_dagster.project import Project
from tests.defs.running_ui import PATIENCE, ROWS, grid_project, kill_family, published, running_ui
from tests.defs.services import postgres_server, redis_server
from tests.projects import api_model
from tests.scripted_server import chat

CLUSTER = Path(__file__).parents[2] / "cluster"
RESULTS = {
    "scores": "SELECT model, benchmark, item_id, answer, value FROM scores",
    "metrics": "SELECT model, benchmark, subset, metric, value, ci_low, ci_high, n FROM metrics",
    "leaderboard": "SELECT model, benchmark, value, rank, is_complete, is_stale FROM leaderboard",
    "likelihoods": "SELECT model, item_id, prompt, choice_logprobs FROM predictions",
}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Sets what cluster.env sets. Returns a function that starts a worker."""
    with ExitStack() as stack:
        variables = {
            "KORBENCH_PROJECT": str(tmp_path / "shared"),
            "KORBENCH_REDIS_URL": stack.enter_context(redis_server(tmp_path)),
            **stack.enter_context(postgres_server()),
        }
        assert set(variables) == set(dotenv_values(CLUSTER / "cluster.env"))
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

        def start_worker(queue):
            path = tmp_path / f"{queue}.log"
            with path.open("ab") as log:
                worker = subprocess.Popen(
                    [CLUSTER / "worker.sh", queue, "1"], stdout=log, stderr=log, cwd=tmp_path
                )
            stack.callback(lambda: print(path.read_text(encoding="utf-8")))
            stack.callback(kill_family, worker)
            return worker

        yield start_worker


def test_two_workers_get_the_single_machine_results_also_after_one_is_killed(tmp_path, server, cluster):
    from tests.tiny_models import save_tiny_model

    tiny = {"backend": "transformers", "model": str(save_tiny_model(tmp_path / "tiny")), "device": "cpu"}
    models = {"tiny": tiny, "served": api_model(server, concurrency=1)}
    shared, single = (grid_project(tmp_path / name, models) for name in ("shared", "single"))
    shutil.copy(CLUSTER / "dagster.yaml", shared.root)
    server.steps = [by_prompt]
    with running_ui(shared) as ui, open_instance(Project(shared.root)) as instance:
        api_worker = cluster("api")
        single.run()
        server.calls.clear()
        ui.wait_for(lambda: "The UI is at" in ui.output, "the UI")

        def statuses(backfill):
            runs = instance.get_runs(dg.RunsFilter.for_backfill(backfill))
            return {run.tags["dagster/partition"]: run.status.value for run in runs}

        def outcome(backfill):
            ui.wait_for(lambda: instance.get_backfill(backfill).backfill_end_timestamp, "the backfill's end")
            return statuses(backfill)

        # The API model does not wait for the GPU worker, and its worker leaves the GPU's queue alone.
        first = ui.backfill(["tiny|0", "served|0"])
        ui.wait_for(lambda: statuses(first) == {"served|0": "SUCCESS", "tiny|0": "STARTING"}, "the API model")
        cluster("gpu")
        assert outcome(first) == {"tiny|0": "SUCCESS", "served|0": "SUCCESS"}
        assert_same_results(shared, single, shots=0)

        in_flight, killed = threading.Event(), threading.Event()
        server.steps = [
            by_prompt,
            by_prompt,
            lambda call: (in_flight.set(), killed.wait(PATIENCE), chat("x"))[-1],
        ]
        second = ui.backfill(["tiny|1", "served|1"])
        ui.wait_for(in_flight.is_set, "the third request")
        kill_family(api_worker)
        killed.set()
        server.steps = [by_prompt]
        cluster("api")
        assert outcome(second) == {"tiny|1": "SUCCESS", "served|1": "FAILURE"}

        query = """mutation ($id: String!) { reexecutePartitionBackfill(reexecutionParams:
            {parentRunId: $id, strategy: FROM_FAILURE}) { ... on LaunchBackfillSuccess { backfillId } } }"""
        assert outcome(ui.ask(query, id=second)["backfillId"]) == {"served|1": "SUCCESS"}
        for shots in (0, 1):
            assert_same_results(shared, single, shots)
        assert len(server.calls) == 4 * ROWS + 1  # Only the request in flight was repeated.


def by_prompt(call):
    return chat(f"({'ABCDE'[zlib.crc32(call.prompt.encode()) % 5]})")


def assert_same_results(shared, single, shots):
    for table, query in RESULTS.items():
        found, expected = (
            published(p, f"{query} WHERE shots = {shots} ORDER BY ALL") for p in (shared, single)
        )
        assert len(found) == len(expected) > 0
        if table == "likelihoods":  # Threads may add up in another order.
            expected = [(*row[:-1], row[-1] and pytest.approx(row[-1], abs=1e-4)) for row in expected]
        assert found == expected, table
