"""Kills, full disks, damage, failed requests and two runs at once."""

import errno
import json
import os
import resource
import signal
import threading
from functools import partial
from pathlib import Path

import dagster as dg
import duckdb
import pytest

from korbench_dagster.defs.instance import open_instance
from korbench_dagster.project import Project
from tests.forks import die_before_placing
from tests.projects import CHANCE, api_model, as_csv, haerae_project, haerae_rows, wait_until
from tests.scripted_server import chat, error

DATA = "data/HAERAE-Bench-v1-KGK.csv"


def published(project, query):
    with duckdb.connect(str(project.root / "korbench.duckdb"), read_only=True) as connection:
        return connection.sql(query).fetchall()


def run_statuses(project):
    with open_instance(Project(project.root)) as instance:
        return [run.status for run in instance.get_runs()]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_repeats_only_what_was_in_flight(tmp_path, server, stop):
    project, release = (
        haerae_project(tmp_path, {"api": api_model(server, concurrency=1)}, rows=10),
        threading.Event(),
    )
    server.steps = [chat("1")] * 6 + [lambda call: release.wait(60) and chat("1"), chat("1")]
    project.config["shots"] = [0, 1]
    project.write("later/HAERAE-Bench-v1-HI.csv", as_csv(haerae_rows(2, "HI")))
    project.config["benchmarks"]["later"] = {"type": "haerae", "path": "later"}
    run = project.fork("run")
    wait_until(lambda: len(server.calls) == 7, "the seventh call")
    wait_until(lambda: project.status()["api", "gk", 0]["model_calls"] == 4, "six cached responses")
    run.send_signal(stop)
    threading.Timer(1, release.set).start()
    assert run.wait() != 0 and "Traceback" not in run.text
    assert ("Finished work is kept" in run.text) == (stop != signal.SIGKILL), run.text
    assert len(server.calls) == 7
    del project.config["benchmarks"]["later"]
    project.config["shots"] = [0]
    project.run()
    assert len(server.calls) <= 11
    assert project.value("SELECT count(*) FROM predictions WHERE response = '1'") == 10
    assert dg.DagsterRunStatus.STARTED not in run_statuses(project)


def test_ctrl_c_stops_api_models_on_every_thread_and_keeps_what_is_paid_for(tmp_path, server):
    models = {name: api_model(server, name, concurrency=1) for name in "abc"}
    project, release = haerae_project(tmp_path, models, rows=4), threading.Event()
    server.steps = [lambda call: release.wait(170) and chat("1")]
    # As a script's `korbench run &` starts.
    run = project.spawn("run", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    wait_until(lambda: len(server.calls) == 3, "a call from each model")
    run.send_signal(signal.SIGINT)
    threading.Timer(2, release.set).start()
    text = run.communicate()[0]
    assert run.returncode == 130 and "Finished work is kept" in text and "Traceback" not in text, text
    assert len(server.calls) == 3
    assert [row["model_calls"] for row in project.status().values()] == [3, 3, 3]


@pytest.mark.described_tables
def test_a_kill_at_each_kind_of_write_leaves_old_or_new_results(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server)}, rows=4)
    project.run()
    project.write(DATA, as_csv(haerae_rows(5)))
    state = "SELECT (SELECT count(*) FROM predictions), (SELECT count(*) FROM scores), n FROM leaderboard"
    places = ["records/curated", "/files/", "records/predictions", "records/metrics", "records/warehouse"]
    for place in [*places, "views.json", str(tmp_path / "korbench.duckdb")]:
        assert project.fork("run", before=partial(die_before_placing, place)).wait() == -signal.SIGKILL, place
        assert published(project, state) == [(4, 4, 4)], place
    project.run()
    assert published(project, state) == [(5, 5, 5)]
    assert len(server.calls) == 5
    assert project.korbench("gc").code == 0 and not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_keeps_the_old_results_and_says_so(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server, concurrency=1)}, rows=4)
    project.run()
    server.steps = [lambda call: chat(f"<think>{os.urandom(150_000).hex()}</think>1")]
    project.write(DATA, as_csv(haerae_rows(16)))
    # The kernel refuses to let any file grow past 2 MB, which the cache reaches halfway through.
    run = project.fork("run", before=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2_000_000,) * 2))
    assert run.wait() == 1 and "disk is full" in run.text and "Traceback" not in run.text, run.text
    assert published(project, "SELECT n FROM leaderboard") == [(4,)]
    project.run()
    assert project.sql("SELECT n, is_stale FROM leaderboard") == [{"n": 16, "is_stale": False}]
    assert 16 < len(server.calls) <= 16 + 2


@pytest.mark.described_tables
def test_results_can_be_read_on_a_disk_with_no_room_at_all(tmp_path, monkeypatch):
    project = haerae_project(tmp_path)
    project.run()
    project.write(DATA, as_csv(haerae_rows(7)))

    def refuse(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert "disk is full" in project.run(code=1).text
    assert project.status()["chance", "gk", 0]["state"] == "stale"
    read = project.korbench("sql", "SELECT n FROM leaderboard", "--format", "json")
    assert json.loads(read.stdout) == [{"n": 6}] and "is_stale may be out of date" in read.stderr


def test_two_runs_at_once_pay_once(tmp_path, server):
    project, release = haerae_project(tmp_path, {"api": api_model(server)}, rows=8), threading.Event()
    server.steps = [lambda call: release.wait(170) and chat("1")]
    runs = [project.fork("run") for _ in range(2)]
    try:
        wait_until(
            lambda: server.calls and any("Waiting for another run" in run.text for run in runs), "both"
        )
        assert "in progress" in project.korbench("gc", code=1).text
    finally:
        release.set()
    assert [run.wait() for run in runs] == [0, 0], [run.text for run in runs]
    assert len(server.calls) == 8
    assert published(project, "SELECT count(*) FROM predictions") == [(8,)]


@pytest.mark.described_tables
def test_damage_is_noticed_and_only_what_is_lost_is_redone(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server)})
    project.run()
    results = project.sql("SELECT * FROM predictions")
    for file in (tmp_path / ".korbench/files").iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    (log,) = (tmp_path / ".korbench/cache").rglob("*.log")
    log.write_bytes(log.read_bytes().replace(b'"text": "1"', b'"text": "2"', 1)[:-9])
    row = project.status()["api", "gk", 0]
    assert (row["state"], row["model_calls"]) == ("stale", 2) and "damaged" in row["reason"]
    assert "2 entries in the cache of api are damaged" in project.run().text
    assert len(server.calls) == 6 + 2
    assert project.sql("SELECT * FROM predictions") == results


def test_a_store_from_a_newer_version_is_refused_untouched(tmp_path):
    project = haerae_project(tmp_path)
    project.run()
    project.write(".korbench/format.json", '{"format_version": 99}')
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for command in (["run"], ["status"], ["gc"], ["sql", "FROM items"]):
        assert "format version 99, from a newer korbench" in project.korbench(*command, code=1).text
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_failed_requests_leave_the_cell_unranked_until_retried(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server)})
    server.steps = [lambda call: error(500, "overloaded") if "문제 3" in call.prompt else chat("1")]
    assert "1 request failed" in project.run(code=1).text
    board = "SELECT n, n_unanswered, is_complete, is_stale, rank FROM leaderboard"
    assert project.sql(board) == [
        {"n": 6, "n_unanswered": 1, "is_complete": False, "is_stale": False, "rank": None}
    ]
    row = project.status()["api", "gk", 0]
    assert (row["state"], row["model_calls"]) == ("failed", 1) and "overloaded" in row["reason"]
    server.steps, server.calls = [chat("1")], []
    project.run()
    assert len(server.calls) == 1
    assert project.sql(board) == [
        {"n": 6, "n_unanswered": 0, "is_complete": True, "is_stale": False, "rank": 1}
    ]


def test_a_failing_model_or_benchmark_fails_alone(tmp_path, server):
    models = {
        "api": api_model(server),
        "gone": {"backend": "transformers", "model": "./gone"},
        "chance": CHANCE,
    }
    project = haerae_project(tmp_path, models)
    project.config["benchmarks"] |= {
        "absent": {"type": "haerae", "path": "nowhere"},
        "short": {"type": "haerae", "path": "data", "shots": [9]},
    }
    server.steps = [error(401, "bad key")]
    text = project.run(code=1).text
    for cause in ("bad key", "gone is not a folder", "nowhere does not exist", "Lower `shots`"):
        assert cause in text
    assert [cell for cell, row in project.status().items() if row["state"] != "failed"] == [
        ("chance", "gk", 0)
    ]
    assert project.sql("SELECT model, benchmark FROM leaderboard") == [{"model": "chance", "benchmark": "gk"}]


def test_gc_frees_only_what_nothing_refers_to(tmp_path, server):
    models = {name: api_model(server, name) for name in "ab"}
    project = haerae_project(tmp_path, models)
    project.run()
    removed = models.pop("b")
    project.run()
    kept = project.sql("FROM predictions")

    def stored():
        return {path for part in ("files", "cache") for path in (tmp_path / ".korbench" / part).rglob("*")}

    before = stored()
    assert "Would free" in project.korbench("gc", "--dry-run").text and stored() == before
    project.korbench("gc", "--keep-responses")
    assert stored() < before and len(list(tmp_path.glob(".korbench/cache/*"))) == 2
    models["b"] = removed
    assert project.status()["b", "gk", 0]["model_calls"] == 0
    del models["b"]
    project.korbench("gc")
    assert len(list(tmp_path.glob(".korbench/cache/*"))) == 1
    assert "Everything is up to date" in project.run().text
    assert project.sql("FROM predictions") == kept and published(project, "SELECT count(*) FROM scores") == [
        (6,)
    ]
    project.write(DATA, as_csv(haerae_rows(7)))
    assert project.status()["a", "gk", 0]["model_calls"] == 1
