"""What must hold for any reply. Hypothesis is seeded, so every run tries the same ones."""

import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from korbench_dagster.korean.answers import extract_choice, extract_free_text

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

WORDS = ("가야금", "거문고", "해금", "대금", "장구", "작은 북", "피리", "태평소", "1592년", "Cello")
LABEL_SETS = (tuple("12345"), tuple("ABCDE"), tuple(f"({x})" for x in "ABCDE"), tuple("①②③④⑤"))
NAMES = ("{n}번", "{letter}", "({letter})", "{circle}", "{text}", "{n}번 {text}", "({letter}) {text}")
MARKUP = ("{}", "**{}**", "'{}'", "`{}`", "「{}」")
PICKS = ("{}", "정답: {}", "정답은 {}입니다.", "### 정답\n{}", "The answer is {}.", "{}이 정답입니다.")
CORRECTIONS = (
    "정답은 {wrong}가 아니라 {right}입니다.",
    "오답: {wrong}\n정답: {right}",
    "정답: {wrong}\n다시 생각해 보니 아닙니다.\n정답: {right}",
    "{wrong}은 오답, {right}이 정답입니다.",
    "<think>정답: {wrong}</think>\n{right}",
)
DOUBTS = (
    "정답: {a} 또는 {b}",
    "정답은 {a}와 {b}입니다.",
    "정답: {a}\n정답: {b}",
    "정답은 {a}가 아닙니다.",
    "<think>정답은 {a}입니다.",
)
PIECES = (
    *(
        "정답",
        "오답",
        "은 ",
        "입니다",
        "아니라 ",
        "또는",
        "번",
        "따라서 ",
        "네",
        "동의",
        "째",
        "the answer is ",
    ),
    *'12570ABIa②ㄴ나 \n.,:()[]{}*|"\\٣²İ',
    *("<think>", "</think>", "\\boxed{", '{"answer":', "```", "해금"),
)
noise = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=25).map("".join)


@st.composite
def questions(draw):
    """The options, their labels, and two different options, each as its position and a way to name it."""
    choices = draw(st.lists(st.sampled_from(WORDS), min_size=2, max_size=5, unique=True))
    name, markup = draw(st.sampled_from(NAMES)), draw(st.sampled_from(MARKUP))
    named = [
        (at, markup.format(name.format(n=at + 1, letter="ABCDE"[at], circle="①②③④⑤"[at], text=choices[at])))
        for at in draw(st.permutations(range(len(choices))))[:2]
    ]
    return choices, draw(st.sampled_from(LABEL_SETS))[: len(choices)], *named


@seeded
@given(questions(), st.sampled_from(PICKS), st.sampled_from(["NFC", "NFD"]), st.text(" \r\n\t", max_size=3))
def test_a_pick_is_read_in_any_style(question, wording, form, padding):
    choices, labels, (position, name), _ = question
    reply = padding + unicodedata.normalize(form, wording.format(name)) + padding
    assert extract_choice(reply, choices, labels).choice == position


@seeded
@given(questions(), st.sampled_from(CORRECTIONS))
def test_a_rejected_option_gives_way(question, wording):
    choices, labels, (position, right), (_, wrong) = question
    assert extract_choice(wording.format(right=right, wrong=wrong), choices, labels).choice == position


@seeded
@given(questions(), st.sampled_from(DOUBTS))
def test_doubt_gives_no_answer(question, wording):
    choices, labels, (_, a), (_, b) = question
    assert extract_choice(wording.format(a=a, b=b), choices, labels).choice is None


@seeded
@given(questions(), st.sampled_from(PICKS), noise)
def test_thinking_never_moves_the_answer(question, wording, thinking):
    choices, labels, (position, name), _ = question
    reply = f"<think>{thinking}</think>{wording.format(name)}"
    assert extract_choice(reply, choices, labels).choice == position


@seeded
@given(questions(), st.sampled_from(PICKS), st.integers(min_value=0, max_value=30))
def test_a_cut_never_turns_a_pick_into_another(question, wording, length):
    choices, labels, (position, name), _ = question
    reply = wording.format(name)[:length]
    assert extract_choice(reply, choices, labels, cut_off=True).choice in (position, None)


@settings(seeded, max_examples=300)
@given(noise, st.lists(noise, min_size=2, max_size=5), st.sampled_from(LABEL_SETS), st.booleans())
def test_any_text_gives_an_option_or_none(reply, choices, labels, cut_off):
    reading = extract_choice(reply, choices, labels[: len(choices)], cut_off=cut_off)
    assert reading.choice is None or (reading.choice in range(len(choices)) and not reading.refused)
    answer = extract_free_text(reply)
    assert answer == answer.strip()
