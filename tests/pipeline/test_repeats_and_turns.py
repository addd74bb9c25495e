import itertools

import pytest

from korbench_dagster.benchmarks.haerae import Haerae
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project import Project
from tests.projects import CHANCE, api_model, build, haerae_project
from tests.replays import write_lines
from tests.scripted_server import chat, error


def test_raising_repeats_pays_only_for_the_new_ones(tmp_path, server):
    counter = itertools.count()
    server.steps = [lambda call: chat(f"{next(counter) % 5 + 1}번")]
    project = build(haerae_project(tmp_path, {"api": api_model(server, temperature=0.6, seed=10)}, rows=2))
    query = "SELECT item_id, variant, repeat, turn, response FROM predictions ORDER BY repeat, item_id"
    first = project.sql(query)
    project.config["benchmarks"]["gk"]["repeats"] = 3
    assert project.status()["api", "gk", 0]["model_calls"] == 4
    rows = build(project).sql(query)
    assert rows[:2] == first and [(row["variant"], row["repeat"]) for row in rows[::2]] == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]
    seeds = [call.body["seed"] for call in server.calls]
    assert seeds[:2] == [10, 10] and len(set(seeds)) == 3 and not {11, 12} & set(seeds)
    assert project.sql("SELECT n, n_items, repeats FROM leaderboard") == [
        {"n": 6, "n_items": 2, "repeats": 3}
    ]


def test_repeats_of_a_greedy_model_are_refused_with_the_reason(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server), "chance": CHANCE}, repeats=2)
    assert "decodes greedily" in project.status()["api", "gk", 0]["reason"]
    assert "decodes greedily" in project.run(code=1).text and server.calls == []
    assert project.sql("SELECT model, protocol FROM leaderboard") == [
        {"model": "chance", "protocol": "generate"}
    ]
    project.config["benchmarks"]["gk"]["protocol"] = "label"
    assert "repeats needs `protocol: generate`" in project.run(code=1).text


def test_a_local_models_repeats_differ_and_are_seeded(tmp_path):
    from tests.tiny_models import save_tiny_model

    model = {
        "backend": "transformers",
        "model": str(save_tiny_model(tmp_path / "m")),
        "temperature": 1.0,
        "max_tokens": 6,
    }
    query = "SELECT list(response ORDER BY repeat) FROM predictions"
    three, two = (
        build(haerae_project(tmp_path / str(n), {"m": model}, rows=1, repeats=n)).value(query) for n in (3, 2)
    )
    assert len(set(three)) == 3 and three[:2] == two


def test_turns_see_earlier_answers_without_thinking_and_resume(tmp_path, server, monkeypatch):
    monkeypatch.setattr(
        Haerae, "follow_ups", lambda self, item, request: ("정말요?", "끝인가요?"), raising=False
    )
    project = haerae_project(
        tmp_path, {"api": api_model(server, temperature=1.0)}, rows=2, repeats=2, system_prompt="짧게"
    )

    def reply(call):
        return chat(f"<think>속말</think>{len(call.body['messages']) // 2}번")

    def is_lost(call):
        return call.prompt == "정말요?" and "문제 0" in str(call.body)

    server.steps = [lambda call: error(500, "down") if is_lost(call) else reply(call)]
    assert project.status()["api", "gk", 0]["model_calls"] == 12
    assert build(project).value("SELECT n_failed FROM cells") == 4 and len(server.calls) == 10
    server.steps, server.calls = [reply], []
    assert project.status()["api", "gk", 0]["model_calls"] == 4
    build(project)
    assert len(server.calls) == 4
    said = [turn["content"] for turn in server.calls[-1].body["messages"]]
    assert said[:1] + said[2:] == ["짧게", "1번", "정말요?", "2번", "끝인가요?"]
    rows = project.sql("SELECT DISTINCT variant, repeat, turn, answer FROM scores ORDER BY variant")
    assert [list(row.values()) for row in rows] == [[n, n // 3, n % 3, n % 3] for n in range(6)]


def test_replay_rows_carry_their_repeat(tmp_path):
    project = haerae_project(
        tmp_path, {"saved": {"backend": "replay", "path": "saved.jsonl"}}, rows=1, repeats=3
    )
    rows = [{"response": "1번"}, {"response": "2번", "repeat": 1}]
    write_lines(
        tmp_path / "saved.jsonl",
        [{"benchmark": "gk", "item_id": "general_knowledge/0"} | row for row in rows],
    )
    assert build(project).value("SELECT list(response ORDER BY repeat) FROM predictions") == [
        "1번",
        "2번",
        None,
    ]


def test_a_thinking_models_default_cap_leaves_room(tmp_path, server):
    models = {"plain": api_model(server), "thinks": api_model(server, reasoning_effort="high")}
    models["capped"] = models["thinks"] | {"max_tokens": 99}
    build(haerae_project(tmp_path, models, rows=1))
    assert [call.body["max_tokens"] for call in server.calls] == [256, 16384, 99]


@pytest.mark.parametrize(
    ("suites", "message"),
    [
        ({"card": ["gkk"]}, "no benchmark 'gkk'"),
        ({"card": ["gk", "gk"]}, "twice"),
        ({"card": [{"gk": 5}]}, "not configured for 5 shots"),
        ({"card": []}, "must list benchmarks"),
        ({"gk": ["gk"]}, "a benchmark has that name"),
    ],
)
def test_a_bad_suite_is_explained(tmp_path, suites, message):
    project = haerae_project(tmp_path)
    project.config["suites"] = suites
    project.save()
    with pytest.raises(KorbenchError, match=message):
        Project(tmp_path)
