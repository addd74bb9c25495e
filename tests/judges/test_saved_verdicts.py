"""A `replay` model as the judge."""

import pytest

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.replay.verdicts import SavedVerdicts
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import SAVED_SCORE, Judged, Request
from korbench_dagster.readers import ReadOptions
from tests.judges.support import Models, headlines, jsonl, project_on


def test_exported_judgements_replay_but_only_for_the_replies_that_were_judged(tmp_path):
    def judge(call):
        return (
            "- 이유\n판정: [[A]]" if call.prompt.index("친절") < call.prompt.index("몰라") else "판정: [[C]]"
        )

    with Models(good='"친절"\n한 답', base="몰라", judge=judge, judge2="판정: [[C]]") as server:
        project = project_on(server, tmp_path, judge=["judge", "judge2"], scale=None, against="base")
        project.run()
        project.korbench("export", "--table", "judgements", "-o", tmp_path / "saved.csv")
        project.config["models"]["old"] = {"backend": "replay", "path": "saved.csv", "judge": "judge"}
        project.config["benchmarks"]["desk"]["judge"] = "old"
        project.run()
        assert [(row["value"], row["judged_by"]) for row in headlines(project).values()] == [(0.75, ["old"])]
        server.models["good"] = "다른 답"
        project.config["models"]["good"]["max_tokens"] = 99
        assert "is about another reply" in project.run(code=1).text
        assert len(server.asked("judge")) == 10


def saved(tmp_path, rows, *, is_only_model=True):
    (path := tmp_path / "verdicts.jsonl").write_text(jsonl({"item_id": "a/0"} | row for row in rows), "utf-8")
    job = Job(benchmark="desk", knows_item="a/0".__eq__)
    judged = Judged("m", Request(item_id="a/0", prompt=""), is_only_model=is_only_model)
    return SavedVerdicts([path], ReadOptions(), job, "old", None).on(judged)


def test_a_row_may_give_a_score_alone_and_keeps_a_failure(tmp_path):
    found = saved(tmp_path, [{"score": 4}, {"score": 1, "turn": 1}, {"score": 2, "model": "other"}])
    assert (found.text, found.engine) == ("4.0", SAVED_SCORE)
    assert saved(tmp_path, [{"score": None}]).status == "missing"
    assert saved(tmp_path, [{"response": "점수: 1", "status": "cut_off"}]).status == "cut_off"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"score": 4}], "Say in 'model'"),
        ([{"score": 4}, {"score": 5}], "is repeated"),
        ([{"score": "four", "model": "m"}], "must be a number"),
        ([{"score": 4, "item_id": "a/1"}], "has no item"),
        ([{"score": 4, "judge": "x"}, {"score": 4, "judge": "y"}], "models.old.judge"),
        ([{"verdict": 4}], "no column 'response' or 'score'"),
    ],
)
def test_a_file_that_could_mislead_is_refused(tmp_path, rows, message):
    with pytest.raises(KorbenchError, match=message):
        saved(tmp_path, rows, is_only_model=False)
