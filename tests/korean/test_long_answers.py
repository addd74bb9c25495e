"""Replies that reason before they answer. The cases are model-written and model-labelled."""

import csv
import json
import re

import pytest

from korbench_dagster.korean.answers import extract_choice
from tests.korean.test_answers import cases
from tests.reference import reference

LETTERS, NUMBERS = tuple("ABCDEFGHIJ"), tuple(map(str, range(1, 11)))
RIVERS = ("한강", "낙동강", "금강", "영산강", "섬진강", "임진강", "대동강", "압록강", "두만강", "청천강")
AMOUNTS = ("6개", "20개", "40개", "1,200개")
STEPS = "유역의 넓이와 길이를 차례로 견주어 보면 처음의 판단과는 다른 결과가 나옵니다."

ABOUT_RIVERS = f"""
9 한강은 서쪽으로 흐릅니다.⏎H는 너무 깁니다.⏎⏎I
10 - H: 서해로 흐름⏎- I: 동해로 흐름⏎⏎남은 것은 하나다.⏎⏎### ANSWER⏎J
3 A. 한강: 아님⏎B. 낙동강: 아님⏎⏎**C**
5 정답은 B로 보입니다. {STEPS}⏎⏎E
5 지리를 봅니다.⏎정답은 B입니다.⏎{STEPS}⏎정답은 E입니다.
5 가장 긴 강은 낙동강입니다.⏎{STEPS}⏎⏎**E. 섬진강**
5 지리를 봅니다.⏎정답은 B입니다.⏎{STEPS}⏎### ANSWER⏎E⏎⏎이유: 남해로 흐릅니다.
3 봅시다.⏎A: 한강 - 맞습니다.⏎B: 낙동강⏎⏎C⏎⏎---⏎도움이 되었기를 바랍니다.
3 봅시다.⏎A: 한강 - 맞습니다.⏎B: 낙동강⏎⏎### 최종 답변⏎C: 금강
2 정답은 A 또는 B입니다.⏎⏎B
4 D⏎⏎{STEPS}⏎참고로 가장 짧은 강은⏎A. 한강
7 초성을 보면 ㄷ이 정답입니다. 정답은 G입니다.
4 맞는 보기가 없어 정답 보기가 빠진 듯합니다.⏎⏎D
4 D가 잘못된 진술입니다.
4 So D is the false statement.
2 A가 틀린 설명입니다. B가 맞습니다.
6 다른 강은 짧습니다. 옵션 F가 조건에 정확히 부합한다.
6 따라서 남는 것은 F 옵션입니다.
8 H를 선택함.
1 각 보기를 검토했습니다.⏎⏎정답:⏎A. 한강
1 각 보기를 검토했습니다.⏎⏎A
5 아마 낙동강일 것입니다.⏎⏎문제: 남해로 흐르는 강은?⏎{STEPS}⏎정답: E
5 B인 것 같습니다.⏎**문제:** 남해의 강은?⏎1. 먼저 지도를 봅니다.⏎2. 하구를 찾습니다.⏎⏎따라서 섬진강입니다.
5 가장 그럴듯한 것은 B입니다.⏎질문: 남해로 흐르는 강은?⏎A. 한강⏎B. 낙동강⏎⏎{STEPS}⏎⏎E
2 아마 낙동강일 것입니다.⏎⏎문제: 남해로 흐르는 강은?
2 가장 긴 강은 낙동강입니다.⏎⏎문제: 가장 높은 산은?⏎1. 설악산⏎2. 지리산⏎3. 한라산⏎정답: 3
2 가장 긴 강은 낙동강입니다.⏎⏎문제 2: 서울을 지나는 강은?⏎정답: A
2 B⏎⏎문제: 서울을 지나는 강은?⏎{STEPS}⏎정답: A
2 {STEPS} 정답은 B입니다.⏎⏎문제: 서울을 지나는 강은?⏎{STEPS} 정답은 A입니다.
2 정답: B⏎⏎헷갈리기 쉬운 오답:⏎C
2 정답: B⏎⏎비교할 강:⏎C
- 정답: B⏎{STEPS}⏎정답: C
- 둘 중 하나입니다.⏎B 또는⏎C
- 후보는 둘입니다.⏎⏎B⏎⏎C
2 {STEPS}⏎<output>B</output>
2 {STEPS}⏎\\boxed B
- 정답이 A인지 확인해 봅니다.
- Let me check whether the answer is A
- 정답 선택지가 없습니다.
- 답은 보기가 모자라 고르지 못합니다.
- 만약 서해라면 A가 틀린 설명입니다.
- A가 가장 먼저 제외됩니다.
- D is the wrong answer.
- 각 선택지를 검토하겠습니다.⏎⏎**A. 한강**
- Let's check each option:⏎⏎A) 한강⏎It flows west.
- 문제를 봅시다.⏎⏎A. 한강⏎서쪽으로 흐르는 강으로
- 봅시다.⏎A. 한강⏎서쪽으로 흐른다.⏎B. 낙동강
"""
ABOUT_AMOUNTS = r"""
3 a + b = 26 … ①⏎a - b = 14 … ②⏎⏎C
2 대표 둘을 선택: C(5, 2) = 10⏎순서를 곱하면 20개입니다.
3 따라서 한 줄은 20개입니다.⏎두 줄이면 20 × 2 = 40⏎⏎C
3 따라서 한 줄은 20개입니다.⏎두 줄이 있고 줄마다 놓인 수가 같으니 둘을 곱합니다.⏎따라서 모두 40개입니다.
3 따라서 한 줄은 20개입니다.⏎두 배는 선택지 C에 해당합니다.
4 한 상자는 40개이고 서른 상자입니다.⏎\boxed{1200}
3 C) 4×10
3 정답: C = 40개
3 C: 4 묶음
- 넓이를 봅니다.⏎A = 3r ≈ 9.4 ✓⏎B = 2r 이므로
- 식을 세웁니다.⏎a + b = 26 ... (2)⏎다음 조건에서 b를
- 따라서 한 줄은 20개입니다.⏎이제 줄의 수를
"""


@pytest.mark.parametrize("labels", [LETTERS, NUMBERS], ids=["letters", "numbers"])
@pytest.mark.parametrize(
    ("choices", "reply", "expected"),
    [
        (choices, *case.values)
        for choices, block in ((RIVERS, ABOUT_RIVERS), (AMOUNTS, ABOUT_AMOUNTS))
        for case in cases(block)
    ],
)
def test_reasoned_replies(choices, reply, expected, labels):
    assert extract_choice(reply, choices, labels[: len(choices)]).choice == expected


@pytest.mark.parametrize(
    ("choices", "reply", "expected"),
    [
        (("1/e", "–9", "25%"), r"따라서 \boxed{\frac{1}{e}}", 0),
        (("1/e", "–9", "25%"), r"\boxed{-9}", 1),
        (("1/e", "–9", "25%"), r"\boxed{25\%}", 2),
        (("4", "1", "2", "9"), "log 81 = 4\n정답: 4", 0),
        (("4", "1", "2", "9"), "3 × 3 = 9\n정답: 4", 3),
        (("4", "1", "2", "9"), "2 × 2 = 4\n정답: 4번", 3),
        (("4", "1", "2", "9"), "2 × 2 = 4이고 다섯을 더한다.\n정답: 4 (9)", 3),
        (("봄이다.", "5월이다."), "정답: 2.5월이다.", 1),
        (("1", "2", "6"), "경우의 수는 C(4, 2)", None),
        (("2.5배", "5배"), "정답: 2.5배", 0),
        (("가을", "겨울", "봄"), "정답은 2번입니다.\n남은 달의 수는 아래와 같다.\n3", 1),
    ],
)
def test_values_in_other_notations(choices, reply, expected):
    assert extract_choice(reply, choices, NUMBERS[: len(choices)]).choice == expected


def test_a_cut_off_reply_does_not_answer_with_a_step():
    reply = "따라서 한 줄은 20개입니다. 줄은 둘입니다."
    assert extract_choice(reply, AMOUNTS, LETTERS[:4], cut_off=True).choice is None


@pytest.mark.parametrize("labels", [LETTERS, NUMBERS], ids=["letters", "numbers"])
def test_reference_replies(labels):
    lines = reference("expected/long_replies.jsonl").read_text(encoding="utf-8").splitlines()
    for row in map(json.loads, lines):
        reading = extract_choice(row["response"], row["choices"], labels[: len(row["choices"])])
        assert reading.choice == row["expected"], row["response"]


def test_real_replies_that_close_on_a_letter_with_or_without_a_heading():
    with reference("data/kobalt/replies-nova-2-lite.csv").open(encoding="utf-8", newline="") as file:
        closings = [
            re.fullmatch(r"(?s)(.+)### ANSWER\s+([A-J])\s*", r["response"]) for r in csv.DictReader(file)
        ]
    assert sum(map(bool, closings)) > 400
    for closing in filter(None, closings):
        for reply in (closing[0], closing[1] + closing[2]):
            assert extract_choice(reply, RIVERS, LETTERS).choice == LETTERS.index(closing[2]), reply
