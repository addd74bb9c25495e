"""Finding where a reply quotes an option's text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from korbench_dagster.korean.answers.phrases import WORD_END
from korbench_dagster.korean.answers.stances import find_stances

_IGNORED = frozenset(" \n()")
_WORD_END = re.compile(WORD_END)
_INSIDE_WORD = re.compile(r"[^\W_①-⑳](?<!답은)(?<!\d번)\Z")
_MORE_DIGITS = re.compile(r"[.,:/-]\d|[%^]")
_EARLIER_DIGITS = re.compile(r"(?:\d[.,:/]|[-^√])\Z")

_MEMBER = r"\(?(?:[ㄱ-ㅎ㉠-㉻A-H]|[갑을병정무가나다라마])\)?"
_NEXT_MEMBER = re.compile(rf", ?{_MEMBER}(?:[,.\n]|$|입니다|이다)")
_EARLIER_MEMBER = re.compile(rf"(?<!\w){_MEMBER}, ?\Z")


class Quotation(NamedTuple):
    start: int
    end: int
    positions: frozenset[int]  # several where options repeat


def find_quotations(text: str, options: Sequence[str]) -> list[Quotation]:
    """In order. Of two that overlap the earlier is kept, and of two that begin together the longer."""
    found = [*_verbatim(text, options)]
    for start, end, position in find_stances(text, options):
        if _is_whole(text, start, end):
            found.append(Quotation(start, end, frozenset({position})))
    kept: list[Quotation] = []
    for quotation in sorted(found, key=lambda found: (found.start, -found.end)):
        if not kept or quotation.start >= kept[-1].end:
            kept.append(quotation)
    return kept


def _squeezed(text: str) -> str:
    # Lower-casing one character at a time keeps the offsets.
    return "".join(char.lower()[0] for char in text if char not in _IGNORED)


def _verbatim(text: str, options: Sequence[str]) -> Iterator[Quotation]:
    """Spacing, brackets and case count only where they are all that tells two options apart."""
    offsets = [offset for offset, char in enumerate(text) if char not in _IGNORED]
    squeezed = _squeezed(text)
    spellings: dict[str, dict[int, str]] = {}
    for position, option in enumerate(options):
        spelling = option.rstrip(".") or option
        spellings.setdefault(_squeezed(spelling), {})[position] = spelling
    for key, alike in spellings.items():
        lines = max(spelling.count("\n") for spelling in alike.values())
        at = squeezed.find(key) if key else -1
        while at >= 0:
            start, end = _with_brackets(text, offsets[at], offsets[at + len(key) - 1] + 1)
            written = text[start:end]
            exact = frozenset(position for position, spelling in alike.items() if spelling == written)
            # "1 2" is not 12, and the article "a" is not the option A.
            loose = len(key) > 3 or not key.isascii() or written.strip("()") in _bare(alike) or "," in key
            whole = (exact or loose) and written.count("\n") <= lines and _is_whole(text, start, end)
            if whole:
                yield Quotation(start, end, exact or frozenset(alike))
            at = squeezed.find(key, at + (len(key) if whole else 1))


def _bare(spellings: dict[int, str]) -> list[str]:
    return [spelling.strip("()") for spelling in spellings.values()]


def _with_brackets(text: str, start: int, end: int) -> tuple[int, int]:
    """Takes in the brackets that open or close within the span, or enclose it."""
    inner = text[start:end]
    opens, closes = text[start - 1 : start] == "(", text[end : end + 1] == ")"
    brackets = [char for char in inner if char in "()"]
    if not brackets:
        return (start - 1, end + 1) if opens and closes else (start, end)
    return start - (opens and brackets[0] == ")"), end + (closes and brackets[-1] == "(")


def _is_whole(text: str, start: int, end: int) -> bool:
    """Whether the span is no mere part of a longer word or number."""
    before = text[max(start - 6, 0) : start]
    if text[start].isalnum() and _INSIDE_WORD.search(before):
        return False
    if "," in text[start:end] and (_NEXT_MEMBER.match(text, end) or _EARLIER_MEMBER.search(before)):
        return False  # "ㄱ, ㄴ" within "ㄱ, ㄴ, ㄷ"
    if text[start].isdecimal() and _EARLIER_DIGITS.search(before):
        return False
    if text[end - 1].isdecimal() and _MORE_DIGITS.match(text, end):
        return False
    return not text[end - 1].isalnum() or bool(_WORD_END.match(text, end))
