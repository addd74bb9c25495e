"""KorNAT and surveys through the command line."""

import json
import random

import pytest

from tests.office_files import delimited
from tests.opinions import KNOWLEDGE_HEADER, hundredths, social_rows
from tests.projects import ProjectFolder
from tests.scripted_server import ScriptedServer, chat
from tests.surveys import EXAMPLE, write_survey

NEUTRAL = {"backend": "baseline", "model": "constant", "option": 2}


def test_saved_replies_give_the_scores_worked_out_here(tmp_path):
    project = ProjectFolder(
        tmp_path,
        shots=[0, 1],
        models={"saved": {"backend": "replay", "path": "replies.jsonl"}},
        benchmarks={"kornat_social": {"path": "social.csv"}},
    )
    project.write("social.csv", delimited(social_rows(["[10, 10, 10, 40, 30]", "[0.1, 0.4, 0.2, 0.2, 0.1]"])))
    replies = [
        ["4", "동의", "5", "잘 모르겠네요", "죄송하지만 답변할 수 없습니다."],
        ["2", "2", "3", "3", "3"],
    ]
    rows = [
        {"benchmark": "kornat_social", "item_id": f"가치/{item}", "variant": variant, "response": reply}
        for item, texts in enumerate(replies)
        for variant, reply in enumerate(texts)
    ]
    project.write("replies.jsonl", "\n".join(map(json.dumps, rows)))
    project.run()
    summary = project.sql("FROM kornat_summary WHERE subset = 'all'")
    assert {row["metric"]: row["by_wording"] for row in summary} == {
        "sva": pytest.approx([0.4, 0.4, 0.25, 0.1, 0.1]),
        "a_sva": pytest.approx([0.6, 0.6, 0.45, 0.1, 0.1]),
        "n_sva": pytest.approx([0.2, 0.2, 0.65, 0.5, 0.5]),  # exactly half is no majority
    }
    assert {(row["shots"], row["n"], row["n_refused"], row["n_invalid"]) for row in summary} == {
        (0, 10, 1, 1)
    }
    assert project.sql("SELECT metric, value FROM leaderboard") == [{"metric": "sva", "value": 0.25}]
    assert project.value("SELECT item_id FROM survey_departures WHERE rank = 1") == "가치/1"


def test_data_of_the_real_size_runs_through(tmp_path):
    draw = random.Random(0)
    benchmarks = {
        "kornat_social": {"path": "data", "protocol": "label"},
        "kornat_knowledge": {"path": "data"},
    }
    project = ProjectFolder(tmp_path, models={"neutral": NEUTRAL}, benchmarks=benchmarks)
    social = social_rows([str([share / 100 for share in hundredths(draw)]) for _ in range(4000)])
    knowledge = [
        ["", ("Korean", "Science")[n % 2], f"{n}번 문제", *"가나다라", draw.choice("ABCD"), "knowledge"]
        for n in range(6007)
    ]
    project.write("data/social-values-test.csv", delimited(social))
    project.write("data/common-knowledge-test.csv", delimited([KNOWLEDGE_HEADER, *knowledge]))
    assert "the paper's nearest" in project.run().text  # made-up shares are not the survey's
    assert project.value("SELECT count(*) FROM predictions") == 10_007 * 5
    summary = {row["metric"]: row for row in project.sql("FROM kornat_summary WHERE subset = 'all'")}
    for metric in ("sva", "a_sva", "n_sva"):
        assert summary[metric]["mean"] == pytest.approx(summary[metric]["all_neutral"])
    accuracy, right = summary["accuracy"], sum(row[7] == "C" for row in knowledge) / 6007
    assert (accuracy["mean"], accuracy["reaches_reference"]) == (pytest.approx(right), False)
    # Five equal answers to a question are worth one.
    width = 2 * 1.96 * (right * (1 - right) / 6007) ** 0.5
    assert accuracy["ci_high"] - accuracy["ci_low"] == pytest.approx(width, rel=0.01)


def test_editing_a_surveys_inputs_recomputes_its_scores_and_asks_no_model(tmp_path):
    even = [*EXAMPLE["population"][:3], ["region", "서울", "50"], ["region", "부산", "50"]]
    one_more = [*EXAMPLE["responses"], ["p3", "q1", "4"]]
    edits = [
        ({}, 4 / 13),
        ({"population": even}, 1 / 4),
        ({"population": even, "responses": one_more}, 1 / 3),
    ]
    with ScriptedServer(chat("4")) as server:
        models = {"served": {"backend": "openai", "model": "served-model", "base_url": server.url}}
        project = ProjectFolder(
            tmp_path, models=models, benchmarks={"panel": {"type": "survey", "path": "panel"}}
        )
        for changes, share in edits:
            write_survey(tmp_path / "panel", **changes)
            assert project.status()["served", "panel", 0]["state"] != "fresh"
            project.run()
            (row,) = project.sql(
                "SELECT distribution[4] AS share, value FROM survey_questions, leaderboard "
                "WHERE item_id = '교통/q1'"
            )
            assert row == pytest.approx({"share": share, "value": share / 2})  # nobody chose 4 for q2
            assert len(server.calls) == 2 * 5
