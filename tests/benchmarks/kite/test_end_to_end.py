"""KITE through the CLI and the tables."""

import pytest

from tests.benchmarks.kite.support import row, typed, write
from tests.projects import ProjectFolder


def test_replies_become_checks_metrics_and_errata(tmp_path):
    write(
        tmp_path / "data/relevant.jsonl",
        row("제목을 달고 쉼표 없이 쓰세요.", typed("title"), typed("no_comma"), key=1),
        row("art 없이 쓰세요.", typed("forbidden_words"), key=2),
        row("따옴표로 감싸세요.", typed("quotation"), key=3),
    )
    write(
        tmp_path / "replies.jsonl",
        {"benchmark": "kite_general", "item_id": "general/1", "response": "<<바다>>\n넓고, 푸르다"},
        {"benchmark": "kite_general", "item_id": "general/2", "response": "art라는 말"},
    )
    models = {"saved": {"backend": "replay", "path": "replies.jsonl"}}
    project = ProjectFolder(tmp_path, shots=[0], models=models, benchmarks={"kite_general": {"path": "data"}})
    project.run()

    checks = project.sql(
        "SELECT item_id, position, strict, loose, corrected FROM instruction_checks ORDER BY ALL"
    )
    assert [tuple(check.values()) for check in checks] == [
        ("general/1", 0, True, True, True),
        ("general/1", 1, False, True, False),
        ("general/2", 0, True, True, False),
        ("general/3", 0, False, False, False),
    ]
    metrics = {(each["subset"], each["metric"]): each["value"] for each in project.sql("FROM metrics")}
    expected = {
        ("all", "instruction_loose"): 3 / 4,
        ("all", "instruction_corrected"): 1 / 4,
        ("all", "prompt_strict"): 1 / 3,
        ("all", "prompt_loose"): 2 / 3,
        ("all", "prompt_corrected"): 0,
        ("category:keywords", "instruction_strict"): 1,
        ("instruction:punctuation:no_comma", "instruction_strict"): 0,
        ("arguments:korean", "instruction_strict"): 1 / 3,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    assert project.sql("SELECT metric, value, n, n_unanswered FROM leaderboard") == [
        {"metric": "instruction_strict", "value": 0.5, "n": 4, "n_unanswered": 1}
    ]
    assert project.sql("SELECT item_id, kind FROM errata") == [
        {"item_id": "general/2", "kind": "non_korean_argument"}
    ]
