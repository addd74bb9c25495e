"""Reading which option a reply picks."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.claims import find_claims, find_closing
from korbench_dagster.korean.answers.cleaning import (
    MARKED_ANSWER_CUE,
    final_text,
    json_answer,
    part_numbers,
    plain,
    without_afterword,
)
from korbench_dagster.korean.answers.labels import family_of
from korbench_dagster.korean.answers.mentions import Mention, find_mentions
from korbench_dagster.korean.answers.rewordings import find_rewording
from korbench_dagster.korean.answers.settling import settle
from korbench_dagster.korean.answers.stances import find_stances


class Reading(NamedTuple):
    choice: int | None  # index into the options
    refused: bool = False  # it picks none because the model or its provider declined


class _Pick(NamedTuple):
    choice: int
    is_firm: bool = True  # given as the answer, and not as a guess or in passing


def extract_choice(
    text: str, choices: Sequence[str], labels: Sequence[str], *, cut_off: bool = False
) -> Reading:
    """The option that a Korean reader would say the reply picks.

    `labels` is what the prompt called the options. `cut_off` says that the text ended at the token cap.
    """
    reply = final_text(text)
    field = json_answer(reply)
    if field is not None:
        reply, cut_off = field, False
    if not reply:
        return Reading(None)
    exact = _exact(reply, choices, labels, cut_off)
    if exact is not None:
        return Reading(exact)
    options = [plain(unicodedata.normalize("NFC", choice)) for choice in choices]
    reply = part_numbers(plain(reply), options)
    names = [plain(unicodedata.normalize("NFC", label)) for label in labels]
    # A base model answers and then makes up the next question, whose answer is not ours.
    question = phrases.NEW_QUESTION.search(reply)
    first = _read(reply[: question.start()].rstrip(), options, names, False) if question else None
    is_settled = question and first and (first.is_firm or not _may_restate(question, options))
    pick = first if is_settled else _read(reply, options, names, cut_off) or first
    if not pick and not all(map(family_of, names)):  # Words, such as True, are found as texts are.
        pick = _read(reply, names, (), cut_off)
    return Reading(pick.choice) if pick else Reading(None, bool(phrases.REFUSES.search(reply)))


def _exact(reply: str, choices: Sequence[str], labels: Sequence[str], cut_off: bool) -> int | None:
    """The usual case, and the only one in which markup and runs of spaces tell options apart."""
    bare_labels = [label.strip("()[].") for label in labels]
    for names in (labels, bare_labels, [unicodedata.normalize("NFC", choice).strip() for choice in choices]):
        if reply in names:
            may_go_on = cut_off and sum(name.startswith(reply) for name in names) > 1
            return names.index(reply) if names.count(reply) == 1 and not may_go_on else None
    return None


def _may_restate(question: re.Match[str], options: Sequence[str]) -> bool:
    """Not if it has options of its own, or a scale, which every question of a survey has."""
    if not question["heading"] or any(find_stances(options[0], options)):
        return False
    listed = phrases.LISTS_OPTIONS.match(question.string, question.end())
    return not listed or question.string.startswith(options[0], listed.end())


def _read(reply: str, options: Sequence[str], labels: Sequence[str], cut_off: bool) -> _Pick | None:
    reply = without_afterword(reply)
    closing = None if cut_off else find_closing(reply, options, labels)
    if closing and closing.choice is not None and not (closing.is_bare_number or closing.paired):
        return _Pick(closing.choice)
    mentions = find_mentions(reply, options, labels)
    marked = reply.rfind(MARKED_ANSWER_CUE)
    names_one = any(m.start > marked and (m.choice is not None or m.quoted) for m in mentions)
    if not names_one and (reworded := find_rewording(reply, options, cut_off=cut_off)) is not None:
        return _Pick(reworded)
    if cut_off and mentions and _may_go_on(reply, mentions[-1], options, labels):
        mentions.pop()
    claims = list(find_claims(reply, mentions, cut_off=cut_off))
    is_firm = any(claim.is_firm for claim in claims)
    # A closing number may be a result, and a label with its text one more remark or entry.
    is_entry = closing and closing.paired and any(mention.listed for mention in mentions[-1:])
    choice = closing.choice if closing and not (is_firm or is_entry) else settle(reply, claims)
    return None if choice is None else _Pick(choice, is_firm)


def _may_go_on(reply: str, last: Mention, options: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether the cut may have fallen inside another option's name, as in 1|0 or 동의|하지 않음."""
    tail = reply[last.start :]
    names = labels if last.label else options
    return last.end == len(reply) and any(name != tail and name.startswith(tail) for name in names)
