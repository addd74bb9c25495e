"""Reading a row's options, from a column each, from one cell or from the question."""

import re
from collections.abc import Sequence
from typing import Any

from korbench_dagster.benchmarks.multiple_choice.gold import position_of
from korbench_dagster.benchmarks.multiple_choice.inline import split_options
from korbench_dagster.benchmarks.own_files import single_value
from korbench_dagster.readers import Row, as_list, as_text

MAX_OPTIONS = 10
_CIRCLED = re.compile("([①-⑳])")


def read_options(row: Row, headers: Sequence[str]) -> tuple[str, ...]:
    texts = (
        _from_one_cell(row, headers[0])
        if len(headers) == 1
        else [single_value(row, name) for name in headers]
    )
    return _checked(row, texts)


def read_inline_options(row: Row, question: str) -> tuple[str, tuple[str, ...]]:
    """The question without its options, and those."""
    try:
        written = split_options(question)
        if written is None:
            raise ValueError("it lists no options, such as ① 가 ② 나 or the lines A. 가 and B. 나")
    except ValueError as error:
        raise row.error(
            f"the question cannot be read: {error}. Correct it, or give each option a column."
        ) from None
    return written.question, _checked(row, written.options)


def _checked(row: Row, texts: list[str]) -> tuple[str, ...]:
    while texts and not texts[-1].strip():
        texts.pop()
    for number, text in enumerate(texts, 1):
        if not text.strip():  # Closing the gap would move the answer.
            raise row.error(
                f"option {number} is empty, but a later one is not. Fill it in, or move the rest up."
            )
    if not 2 <= len(texts) <= MAX_OPTIONS:
        raise row.error(f"a question needs 2 to {MAX_OPTIONS} options, and this one has {len(texts)}.")
    return tuple(texts)


def _from_one_cell(row: Row, header: str) -> list[str]:
    value = row.under(header)
    parts = (
        _by_label(value) if isinstance(value, dict) else as_list(value) or _by_circled_number(as_text(value))
    )
    if parts is None or any(isinstance(part, list | dict | bytes) for part in parts):
        raise row.error(
            f"""'{header}' must list the options as ["가", "나"] or as ① 가 ② 나. """
            "If each option has its own column, set `columns: {choices: [NAME, NAME]}`."
        )
    return [as_text(part) for part in parts]


def _by_label(options: dict[str, Any]) -> list[Any] | None:
    """Reads {"A": "가", "B": "나"}, or the Hub's {"label": ["A", "B"], "text": ["가", "나"]}."""
    labels, texts = options.get("label"), options.get("text")
    if isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts):
        options = dict(zip(map(str, labels), texts, strict=True))
    by_position = {position_of(label): text for label, text in options.items()}
    if by_position.keys() != set(range(len(options))):
        return None
    return [by_position[position] for position in range(len(options))]


def _by_circled_number(text: str) -> list[Any] | None:
    before, *parts = _CIRCLED.split(text)
    if before.strip() or [position_of(mark) for mark in parts[::2]] != list(range(len(parts) // 2)):
        return None
    return [part.strip() for part in parts[1::2]]
