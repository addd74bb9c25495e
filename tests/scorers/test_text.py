"""Model-written replies to short-answer questions."""

import unicodedata

import pytest

from korbench_dagster.scorers.text import grade_text

RIGHT = {
    "세종대왕": [
        "세종 대왕",
        "세종대왕입니다.",
        "정답은 세종대왕입니다.",
        "**세종대왕**",
        "답: 세종대왕",
        "세종대왕이요",
        "세종대왕이에요!",
        "한글을 만든 사람은 세종대왕입니다.",
        "세종대왕(이도)입니다.",
        "세종대왕이 한글을 만들었습니다.",
        "바로 세종대왕이죠.",
        "조선의 네 번째 왕인 세종대왕입니다.",
        "세종대왕입니다. 그는 1443년에 한글을 만들었습니다.",
        r"\boxed{\text{세종대왕}}",
        "정답은 태종입니다. 다시 생각해 보니 정답은 세종대왕입니다.",
        "태종이 아니라 세종대왕입니다.",
        "네, 세종대왕입니다.",
        "<think>태종인가?</think>세종대왕",
        '{"answer": "세종대왕"}',
        "한글은 1443년에 나왔습니다. 따라서 세종대왕입니다.",
        "세종대왕이 정답입니다.",
        "정답은 '세종대왕'이며, 그는 조선의 왕입니다.",
        unicodedata.normalize("NFD", "세종대왕"),
        "태종입니다. 아니, 세종대왕입니다.",
        "세종대왕께서",
        "## 정답\n세종대왕",
    ],
    "서울": [
        "서울은",
        "서울이다",
        "서울에서",
        "서울이",
        "서울요",
        "서 울",
        "수도는 서울입니다",
        "서울이라고 합니다.",
        "서울 입니다",
    ],
    "광합성": ["이 과정을 광합성이라고 합니다.", "1. 광합성", "호흡은 아닙니다. 광합성입니다."],
    "事必歸正": ["사필귀정(事必歸正)입니다."],
    "사과": ["사과예요", "사과를", "사과다", "사과입니다"],
    "고양이": ["고양이입니다", "고양이다", "고양이가"],
    "제주도": ["제주도입니다", "제주도요"],
    "먹다": ["먹습니다", "먹어요", "먹는다"],
    "아름답다": ["아름다워요", "아름답습니다"],
    "훈민정음 해례본": ["훈민정음해례본", "《훈민정음 해례본》입니다.", "훈민정음의 해례본"],
    "1443년": ["1443년입니다", "1443년에", "1443 년"],
    "DNA": ["dna", "DNA입니다.", "ＤＮＡ", "The answer is DNA.", "It is DNA."],
    "3·1 운동": ["3·1운동입니다"],
    "바람과 함께 사라지다": ["정답은 바람과 함께 사라지다입니다."],
    "죽느냐 또는 사느냐": ["죽느냐 또는 사느냐"],
    "는": ["는", "정답: 는"],
    "St. Louis": ["St. Louis", "st louis", "정답은 St. Louis입니다."],
    "이순신(李舜臣)": ["이순신"],
    "서울입니다": ["서울"],
}
WRONG = {
    "세종대왕": [
        "태종",
        "세종",
        "태종이 세종대왕의 한글을 만들었습니다.",
        "세종대왕의 아들입니다.",
        "세종대왕이 아니라 태종입니다.",
        "정답은 세종대왕입니다. 아니, 정답은 태종입니다.",
        "태종, 세종대왕, 세조",
        "태종과 세종대왕입니다.",
    ],
    "서울": ["서울대학교", "서울역입니다", "남서울", "부산입니다. 서울은 수도입니다."],
    "고양": ["고양이"],
    "고양이": ["고양"],
    "경기": ["경기도"],
    "경기도": ["경기"],
    "사": ["사과"],
    "독도": ["독"],
    "C": ["C++"],
    "C++": ["C", "C입니다"],
    "3.14": ["314"],
    "5": ["-5", "15", "-5입니다"],
    "는": ["은", "를"],
    "먹다": ["막다", "안 먹다"],
    "1443년": ["1446년"],
    "아메리카": ["남 아메리카"],
    "김정은": ["김정", "김정이"],
}
NO_ANSWER = [
    "",
    "  ",
    "서울 또는 부산",
    "서울이나 부산입니다.",
    "서울 아니면 부산",
    "서울이 아닙니다.",
    "모르겠습니다.",
    "<think>서울",
    "서울(또는 부산)",
    "서울입니다. 부산일 수도 있습니다.",
    r"\boxed{부산} 또는 \boxed{서울}",
    "정답은 서울 혹은 부산입니다.",
]
QUESTION = "한글을 만든 사람은 누구입니까?"


def pairs(cases):
    return [(gold, reply) for gold, replies in cases.items() for reply in replies]


@pytest.mark.parametrize(("gold", "reply"), pairs(RIGHT))
def test_right(gold, reply):
    assert grade_text(reply, [gold], QUESTION) == (True, 1.0, gold)


@pytest.mark.parametrize(("gold", "reply"), pairs(WRONG))
def test_wrong(gold, reply):
    verdict = grade_text(reply, [gold], QUESTION)
    assert not verdict.is_right
    assert verdict.answer


@pytest.mark.parametrize("reply", NO_ANSWER)
def test_no_answer(reply):
    assert grade_text(reply, ["서울"]) == (False, 0.0, None)


def test_aliases_are_one_answer():
    replies = ["한양입니다", "서울", "서울 또는 한양", "서울(한양)"]
    assert {grade_text(reply, ["서울", "한양"]) for reply in replies} == {(True, 1.0, "서울")}


def test_wrong_answers_that_agree_are_spelt_alike():
    replies = ["부산 광역시", "부산광역시입니다.", "정답은 **부산광역시**예요."]
    assert {grade_text(reply, ["서울"]).answer for reply in replies} == {"부산광역시"}


def test_f1_counts_shared_characters_against_the_nearest_alias():
    assert grade_text("세종입니다.", ["이도", "세종대왕"]).f1 == pytest.approx(2 * 2 / (2 + 4))


def test_an_unfinished_answer_is_none():
    assert grade_text("정답은 서울", ["서울"], cut_off=True).answer is None
    assert grade_text("서울입니다. 서울은 한강", ["서울"], cut_off=True).is_right
