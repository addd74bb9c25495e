"""Telling a reasoning model's thinking from its answer."""

import re
from typing import NamedTuple

_TAG = "think|thinking|thought|reasoning"
_OPENING = re.compile(rf"<(?:{_TAG})>|\[THINK\]|<\|channel\|>analysis<\|message\|>", re.IGNORECASE)
_CLOSING = re.compile(rf"</(?:{_TAG})>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.IGNORECASE)


class Split(NamedTuple):
    thinking: str | None
    answer: str
    unfinished: bool  # the thinking never ended, so there is no answer


def split_thinking(text: str, *, already_open: bool = False) -> Split:
    """Splits at the last closing tag. The opening tag may be absent, since templates put it in the prompt."""
    closings = list(_CLOSING.finditer(text))
    rest = text[closings[-1].end() :] if closings else text
    if _OPENING.match(rest.lstrip()) or (already_open and not closings):
        return Split(_OPENING.sub("", text).strip(), "", True)
    if not closings:
        reopened = _OPENING.search(text)
        if reopened:
            return Split(text[reopened.end() :].strip(), "", True)
        return Split(None, text, False)
    return Split(_OPENING.sub("", text[: closings[-1].start()]).strip(), rest.lstrip(), False)


def opens_thinking(prompt: str) -> bool:
    """Whether the prompt ends just inside a thinking block."""
    tail = prompt.rstrip()[-64:]
    return any(match.end() == len(tail) for match in _OPENING.finditer(tail))
