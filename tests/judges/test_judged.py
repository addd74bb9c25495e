"""The type `judged`, through the command."""

import re

import pytest

from tests.judges.support import CHATS, Models, headlines, jsonl, last_reply, project_on
from tests.projects import as_csv
from tests.scripted_server import chat, error


def by_quality(call):
    return f"이유입니다.\n점수: [[{5 if '친절' in last_reply(call) else 2}]]"


def test_conversations_are_judged_and_a_new_rubric_or_judge_costs_the_candidates_nothing(tmp_path):
    good = lambda call: f"<think>속말</think>친절한 답 {len(call.body['messages'])}"  # noqa: E731
    with Models(good=good, curt="몰라", judge=by_quality, judge2="점수: [[3]]") as server:
        project = project_on(server, tmp_path, rubric="rubric.md")
        project.write("rubric.md", "공손한가?".encode("cp949"))
        assert "5.00 of 5" in project.run().text
        second = next(call for call in server.asked("good") if call.prompt == "며칠 걸리나요?")
        assert [m["content"] for m in second.body["messages"]] == [
            "환불이 되나요?",
            "친절한 답 1",
            second.prompt,
        ]
        prompts = [call.prompt for call in server.asked("judge")]
        assert len(prompts) == 10 and all("공손한가?" in p and "속말" not in p for p in prompts)
        assert ["며칠" in prompt for prompt in prompts] == ["사흘" in prompt for prompt in prompts]
        board = headlines(project)
        assert [(row["value"], row["rank"]) for row in board.values()] == [(1, 1), (0.4, 2)]
        assert (board["good"]["n"], board["good"]["n_items"], board["good"]["caveats"]) == (5, 3, [])
        assert "2.00" in project.korbench("leaderboard").stdout
        assert "2.00" in project.korbench("compare", "good", "curt").stdout

        project.write("rubric.md", "짧은가?")
        assert [row["model_calls"] for row in project.status().values()] == [5, 5]
        project.config["benchmarks"]["desk"]["judge"] = ["judge", "judge2"]
        project.run("--model", "good")
        assert [row["rank"] for row in headlines(project).values()] == [1, None]  # not across judges
        project.run()
        assert [len(server.asked(name)) for name in server.models] == [5, 5, 20, 10]
        assert headlines(project)["good"]["value"] == pytest.approx(0.8)


FAILURES = {
    "unreadable": chat("좋네요."),
    "off_scale": chat("점수: [[9]]"),
    "cut_off": chat("점수: [[1", "length"),
    "refused": chat(None, refusal="I cannot help with that."),
    "too_long": error(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded"),
}


def test_a_failed_verdict_is_never_zero_and_is_asked_again(tmp_path):
    def judge(call):
        return FAILURES.get(last_reply(call), "점수: [[2]]")

    models = {"echo": lambda call: call.prompt, "curt": "몰라", "shy": chat(None, refusal="No.")}
    rows = [{"id": text, "question": text} for text in (*FAILURES, "fine")]
    with Models(**models, judge=judge) as server:
        project = project_on(server, tmp_path, rows)
        assert "its verdict on default/unreadable is unreadable" in project.run(code=1).text
        failed = project.sql("SELECT model, item_id, score, status FROM judgements WHERE status <> 'ok'")
        assert {tuple(row.values()) for row in failed} == {
            ("echo", f"default/{s}", None, s) for s in FAILURES
        }
        board = {
            model: (round(r["value"], 9), r["is_complete"], r["rank"])
            for model, r in headlines(project).items()
        }
        assert board == {"echo": (0.4, False, None), "curt": (0.4, True, 1), "shy": (0, True, 2)}
        assert not project.sql("FROM comparisons WHERE 'echo' IN (model_a, model_b)")
        server.models["judge"], before = "점수: [[5]]", len(server.calls)
        project.run()
        assert [call.body["temperature"] for call in server.calls[before:]] == [0.7] * len(FAILURES)
        assert headlines(project)["echo"]["rank"] == 1


def test_cells_without_any_verdict_show_no_score_anywhere(tmp_path):
    with Models(good="친절", curt="몰라", judge="글쎄요") as server:
        project = project_on(server, tmp_path, judge=None)
        project.config["benchmarks"]["failing"] = project.config["benchmarks"]["desk"] | {"judge": "judge"}
        assert "cannot be built" not in project.run(code=1).text
    assert project.value("SELECT count(response) FROM predictions") == 20
    assert {(r["value"], r["ci_low"], r["ci_high"], r["rank"]) for r in project.sql("FROM leaderboard")} == {
        (None,) * 4
    }
    assert not project.sql("FROM comparisons")
    assert "no score" in project.korbench("leaderboard").stdout
    assert "0.0" not in project.korbench("compare", "good", "curt", code=None).text
    project.korbench("export", "-o", tmp_path / "out.md")
    assert "0.0" not in (tmp_path / "out.md").read_text("utf-8").split("<details>")[0]
    project.korbench("report")


def test_a_win_rate_is_asked_in_both_orders(tmp_path):
    def fair(call):
        first, second = (call.prompt.split(f"<conversation_{side}>")[1][:80] for side in "ab")
        return f"판정: [[{'C' if ('친절' in first) == ('친절' in second) else 'AB'['친절' in second]}]]"

    with Models(good="친절", same="몰라요", base="몰라", judge=fair, judge_first="판정: [[A]]") as server:
        project = project_on(server, tmp_path, scale=None, against="base")
        project.run()
        rates = {model: (row["metric"], row["value"]) for model, row in headlines(project).items()}
        assert rates == {"good": ("win_rate", 1), "same": ("win_rate", 0.5)}
        assert (len(server.asked("base")), len(server.asked("judge"))) == (5, 20)
        project.config["benchmarks"]["desk"]["judge"] = "judge_first"
        project.run()
        assert headlines(project)["good"]["value"] == 0.5


def test_no_win_is_taken_from_a_reference_that_has_no_saved_reply(tmp_path):
    with Models(good="친절", judge="판정: [[A]]") as server:
        project = project_on(server, tmp_path, scale=None, against="base")
        project.config["models"]["base"] = {"backend": "replay", "path": "base.jsonl"}
        project.write(
            "base.jsonl", jsonl([{"benchmark": "desk", "item_id": "default/hello", "response": "네"}])
        )
        assert "the reference model base" in project.run(code=1).text
        assert project.value("SELECT count(value) FROM scores WHERE metric = 'win_rate'") == 1


def test_repeats_keep_their_own_histories_and_a_model_that_judges_itself_is_marked(tmp_path):
    def model(call):
        return "판정: [[PASS]]" if "심사위원" in call.prompt else f"답 {id(call)}"

    with Models(both=model) as server:
        project = project_on(server, tmp_path, CHATS[:1], judge="both", scale="pass_fail", repeats=2)
        project.config["models"]["both"]["temperature"] = 0.7
        project.run()
        rows = project.sql("SELECT repeat, turn, prompt, response FROM predictions ORDER BY repeat, turn")
        assert [(row["repeat"], row["turn"]) for row in rows] == [(0, 0), (0, 1), (1, 0), (1, 1)]
        assert [re.findall(r"답 \d+", row["prompt"]) for row in rows[1::2]] == [
            [r["response"]] for r in rows[::2]
        ]
        assert [(r["value"], r["caveats"]) for r in headlines(project).values()] == [
            (1, ["judged by itself"])
        ]
        project.config["benchmarks"]["desk"]["repeats"] = 3
        project.run()
        assert len(server.calls) == 12


def test_a_judge_has_batches_an_estimate_and_a_spending_limit(tmp_path):
    with Models(good="친절", judge=lambda call: chat("점수: [[4]]", usage=(1_000_000, 0))) as server:
        project = project_on(server, tmp_path)
        judge = project.config["models"]["judge"]
        judge |= {"prices": {"input": 1, "output": 1}, "max_cost": 1.5, "concurrency": 1}
        (plan,) = project.status().values()
        assert plan["model_calls"] == 10 and plan["cost"] > 0
        assert "max_cost" in project.run(code=1).text
        assert len(server.asked("judge")) in (1, 2)
        judge |= {"max_cost": 100, "batch": True}
        project.run()
        assert len(server.batched_calls) >= 3
        assert (len(server.asked("judge")), len(server.asked("good"))) == (5, 5)
        assert headlines(project)["good"]["value"] == 0.8


def test_a_sheet_may_list_turns_in_a_cell(tmp_path):
    rows = [
        {"질문": '["하나", "둘"]', "모범답안": "끝", "분류": "수"},
        {"질문": "[1, 2]", "모범답안": "", "분류": "수"},
    ]
    with Models(good="친절", judge="점수: [[5]]") as server:
        project = project_on(server, tmp_path, path="chats.csv", template="Q: {question}", group_by="분류")
        project.write("chats.csv", as_csv(rows))
        project.run()
        assert sorted(call.prompt for call in server.asked("good")) == ["Q: [1, 2]", "Q: 하나", "둘"]
        assert sum("끝" in call.prompt for call in server.asked("judge")) == 1
    assert project.value("SELECT DISTINCT groups FROM items") == ["분류:수"]


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"scale": [5, 1]}, CHATS, "scale must be"),
        ({"scale": "stars"}, CHATS, "scale must be"),
        ({"against": "good"}, CHATS, "scale cannot go with against"),
        ({"judge": ["judge", "judge"]}, CHATS, "twice"),
        ({"judge": "jugde"}, CHATS, "there is no model 'jugde'"),
        ({"rubric": "공손한가?\n짧은가?"}, CHATS, "rubric must name a file"),
        ({"rubric": "absent.md"}, CHATS, "absent.md is not a file"),
        ({}, [{"question": ["하나", " "]}], "is empty"),
        ({}, [{"question": [{"role": "user", "content": "하나"}]}], "must hold a text"),
        ({}, [{"question": ["1", "2", "3"], "reference": ["1", "2"]}], "3 turns but 2 references"),
        ({}, [{"text": "하나"}], "columns: {question: NAME}"),
    ],
)
def test_bad_input_is_named(tmp_path, settings, rows, message):
    with Models(good="친절", judge="점수: [[5]]") as server:
        outcome = project_on(server, tmp_path, rows, **settings).korbench("status", code=None)
    assert message in " ".join(outcome.text.split())


def test_a_broken_list_of_turns_is_not_asked_as_one_question(tmp_path):
    with Models(good="친절", judge="점수: [[5]]") as server:
        project = project_on(server, tmp_path, path="chats.csv")
        project.write("chats.csv", as_csv([{"question": "[“하나”, “둘”]"}]))
        assert "looks like a list" in project.korbench("status", code=None).text
