import threading
import time

import pytest

from tests.projects import haerae_project
from tests.scripted_server import HANG_UP, chat, echo, error

KEY = "madeup-4f9Qz81LmN0pR7sT2vXw"


def project_for(root, server, benchmark=None, **settings):
    model = {"backend": "openai", "model": "my-model", "base_url": server.url, **settings}
    return haerae_project(root, {"api": model}, **(benchmark or {}))


@pytest.mark.described_tables
def test_a_failed_request_is_the_only_one_asked_again_and_the_key_is_kept_nowhere(serve, tmp_path):
    def troubled(call):
        if "문제 3" in call.prompt:
            return error(500, f"Oops: {call.headers['authorization']}")
        return chat(None, "length") if "문제 4" in call.prompt else chat("정답: (A)", reasoning=KEY)

    server = serve(troubled)
    project = project_for(tmp_path, server, api_key_env="MY_KEY", max_retries=0)
    env_file = project.write(".env", f"MY_KEY={KEY}")
    output = project.run(code=1).text
    assert "Oops" in output and KEY not in output
    assert project.sql("select is_complete, rank from leaderboard") == [{"is_complete": False, "rank": None}]
    assert "Oops" in str(project.sql("from predictions")) and KEY not in str(project.sql("from predictions"))
    assert [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == [
        env_file
    ]

    server.steps = [chat("(D)")]
    project.config["models"]["api"] |= {"concurrency": 2, "prices": {"input": 1, "output": 2}}
    project.run()
    assert len(server.calls) == 6 + 1
    assert project.sql("select protocol, value, n, n_unanswered, rank from leaderboard") == [
        {"protocol": "generate", "value": pytest.approx(3 / 6), "n": 6, "n_unanswered": 1, "rank": 1}
    ]


def test_two_served_models_get_a_warning_and_a_mark_even_from_two_runs(serve, tmp_path):
    server = serve(chat("(A)", model="m-0101"))
    project = project_for(tmp_path, server, {"limit": 3})
    assert "served models" not in project.run().text
    server.steps = [chat("(A)", model="m-0601")]
    del project.config["benchmarks"]["gk"]["limit"]
    assert "m-0101, m-0601" in project.run().stderr
    assert "m-0101, m-0601" in str(project.sql("select caveats from cells"))


def test_one_cap_covers_every_cell_of_a_run(serve, tmp_path):
    server = serve(chat("(A)", usage=(5, 10)))
    project = project_for(tmp_path, server, prices={"input": 0, "output": 1e6}, max_cost=90, max_tokens=10)
    project.config["shots"] = [0, 1]
    assert "spending cap" in project.run(code=1).text
    assert len(server.calls) == 9
    project.run()
    assert len(server.calls) == 12


def test_likelihoods_from_a_server_that_echoes(serve, tmp_path):
    def favours_b(call):
        return echo(
            call.prompt, list(call.prompt), [-0.5 if letter == "B" else -1.0 for letter in call.prompt]
        )

    project = project_for(tmp_path, serve(favours_b), {"protocol": "label"})
    project.run()
    assert project.sql("select distinct protocol, answer from scores where metric = 'accuracy'") == [
        {"protocol": "label", "answer": 1}
    ]


def test_a_batch_survives_a_kill_at_the_moment_it_is_created(serve, tmp_path):
    created, killed = threading.Event(), threading.Event()

    def withhold_the_id(call, serve):
        reply = serve()
        if (call.method, call.path) != ("POST", "/v1/batches"):
            return reply
        created.set()
        killed.wait(120)
        return HANG_UP

    server = serve(chat("(A)"))
    server.intercept = withhold_the_id
    project = project_for(tmp_path, server, batch=True)
    with project.fork("run") as process:
        deadline = time.monotonic() + 300
        while process.poll() is None and not created.wait(0.05) and time.monotonic() < deadline:
            pass
        process.kill()
        killed.set()
        assert len(server.batches) == 1, process.text
    project.run()
    assert (len(server.calls), len(server.batched_calls)) == (1, 5)
    assert project.value("select count(*) from predictions where response = '(A)'") == 6
