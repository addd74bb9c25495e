"""Files of saved replies."""

import json
import unicodedata

import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project import Cell, NotApplicableError
from tests.replays import Replay, write_lines


def row(key, response="2", **more):
    return {"benchmark": "exam", "item_id": f"history/{key}", "response": response, **more}


def scored(key, logprobs, **more):
    return {"benchmark": "exam", "item_id": f"history/{key}", "choice_logprobs": logprobs, **more}


@pytest.fixture
def replay(tmp_path):
    def make(rows, model=None, **benchmark):
        write_lines(tmp_path / "replies.jsonl", rows)
        return Replay(tmp_path, {"path": "replies.jsonl", **(model or {})}, **benchmark)

    return make


def test_replies_are_kept_verbatim_and_absent_ones_are_missing(replay):
    reply = unicodedata.normalize("NFD", "  정답: 세종\r\n")
    project = replay([row(2, None), row(0, reply, prompt="물음"), row(1, 2)])
    found = project.predictions()
    assert [p["response"] for p in found[:4]] == [reply, "2", None, None]
    assert [p["status"] for p in found[:4]] == ["ok", "ok", "missing", "missing"]
    assert found[0]["prompt"] == "물음"
    assert "no saved answer to 4 of 6 requests" in project.log[0]


@pytest.mark.parametrize(("encoding", "separator"), [("utf-8-sig", ","), ("cp949", ";"), ("utf-16", "\t")])
def test_csv_as_spreadsheets_save_it(tmp_path, encoding, separator):
    lines = ["Benchmark|Item ID|Shots|Response", 'exam|history/0||"정답은\n세종"', "Exam |history/1|0.0|007"]
    (tmp_path / "r.csv").write_bytes("\r\n".join(lines).replace("|", separator).encode(encoding))
    found = Replay(tmp_path, {"path": "r.csv"}).predictions()
    assert [p["response"] for p in found[:2]] == ["정답은\n세종", "007"]


def test_a_row_without_shots_is_zero_shot_unless_the_model_says_otherwise(replay):
    rows = [row(0, "none"), row(1, "one", shots=1)]
    assert replay(rows).responses(shots=0)[:2] == ["none", None]
    assert replay(rows).responses(shots=1)[:2] == [None, "one"]
    assert replay(rows, {"shots": 1}).responses(shots=1)[:2] == ["none", "one"]


def test_a_row_without_a_variant_answers_the_others(replay):
    project = replay([row(0, "any"), row(0, "second", variant=1), row(1, variant=9)], rotate_options=True)
    assert project.responses()[:5] == ["any", "second", "any", "any", None]
    assert any("line 3" in line and "Variants count from 0" in line for line in project.log)
    assert any("line 1" in line and "rotates them" in line for line in project.log)


def test_rows_outside_the_limit_subsets_or_benchmark_are_passed_over(replay):
    rows = [row(0), row(3), row(0) | {"item_id": "rare_words/0"}, row(99) | {"benchmark": "other"}]
    assert replay(rows, limit=1, subsets=["history"]).responses() == ["2"]


def test_log_probabilities_decide_the_protocol(replay):
    assert replay([row(0)]).protocol() == "generate"
    both = [row(0), scored(0, [-3, -1, -2, -4])]
    assert replay(both).protocol() == "label"
    assert replay(both).predictions()[0]["choice_logprobs"] == [-3, -1, -2, -4]
    assert replay(both, protocol="generate").responses()[0] == "2"
    with pytest.raises(NotApplicableError):
        replay([row(0)], protocol="label").protocol()


def test_a_row_may_name_its_protocol(replay):
    rows = [scored(0, [-1] * 4, protocol="label"), scored(0, "[-2, -2, -2, -2]", protocol="option_text")]
    assert replay(rows, protocol="option_text").predictions()[0]["choice_logprobs"] == [-2] * 4


def test_probabilities_given_as_log_probabilities_are_pointed_out(replay):
    project = replay([scored(0, [0.1, 0.7, 0.1, 0.1])])
    project.predictions()
    assert "take their logarithm" in project.log[-1]


def test_a_misspelt_benchmark_is_pointed_out(replay):
    project = replay([row(0) | {"benchmark": "exan"}])
    assert set(project.responses()) == {None}
    assert "It has 'exan' with 0 shots" in project.log[0]


def test_a_model_may_be_kept_to_some_benchmarks(replay):
    with pytest.raises(NotApplicableError):
        replay([row(0)], {"benchmarks": ["other"]}).project.protocol_of(Cell("saved", "exam", 0))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (row(0), "history/0 is repeated from replies.jsonl, line 1"),
        (row(0, shots=0), "repeated"),
        (row(4), "has no item 'history/4'"),
        (row(0) | {"item_id": "histroy/0"}, "has no item"),
        (row(0) | {"item_id": 1}, "An id is <subset>/<key>"),
        (row(0) | {"item_id": ""}, "'item_id' is empty"),
        ({"item_id": "history/1", "response": "2"}, "'benchmark' is empty"),
        ({"benchmark": "exam", "item_id": "history/1", "reply": "2"}, "has no 'response'"),
        (row(1, shots=-1), "must be a whole number"),
        (row(1, variant="first"), "must be a whole number"),
        (row(1, protocol="genrate"), "Did you mean 'generate'"),
        (row(1, protocol="label"), "needs 'choice_logprobs'"),
        (scored(1, [-1, -2]), "there are 2 log-probabilities, but history/1 has 4 options"),
        (scored(1, [-1, float("nan"), -1, -1]), "finite"),
        (scored(1, "-1 -2"), "must be a list"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(replay, second, message):
    with pytest.raises(KorbenchError, match=r"replies\.jsonl, line 2") as raised:
        replay([row(0), second], limit=2).predictions()
    assert message in str(raised.value)


def test_a_folder_or_glob_is_read_as_one_file(tmp_path):
    write_lines(tmp_path / "out/a.jsonl", [row(0, "a")])
    write_lines(tmp_path / "out/deep/b.jsonl", [row(1, "b")])
    (tmp_path / "out/notes.md").write_text("not a table", encoding="utf-8")
    for path in ("out", "out/**/*.jsonl", str(tmp_path / "out")):
        assert Replay(tmp_path, {"path": path}).responses()[:2] == ["a", "b"]
    write_lines(tmp_path / "out/c.jsonl", [row(0)])
    with pytest.raises(KorbenchError, match=r"c\.jsonl, line 1: .* repeated from a\.jsonl, line 1"):
        Replay(tmp_path, {"path": "out"}).predictions()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        (json.dumps(row(0)) + '\n{"benchmark": ', "line 2: this is not valid JSON"),
        ('{"benchmark": "exam", "item_id": "history/0", "text": "2"}', "no column 'response'"),
    ],
)
def test_an_unusable_file_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "r.jsonl").write_text(content, encoding="utf-8")
    with pytest.raises(KorbenchError, match=message):
        Replay(tmp_path, {"path": "r.jsonl"}).predictions()


def test_the_identity_is_the_content_and_not_the_place(replay, tmp_path):
    first = replay([row(0, "1")]).identity()
    (tmp_path / "replies.jsonl").rename(tmp_path / "moved.jsonl")
    assert Replay(tmp_path, {"path": "moved.jsonl"}).identity() == first
    assert replay([row(0, "2")]).identity() != first
