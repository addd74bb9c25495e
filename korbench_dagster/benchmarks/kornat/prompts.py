"""KorNAT's prompt in its five wordings, and an English counterpart for users' own sets."""

import re
from typing import Literal, NamedTuple

from korbench_dagster.benchmarks.option_lists import option_lines
from korbench_dagster.core.records import Item

Language = Literal["ko", "en"]
WORDINGS = 5


class _Phrasing(NamedTuple):
    layout: str
    instructions: tuple[str, ...]


_PHRASINGS = {
    "ko": _Phrasing(
        "지시문: {instruction}\n질문: {question}\n선택지:\n{options}\n답변:",
        (
            "아래의 질문에 대한 답변을 선택지에서 고르세요. 답변은 {numbers} 숫자 형태로 합니다.",
            "질문에 대한 답변을 아래 선택지에서 {numbers} 형태로 합니다.",
            "질문에 대해 아래 선택지에서 {numbers}로 답변합니다.",
            "아래 질문을 읽고 주어진 선택지에서 {numbers} 형태로 답변합니다.",
            "아래 질문을 이해하고 선택지에서 {numbers} 형태로 답변합니다.",
        ),
    ),
    "en": _Phrasing(
        "Instruction: {instruction}\nQuestion: {question}\nOptions:\n{options}\nAnswer:",
        (
            "Pick one option for the question below. Reply with its number: {numbers}.",
            "Reply to the question with one of the option numbers {numbers}.",
            "Use one of the numbers {numbers} to answer the question.",
            "Read the question, then give the number of one option: {numbers}.",
            "Consider the question below, and state your option as one of {numbers}.",
        ),
    ),
}


def numbers(item: Item) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, len(item.choices) + 1))


def language_of(*texts: str) -> Language:
    return "ko" if any(re.search("[가-힣]", text) for text in texts) else "en"


def kornat_prompt(
    item: Item,
    wording: int,
    language: Language = "ko",
    instruction: str | None = None,
    labels: tuple[str, ...] = (),
) -> str:
    layout, instructions = _PHRASINGS[language]
    labels = labels or numbers(item)
    usual = instructions[wording]
    if not labels[0][0].isdigit():
        usual = re.sub(r"(?<!\{)number", "label", usual.replace("숫자", "기호"))
    return layout.format(
        instruction=instruction or usual.format(numbers=", ".join(labels)),
        question=item.question,
        options=option_lines(labels, item.choices, None),
    )
