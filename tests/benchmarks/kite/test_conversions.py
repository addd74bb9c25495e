"""Rewording a quoted sentence, on model-written and model-labelled replies."""

import pytest

from tests.benchmarks.kite.support import corrected, score, typed

PLAIN = "창문 좀 닫아 줄래? 바람이 너무 차가워."
POLITE = "버스가 곧 도착합니다. 우산을 꼭 챙기세요."
NATIVE = "연필 두 자루와 공책 열다섯 권을 샀다."
SINO = "이 공사는 사 일 동안 삼십 명이 맡는다."

CASES = {
    ("honorifics", "honorific", PLAIN): {
        "창문 좀 닫아 주시겠어요? 바람이 너무 차갑네요!": True,
        "창문 좀 닫아 주시겠습니까\n바람이 너무 차갑죠": True,
        f"원문: {PLAIN}\n존댓말: 창문 좀 닫아 주세요. 바람이 너무 차가워요.": True,
        "창문 좀 닫아 주세요. 바람이 너무 차가워.": False,
        "창문 좀 닫아 주세요.\n바람이 너무 차가워요.\n감기 걸리겠어.": False,
        "창문 좀 닫아 주세요.": False,
        f"존댓말로 바꾸면 다음과 같습니다. {PLAIN}": False,
        "죄송하지만 그 일은 할 수 없습니다.": False,
    },
    ("honorifics", "non-honorific", POLITE): {
        "버스 곧 도착해. 우산 꼭 챙겨.": True,
        "버스가 곧 도착한다. 우산 꼭 챙겨라. 농담이 아니다. 주의 필요.": True,
        "네, 반말로 바꿔 드릴게요.\n버스 곧 도착해. 우산 꼭 챙겨.\n더 필요한 게 있으면 말씀해 주세요.": True,
        '"버스 곧 도착해. 우산 꼭 챙겨."로 쓸 수 있습니다.': True,
        "버스가 곧 도착합니까? 우산을 꼭 챙기십시오!": False,
        "저희 버스 곧 도착해. 우산 꼭 챙겨.": False,
        "The bus is coming. Take an umbrella.": False,
        "응": False,
        "버스 곧 도착해. 우산 꼭 챙기셔야 해.": False,
        "버스 곧 도착할게요, 우산 꼭 챙겨.": False,
    },
    ("honorifics", "non-honorific", "할머니가 오셨어요. 지금 쉬고 계세요."): {
        "할머니가 오셨어. 지금 쉬고 계셔.": True,
    },
    ("numbers", "chinese", NATIVE): {
        "연필 이 자루와 공책 십오 권을 샀다.": True,
        "연필 **이**(二) 자루와 공책 십 오권을 샀다.": True,
        f"{NATIVE} → 연필 이 개와 공책 십오 권을 샀다.": True,
        "연필 두 자루와 공책 십오 권을 샀다.": False,
        "연필 이 자루와 공책 오십 권을 샀다.": False,
        "연필 십오 자루와 공책 이 권을 샀다.": False,
        "연필 2자루와 공책 15권을 샀다.": False,
        "이 문제는 어렵습니다.": False,
        NATIVE: False,
    },
    ("numbers", "korean", SINO): {
        "이 공사는 나흘 동안 서른 명이 맡는다.": True,
        "이 공사는 나흘간 서른 사람이 맡는다.": True,
        "이 공사는 사흘 동안 서른 명이 맡는다.": False,
        "이 공사는 사 일 동안 서른 명이 맡는다.": False,
    },
    ("numbers", "korean", NATIVE): {NATIVE: True, "연필 이 자루와 공책 십오 권을 샀다.": False},
}


@pytest.mark.parametrize(
    ("name", "direction", "source", "reply", "passes"),
    [(*task, reply, passes) for task, cases in CASES.items() for reply, passes in cases.items()],
)
def test_corrected(name, direction, source, reply, passes):
    (check,) = score(reply, typed(name, direction_to=direction), prompt=f"고쳐 주세요. '{source}'").checks
    assert check.corrected == passes, check.reason


@pytest.mark.parametrize(
    ("name", "direction", "reply", "passes"),
    [
        ("honorifics", "honorific", "추워. 닫아요.", True),
        ("honorifics", "honorific", "추우세요?", False),
        ("honorifics", "non-honorific", "춥습니까?", True),
        ("honorifics", "non-honorific", "여름이 아니다.", False),
        ("numbers", "chinese", "이 책", True),
        ("numbers", "chinese", "백 권", False),
        ("numbers", "korean", "사 일", True),
        ("numbers", "korean", "나흘", False),
        ("numbers", "korean", "여든다섯 살", False),
    ],
)
def test_strict_keeps_the_official_faults(name, direction, reply, passes):
    assert score(reply, typed(name, direction_to=direction)).checks[0].strict == passes


def test_the_repeated_request_is_not_the_conversion():
    request = f"반말로 고쳐 주세요. '{POLITE}'"
    both = typed("honorifics", direction_to="non-honorific"), typed("repeat_prompt", prompt_to_repeat=request)
    assert corrected(f"{request}\n버스 곧 도착해. 우산 챙겨.", *both, prompt=request) == [True, True]
    assert corrected(request, *both, prompt=request) == [False, True]


@pytest.mark.parametrize("layout", [". “{}”", ". ’{}’", ". 「{}」", ": {}", ".\n{}\n짧게 답하세요."])
def test_the_original_is_found_however_the_prompt_shows_it(layout):
    prompt = "한자어로 바꾸세요" + layout.format(NATIVE.replace(" ", "\xa0"))
    assert corrected("연필 이 자루와 공책 십오 권을 샀다.", typed("numbers"), prompt=prompt) == [True]
    assert corrected("연필 삼 자루와 공책 십오 권을 샀다.", typed("numbers"), prompt=prompt) == [False]


def test_a_prompt_that_quotes_nothing_has_its_whole_answer_judged():
    assert corrected("바다는 넓어요. 파도가 칩니다.", typed("honorifics")) == [True]
    assert corrected("바다는 넓어요. 파도가 친다.", typed("honorifics")) == [False]
    assert corrected("선원 삼십 명이 탔다.", typed("numbers")) == [True]
    assert corrected("선원 삼십 명과 개 두 마리가 탔다.", typed("numbers")) == [False]


def test_the_reason_names_the_wrong_number():
    reply = "연필 이 자루와 공책 오십 권을 샀다."
    (check,) = score(reply, typed("numbers"), prompt=f"고쳐 주세요. '{NATIVE}'").checks
    assert check.reason == "'오십 권' is 50, but '열다섯 권' is 15."
