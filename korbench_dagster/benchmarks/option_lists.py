"""The prompt for a question that has no published one, and the labels that go with it."""

from collections.abc import Sequence
from string import ascii_uppercase

from korbench_dagster.core.records import Item, Protocol

_ASK_FOR_NUMBER = "다음 문제를 읽고 정답의 번호만 답하세요."


def option_labels(item: Item, protocol: Protocol) -> tuple[str, ...]:
    """Numbers for a written reply. Letters for likelihoods, where 10 would begin like 1."""
    count = len(item.choices)
    return tuple(map(str, range(1, count + 1))) if protocol == "generate" else tuple(ascii_uppercase[:count])


def option_lines(labels: Sequence[str], choices: Sequence[str]) -> str:
    return "\n".join(f"{label}. {choice}" for label, choice in zip(labels, choices, strict=True))


def plain_prompt(item: Item, protocol: Protocol) -> str:
    parts = [
        _ASK_FOR_NUMBER + "\n" if protocol == "generate" else None,
        f"지문: {item.passage}" if item.passage else None,
        f"문제: {item.question}",
        None if protocol == "option_text" else option_lines(option_labels(item, protocol), item.choices),
        "정답:",
    ]
    return "\n".join(filter(None, parts))
