"""Telling a reasoning model's thinking from its answer."""

import re
from typing import NamedTuple

_TAG = r"(?:[a-z]{1,10}:|longcat_|ant_)?(?:think|thinking|thought|reasoning)(?::[a-z]{1,12})? ?"
_MARKERS = {
    rf"<{_TAG}>(?!>)": rf"</{_TAG}>",  # <<Thinking>> is a title
    r"\[THINK\]": r"\[/THINK\]",
    r"◁think▷": r"◁/think▷",
    r"<\|(?:begin_of_thought|start_thinking)\|>": r"<\|(?:end_of_thought|end_thinking)\|>",
    r"<\|think\|>": r"<\|(?:content|/think)\|>",  # Solar Open
    r"\[unused16\]": r"\[unused17\]",  # openPangu
    r"\A\s{0,9}\[Start thinking\]": r"\[End thinking\]",  # llama.cpp's command line
    r"<\|channel>thought": r"<channel\|>",  # Gemma
    r"<unused94>thought": r"<unused95>",  # MedGemma
    r"<\|inner_prefix\|>": r"<\|inner_suffix\|>",  # Apertus
    r"\AHere are my reasoning steps:": r"\[BEGIN FINAL RESPONSE\]",  # Apriel
    # gpt-oss, with and without its special tokens
    r"<\|channel\|>analysis<\|message\|>": r"<\|channel\|>final(?: ?<\|constrain\|>\w{1,9})?<\|message\|>",
    r"(?-i:\Aanalysis(?=[A-Z가-힣]))": r"(?-i:assistantfinal)",
}
_OPENING = re.compile("|".join(_MARKERS), re.IGNORECASE)
_CLOSING = re.compile("|".join(_MARKERS.values()), re.IGNORECASE)
# The special tokens that those markers are made of, which decoding must keep.
THINKING_TOKEN = re.compile(
    r"think|thought|reasoning|<\|?channel\|?>|<\|(?:message|content|constrain|inner_...fix)\|>"
    r"|<unused9[45]>|\[unused1[67]\]",
    re.IGNORECASE,
)
# For each way in which templates name their switch, the variables that turn thinking on and off.
THINKING_SWITCHES: tuple[dict[bool, dict[str, bool]], ...] = (
    {True: {"enable_thinking": True}, False: {"enable_thinking": False}},
    {True: {"force_reasoning": True}, False: {"skip_reasoning": True}},  # HyperCLOVA X
    {True: {"thinking": True}, False: {"thinking": False}},  # DeepSeek, Granite
)

# HyperCLOVA X SEED Think has no tags. It thinks in a message of its own, and answers in the next.
END_OF_MESSAGE, END_OF_TURN = "<|im_end|>", ("<|endofturn|>", "<|stop|>")
_THINKING_MESSAGE = re.compile(r"\s*(?:(?:<\|im_start\|>)?assistant)?/think[ \t]*\r?\n")
_NEXT_MESSAGE = re.compile(r"<\|im_end\|>\s*<\|im_start\|>assistant(?:\s+|\Z)")
_NEXT_MESSAGE_BARE = re.compile(r"\nassistant\r?\n\s*")  # from a server that drops special tokens
_END = re.compile("|".join(map(re.escape, (END_OF_MESSAGE, *END_OF_TURN))))
# Granite 3.2 has none either.
_ANNOUNCED = re.compile(
    r"\s*Here(?: is|'s) my thought process:(.*?)(?:(Here(?: is|'s) my response:)\s*(.*))?", re.DOTALL
)
# These are ordinary words too, so they count only around the opening of a reply that goes on after them.
_PREAMBLES = {
    **{f"<{word}>": f"</{word}>" for word in ("reason", "thoughts", "scratchpad", "analysis", "생각")},
    "Thinking...\n": "...done thinking.",  # Ollama's command line
    "## Thinking\n": "## Final Response",  # HuatuoGPT-o1
    "<|im_start|>think\n": "<|im_start|>answer",  # s1
}


class Split(NamedTuple):
    thinking: str | None
    answer: str
    unfinished: bool  # the thinking never ended, so there is no answer


def split_thinking(text: str, *, already_open: bool = False) -> Split:
    """Splits at the last closing tag. The opening tag may be absent, since templates put it in the prompt."""
    if split := _split_untagged(text):
        return split
    closings = list(_CLOSING.finditer(text))
    if _OPENING.search(text, closings[-1].end() if closings else 0) or (already_open and not closings):
        return Split(_without_tags(text), "", True)
    if not closings:
        return _split_preamble(text)
    thinking, answer = text[: closings[-1].start()], text[closings[-1].end() :].lstrip()
    opening = _OPENING.search(text, 0, closings[0].start())
    if opening and not (answer or already_open):
        # Some prompts ask for the answer first and the reasoning after it.
        return Split(_without_tags(thinking[opening.start() :]), text[: opening.start()].rstrip(), False)
    return Split(_without_tags(thinking), answer, False)


def opens_thinking(prompt: str) -> bool:
    """Whether the prompt ends just inside a thinking block."""
    tail = prompt.rstrip()[-64:]
    return tail.endswith("assistant/think") or any(
        match.end() == len(tail) for match in _OPENING.finditer(tail)
    )


def closes_unopened_thinking(reply: str) -> bool:
    """Whether the prompt must have opened the reply's thinking block."""
    closing = _CLOSING.search(reply)
    return closing is not None and not _OPENING.search(reply, 0, closing.start())


def _split_preamble(text: str) -> Split:
    reply = text.lstrip()
    for opening, closing in _PREAMBLES.items():
        if reply.startswith(opening):
            thinking, _, answer = reply.removeprefix(opening).partition(closing)
            if answer.strip():
                return Split(thinking.strip(), answer.lstrip(), False)
    return Split(None, text, False)


def _split_untagged(text: str) -> Split | None:
    if announced := _ANNOUNCED.fullmatch(text):
        return Split(announced[1].strip(), announced[3] or "", not announced[2])
    opening = _THINKING_MESSAGE.match(text)
    start = opening.end() if opening else 0
    if end := _END.search(text, start):
        closing = _NEXT_MESSAGE.match(text, end.start())
    else:
        closing = _NEXT_MESSAGE_BARE.search(text, max(start - 1, 0)) if opening else None
    if closing and (opening or not _CLOSING.search(text, 0, closing.start())):
        return Split(text[start : closing.start()].strip(), _END.split(text[closing.end() :])[0], False)
    return Split(_END.split(text[start:])[0].strip(), "", True) if opening else None


def _without_tags(thinking: str) -> str:
    return _CLOSING.sub("", _OPENING.sub("", thinking)).strip()
