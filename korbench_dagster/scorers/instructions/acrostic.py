"""Acrostic poems (N행시): one verse for each syllable of a word."""

import re
from typing import NamedTuple

from rapidfuzz import fuzz

from korbench_dagster.korean.morphology import HANGUL, LETTER, completes_word
from korbench_dagster.scorers.instructions.answer import Answer, Verdict, cite, without_markup
from korbench_dagster.scorers.instructions.official import postscript_pattern, title_span

_LABEL = re.compile(r"(\w)(?:[\])】'\"’”>]\s*[:：\-–—]|[\])】>]\s|\s*[:：→]|\s*[-–—]\s|\.\s)\s*")
_OPENING = re.compile(r"[\W_]*")


class _Line(NamedTuple):
    text: str
    is_optional: bool  # it may be something else that the prompt demands
    opens_stanza: bool


def acrostic(answer: Answer, target_word: str) -> Verdict:
    syllables = "".join(target_word.split())
    lines = _lines(answer, limit=20 * len(syllables))
    if lines and re.fullmatch(rf"\W*{re.escape(target_word)}\W*(?:\w행시\W*)?", lines[0].text):
        lines[0] = lines[0]._replace(is_optional=True)  # a heading that only names the word
    verdict = _match(lines, syllables)
    stanzas = _first_lines_of_stanzas([line for line in lines if not line.is_optional])
    return verdict if verdict.passed or not _match(stanzas, syllables).passed else _match(stanzas, syllables)


def _match(lines: list[_Line], syllables: str) -> Verdict:
    reached = {0}  # how many verses there can have been, as an optional line may or may not be one
    for line in lines:
        after = {n + 1 for n in reached if n < len(syllables) and _is_verse(line.text, syllables[n])}
        if not after and not line.is_optional:
            done = max(reached)
            if done == len(syllables):
                return Verdict(False, f"{cite(line.text)} is a line too many.")
            return Verdict(False, f"{cite(line.text)} is not a verse that starts with {syllables[done]}.")
        reached = after | reached if line.is_optional else after
    if len(syllables) in reached:
        return Verdict(True, f"The verses spell {syllables}.")
    return Verdict(False, f"There is no verse for {syllables[max(reached)]}.")


def _is_verse(text: str, syllable: str) -> bool:
    text = _OPENING.sub("", text, count=1)
    if text[:1].lower() != syllable.lower():
        return False
    if label := _LABEL.match(text):
        # After a label the verse itself must start with the syllable, or carry on from it: 자: 유로운.
        text = _OPENING.sub("", text[label.end() :], count=1)
        if text[:1].lower() != syllable.lower():
            return bool(LETTER.search(text)) and completes_word(syllable, text)
    script = HANGUL if HANGUL.match(syllable) else LETTER
    return bool(script.search(text.lstrip(text[0])))


def _lines(answer: Answer, limit: int) -> list[_Line]:
    lines: list[_Line] = []
    highlighted = _highlighted_lines(answer)
    marker = answer.argument("postscript_marker")
    opens_stanza = True
    for text in map(str.strip, answer.body.split("\n")):
        if len(lines) > limit or (marker and re.match(postscript_pattern(marker), text.lower())):
            break
        is_optional = text in highlighted or _repeats_request(answer, text)
        if answer.asks_for("detectable_format:title") and (span := title_span(text)):
            text, is_optional = text[: span[0]] + text[span[1] :], True
        if not LETTER.search(text):
            opens_stanza = True
        elif lines and len(LETTER.findall(lines[-1].text[:20])) == 1 and len(LETTER.findall(text[:20])) > 1:
            label = _OPENING.sub("", lines[-1].text, count=1)[0]  # It had a line to itself.
            lines[-1] = lines[-1]._replace(text=f"{label}: {text}", is_optional=False)
        else:
            lines.append(_Line(text, is_optional, opens_stanza))
            opens_stanza = False
    return lines


def _highlighted_lines(answer: Answer) -> set[str]:
    if not answer.asks_for("detectable_format:number_highlighted_sections"):
        return set()
    lines = set(map(str.strip, answer.own.split("\n")))
    return {without_markup(line).strip() for line in lines if re.fullmatch(r"\*{1,3}[^*]+\*{1,3}", line)}


def _repeats_request(answer: Answer, line: str) -> bool:
    """An inexact repeat fails its own instruction, and should not cost the poem too."""
    request = answer.argument("prompt_to_repeat")
    return bool(request) and 10 <= len(line) <= 2 * len(request) and fuzz.partial_ratio(line, request) >= 80


def _first_lines_of_stanzas(lines: list[_Line]) -> list[_Line]:
    """For a poem that gives every syllable several lines. Empty for any other."""
    starts = [index for index, line in enumerate(lines) if line.opens_stanza]
    is_long = [end - start > 1 for start, end in zip(starts, [*starts[1:], len(lines)], strict=False)]
    return [lines[start] for start in starts] if starts[:1] == [0] and all(is_long) else []
