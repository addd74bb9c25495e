"""Which mentions put an option forward as the answer, and how firmly."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.mentions import Mention, find_mentions, starts_line

_CONTEXT = 160  # characters looked at on either side of a mention
# Any sentence may end in one of these, as in "...을 이르는 말입니다", even where it is an option too.
_EMPTY_NOUNS = frozenset(["말", "것", "뜻", "곳", "때", "일", "수", "글", "단어", "표현", "사람"])
_SENTENCE_BREAK = re.compile(r"[.!?] |\n")


class Force(IntEnum):
    WITHDRAWN = 0  # "2번은 정답이 아닙니다"
    IMPLIED = 1  # "2번이 옳지 않은 설명입니다"
    STATED = 2  # "임시 수도는 부산입니다"
    CONCLUDED = 3  # "따라서 2번입니다", or the words that open the reply
    DECLARED = 4  # "정답: 2"


_WEAK = (Force.IMPLIED, Force.STATED)


class Claim(NamedTuple):
    mention: Mention
    force: Force
    sentence: str  # what its sentence says before it
    is_rival: bool = False  # it is put beside the answer, not in its place: "3번도 맞습니다"
    is_firm: bool = False  # it is declared, or opens the reply as no mere guess


def find_closing(text: str, options: Sequence[str], labels: Sequence[str]) -> Mention | None:
    """A label alone on the last line. Only the line above is read with it, so no reasoning can disturb it."""
    body, _, line = text.rpartition("\n")
    above = body.rstrip().rpartition("\n")[2][-_CONTEXT:]
    ending = above + text[len(body.rstrip()) :]
    mentions = find_mentions(ending, options, labels) if body and len(line) <= 3 * _CONTEXT else []
    if not mentions or mentions[-1].start != len(ending) - len(line):
        return None
    closing, near = mentions[-1], above[-phrases.CUE_CONTEXT :] + "\n"
    rest = phrases.ENDS_SENTENCE.match(ending, closing.end)
    is_label = closing.label and (closing.label.native or not closing.is_bare_number)
    # After a colon it is whatever that line announced.
    is_announced = above.endswith(":") and not phrases.ANSWER_CUE.search(near)
    is_denied = not above.endswith(".") and phrases.DENIED_BEFORE.search(near)
    is_alone = rest and not ending[rest.end() :].strip(".!")
    return closing if is_label and is_alone and not (is_announced or is_denied) else None


def find_claims(text: str, mentions: Sequence[Mention], *, cut_off: bool) -> Iterator[Claim]:
    # A reply that refuses, or finds no option right, must be explicit to count as an answer.
    starts = {mention.start for mention in mentions}
    names_no_option = any(cue.end() not in starts for cue in phrases.ANSWER_FOLLOWS.finditer(text))
    declines = bool(phrases.REFUSES.search(text) or phrases.NO_OPTION_FITS.search(text))
    reluctant = declines or names_no_option
    seeks_false = bool(phrases.SEEKS_FALSE.search(text))
    breaks_off = cut_off or ("\n" in text and bool(phrases.BREAKS_OFF.search(text[-20:])))
    in_list_until, last_line = 0, text.rfind("\n")
    for index, mention in enumerate(mentions):
        # In "1번은 오답, 2번..." the word 오답 is about the first, and no cue for the second.
        verdict = phrases.VERDICT.match(text, mentions[index - 1].end) if index else None
        before = text[max(mention.start - _CONTEXT, verdict.end() if verdict else 0) : mention.start]
        sentence = _SENTENCE_BREAK.split(before)[-1]
        following = mentions[index + 1] if index + 1 < len(mentions) else None
        if mention.listed:
            line = text[mention.end : mention.end + 4 * _CONTEXT].partition("\n")[0]
            in_list_until = mention.end + len(line)
            force = _verdict_in_list(line if starts_line(text, mention.start) else "", text, mention)
        elif not seeks_false and phrases.ALSO_RIGHT.match(text, mention.end):
            yield Claim(mention, Force.STATED, sentence, is_rival=True)
            continue
        elif mention.start == 0 and _opens(text, mention, following, cut_off or declines):
            force = Force.CONCLUDED
        else:
            force = _force(text, mention, before, sentence)
            if force is None and _is_focus(text, mention, sentence, is_alone=len(mentions) == 1):
                force = Force.IMPLIED
            if force and force < Force.DECLARED:
                is_in_entry = force <= Force.STATED and mention.start < in_list_until
                # "2번은 맞습니다" among other options picks none: the question may ask for the false one.
                is_topic = len(mentions) > 1 and phrases.TOPIC.match(text, mention.end)
                # Working passes through values that are options too.
                is_step = cut_off or (
                    breaks_off and text[mention.start].isdecimal() and mention.end < last_line
                )
                if is_in_entry or is_topic or (not mention.label and (reluctant or is_step)):
                    continue
        if force is None or (cut_off and (force in _WEAK or _is_unfinished(text, mention))):
            continue
        is_firm = force == Force.DECLARED or not (mention.start or phrases.HEDGED.match(text, mention.end))
        yield Claim(mention, force, sentence, bool(phrases.ALSO.match(text, mention.end)), is_firm)


def _verdict_in_list(line: str, text: str, mention: Mention) -> Force | None:
    if phrases.CALLED_ANSWER.match(text, mention.end) or phrases.TICKED_AS_ANSWER.search(line):
        return Force.DECLARED
    return (
        Force.STATED if phrases.TICKED.search(line) or phrases.CALLED_RIGHT.match(text, mention.end) else None
    )


def _opens(text: str, mention: Mention, following: Mention | None, wary: bool) -> bool:
    """Whether the mention that begins the reply is its answer, rather than its first topic."""
    end = mention.end
    if phrases.DENIED_AFTER.match(text, end) or phrases.CALLED_ANSWER.match(text, end):
        return False
    rival = following if following and not following.listed and following.choice != mention.choice else None
    if rival and text[end : rival.start].strip(".").isspace() and phrases.ENDS_LINE.match(text, rival.end):
        return False
    if phrases.ENDS_SENTENCE.match(text, end) and (mention.paired or text[end : end + 2] != ". "):
        return True
    if phrases.FIRST_STEP.match(text, end) or (following and _leads_into(text, mention, following)):
        return False
    if wary and mention.choice == 0:
        return False  # it may number a first step, or start a walk through the options
    if mention.paired and mention.label and text[mention.label.end : mention.label.end + 1] in (".", ":"):
        return not phrases.NEGATIVE.search(_SENTENCE_BREAK.split(text[end : end + _CONTEXT])[0])
    if text[end - 1 : end + 1] == "번 " and phrases.COUNTS_TIMES.match(text, end):
        return False
    return _stands_apart(text, mention)


def _leads_into(text: str, mention: Mention, following: Mention) -> bool:
    """Whether a number only begins a list, '1) ... 2) ...', or a sentence that ends on another option."""
    if mention.quoted or following.choice == mention.choice:
        return False
    if text[mention.end - 1] == ")":
        return (mention.choice, following.choice) == (0, 1) and text[following.start : following.end] == "2)"
    in_one_clause = re.fullmatch(r"(?: \w+){2,30} ", text[mention.end : following.start])
    return bool(in_one_clause and phrases.ENDS_SENTENCE.match(text, following.end))


def _stands_apart(text: str, mention: Mention) -> bool:
    """Whether it is complete in itself, and no subject or modifier of what follows."""
    end = mention.end
    if phrases.ENDS_SENTENCE.match(text, end):
        return True
    if phrases.BEGINS_CLAUSE.match(text, end) or phrases.GOES_ON.match(text, end):
        return False
    if phrases.ENDS_CLAIM.match(text, end):
        return True
    return bool(mention.label) and text[end : end + 1] == " " and not text[end + 1 : end + 2].islower()


def _force(text: str, mention: Mention, before: str, sentence: str) -> Force | None:
    end, near = mention.end, before[-phrases.CUE_CONTEXT :]
    if phrases.NOT_THE_ANSWER.match(text, end) or (mention.label and phrases.IS_NOT.match(text, end)):
        return Force.WITHDRAWN
    if phrases.DENIED_AFTER.match(text, end):
        return None
    apart = _stands_apart(text, mention)
    called_answer = phrases.CALLED_ANSWER.match(text, end) or phrases.ALSO.match(text, end)
    called_right = phrases.CALLED_RIGHT.match(text, end)
    affirmed = phrases.AFFIRMS.match(text, end)
    if not (apart or called_answer or called_right or affirmed) or phrases.DENIED_BEFORE.search(near):
        return None
    if phrases.SUPPOSES.search(phrases.OWN_VIEW.split(sentence)[-1]):
        return None
    if called_answer or phrases.ANSWER_CUE.search(near):
        return Force.STATED if phrases.CONDITIONAL.search(sentence) else Force.DECLARED
    if not (called_right or _is_predicate(text, mention, near, sentence)):
        return None
    return Force.CONCLUDED if phrases.SUMS_UP.search(sentence) else Force.STATED


def _is_predicate(text: str, mention: Mention, near: str, sentence: str) -> bool:
    """Whether a sentence ends on it: '...는 부산입니다', 'It is B.', or a line of its own."""
    ending = phrases.ENDS_SENTENCE.match(text, mention.end)
    label = mention.label
    english = phrases.ENGLISH_IS.search(near)
    if not ending and not (english and phrases.ENDS_CLAIM.match(text, mention.end)):
        return False
    if label and not mention.paired and not sentence and text[mention.end : mention.end + 2] == ". ":
        return False  # the number of a step
    if phrases.INTRODUCES.search(near):
        return True
    if text[mention.start : mention.end] in _EMPTY_NOUNS:
        return near.endswith(("것은 ", "말은 "))
    if label and not (label.marked or mention.paired):
        # "합은 3입니다" gives a quantity, and "비타민 C입니다" a name.
        return label.family == "letter" and label.native and bool(english or near.endswith(("은 ", "는 ")))
    if english or (label and near.endswith(("은 ", "는 "))):
        return True
    is_sentence = mention.quoted and text[mention.end - 1] in "다요"
    return bool(is_sentence or (ending and re.search("[가-힣]", ending[0])))


def _is_focus(text: str, mention: Mention, sentence: str, *, is_alone: bool) -> bool:
    """Whether a sentence singles it out as its subject: '부산이 임시 수도였습니다'."""
    rest = text[mention.end : mention.end + _CONTEXT]
    label = mention.label
    if label and not (mention.is_bare_number or label.may_mark_passage) and phrases.SINGLED_OUT.match(rest):
        return not (phrases.SUPPOSES.search(sentence) or phrases.CONDITIONAL.search(sentence))
    is_subject = is_alone and mention.start == 0 and re.fullmatch(r"[이가] [^.\n]{1,100}[다요]\.?", rest)
    return bool(is_subject) and not phrases.NEGATIVE.search(rest)


def _is_unfinished(text: str, mention: Mention) -> bool:
    return mention.end < len(text) and bool(phrases.UNFINISHED.match(text, mention.end))
