"""Reading which option an answer cell means."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import Literal

from korbench_dagster.readers import Row

GoldFormat = Literal["auto", "label", "zero_based", "text"]

_ALPHABETS = (
    ascii_lowercase[:12],
    unicodedata.normalize("NFKC", "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ"),
    "가나다라마바사아자차",
)
_FILLED_CIRCLES = {ord(first) + index: str(index + 1) for first in "❶➀➊" for index in range(10)}
_LABEL = re.compile(r"(?:보기|선택지|option|choice)?\s*[(\[]?\s*([1-9]?[0-9]|\w)(?:\.0+)?\s*[)\].]?\s*번?\.?")
_FROM_STRICT_TO_LOOSE: tuple[Callable[[str], str], ...] = (
    str,
    str.strip,
    lambda text: re.sub(r"(?<=[0-9])\.0+$", "", " ".join(text.split()).casefold()),
)


def position_of(label: str) -> int | None:
    """The index that 3, C, ③, 3번, (c) or ㄷ stands for. The number 0 gives -1."""
    plain = unicodedata.normalize("NFKC", label.translate(_FILLED_CIRCLES)).strip().casefold()
    if len(plain) > 20 or not (found := _LABEL.fullmatch(plain)):
        return None
    if found[1].isdecimal():
        return int(found[1]) - 1
    return next((alphabet.index(found[1]) for alphabet in _ALPHABETS if found[1] in alphabet), None)


def read_gold(
    row: Row, written: str, choices: Sequence[str], form: GoldFormat, counts_from_zero: bool
) -> int:
    if not written.strip():
        raise row.error("the answer is empty. Fill it in, or remove the row.")
    shown = repr(written[:60])
    position = None if form == "text" else position_of(written)
    is_number = written.strip()[0].isdecimal()
    if form == "zero_based":
        position = position + 1 if position is not None and is_number else None
    by_label = position if position in range(len(choices)) else None
    by_text = _options_reading(written, choices) if form in ("auto", "text") else []

    if (
        form == "auto"
        and is_number
        and position is not None
        and (counts_from_zero or (position < 0 and not by_text))
    ):
        raise row.error(
            f"the answer {shown} may be counted from 0. If so, set `gold_format: zero_based`. "
            "Otherwise set it to `label` for numbers from 1, or to `text`."
        )
    if by_label is not None and by_text and by_label not in by_text:
        raise row.error(
            f"the answer {shown} is ambiguous: it is the label of option {by_label + 1} and "
            f"the text of option {by_text[0] + 1}. Set `gold_format` to `label` or `text`."
        )
    if by_label is not None:
        return by_label
    if len(by_text) > 1:
        raise row.error(
            f"the answer {shown} is the text of several options. Make them differ, or give its label."
        )
    if by_text:
        return by_text[0]
    if form in ("auto", "label") and (both := _label_with_text(written, choices)) is not None:
        return both
    raise row.error(
        f"the answer {shown} is not {_expected(form, len(choices))}. Correct it, or `gold_format`."
    )


def _options_reading(written: str, choices: Sequence[str]) -> list[int]:
    for fold in _FROM_STRICT_TO_LOOSE:
        if found := [index for index, choice in enumerate(choices) if fold(choice) == fold(written)]:
            return found
    return []


def _label_with_text(written: str, choices: Sequence[str]) -> int | None:
    """Reads "③ 부산", where the label and the text agree."""
    for index, choice in enumerate(choices):
        label = written.strip().removesuffix(choice.strip())
        if label != written.strip() and not label[-1:].isdecimal() and position_of(label) == index:
            return index
    return None


def _expected(form: GoldFormat, count: int) -> str:
    label = f"a number from 1 to {count} or a letter from A to {ascii_lowercase[count - 1].upper()}"
    return {
        "auto": f"one option's text, {label}",
        "label": label,
        "zero_based": f"a number from 0 to {count - 1}",
        "text": "one option's text",
    }[form]
