"""Telling a reasoning model's thinking from its answer."""

import re
from typing import NamedTuple

_TAG = r"(?:[a-z]{1,10}:)?(?:think|thinking|thought|reasoning)"
_MARKERS = {
    rf"<{_TAG}>": rf"</{_TAG}>",
    r"\[THINK\]": r"\[/THINK\]",
    r"◁think▷": r"◁/think▷",
    r"<\|(?:begin_of_thought|start_thinking)\|>": r"<\|(?:end_of_thought|end_thinking)\|>",
    r"<\|think\|>": r"<\|content\|>",  # Solar Open
    r"<\|channel>thought": r"<channel\|>",  # Gemma
    r"<\|channel\|>analysis<\|message\|>": r"<\|channel\|>final<\|message\|>",  # gpt-oss
    r"(?-i:\Aanalysis(?=[A-Z가-힣]))": r"(?-i:assistantfinal)",  # the same, without its special tokens
}
_OPENING = re.compile("|".join(_MARKERS), re.IGNORECASE)
_CLOSING = re.compile("|".join(_MARKERS.values()), re.IGNORECASE)
# The special tokens that those markers are made of, which decoding must keep.
THINKING_TOKEN = re.compile(
    r"think|thought|reasoning|<\|?channel\|?>|<\|(?:message|content)\|>", re.IGNORECASE
)


class Split(NamedTuple):
    thinking: str | None
    answer: str
    unfinished: bool  # the thinking never ended, so there is no answer


def split_thinking(text: str, *, already_open: bool = False) -> Split:
    """Splits at the last closing tag. The opening tag may be absent, since templates put it in the prompt."""
    closings = list(_CLOSING.finditer(text))
    if _OPENING.search(text, closings[-1].end() if closings else 0) or (already_open and not closings):
        return Split(_without_tags(text), "", True)
    if not closings:
        return Split(None, text, False)
    thinking, answer = text[: closings[-1].start()], text[closings[-1].end() :].lstrip()
    opening = _OPENING.search(text, 0, closings[0].start())
    if opening and not (answer or already_open):
        # Some prompts ask for the answer first and the reasoning after it.
        return Split(_without_tags(thinking[opening.start() :]), text[: opening.start()].rstrip(), False)
    return Split(_without_tags(thinking), answer, False)


def opens_thinking(prompt: str) -> bool:
    """Whether the prompt ends just inside a thinking block."""
    tail = prompt.rstrip()[-64:]
    return any(match.end() == len(tail) for match in _OPENING.finditer(tail))


def _without_tags(thinking: str) -> str:
    return _CLOSING.sub("", _OPENING.sub("", thinking)).strip()
