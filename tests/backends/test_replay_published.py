"""Replaying through the real CLI. docs/replay.md explains each difference from the published figures."""

import csv
import json

import pytest

from tests.projects import ProjectFolder, haerae_project
from tests.reference import reference
from tests.scripted_server import ScriptedServer, chat

SUBSETS = ("general_knowledge", "reading_comprehension")
ERROR_OUTCOMES = {"FAILED": "invalid", "FILTERED": "refused"}


def read_csv(relative):
    with reference(relative).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def as_lines(replies, benchmark):
    rows = ({"benchmark": benchmark, "item_id": key, "response": text} for key, text in replies.items())
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture(scope="module")
def published():
    return {row["model"]: row for row in read_csv("expected/haerae_published.csv")}


@pytest.fixture(scope="module")
def saved(published):
    """Each model's rows by item id. The files have no ids, but are in source order within a category."""
    by_model = {}
    for model in published:
        by_subset = {}
        for row in read_csv(f"data/haerae_replies/{model}.csv"):
            by_subset.setdefault(row["category"].lower().replace(" ", "_"), []).append(row)
        by_model[model] = {f"{name}/{n}": row for name in by_subset for n, row in enumerate(by_subset[name])}
    return by_model


@pytest.fixture(scope="module")
def project(saved, tmp_path_factory):
    project = ProjectFolder(
        tmp_path_factory.mktemp("published"),
        shots=[0],
        models={model: {"backend": "replay", "path": f"{model}.jsonl"} for model in saved},
        benchmarks={"haerae": {"path": str(reference("data/haerae")), "subsets": list(SUBSETS)}},
    )
    for model, rows in saved.items():
        project.write(f"{model}.jsonl", as_lines({k: row["response"] for k, row in rows.items()}, "haerae"))
    project.run()
    return project


def test_the_accuracies_are_the_published_ones_but_for_failed_requests(project, published, saved):
    found = project.sql(f"FROM metrics WHERE metric = 'accuracy' AND subset IN {SUBSETS}")
    assert len(found) == len(published) * len(SUBSETS)
    for row in found:
        theirs = [reply for key, reply in saved[row["model"]].items() if key.startswith(row["subset"])]
        their_denominator = sum(reply["pred"] != "FAILED" for reply in theirs)
        assert row["n"] == len(theirs)
        rescaled = 100 * row["value"] * row["n"] / their_denominator
        assert rescaled == pytest.approx(float(published[row["model"]][row["subset"]]), abs=0.005)
    with_failures = {
        r["subset"]: (round(100 * r["value"], 2), r["n_unanswered"]) for r in found if "gpt-5" in r["model"]
    }
    assert with_failures == {"general_knowledge": (65.34, 20), "reading_comprehension": (84.34, 16)}


def test_each_item_is_read_as_the_publishers_read_it(project, saved):
    unexplained = []
    for row in project.sql("SELECT model, item_id, subset, answer, outcome, value FROM scores"):
        theirs = saved[row["model"]][row["item_id"]]
        assert row["value"] == (theirs["pred"] == theirs["answer"])
        no_such_option = (row["subset"], theirs["pred"]) == ("reading_comprehension", "E")
        if no_such_option or theirs["pred"] in ("", *ERROR_OUTCOMES):
            assert (row["answer"], row["outcome"]) == (None, ERROR_OUTCOMES.get(theirs["pred"], "invalid"))
        elif row["answer"] != "ABCDE".index(theirs["pred"]):
            unexplained.append((row["model"], row["item_id"], row["outcome"]))
    # That reply gives one option's letter and another's text.
    assert unexplained == [("phi-3-mini-128k-june", "reading_comprehension/201", "invalid")]


def test_made_up_replies_from_file_to_leaderboard(tmp_path):
    project = haerae_project(tmp_path, {"saved": {"backend": "replay", "path": "r.jsonl"}})
    texts = ["정답은 ①입니다.", "<think>A</think>B", "A 또는 C", "CONTENT_FILTER_ERROR", "<think>정답: E"]
    replies = {f"general_knowledge/{row}": text for row, text in enumerate(texts)}
    project.write("r.jsonl", as_lines(replies, "gk"))
    project.run()
    outcomes = [row["outcome"] for row in project.sql("SELECT outcome FROM scores ORDER BY item_id")]
    assert outcomes == ["answered", "answered", "invalid", "refused", "cut_off", "missing"]
    headline = project.sql("SELECT value, n, n_unanswered FROM leaderboard")
    assert headline == [{"value": pytest.approx(2 / 6), "n": 6, "n_unanswered": 4}]

    project.write("r.jsonl", as_lines(replies | {"general_knowledge/6": "A"}, "gk"))
    assert "line 6" in " ".join(project.run(code=1).text.split())


def test_a_matcher_is_asked_once_and_only_about_unreadable_replies(tmp_path):
    texts = ["A", "앞에서 둘째에 놓인 그거", "글쎄요", "답변할 수 없습니다."]
    replies = {f"general_knowledge/{row}": text for row, text in enumerate(texts)}
    with ScriptedServer(lambda call: chat("2" if "그거" in call.prompt else "없음")) as server:
        reader = {"backend": "openai", "model": "m", "base_url": server.url, "evaluate": False}
        models = {"saved": {"backend": "replay", "path": "r.jsonl"}, "reader": reader}
        project = haerae_project(tmp_path, models, rows=4, answer_matcher="reader")
        for first in ("B", "A"):
            project.write("r.jsonl", as_lines(replies | {"general_knowledge/0": first}, "gk"))
            project.run()
    assert len(server.calls) == 2
    found = project.sql("SELECT answer, outcome, matched_by FROM scores ORDER BY item_id")
    assert [tuple(row.values()) for row in found] == [
        (0, "answered", None),
        (1, "answered", "reader"),
        (None, "invalid", None),
        (None, "refused", None),
    ]
