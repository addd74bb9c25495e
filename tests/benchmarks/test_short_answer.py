"""The type short_answer, from a user's file to its scores."""

import json

import pytest

from korbench_dagster.benchmarks.short_answer import ShortAnswer, ShortAnswerSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Response
from korbench_dagster.project.registry import benchmark_class
from korbench_dagster.scorers.short import accepted_answers
from tests.projects import ProjectFolder


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(tmp_path, name, content, **settings):
    (tmp_path / name).write_text(content, encoding="utf-8")
    benchmark = ShortAnswer("qa", ShortAnswerSettings(type="short_answer", path=name, **settings))
    return benchmark, benchmark.read({name: tmp_path / name})


@pytest.mark.parametrize(
    ("match", "answer", "accepted"),
    [
        ("text", ["서울", " 한양", "서울", ""], ["서울", "한양"]),
        ("text", "['서울', '한양']", ["서울", "한양"]),
        ("text", {"text": ["서울"], "answer_start": [3]}, ["서울"]),
        ("number", "３５", ["３５"]),
        ("number", 0, ["0"]),
        ("number", 12345678901234567890, ["12345678901234567890"]),
        ("number", "3만 원", ["3만 원"]),
        ("number", "9 * 2 = 18\n#### 18", ["18"]),
        ("math", "[0, 1]", ["[0, 1]"]),
        ("math", '["1/2", "x"]', ["1/2", "x"]),
    ],
)
def test_an_answer_or_a_list_of_them(tmp_path, match, answer, accepted):
    _, [item] = read(tmp_path, "qa.jsonl", lines({"question": "?", "answer": answer}), match=match)
    assert accepted_answers(item) == accepted


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "?", "answer": "서울"}, "line 1: the answer '서울' is not a number.*match: text"),
        ({"question": "합계", "answer": 9}, "looks like a total"),
        ({"question": "?", "answer": "#N/A"}, "a spreadsheet's error"),
        ({"question": "?", "answer": []}, "line 1: the answer in 'answer' is empty"),
        ({"question": "?", "answer": None}, "line 1: the answer in 'answer' is empty"),
        ({"question": " ", "answer": 1}, "line 1: the question in 'question' is empty"),
        ({"question": "?", "answer": [[1]]}, "one answer or a list"),
        ({"question": "?", "값": 1}, "columns: "),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(KorbenchError, match=message):
        read(tmp_path, "qa.jsonl", lines(row), match="number")


def test_optional_columns_and_shots(tmp_path):
    content = "번호,지문,질문,정답,분류\na,철수는 셋을 샀다.,몇 개?,3,산수\nb,,1+1은?,2,산수\n"
    benchmark, items = read(tmp_path, "qa.csv", content, match="number", max_tokens=99)
    assert [item.item_id for item in items] == ["산수/a", "산수/b"]
    first, second = benchmark.requests(items, items, 1, "generate")
    assert "지문: 철수는 셋을 샀다.\n문제: 몇 개?" in first.prompt
    assert [(shot.prompt, shot.answer) for shot in first.shots] == [(second.prompt, r"$\boxed{2}$")]
    assert first.max_tokens == 99


@pytest.mark.parametrize("match", ["text", "number", "math"])
@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (Response(text="3 또는 4"), "invalid"),
        (Response(text="<think>정답은 3입니다."), "cut_off"),
        (Response(text="먼저 3", status="cut_off"), "cut_off"),
        (Response(status="refused"), "refused"),
        (Response(status="missing"), "missing"),
    ],
)
def test_an_unanswered_item_scores_nothing_and_says_why(tmp_path, match, response, outcome):
    benchmark, items = read(tmp_path, "qa.csv", "question,answer\n?,3\n", match=match)
    [request] = benchmark.requests(items, items, 0, "generate")
    score = benchmark.score(items[0], request, response, "generate")
    assert (score.outcome, set(score.values.values()), score.answer_text) == (outcome, {0.0}, None)


@pytest.mark.parametrize("kind", ["short_answer", "hrm8k"])
def test_a_template_words_the_question_and_its_shots(tmp_path, kind):
    (tmp_path / "GSM8K.csv").write_text("question,answer\n하나,1\n둘,2\n", encoding="utf-8")
    own = benchmark_class(kind)
    settings = own.settings_type(
        type=kind, path="data", template=r"{question} \boxed{{}}", system_prompt="풀어라"
    )
    benchmark = own("qa", settings)
    items = benchmark.read({"GSM8K.csv": tmp_path / "GSM8K.csv"})
    request = benchmark.opening_requests(items, items, 1, "generate")[0]
    asked = [turn["content"] for turn in request.messages() if turn["role"] != "assistant"]
    assert asked == ["풀어라", r"둘 \boxed{}", r"하나 \boxed{}"]


def test_equal_answers_vote_together(tmp_path):
    project = ProjectFolder(
        tmp_path,
        shots=[0],
        models={"saved": {"backend": "replay", "path": "replies.jsonl"}},
        benchmarks={"qa": {"type": "short_answer", "path": "qa.csv", "match": "math", "repeats": 5}},
    )
    project.write("qa.csv", "question,answer\n가,1/2\n나,7\n")
    halves = ["0.5", "2분의 1", r"\boxed{\frac{2}{4}}", "7", "7"]
    rows = [
        {"benchmark": "qa", "item_id": f"default/{item}", "repeat": repeat, "response": reply}
        for item in range(2)
        for repeat, reply in enumerate(halves)
    ]
    project.write("replies.jsonl", lines(*rows))
    project.run()
    found = project.sql(
        "SELECT item_id, value FROM scores WHERE metric = 'accuracy' AND repeat = 1 ORDER BY 1"
    )
    assert [row["value"] for row in found] == [1, 0]
    assert project.value("SELECT mode(answer_text) FROM scores WHERE item_id = 'default/0'") == "0.5"
    assert project.value("SELECT count(DISTINCT answer_text) FROM scores WHERE item_id = 'default/1'") == 2
