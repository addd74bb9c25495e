"""The verdict on one reply to a maths question."""

from collections.abc import Sequence
from typing import NamedTuple

from korbench_dagster.scorers.maths.comparison import distinct, is_right, read_gold, spelling
from korbench_dagster.scorers.maths.options import mended, picked_options
from korbench_dagster.scorers.maths.reading import final_answer
from korbench_dagster.scorers.statements import visible_text
from korbench_dagster.scorers.text import grade_text


class Verdict(NamedTuple):
    is_right: bool
    answer: str | None  # None where the reply gives none, or hedges. Equal answers are spelt alike.


def grade(reply: str, accepted: Sequence[str], *, cut_off: bool = False) -> Verdict:
    golds = [read_gold(written) for written in accepted]
    in_words = not any(gold.parts for gold in golds)
    answer = final_answer(visible_text(reply), cut_off=cut_off, in_words=in_words)
    if answer is None:
        return Verdict(False, None)
    first = golds[0]
    if any(is_right(gold, answer) for gold in golds) or (
        in_words and grade_text(answer.text, [gold.text for gold in golds]).is_right
    ):
        return Verdict(True, spelling(first.parts, first) or first.text)
    parts = distinct(answer.parts)
    if len(parts) > 1 and not any(gold.is_several for gold in golds):
        return Verdict(False, None)
    return Verdict(False, answer.text if in_words or not parts else spelling(parts, first))


def grade_choice(reply: str, options: Sequence[str], gold: int, *, cut_off: bool = False) -> Verdict:
    """For a question that lists its options. The answer is the option's number, or a value that none has."""
    text, options = visible_text(reply), [mended(option) for option in options]
    golds = [read_gold(option) for option in options]
    answer = final_answer(text, cut_off=cut_off, in_words=not all(option.parts for option in golds))
    if answer is None:
        return Verdict(False, None)
    if picked := picked_options(options, answer, text):
        return Verdict(gold in picked, f"option {(gold if gold in picked else picked[0]) + 1}")
    parts = distinct(answer.parts)
    if len(parts) > 1 and not any(option.is_several for option in golds):
        return Verdict(False, None)
    return Verdict(False, spelling(parts, golds[gold]) or answer.text)
