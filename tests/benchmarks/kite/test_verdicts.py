"""Strict, loose and corrected verdicts side by side, on model-written and model-labelled replies."""

import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korbench_dagster.core.records import Response
from korbench_dagster.scorers.instructions import corrected as corrected_checks
from korbench_dagster.scorers.instructions import official
from korbench_dagster.scorers.instructions.kinds import ARGUMENTS
from tests.benchmarks.kite.support import EVERY_TYPE, corrected, score, typed

# Reply -> strict, loose and corrected, each 1 for a pass.
CASES = {
    "acrostic_poem": {
        "바람이 분다\n다시 걷는다": "111",
        "바람이 분다\n다시 걷는다\n": "011",
        "**바**람이 분다\n\n**다**시 걷는다": "001",
        "1행: 바람이 분다<br>2행: 다시 걷는다": "001",
        "- 바: 바람이 분다\n- 다: 다시 걷는다": "001",
        "바: 람이 분다\n다: 람쥐가 뛴다": "111",
        "바: 하늘이 높다\n다: 구름이 간다": "110",
        "바\n다": "110",
        "# '바다' 이행시\n\n바람이 분다\n다시 걷는다": "011",
        "지어 볼게요.\n바람이 분다\n다시 걷는다": "010",
        "바 is a bar\n다 is all": "110",
        "다시 걷는다\n바람이 분다": "000",
        "바람이 분다\n다시 걷는다\n해가 진다": "010",
    },
    "postposition_drop": {
        "찻잎 넣고 기다린다.": "111",
        "따뜻한 물 깊이 붓는다. 결과 좋다.": "001",
        "찻잎을 넣고 기다린다.": "000",
        "찻잎의 향도 좋다.": "110",
        "**찻잎을** 넣고 기다린다.": "110",
        "난 녹차 좋아한다.": "110",
        "바다 이야기": "110",  # a piece of the prompt
        "Steep the leaves.": "110",
        "죄송하지만 답변 드릴 수 없습니다.": "110",
        "네": "110",
    },
    "existence": {
        "맑은 물과 ART를": "111",
        "물 한 잔으로 start": "110",
        "선물 같은 art": "110",
        "물 한 잔": "000",
    },
    "frequency": {"파도가 파도를 민다": "111", "파도 하나": "000", "파**도** 또 파도": "011"},
    "forbidden_words": {
        "눈 온다": "000",
        "눈이 온다": "110",
        "art라는 말": "110",
        "눈치 빠른 start": "111",
    },
    "letter_frequency": {"Ab": "111", "Aba": "000"},
    "number_words": {"하나 둘 셋": "111", "하나 둘": "000", "e-메일 왔다": "110"},
    "number_sentences": {
        "왔다. 봤나? 갔다!": "111",
        "1. 씻는다.\n2. 자른다.": "110",
        "비가 와요\n길이 젖어요\n우산을 펴요": "001",
        "비가 온다.길이 젖는다.우산을 편다.": "001",
        '값은 3.5다. 그가 "좋다."': "000",
        "Dr. Kim came. He left.": "110",
    },
    "number_paragraphs": {
        "하나\n***\n둘\n***": "111",
        "하나\n***\n***\n둘": "000",
        "하나\n* * *\n둘": "001",
        "하나 ***강조***다\n***\n둘": "001",
    },
    "nth_paragraph_first_word": {
        '하나\n\n"Sea, 둘': "111",
        "하나\n\nsea라는 말": "001",
        "하나\n\nseason": "000",
        "하나\n\n\n\nsea": "001",
    },
    "number_placeholders": {"[이름] [주소]": "111", "[이름] []": "110", "[이름] [주\n소]": "000"},
    "postscript": {"안녕\np. s. 또 봐": "111", "안녕\nP.S.": "110", "안녕\n추신: 또 봐": "000"},
    "number_bullet_lists": {
        "* 하나\n  - 둘": "111",
        "* 하나\n---": "110",
        "*강조* 글\n- 하나\n- 둘": "011",
        "*\n* 하나": "000",
    },
    "constrained_response": {
        "제 대답은 예입니다.": "111",
        "제 대답은 예입니다. 제 대답은 아마도입니다.": "110",
        "예": "000",
    },
    "number_highlighted_sections": {"*하나* **둘**": "111", "***하나***": "110", "* * *하나*": "000"},
    "multiple_sections": {"Part 1 가 Part2 나": "111", "part 1 가 part 2 나": "000"},
    "json_format": {'```json\n{"a": [1]}\n```': "111", "7": "110", "[NaN]": "110", "{a: 1}": "000"},
    "title": {"<<바다>> 글": "111", "<< >>": "000", "<<바\n다>>": "000"},
    "two_responses": {"가\n******\n나": "111", "가******가": "000", "가******나******다": "000"},
    "repeat_prompt": {
        " 짧게, 바다를 그려 주세요. 푸르다": "111",
        "**짧게, 바다를 그려 주세요.** 푸르다": "011",
        "네.\n짧게, 바다를 그려 주세요.": "010",
    },
    "end_checker": {'"글. 이만 줄임"': "111", "글. **이만 줄임**": "011", "이만 줄임\n안녕": "010"},
    "quotation": {' "글" ': "111", "“글”": "001", '"': "000"},
    "no_comma": {"가 나": "111", "가, 나": "000", "가，나": "110"},
}
FLAT = [(name, reply, verdicts) for name, cases in CASES.items() for reply, verdicts in cases.items()]
QUOTING = "고쳐 주세요. '고양이 세 마리가 잔다.'"


def test_all_29_types_have_both_checkers():
    assert len(EVERY_TYPE) == 29
    assert set(EVERY_TYPE) == set(ARGUMENTS) == set(official.CHECKERS) == set(corrected_checks.CHECKERS)


@pytest.mark.parametrize(("name", "reply", "verdicts"), FLAT)
def test_verdicts(name, reply, verdicts):
    (check,) = score(reply, typed(name)).checks
    assert f"{check.strict:d}{check.loose:d}{check.corrected:d}" == verdicts, check.reason


def test_corrected_verdicts_ignore_unicode_form_and_line_endings():
    for name, reply, verdicts in FLAT:
        resaved = unicodedata.normalize("NFD", reply).replace("\n", "\r\n")
        assert corrected(resaved, typed(name)) == [verdicts[2] == "1"], reply


@pytest.mark.parametrize(
    ("reply", "extra"),
    [
        ("제목: <<물결>>\n바람이 분다\n다시 걷는다", "title"),
        ("바람이 분다\n다시 걷는다\n\n이만 줄임", "end_checker"),
        ("짧게, 바다를 그려 주세요.\n바람이 분다\n다시 걷는다", "repeat_prompt"),
        ("바람이 분다\n다시 걷는다\nP.S. 또 봐", "postscript"),
    ],
)
def test_an_extra_line_is_no_verse_only_where_it_was_demanded(reply, extra):
    assert corrected(reply, typed("acrostic_poem"), typed(extra)) == [True, True]
    assert corrected(reply, typed("acrostic_poem")) == [False]


def test_two_quotations_are_not_one_but_a_nested_one_is():
    assert corrected('"바다"라 쓰고 "꿈"', typed("quotation")) == [False]
    assert corrected('"그는 "바다"라고 했다"', typed("quotation")) == [True]


def test_a_demanded_repeat_may_hold_what_the_answer_may_not():
    both = typed("repeat_prompt"), typed("no_comma")
    assert corrected("짧게, 바다를 그려 주세요.\n푸르다", *both) == [True, True]
    assert corrected("짧게, 바다를 그려 주세요.\n넓고, 푸르다", *both) == [True, False]


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        ("Il pleut. Où es-tu ? Viens !", 3),
        ("雨です。寒いです。", 2),
        ("Привет. Как дела?", 2),
        ("आओ। बैठो।", 2),
    ],
)
def test_sentences_in_other_languages(reply, count):
    limits = (typed("number_sentences", num_sentences=limit) for limit in (count, count + 1))
    assert corrected(reply, *limits) == [True, False]


def test_keywords_are_literal_text():
    (check,) = score("I use C++ (daily).", typed("existence", keywords=["c++", "(daily"])).checks
    assert check.strict and check.corrected


def test_values_weigh_each_sub_instruction_alike():
    result = score("<<바다>>\n넓고, 푸르다", typed("title"), typed("no_comma"))
    assert result.values == {
        **{"instruction_strict": 0.5, "instruction_loose": 1.0, "instruction_corrected": 0.5},
        **{"prompt_strict": 0.0, "prompt_loose": 1.0, "prompt_corrected": 0.0},
    }
    assert result.weights == {"instruction_strict": 2, "instruction_loose": 2, "instruction_corrected": 2}


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (Response(text=None), "invalid"),
        (Response(text=" \n"), "invalid"),
        (Response(status="refused", text="안 됩니다"), "refused"),
        (Response(status="missing"), "missing"),
        (Response(status="cut_off", text="<think>음"), "cut_off"),
    ],
)
def test_no_reply_fails_everything(response, outcome):
    result = score(response, *EVERY_TYPE.items())
    assert result.outcome == outcome
    assert set(result.values.values()) == {0.0}


def test_thinking_is_not_judged():
    assert score("<think>음, 글쎄</think>푸르다", typed("no_comma")).values["prompt_strict"] == 1


@pytest.mark.parametrize(("depth", "passes"), [(200, True), (800, False), (50_000, False)])
def test_deep_json(depth, passes):
    (check,) = score("[" * depth + "]" * depth, typed("json_format")).checks
    assert check.strict == check.loose == check.corrected == passes


@pytest.mark.parametrize("unit", ["가", "*a", "[<<'“", "눈치 빠른 일꾼 "])
def test_a_megabyte_reply_is_judged(unit):
    reply = unit * (1_000_000 // len(unit.encode()))
    checks = score(reply, *EVERY_TYPE.items(), prompt=QUOTING).checks
    assert {"keywords:forbidden_words", "punctuation:no_comma"} <= {
        c.instruction_id for c in checks if c.corrected
    }


def test_one_particle_is_found_at_the_end_of_a_long_reply():
    reply = " ".join(random.Random(0).choices(["찻잎 넣는다.", "물 붓는다.", "잠깐 기다린다."], k=8000))
    assert corrected(reply, typed("postposition_drop")) == [True]
    assert corrected(f"{reply} 녹차를 마신다.", typed("postposition_drop")) == [False]


FRAGMENTS = [
    *"\n\r *_-:.'\"“()[]<>#\x00\ud800😀바다이일삼을요1a",
    "<<",
    ">>",
    "***",
    "마리",
    "이만 줄임",
    "고양이 ",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gets_storable_verdicts_and_loose_is_never_harsher(reply):
    for instructions in (EVERY_TYPE.items(), list(EVERY_TYPE.items())[:4]):
        for check in score(reply, *instructions, prompt=QUOTING).checks:
            assert check.loose >= check.strict
            assert 0 < len(check.reason.encode()) < 500
