"""The prompt for a question that has no published one, and the labels that go with it."""

from collections.abc import Sequence
from string import ascii_uppercase

from korbench_dagster.core.records import Item, Protocol

OPTION_LINE = "{label}. {text}"
# How korbench's own prompts begin, after the reply to an earlier one.
PLAIN_OPENINGS = ("\n\n문제:", "\n\n지문:", "\n\n다음 문제를 ", "\n\n지시문:")


def option_labels(item: Item, protocol: Protocol) -> tuple[str, ...]:
    """Numbers for a written reply. Letters for likelihoods, where 10 would begin like 1."""
    count = len(item.choices)
    return tuple(map(str, range(1, count + 1))) if protocol == "generate" else tuple(ascii_uppercase[:count])


def option_lines(labels: Sequence[str], choices: Sequence[str], line: str | None = OPTION_LINE) -> str:
    """With `line` None, labels that enclose themselves, as ① and (A) do, take no full stop."""
    if line is None:
        is_bare = all(label[-1].isalpha() or label[-1].isdecimal() for label in labels)
        line = OPTION_LINE if is_bare else "{label} {text}"
    return "\n".join(line.format(label=label, text=text) for label, text in zip(labels, choices, strict=True))


def plain_question(item: Item, labels: Sequence[str]) -> str:
    """With no instruction and no cue for the answer. Without labels, the options are left out."""
    passage = f"지문: {item.passage}\n" if item.passage else ""
    options = f"\n{option_lines(labels, item.choices, None)}" if labels else ""
    return f"{passage}문제: {item.question}{options}"


def plain_prompt(item: Item, protocol: Protocol, labels: Sequence[str] | None = None) -> str:
    shown = () if protocol == "option_text" else labels or option_labels(item, protocol)
    name = "번호" if all(label[0].isdigit() for label in shown) else "기호"
    instruction = f"다음 문제를 읽고 정답의 {name}만 답하세요.\n\n" if protocol == "generate" else ""
    return f"{instruction}{plain_question(item, shown)}\n정답:"
