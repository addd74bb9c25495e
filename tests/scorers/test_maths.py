"""Model-written replies to maths questions, and the model-labelled reference cases."""

import json

import pytest

from korbench_dagster.scorers.maths.grading import grade, grade_choice
from korbench_dagster.scorers.maths.options import listed_options
from tests.reference import reference

RIGHT = {
    "35000": [
        "3만5천원",
        "삼만 오천 원입니다.",
        "답: 3만 5000원",
        "3.5만 원입니다",
        r"\boxed{3\text{만 } 5\text{천 원}}",
        "₩35,000",
        r"\boxed{35{,}000}",
        r"\boxed{35\,000}",
        r"\boxed{3.5 \times 10^4}",
        r"$\boxed{3.5}$만 원입니다.",
        "삼만오천",
        r"\boxed{\$35,000}",
    ],
    "30000": ["답은 3만이다.", "3만 원이 됩니다.", "삼만이다", "3 만 원"],
    "12000": ["만 2천 원입니다.", "만이천 원", "1만 2천 명"],
    "25000000": ["2천5백만 원입니다", "2,500만 원"],
    "1200000000000": ["1조 2천억 원", "1.2조 원입니다."],
    "12": [
        "열두 개",
        "열둘입니다.",
        "십이",
        "정답은 십이입니다.",
        "연필은 열두 자루가 남습니다.",
        "12 cm",
        r"\boxed{12\,\mathrm{cm}^2}",
        "12㎠입니다",
        "１２",
        "**12**",
        "12.",
        "#### 12",
        "The answer is 12.",
        "<answer>12</answer>",
        '{"answer": 12}',
        r"\boxed{ 12 }",
        r"\boxed 12",
        r"\fbox{12}",
        r"\boxed{\boxed{12}}",
        r"\boxed{x = 12}",
        r"\boxed{3 \times 4 = 12}",
        r"\boxed{12.00}",
        r"\boxed{012}",
        r"\boxed{\textbf{12}}",
        r"\boxed{12 \text{ apples}}",
        r"\boxed{12^\circ}",
        "3 + 9 = 12",
        "따라서 3일 동안 12개를 먹습니다.",
        "12개입니다. 한 번 더 확인해 보세요.",
        "정답은 10이 아니라 12입니다.",
        "정답은 4에 3을 곱한 12입니다.",
        "정답은 12개이고, 이는 4의 3배입니다.",
        "12가 정답입니다. 5는 오답입니다.",
        "정답: 12\n\n풀이: 한 상자에 4개씩 3상자입니다.",
        "따라서 12개입니다.\n검산: 12 - 5 = 7",
        "**최종 답:**\n\n$$\n12\n$$",
        "첫 문제의 답은 4입니다. 여기에 3을 곱합니다. 따라서 전체는 12입니다.",
        r"\boxed{10} 아, 계산이 틀렸습니다. 다시 하면 12입니다.",
        r"\boxed{10}이라고 생각했지만 정답은 12입니다.",
        r"\boxed{12}. 이 답은 조건 2를 만족합니다.",
        r"\boxed{12}입니다. \boxed{N} 형식에 맞췄습니다.",
        r"A는 \boxed{5}개, B는 \boxed{7}개이므로 합은 \boxed{12}개",
        "~~정답은 10~~ 12",
        "She has 12 apples left.",
        "12개 (3 × 4)",
        r"\boxed{12}. 다시 확인하면 12 × 2 = 24입니다.",
        "정답은 다음과 같습니다:\n12",
        "x = 12만 조건을 만족합니다.",
        "12명입니다. 더 궁금한 점이 있나요?",
        "1. 4를 구합니다.\n2. 곱하면 12입니다.\n3. 끝입니다.",
        "So the total is 12 dollars for 3 days.",
        "답은 12야",
        "정답은 12 (= 3 × 4)",
        "만 12세입니다.",
    ],
    "3": [
        "세 명입니다",
        "셋",
        "정답은 삼입니다.",
        "사흘이 걸립니다.",
        "3조각입니다",
        "정답은 ③",
        "네, 3개입니다.",
        "세 번째입니다.",
    ],
    "1": ["하나입니다.", "한 개입니다.", r"\boxed{\sin^2 x + \cos^2 x}", r"\boxed{0!}"],
    "20": ["스무 살입니다.", "스물", "이십 명"],
    "21": ["스물한 살", "이십일입니다"],
    "105": ["백다섯 개", "백오"],
    "0": ["정답은 영입니다.", r"\boxed{-0}"],
    "-4": [
        "x = −4",
        "마이너스 4입니다",
        "영하 4도입니다.",
        r"\boxed{- 4}",
        "답: -4",
        r"\boxed{-\frac{8}{2}}",
        "-4",
    ],
    "3.14": ["삼 점 일사입니다.", "약 3.14"],
    r"\frac{2}{3}": [
        "삼분의 이입니다.",
        "2/3",
        "⅔",
        r"\boxed{\dfrac23}",
        r"\boxed{\frac{4}{6}}",
        r"\boxed{0.666667}",
        r"\boxed{\frac{2}{3} \approx 0.67}",
        "확률은 3분의2이다.",
        "답은 2/3 (약 0.67)입니다.",
        "\x08oxed{\x0crac{2}{3}}",
    ],
    "-2/3": ["마이너스 3분의 2", "-3분의 2입니다"],
    "2.5": ["2와 2분의 1입니다.", r"\boxed{2\frac{1}{2}}", "2 1/2", "두 시간 반입니다.", "2시간 30분입니다."],
    "0.5": [
        "답은 1/2 또는 0.5입니다.",
        r"\boxed{50\%}",
        r"\boxed{.5}",
        "절반입니다.",
        r"\boxed{\frac12} 또는 \boxed{0.5}",
    ],
    "0.3333333333333333": [r"\boxed{\frac{1}{3}}"],
    "1e-05": ["0.00001"],
    "25%": ["25퍼센트", "0.25", "25"],
    "90": ["1시간 30분입니다."],
    "90분": ["1.5시간", "90"],
    "1.5 km": ["1500m입니다", r"\boxed{1500} 미터", "1km 500m"],
    "5개": ["다섯 개", "5"],
    "3만 원": ["30,000원"],
    "1,200": ["1200"],
    "3:30": ["3시 30분입니다."],
    r"2\sqrt{3}": [
        "2√3입니다.",
        "답은 2루트3입니다",
        r"따라서 길이는 $\sqrt{12}$ cm입니다.",
        "2*sqrt(3)",
        r"\boxed{3.464102}",
    ],
    r"\frac{\sqrt{3}}{2}": ["2분의 루트 3입니다.", r"\boxed{\cos\frac{\pi}{6}}"],
    r"8\pi": ["8π", "넓이는 8파이입니다.", r"\boxed{8\pi \text{ cm}^2}"],
    r"\frac{\pi}{2}": [r"\boxed{0.5\pi}"],
    "1024": ["2의 10제곱입니다.", "2^10", "2¹⁰", "2**10"],
    r"3\ln2": [r"\boxed{\log 8}"],
    "8": [
        "8개입니다. 2개씩 4묶음이기 때문입니다.",
        "정답은 8!",
        "8GB입니다",
        "8\n\n2와 4를 곱하면 됩니다.",
        "5개입니다. 3개를 더 사면 8개입니다.",
        "답은 6입니다. 잠깐, 다시 계산해 보니 8입니다.",
        r"\boxed{8}. 잠깐, 확인하면 8 + 2 = 10입니다.",
        "The answer is 6. Wait, actually it is 8.",
        r"\boxed{8 \text{ m/s}^2}",
        r"\boxed{8\text{ N}}",
        r"\boxed{\log_2 256}",
        r"\boxed{16\sin 30^\circ}",
        r"\boxed{{}_8C_1}",
    ],
    "3m+2": [r"\boxed{2+3m}"],
    "해가 없다": ["해가 없습니다."],
    "2e-2": [r"\boxed{2(e-1)}"],
    "x^2+2x+1": [r"\boxed{(x+1)^2}", "답은 (x+1)^2입니다.", r"\boxed{f(x) = (1+x)^2}"],
    "y=2x+1": [r"\boxed{y = 1 + 2x}", r"\boxed{2x - y + 1 = 0}"],
    "x=3": ["3", "x = 3입니다"],
    "2t": [r"\boxed{t+t}"],
    "2m": [r"\boxed{2m}"],
    r"4\pi i": [r"\boxed{4i\pi}"],
    "-1": [r"\boxed{i^2}"],
    "1, 2": ["x = 1 또는 x = 2입니다.", r"\boxed{2, 1}", r"\boxed{1}과 \boxed{2}", r"\boxed{\{1, 2\}}"],
    r"\pm 2": [r"\boxed{2, -2}", "답은 ±2"],
    "(1, 2)": [r"\boxed{\left(1,2\right)}", "좌표는 (1, 2)입니다."],
    "[200,300)": [r"\boxed{[200, 300)}", r"\boxed{200 \le x < 300}"],
    "x > 3": [r"\boxed{3 < x}"],
    r"\infty": ["답은 무한대입니다."],
    "발산": ["정답은 발산입니다.", r"\boxed{\text{발산}}", "따라서 이 급수는 발산합니다."],
    "ㄱ, ㄷ": [r"\boxed{ㄱ,ㄷ}"],
    r"\begin{pmatrix}1 & 2\\3 & 4\end{pmatrix}": [r"\boxed{\begin{bmatrix} 1 & 2 \\ 3 & 4 \end{bmatrix}}"],
    str(2**200): [r"\boxed{2^{200}}", f"{2**200:,}"],
    "9^{9^{9}}": [r"\boxed{9^{9^9}}"],
    "2^{2023}+2^{2022}": [r"\boxed{3 \cdot 2^{2022}}"],
}
WRONG = {
    "3": [
        "3만 원",
        "3천 명입니다",
        "-3",
        "3/4",
        "답은 3분의 2",
        "3.5",
        "13",
        r"\boxed{3x}",
        r"\boxed{3\pi}",
        r"\boxed{\sqrt{3}}",
        r"\boxed{3!}",
        "정답은 5입니다. 3을 더했기 때문입니다.",
        "답은 3이 아니라 5입니다.",
        r"\boxed{x > 3}",
        r"\boxed{(3, 4)}",
        r"\boxed{\pm 3}",
        r"\boxed{3 t}",
        "√3",
        "2^3",
    ],
    "2": ["열두 개", "답은 3분의 2", "x^2", "5 cm^2", "5 m²"],
    "200": ["1,200"],
    "30": ["1시간 30분", "3시 30분"],
    "5000": ["3만 5천"],
    "1": [r"\boxed{0.999999}", r"\boxed{1 + 10^{-30}}", r"\boxed{\frac{1}{0}}"],
    "0": [r"\boxed{10^{-30}}", r"\boxed{e^{-100}}", r"\boxed{0.0000001}"],
    r"\frac{1}{3}": ["0.33", "0.3"],
    "0.0000001": ["0.0000002"],
    r"e^{-100}": [r"\boxed{e^{-101}}"],
    r"\pi": ["3.14", r"\boxed{\frac{22}{7}}"],
    "5 kg": ["5 g", r"\boxed{5}g", "5 m"],
    "5달러": ["5원"],
    "25%": ["0.25%"],
    "2500": ["25%"],
    str(2**200): [r"\boxed{2^{200}+1}", f"{float(2**200)}"],
    "9007199254740993": ["9007199254740992.0"],
    "(1, 2)": [r"\boxed{(2, 1)}"],
    "1, 2": ["1", r"\boxed{1, 2, 3}"],
    "x=1, y=2": [r"\boxed{x=2, y=1}"],
    "[0, 1]": [r"\boxed{(0, 1)}"],
    "발산": ["정답은 수렴입니다.", "발산하지 않습니다."],
    "2t": ["2"],
    "3월 5일": ["4월 5일", "5"],
}
NO_ANSWER = [
    "",
    "모르겠습니다.",
    "이 문제는 어려운 일입니다.",
    "네, 한 번 해 보겠습니다.",
    "4번 문제는 풀 수 없습니다.",
    "<think>4",
    r"\boxed{}",
    "답은 4가 아닙니다.",
    "답은 4 또는 5입니다.",
    "3이나 4입니다.",
    "3 아니면 4",
    "3개 혹은 4개",
    "서너 개입니다.",
    "정답: 3 또는 정답: 4",
    "정답은 3입니다. 또는 정답은 4입니다.",
    r"\boxed{3}\boxed{4}",
    "4의 배수입니다.",
    "답은 4개 이상입니다.",
    "3~4개입니다.",
    "3에서 4 사이입니다.",
    "The answer is 3 or 4.",
    r"\boxed{3} 또는 \boxed{4}",
    r"$\boxed{3}$, $\boxed{4}$",
    r"\boxed{3, 4}",
    r"\boxed{3 \text{ or } 4}",
    r"\boxed{4} 또는 5",
    r"3 또는 \boxed{4}",
    "답은 4입니다. 아니면 5입니다.",
    "정답은 4입니다. 5일 수도 있습니다.",
    "3일 수도 있고 4일 수도 있습니다.",
    "답은 4 이상입니다.",
    "답은 4보다 큽니다.",
    "정답은 4 (또는 5)",
    "x = 3 또는 x = 4",
    "1 2 3 4",
    r"\boxed{4}가 아닙니다.",
    "셋 또는 넷입니다.",
    "2 더하기 2는 4인가요?",
    "답은 3, 4 중 하나입니다.",
    "정답은 4입니다. 아니, 답은 4가 아닙니다.",
    "The answer is not 4.",
    "사원은 이번 일을 모릅니다.",
    "답은 3 또는 4 또는 5",
    "답은 4이거나 5입니다",
]


def pairs(cases):
    return [(gold, reply) for gold, replies in cases.items() for reply in replies]


@pytest.mark.parametrize(("gold", "reply"), pairs(RIGHT))
def test_right(gold, reply):
    assert grade(reply, [gold]).is_right


@pytest.mark.parametrize(("gold", "reply"), pairs(WRONG))
def test_wrong(gold, reply):
    verdict = grade(reply, [gold])
    assert not verdict.is_right
    assert verdict.answer


@pytest.mark.parametrize("reply", NO_ANSWER)
def test_no_answer(reply):
    assert grade(reply, ["4"]) == (False, None)


def test_reference_cases():
    lines = reference("expected/maths.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [json.loads(line) for line in lines]
    assert cases
    assert [case for case in cases if grade(case["response"], [case["gold"]]).is_right != case["right"]] == []


def test_unfinished_work_is_no_answer():
    for reply in ("3을 더하면 12", "정답은 12", r"\boxed{12"):
        assert grade(reply, ["12"], cut_off=True) == (False, None)
    assert grade(r"\boxed{12}입니다. 검산하면 3", ["12"], cut_off=True).is_right


@pytest.mark.parametrize(
    "replies",
    [
        ["0.5", "2분의 1", r"\boxed{\frac{2}{4}}", r"\boxed{2^{-1}}"],
        [r"\boxed{\sqrt{12}}", "2√3"],
        [r"\boxed{\frac{1}{\sqrt{2}}}", r"\boxed{\frac{\sqrt{2}}{2}}"],
        [r"\boxed{x+1}", r"\boxed{1 + x}"],
        ["3만 원", "30,000"],
    ],
)
def test_equal_answers_are_spelt_alike(replies):
    spellings = {grade(reply, ["7"]).answer for reply in replies}
    assert len(spellings) == 1
    assert spellings.isdisjoint({None, grade("7", ["7"]).answer})


def test_an_integer_beyond_pythons_limit_on_digits_is_exact():
    gold = "7" * 5000
    assert grade(rf"\boxed{{{gold}}}", [gold]) == (True, gold)
    assert not grade(rf"\boxed{{{gold[:-1]}8}}", [gold]).is_right


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (r"\boxed{2}", "option 2"),
        (r"정답은 \boxed{4}번입니다.", "option 4"),
        (r"\boxed{50}", "option 3"),
        (r"\boxed{0.5}", "option 4"),
        (r"\boxed{3. 50}", "option 3"),
        ("정답은 ③ 50입니다.", "option 3"),
        (r"x = 2입니다. 따라서 정답은 \boxed{2}", "option 1"),
        (r"x의 값은 \boxed{2}입니다.", "option 1"),
        (r"x = 7입니다. 따라서 정답은 \boxed{2}", "option 2"),
        (r"x = 3입니다. 따라서 \boxed{3}", "3"),
        (r"\boxed{9}", "9"),
        (r"\boxed{1} 또는 \boxed{3}", None),
    ],
)
def test_a_reply_names_an_option_or_gives_its_value(reply, answer):
    options = listed_options("x는?\n\n1. 2\n2. 7\n3. 50\n4. \\frac{1}{2}\n")
    assert grade_choice(reply, options, 2) == (answer == "option 3", answer)


def test_numbered_conditions_are_not_options():
    assert listed_options("1. a > 0\n2. b > 0\n3. c > 0\n4. d > 0\n\n최솟값을 구하시오.") == []
