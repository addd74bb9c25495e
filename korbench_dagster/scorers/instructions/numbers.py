"""Rewording a quoted sentence with native or Sino-Korean numerals."""

import re

from rapidfuzz import fuzz

from korbench_dagster.korean.numerals import Numeral, System, count_the_same, find_numerals
from korbench_dagster.korean.sentences import sentences
from korbench_dagster.scorers.instructions.answer import Answer, Verdict, cite
from korbench_dagster.scorers.instructions.conversion import (
    SEARCHED,
    attempts,
    letters,
    not_reworded,
    source_of,
)

_LEAST_LIKENESS = 60  # percent, for a rewording to count when a copy of the original is there too
_GLOSS = re.compile(r"\([^()\n]{0,40}\)")
_SYSTEM_NAMES = {"native": "native", "sino": "Sino-Korean"}


def numbers(answer: Answer, direction_to: str) -> Verdict:
    system: System = "sino" if direction_to == "chinese" else "native"
    source = source_of(answer)
    body = _GLOSS.sub("", answer.body)  # as in 사(四) 명
    parts = [(part, found) for part in sentences(source) if (found := find_numerals(part))]
    if not parts:
        return _judge_any_numerals(body[:SEARCHED], system)
    tries = list(attempts(body, source))
    for part, expected in parts:
        rewording = next(filter(None, (_closest(passages, part, source) for passages in tries)), None)
        problem = _numeral_problem(rewording, expected, system) if rewording else not_reworded(source)
        if problem:
            return Verdict(False, problem)
    return Verdict(True, f"Each number is there as a {_SYSTEM_NAMES[system]} numeral.")


def _closest(passages: list[str], original: str, source: str) -> str | None:
    """The text that most resembles one sentence of the source, and a copy of it only if nothing else does."""
    wanted = letters(original)
    candidates = [
        *(sentence for text in passages for sentence in sentences(text)),
        *passages,
        ", ".join(passages),
    ]
    reworded = [
        text for text in candidates if wanted not in letters(text) and letters(text) not in letters(source)
    ]
    best = max(reworded, key=lambda text: fuzz.ratio(letters(text), wanted), default=None)
    is_copied = wanted in letters("".join(passages))
    if is_copied and (best is None or fuzz.ratio(letters(best), wanted) < _LEAST_LIKENESS):
        return original
    return best


def _numeral_problem(text: str, expected: list[Numeral], system: System) -> str | None:
    found = find_numerals(text, expected)
    has_work = any(numeral.system != system for numeral in expected)
    for wanted in expected:
        given = _counterpart(wanted, found)
        if given is None:
            if wanted.system != system or not has_work:
                return f"No numeral stands for {cite(wanted.text)}."
        elif given.value != wanted.value:
            return f"{cite(given.text)} is {given.value}, but {cite(wanted.text)} is {wanted.value}."
        elif given.system != system:
            return f"{cite(given.text)} is not a {_SYSTEM_NAMES[system]} numeral."
        else:
            found.remove(given)
    return None


def _counterpart(wanted: Numeral, found: list[Numeral]) -> Numeral | None:
    """The first numeral that counts the same thing or, as counters get dropped and swapped, has its value."""
    alike = (n for n in found if wanted.counter is None or count_the_same(n.counter, wanted.counter))
    return next(alike, None) or next((numeral for numeral in found if numeral.value == wanted.value), None)


def _judge_any_numerals(text: str, system: System) -> Verdict:
    """For a prompt that quotes no sentence with numbers in it."""
    found = find_numerals(text)
    wrong = next((numeral for numeral in found if numeral.system != system), None)
    if wrong:
        return Verdict(False, f"{cite(wrong.text)} is not a {_SYSTEM_NAMES[system]} numeral.")
    return Verdict(bool(found), f"It has {len(found)} {_SYSTEM_NAMES[system]} numerals and no others.")
