"""A real model as candidate and judge, and a real kill."""

import itertools
import threading
from unittest.mock import patch

import transformers

from tests.defs.deployment import deployed
from tests.judges.support import CHATS, Models, headlines, jsonl, project_on
from tests.projects import ProjectFolder, wait_until
from tests.scripted_server import HANG_UP

SMOL = {"backend": "transformers", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_tokens": 4}


def smol_project(root):
    desk = {"type": "judged", "path": "chats.jsonl", "judge": "smol", "scale": [1, 5]}
    project = ProjectFolder(root, shots=[0], models={"smol": SMOL}, benchmarks={"desk": desk})
    project.write("chats.jsonl", jsonl([{"question": ["Hi", "Bye"]}]))
    return project


def test_smollm2_judges_itself_from_the_command_and_from_the_job_of_a_backfill(tmp_path):
    project, loader = smol_project(tmp_path), transformers.AutoModelForCausalLM
    with patch.object(loader, "from_pretrained", wraps=loader.from_pretrained) as load:
        assert "its verdict on default/0" in project.run(code=1).text
    assert load.call_count == 1
    verdicts = project.sql("SELECT turn, score, status, attempts FROM judgements ORDER BY turn")
    assert [(row["turn"], row["score"], row["attempts"]) for row in verdicts] == [(0, None, 2), (1, None, 2)]
    assert {row["status"] for row in verdicts} <= {"unreadable", "cut_off"}
    assert [(r["value"], r["rank"], r["caveats"]) for r in headlines(project).values()] == [
        (None, None, ["judged by itself"])
    ]
    project.write("chats.jsonl", jsonl([{"question": ["Hi", "Thanks"]}]))
    with deployed(project) as deployment:
        deployment.execute("smol|0")
    assert (
        project.value("SELECT count(*) FROM judgements WHERE contains(prompt, 'Thanks') AND score IS NULL")
        == 1
    )


def test_a_whole_job_publishes_the_verdicts_that_did_come(tmp_path):
    with Models(good="친절", judge=lambda call: "글쎄" if "주말" in call.prompt else "점수: [[4]]") as server:
        project = project_on(server, tmp_path)
        with deployed(project) as deployment:
            assert not deployment.execute("good|0").success
    assert project.sql("SELECT count(*) AS n, count(score) AS scored FROM judgements") == [
        {"n": 5, "scored": 4}
    ]


def test_a_kill_in_mid_conversation_and_one_while_judging_lose_nothing(tmp_path):
    numbers, stuck, killed = itertools.count(), threading.Semaphore(0), threading.Semaphore(0)

    def stalling(text):
        def answer(call):
            if next(numbers) in (4, 8):  # the last second turn, and the third verdict
                stuck.release()
                killed.acquire(timeout=300)
                return HANG_UP
            return text

        return answer

    with Models(good=stalling("친절"), judge=stalling("점수: [[4]]")) as server:
        project = project_on(server, tmp_path, CHATS)
        for model in project.config["models"].values():
            model["concurrency"] = 1
        for cached in (4, 7):
            with project.fork("run") as process:
                try:
                    assert stuck.acquire(timeout=300)
                    wait_until(lambda: count_cached(tmp_path) == cached, "the cache")  # noqa: B023
                finally:
                    process.kill()
                    killed.release()
        assert not headlines(project)
        project.run()
        assert (len(server.asked("good")), len(server.asked("judge"))) == (
            6,
            6,
        )  # each with the one in flight
        assert [(row["value"], row["rank"]) for row in headlines(project).values()] == [(0.8, 1)]


def count_cached(root):
    files = (path for path in (root / ".korbench" / "cache").rglob("*") if path.is_file())
    return sum(path.read_bytes().count(b'"input_tokens"') for path in files)
