import json
from collections import Counter
from dataclasses import replace

import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.drafts.knowledge import KnowledgeQuestions
from tests.drafts.builders import PASSAGE, configured, findings, items_of
from tests.office_files import FORMS, delimited, write

FIRST, SECOND, THIRD = (f"{sentence}다." for sentence in PASSAGE.removesuffix("다.").split("다. "))
QUESTION = {"question": "훈민정음을 만든 임금은?", "answer": "세종", "wrong": ["태조", "정조", "고종"]}
REPLY = {"questions": [{**QUESTION, "evidence": [FIRST]}]}


def draft_of(tmp_path, **settings):
    write(tmp_path, "hangul.txt", PASSAGE)
    return configured(KnowledgeQuestions, tmp_path, path="hangul.txt", **{"model": "m", **settings})


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"evidence": '"세종은 1443년에\n훈민정음을 만들었다"'}, None),
        ({"evidence": "세종은 1446년에 훈민정음을 만들었다."}, "flag: The evidence is not in the passage"),
        ({"evidence": "세종"}, "flag: The evidence is too short"),
        ({"evidence": ""}, "flag: The evidence is missing"),
        ({"wrong_2": "태 조"}, "flag: The option '태 조' is repeated"),
        ({"wrong_2": "세종"}, "unusable: The answer '세종' is repeated"),
        ({"wrong_2": ""}, "flag: It has 2 wrong options"),
        ({"wrong_3": "위의 보기 모두"}, "flag: The option '위의 보기 모두' depends on the order"),
        ({"question": "윗글에서 훈민정음을 만든 임금은?"}, "flag: It refers to the passage"),
        ({"question": "세종 때 훈민정음을 만든 임금은?"}, "flag: The question holds its own answer"),
        ({"question": "Who made the alphabet?"}, "flag: The question is not in the language"),
        ({"answer": "세종 (정답)"}, "flag: An option is marked as right"),
        (
            {"answer": "B. 세종", "wrong_1": "A. 태조", "wrong_2": "C. 정조", "wrong_3": "D. 고종"},
            "flag: The options start",
        ),
        ({"answer": "A. 스미스", "wrong_1": "J. 밀", "wrong_2": "D. 흄", "wrong_3": "J. 로크"}, None),
        (
            {
                "question": "누구? ① 세종 ② 태조",
                "answer": "1",
                "wrong_1": "2",
                "wrong_2": "3",
                "wrong_3": "4",
            },
            "flag: The options are only",
        ),
        ({"question": "..."}, "unusable: There is no question"),
        ({"answer": ""}, "unusable: There is no answer"),
    ],
)
def test_each_flaw_is_found_alone(tmp_path, edit, expected):
    draft = draft_of(tmp_path)
    found = findings(draft, *items_of(draft, REPLY), **edit)
    assert [text[: len(expected)] for text in found] == [expected] if expected else not found


def test_two_facts_need_two_pieces_of_evidence(tmp_path):
    draft = draft_of(tmp_path, facts=[1, 2], show_passage=True)
    one, two = items_of(draft, {"questions": [{**QUESTION, "evidence": [SECOND, THIRD]}]})
    assert findings(draft, one) == findings(draft, two) == []
    assert "rests on one fact" in findings(draft, two, evidence_2=SECOND)[0]
    assert "evidence_2 is missing" in findings(draft, two, evidence_2="")[0]
    rows = draft.rows([one, two])
    assert [(row["type"], row["passage"]) for row in rows] == [
        ("knowledge", PASSAGE),
        ("two step reasoning", PASSAGE),
    ]
    assert len({draft.requests(item.source)[0].prompt for item in (one, two)}) == 2


@pytest.mark.parametrize(
    "entry", [{}, {"question": ["가", "나"], "answer": {}, "wrong": None}, {**QUESTION, "wrong": [[1]]}]
)
def test_a_misshapen_draft_is_unusable(tmp_path, entry):
    draft = draft_of(tmp_path)
    assert findings(draft, *items_of(draft, {"questions": [entry]}))[0].startswith("unusable")


def test_a_reply_may_list_the_answer_among_its_options(tmp_path):
    draft, entry = draft_of(tmp_path), {"question": QUESTION["question"], "evidence": FIRST}
    listed = entry | {"choices": ["태조", "세종", "정조", "고종"], "answer": "세종"}
    assert items_of(draft, listed) == items_of(draft, REPLY)
    (ambiguous,) = items_of(draft, entry | {"choices": [2, 4, 6, 8], "answer": 2})
    assert findings(draft, ambiguous)[0].startswith("unusable")


def test_a_reply_may_end_by_quoting_the_form(tmp_path):
    draft = draft_of(tmp_path)
    (source,) = draft.sources()
    reply = f"{json.dumps(REPLY)}\nAs you asked:\n{draft.requests(source)[0].prompt}"
    assert draft.drafted(source, [reply]) == [items_of(draft, REPLY)[0].fields]


def test_an_option_in_its_own_column_is_never_split(tmp_path):
    rows = [["passage", "question", "answer", "wrong_1", "wrong_2"], ["글", "구간은?", "가", "[0, 1]", "나"]]
    write(tmp_path, "a.csv", delimited(rows))
    (item,) = items_of(configured(KnowledgeQuestions, tmp_path, path="a.csv"))
    assert (item.fields["wrong_1"], item.fields["wrong_2"]) == ("[0, 1]", "나")


def test_near_duplicates_are_flagged_and_a_shared_wording_is_not(tmp_path):
    draft = draft_of(tmp_path, questions_each=7)
    questions = [
        QUESTION,
        {**QUESTION, "question": "훈민정음을 만든 임금은 누구인가?", "answer": "세종대왕"},
        {**QUESTION, "question": "훈민정음을 금한 임금은?", "answer": "연산군"},
        {**QUESTION, "question": "측우기는 어느 임금 때 나왔는가?"},
        *({**QUESTION, "question": "다음 중 임금은?", "answer": own} for own in ("세조", "영조", "세조")),
    ]
    found = draft.check_together(items_of(draft, {"questions": questions}))
    assert [(key, finding.effect, finding.reason.split(":")[0]) for key, finding in found] == [
        ("hangul-1", "flag", "It nearly repeats hangul-0"),
        ("hangul-6", "flag", "It nearly repeats hangul-4"),
    ]


def test_gold_positions_are_balanced_and_stay_put(tmp_path):
    draft = draft_of(tmp_path)
    (item,) = items_of(draft, REPLY)
    items = [replace(item, item_id=f"q{number}") for number in range(201)]

    def golds(items):
        rows = draft.rows(items)
        assert all(row["choices"][row["answer"] - 1] == "세종" for row in rows)
        return {row["id"]: row["answer"] for row in rows}

    before = golds(items)
    assert sorted(Counter(before.values()).values()) == [50, 50, 50, 51]
    assert golds([*items[:0:-1], replace(items[0], fields={**item.fields, "question": "누구?"})]) == before
    for gone in range(0, 201, 20):
        after = golds(items[:gone] + items[gone + 1 :])
        assert len(after.items() - before.items()) < 4


def test_peoples_questions_read_the_same_in_each_layout_and_form(tmp_path):
    rows = [
        ["지문", "문제", "보기1", "보기2", "보기3", "보기4", "정답", "근거", "출제자"],
        [PASSAGE, QUESTION["question"], "태조", "세종", "정조", "고종", "②", FIRST, "김"],
    ]
    apart = [
        ["passage", "question", "answer", "오답1", "오답2", "오답3", "evidence", "author"],
        [PASSAGE, QUESTION["question"], "세종", *QUESTION["wrong"], FIRST, "김"],
    ]
    write(tmp_path, "apart.csv", delimited(apart))
    draft = configured(KnowledgeQuestions, tmp_path, path="apart.csv", model="m")
    (expected,) = items_of(draft)
    assert expected.fields == items_of(draft_of(tmp_path), REPLY)[0].fields
    assert (expected.source.author, draft.requests(expected.source)) == ("김", ())
    for name, form in FORMS.items():
        write(tmp_path, name, form(rows))
        assert items_of(configured(KnowledgeQuestions, tmp_path, path=name)) == [expected], name


def test_without_a_model_a_passage_gets_blank_rows(tmp_path):
    draft = draft_of(tmp_path, model=None, questions_each=2)
    assert [findings(draft, item) for item in items_of(draft)] == [
        ["unusable: There is no question. Write one."]
    ] * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.hwp", "x", "not in a known format"),
        ("a.txt", " \n", "is empty"),
        ("a.csv", "id,passage\n1,가\n1,나\n", "line 3: '1' is already the name"),
        ("a.csv", "id,passage\n1,\n", "line 2: the text is empty"),
        ("a.csv", "passage,question,answer\n가,나?,다\n", "no option columns.*wrong_1"),
        ("a.csv", "passage,question,A,B,answer\n가,나?,다,라,E\n", "line 2: the answer 'E'"),
    ],
)
def test_bad_sources_are_refused(tmp_path, name, content, message):
    write(tmp_path, f"in/{name}", content)
    with pytest.raises(KorbenchError, match=message):
        configured(KnowledgeQuestions, tmp_path, path="in").sources()
