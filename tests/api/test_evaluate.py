import asyncio
import gc
import json
import subprocess
import sys
import threading
from pathlib import Path

import korbench
import pytest

from tests.projects import CHANCE, ProjectFolder, api_model, command, haerae_project
from tests.scripted_server import chat, error


def test_a_server_is_scored_with_no_config_and_every_command_works_on_the_results(here, server):
    line = ("eval", "org/chat", "--base-url", server.url, "-b", "exam.csv", "--set", "extra_body.top_k=3")
    trial = json.loads(command(*line, "--limit", 2, "--format", "json").stdout)
    assert trial["model_calls"] == 2 and trial["leaderboard"][0]["is_limited"]
    assert server.calls[0].body["top_k"] == 3

    whole = command(*line, "--quiet", "--suite", "card")
    assert len(server.calls) == 6 and whole.stderr == "" and "0.3333" in whole.stdout
    assert "Everything is up to date" in command("run").stdout
    command("export", "--suite", "card", "-o", "card.md")
    assert "33.3" in Path("card.md").read_text(encoding="utf-8")

    settings = {"model": "org/chat", "base_url": server.url, "extra_body": {"top_k": 3}}
    results = korbench.evaluate(settings, "exam.csv")
    assert len(server.calls) == 6 and results.root == here / "korbench-results"
    relation = korbench.open().sql("SELECT model, benchmark, n FROM leaderboard")
    gc.collect()
    assert relation.fetchall() == [("chat", "exam", 6)]
    assert "<td" in results._repr_html_() and "0.3333" in repr(results)

    # An open project is no snapshot.
    Path("exam.csv").write_text(Path("exam.csv").read_text("utf-8").replace(",A\n", ",B\n"), "utf-8")
    assert results.sql("SELECT is_stale FROM leaderboard").fetchall() == [(True,)]
    assert results.run().ledger.model_calls == 0 and results.leaderboard()[0]["value"] == 0


def test_in_a_lab_s_project_it_rewrites_nothing_and_widens_no_grid(here, server):
    lab = ProjectFolder(haerae_project(here / "lab", {"paid": api_model(server)}).root)
    config = lab.write(
        "korbench.yaml", "# ours\n" + (lab.root / "korbench.yaml").read_text("utf-8")
    ).read_bytes()
    korbench.evaluate(CHANCE, ["exam.csv", "gk"], shots=1, project="lab", quiet=True)
    assert (lab.root / "korbench.yaml").read_bytes() == config and not server.calls
    states = {cell: row["state"] for cell, row in lab.status().items()}
    assert states == {
        ("paid", "gk", 0): "missing",
        ("random", "gk", 1): "fresh",
        ("random", "exam", 1): "fresh",
    }


def test_a_judge_is_named_like_a_model_and_is_not_ranked(here, server):
    server.steps = [lambda call: chat("[[4]]" if call.body["model"] == "big" else "답입니다")]
    Path("chats.csv").write_text("question\n안녕?\n", encoding="utf-8")
    judge = ("--judge", "big", "--judge-base-url", server.url, "--benchmark-set", "scale=[1, 5]")
    ran = command("eval", "small", "--base-url", server.url, "-b", "chats.csv", *judge, "--format", "json")
    (row,) = json.loads(ran.stdout)["leaderboard"]
    assert (row["model"], row["value"], row["judged_by"]) == ("small", 0.8, ["big"])


def test_a_failure_raises_keeps_the_rest_and_a_slip_leaves_nothing_behind(here, server):
    Path("broken.csv").write_text("question,A,B,answer\n하나?,가,나,Z\n", encoding="utf-8")
    server.steps = [error(500, "down"), chat("1")]
    with pytest.raises(korbench.EvaluationError, match=r"on broken.*1 more failed") as raised:
        korbench.evaluate(api_model(server), ["broken.csv", "exam.csv"], quiet=True)
    (row,) = raised.value.results.leaderboard()
    assert not row["is_complete"]
    assert korbench.open().run().ledger.model_calls == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["./absent", "-b", "exam.csv"], "There is no ./absent"),
        (["org/m", "-b", "exam.csv", "--judge-base-url", "http://127.0.0.1:9"], "needs --judge"),
        (["org/m", "-b", "haeare"], "Did you mean 'haerae'?"),
        (["org/m", "-b", "exam.csv", "--dtype", "fp16"], "bfloat16"),
        (["org/m", "-b", "exam.csv", "--set", "max_new_tokens=5"], "Did you mean 'max_tokens'?"),
        (["org/m", "-b", "exam.csv", "--set", "limit=5"], "setting of the model"),
        (["org/m", "-b", "exam.csv", "--shots", "five"], "takes counts"),
        (["org/m", "-b", "exam.csv", "--limit", "0"], "at least 1"),
        (["org/m", "-b", "exam.csv", "--name", "a/b"], "not a usable name"),
        (["org/m", "-b", "exam.csv", "--track", "mlfow"], "Did you mean 'mlflow'?"),
    ],
)
def test_a_wrong_argument_is_explained_and_makes_no_project(here, arguments, words):
    refused = command("eval", *arguments, "--format", "json", code=1)
    assert words in refused.stderr and refused.stdout == ""
    assert not (here / "korbench-results").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--model", "hf", "--tasks", "haerae"], "give the model itself"),
        (["org/m", "-b", "haerae", "--num-fewshot=5"], "give --shots"),
        (["runs/checkpoint-1", "runs/checkpoint-2", "-b", "haerae"], "Put a glob in quotes"),
    ],
)
def test_a_line_meant_for_lm_eval_is_translated(here, arguments, words):
    assert words in command("eval", *arguments, code=2).stderr


def test_beside_another_project_it_says_how_to_reach_the_results(here):
    haerae_project(here)
    said = command("eval", "random", "--backend", "baseline", "-b", "exam.csv").stderr
    assert "korbench-results. Give other commands that as --project." in said


def test_what_cannot_be_asked_does_not_fail_later_runs(here, server):
    korbench.evaluate(api_model(server), "exam.csv", limit=1, quiet=True)
    with pytest.raises(korbench.EvaluationError, match="50 shots"):
        korbench.evaluate(api_model(server), "exam.csv", limit=1, shots=50, quiet=True)
    assert [row["state"] for row in json.loads(command("status", "--format", "json").stdout)] == ["fresh"]


def test_child_processes_and_compiled_code_stay_out_of_standard_output():
    program = """if True:
        import ctypes, os, sys
        from korbench_dagster.cli.run import _standard_output_set_aside
        with _standard_output_set_aside():
            os.system("echo child"), ctypes.CDLL(None).puts(b"compiled"), print("during")
        print("after")
    """
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (ran.stdout, ran.stderr) == ("during\nafter\n", "child\ncompiled\n")


def test_having_nothing_to_evaluate_is_an_error(here, server):
    assert "matches no" in command("eval", "runs/checkpoint-*", "-b", "exam.csv", code=1).stderr
    unsuited = ("eval", "chat", "--base-url", server.url, "--chat-template", "--protocol", "label", "--quiet")
    assert "does not support the protocol label" in command(*unsuited, "-b", "exam.csv", code=1).stderr
    assert json.loads(command("status", "--format", "json").stdout) == []


def test_it_works_in_a_notebook_s_event_loop_and_on_a_thread_and_leaves_none_behind(here, server):
    async def cell():
        before = asyncio.get_running_loop(), set(threading.enumerate())
        first = korbench.evaluate(api_model(server), "exam.csv", limit=2, quiet=True)
        left = {thread for thread in threading.enumerate() if "process_request" not in thread.name}
        assert (asyncio.get_event_loop(), left) == before
        return first, await asyncio.to_thread(korbench.evaluate, api_model(server), "exam.csv", quiet=True)

    assert [results.last_run.ledger.model_calls for results in asyncio.run(cell())] == [2, 4]
