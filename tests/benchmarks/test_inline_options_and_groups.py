"""Options inside the question, and `group_by`, on model-written rows."""

import json

import pytest

from korbench_dagster.benchmarks.multiple_choice import MultipleChoice
from korbench_dagster.benchmarks.multiple_choice.columns import Columns
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.curation import read_items
from korbench_dagster.project.registry import benchmark_class
from tests.office_files import configure, delimited, load, write


def item_of(tmp_path, question):
    rows = [["문제", "정답"], ["앞? ① 가 ② 나", "1"], [question, "②"]]
    return load(MultipleChoice, write(tmp_path, "exam.csv", delimited(rows)))[1][1]


@pytest.mark.parametrize(
    "options",
    [
        "\nA. 봄\nB. 뜰\nC. 길",
        "\r\n\r\nA: 봄\r\nB: 뜰\r\nC: 길\r\n",
        " ① 봄 ② 뜰 ③ 길",
        "①봄②뜰③길",
        "\n① 봄   ② 뜰\n③ 길",
        "\n1) 봄\n2) 뜰\n3) 길\n정답:",
        " (a) 봄 (b) 뜰 (c) 길",
        " 1. 봄 2. 뜰 3. 길",
        "\n1.봄\n2.뜰\n3.길",
        "\n### 선택지:\n(A) 봄\n(B) 뜰\n(C) 길\n\n### 정답:",
        "\n가. 봄\n나. 뜰\n다. 길",
        "\nA. 봄   B. 뜰\nC. 길",
    ],
)
def test_forms(tmp_path, options):
    item = item_of(tmp_path, f"어디?{options}")
    assert (item.question, item.choices, item.gold) == ("어디?", ("봄", "뜰", "길"), 1)


@pytest.mark.parametrize(
    ("question", "listed", "choices"),
    [
        ("옳은 것은?\nㄱ. 봄\nㄴ. 뜰", "\n① ㄱ ② ㄱ, ㄴ", ("ㄱ", "ㄱ, ㄴ")),
        ("순서는?\n1. 봄\n2. 뜰\n3. 길", "\n1. 앞\n2. 뒤", ("앞", "뒤")),
        ("짝은?", "\n① (A) 봄 (B) 뜰\n② (A) 길 (B) 산", ("(A) 봄 (B) 뜰", "(A) 길 (B) 산")),
        ("대화는?", "\nA: A: 응 B: 왜\nB: A: 뭐 B: 흠", ("A: 응 B: 왜", "A: 뭐 B: 흠")),
        ("값은?", "\n1. 1.5\n2. 2.5", ("1.5", "2.5")),
        ("날은?", "\n1. 1919. 3. 1.\n2. 1945. 8. 15.", ("1919. 3. 1.", "1945. 8. 15.")),
        ("시는?", "\nA. 봄\n뜰\nB. 길\n산", ("봄\n뜰", "길\n산")),
        ("①봄 ②뜰 중에는?", "\nA. ①\nB. ②", ("①", "②")),
    ],
)
def test_other_marks_stay_in_the_text(tmp_path, question, listed, choices):
    item = item_of(tmp_path, question + listed)
    assert (item.question, item.choices) == (question, choices)


def test_what_follows_the_options_stays_in_the_question(tmp_path):
    item = item_of(tmp_path, "어디?\nA. 봄\nB. 뜰\n\n하나만 고르시오.")
    assert (item.question, item.choices) == ("어디?\n\n하나만 고르시오.", ("봄", "뜰"))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("어디?", "lists no options"),
        ("어디?\nㄱ. 가\nㄴ. 나\n① 봄 ② 뜰 ④ 길", "①, ②, ④, which is no series"),
        ("어디?\nA. 봄\nB.\nC. 길", "option 2 is empty"),
        ("나는 ①봄에 ②뜰로 간다에서 틀린 것은?", "middle of the question"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, question, message):
    with pytest.raises(KorbenchError, match=f"line 3: .*{message}"):
        item_of(tmp_path, question)


def test_a_column_called_options_can_be_the_passage(tmp_path):
    path = write(tmp_path, "exam.csv", delimited([["문제", "보기", "정답"], ["뭐? ① 봄 ② 뜰", "글", "뜰"]]))
    (item,) = load(MultipleChoice, path, columns=Columns(choices=False, passage="보기"))[1]
    assert (item.passage, item.choices, item.gold) == ("글", ("봄", "뜰"), 1)


ROWS = {
    "multiple_choice": {"문제": "뭐?", "A": "봄", "B": "뜰", "정답": "A"},
    "short_answer": {"문제": "뭐?", "정답": "봄"},
    "judged": {"질문": "뭐?"},
    "kmmlu": {"question": "뭐?", "answer": 1, **dict(zip("ABCD", "봄뜰길산", strict=True))},
    "instructions": {"prompt": "써라", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
    "vocabulary": {"뜻": "풀이"},
    "opinions": {"Question": "좋은가?", "Answer": [0.2] * 5}
    | dict(zip("ABCDE", ["매우 반대", "반대", "보통", "찬성", "매우 찬성"], strict=True)),
}


def grouped(tmp_path, kind, column):
    levels = ["Hard", " hard ", None, 3.0, 3]
    rows = [
        ROWS[kind] | {"단어": "봄뜰길산강"[n], "뜻": f"뜻 {n}", "난이도": level}
        for n, level in enumerate(levels)
    ]
    path = write(tmp_path, "rows.json", json.dumps(rows).encode())
    benchmark = configure(benchmark_class(kind), path=str(path), group_by=(column,))
    return [item.groups.get(column) for item in read_items(benchmark, {path.name: path}).scored]


@pytest.mark.parametrize("kind", ROWS)
def test_group_by(tmp_path, kind):
    assert grouped(tmp_path, kind, "난이도") == ["Hard", "Hard", None, "3", "3"]
    with pytest.raises(KorbenchError, match="column '난도'"):
        grouped(tmp_path, kind, "난도")
