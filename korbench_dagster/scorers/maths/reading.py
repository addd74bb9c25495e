"""The final answer of a reply to a maths question. The gold answer has no say in where it is found."""

import re
from typing import NamedTuple

from korbench_dagster.scorers.maths.mentions import Mention, groups, mentions
from korbench_dagster.scorers.maths.notation import plain
from korbench_dagster.scorers.maths.quantities import read_number
from korbench_dagster.scorers.statements import (
    CONCLUSION,
    CORRECTION,
    LONGEST_ANSWER,
    OR,
    SENTENCE_END,
    Statement,
    sentences,
    statements,
)

_CONTEXT = 160  # characters on each side of a statement
_PLACEHOLDER = re.compile(r"[N?.…_ ]*|\\[lc]?dots|(?:최종 )?정?답|(?:final |your )?answer")
_BETWEEN_BOXES = re.compile(
    rf"[가-힣]{{0,3}} ?(?:,|,? ?(?:{OR}|and|및|그리고)|[와과나~]),? ?(?:\w(?:_\S{{1,4}})? ?=)?"
)
_SECOND_THOUGHT = re.compile(
    rf"\W*(?:{OR})|.*(?:일 수도|일지도|도 (?:정?답|가능)|(?:could|might|may) also be)", re.I
)
_OTHER_CUE = re.compile(rf"(?:{OR}),? (?:정?답은|정?답 ?:|the answer is)[ $\\(]{{0,4}}$", re.I)
_SECOND_LOOK = re.compile(r"잠깐|다시 \S{2,4} ?보니|다시 보니|\b(?:wait|actually)\b", re.I)
_REASON = re.compile(r"(?:때문(?:입니다|이다|이에요|이죠)|니까요)\W{0,4}$")
_COMMENT = re.compile(
    r"\W{0,8}(?:검산|검증|참고|이는 |이것은 |왜냐하면|이유|풀이|해설|설명|(?:note|check|because)\b)", re.I
)
_GIVES_UP = re.compile(
    r"[구알풀할] 수[가는]? 없|모르겠|모릅니다|(?:cannot|can't|unable to) (?:be )?(?:determ|solv)"
)
_LEAD_IN = re.compile(
    r"(?:(?:약|총|모두|바로|대략|결국|정확히|시속|about|approximately|option|선택지|보기)|[ ,:])*"
)
_LIST_MARKER = re.compile(r"^[ *#]{0,8}\d{1,2}[.)] ", re.M)
_INCIDENTAL = re.compile(r"[가-힣]{0,3} ?(?:단계|번째 |동안|간 |당 |마다|후에? |중에?서? |에게 |일 때)")
_INCIDENTAL_BEFORE = re.compile(r"\b(?:for|per|in|after|over|by|step|all)(?: the)?$", re.I)
_EXCLAIMED = re.compile(r"(?<=\d)!{1,5}$")  # A factorial would be boxed, or go on with 입니다.
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")


class Answer(NamedTuple):
    text: str  # the phrase that states it, in plain notation
    parts: list[Mention]  # none for words; several for a list of solutions, or a hedge
    start: int  # where the reply states it


def final_answer(text: str, *, cut_off: bool = False, in_words: bool = False) -> Answer | None:
    """The last answer that the visible text states, or else its conclusion.

    `in_words` lets a cue introduce an answer that is no formula, such as 발산.
    """
    stated = statements(text)
    denied: set[str] = set()
    for index in range(len(stated) - 1, -1, -1):
        statement = stated[index]
        is_box = statement.kind == "box"
        if cut_off and not is_box and statement.end == len(text) and not statement.text.endswith("다"):
            continue  # 정답은 12 may have been about to become 125
        answer = _boxed(text, stated[: index + 1]) if is_box else _cued(statement, in_words=in_words)
        if answer is None:
            denied |= {found.formula for found in mentions(plain(statement.text)) if found.is_denied}
            continue
        if answer.parts and all(part.is_denied or part.formula in denied for part in answer.parts):
            return None if cut_off else _conclusion(text, _sentence_end(text, statement.end))
        if index and _OTHER_CUE.search(text, max(statement.start - 24, 0), statement.start):
            answer = answer._replace(parts=mentions(plain(stated[index - 1].text))[:1] + answer.parts)
        return _reconsidered(text, statement, answer, cut_off=cut_off)
    # Where the work was cut short, its last number is only a step.
    return None if cut_off else _conclusion(text, 0, in_words=in_words)


def _boxed(text: str, stated: list[Statement]) -> Answer | None:
    *earlier, box = stated
    content = plain(box.text)
    if _PLACEHOLDER.fullmatch(content):
        return None
    start = box.start
    for other in reversed(earlier):
        gap = text[other.end : start]
        is_beside = gap in ("", " ") or (len(gap) < 60 and _BETWEEN_BOXES.fullmatch(plain(gap)))
        if other.kind != "box" or not is_beside:
            break
        content, start = f"{plain(other.text + re.split(OR, gap)[0])}, {content}", other.start
    parts = mentions(content)
    parts = [part for part in parts if not part.is_denied] or parts
    if not parts:
        return Answer(content, [], start)
    # A stand-in for the box shows how the sentence uses it.
    after = text[box.end : _sentence_end(text, box.end)][:_CONTEXT]
    stand_in, *others = groups(mentions(plain(f"1{after}")) or mentions("1"))[0]
    last = parts[-1]._replace(unit=parts[-1].unit or stand_in.unit)
    if stand_in.is_denied and re.search("아[니닙닌님]|틀|오답|없|is ", stand_in.after):
        last = last._replace(after=stand_in.after)
    if read_number(last.formula) and re.match(r"\W{0,4}[십백천만억조]", after):  # \boxed{3}만 원
        last = last._replace(also=read_number(mentions(plain(last.formula + after))[0].formula, last.unit))
    before = sentences(text[max(start - _CONTEXT, 0) : start] + " 1")[-1]
    leading = (groups(mentions(plain(before))) or [[]])[-1][:-1]
    leading = leading if leading and leading[-1].has_alternative else []
    return Answer(
        content, [*leading, *parts[:-1], last, *(others if stand_in.has_alternative else ())], start
    )


def _cued(statement: Statement, *, in_words: bool) -> Answer | None:
    phrase = _EXCLAIMED.sub("", plain(statement.text))
    runs = [run for run in groups(mentions(phrase)) if not run[-1].is_denied]
    chosen = next((run for run in runs if run[-1].is_predicate), None)
    if runs and chosen is None:
        is_denial = runs[0][0].before and re.search("아니|not|but", runs[0][0].before)
        chosen = runs[0] if is_denial or _LEAD_IN.fullmatch(runs[0][0].before) else None
        if chosen and re.match(r"[을를에의]|(?:단계|번째|[가-힣]{1,3}[을를에의]) ", chosen[-1].after):
            chosen = None  # 답은 3을 곱해서 구합니다
    if chosen is None and not (in_words and phrase):
        return None
    if chosen:
        chosen = chosen + [
            part for run in runs if run is not chosen for part in run if "수도" in part.after[:8]
        ]
    return Answer(phrase, chosen or [], statement.start)


def _reconsidered(text: str, statement: Statement, answer: Answer, *, cut_off: bool) -> Answer | None:
    """What becomes of a stated answer in the rest of the reply."""
    end = _sentence_end(text, statement.end)
    following = sentences(text[end : end + LONGEST_ANSWER].lstrip(".!"))
    if following and _SECOND_THOUGHT.match(following[0][:_CONTEXT]):
        others = [part for part in mentions(plain(following[0])) if part.is_predicate or len(part.after) < 16]
        return answer._replace(parts=answer.parts + [part for part in others[-1:] if _has_digit(part)])
    if cut_off:
        return answer
    if correction := CORRECTION.search(text, statement.end):
        later = _conclusion(text, correction.end())
        if later and later.parts[-1].is_predicate:
            return later
    if look := _SECOND_LOOK.search(text, statement.end):
        # A check has its working, as in "12 × 2 = 24입니다". A new answer stands alone.
        later = _conclusion(text, look.end())
        if later and len(mentions(later.text)) == 1 and "=" not in later.text:
            return later if later.parts[0].is_predicate and len(later.text) < 40 else answer
    if statement.kind == "weak cue" and following and CONCLUSION.match(following[-1]):
        return _conclusion(text, end) or answer
    return answer


def _conclusion(text: str, start: int, *, in_words: bool = False) -> Answer | None:
    """The value that the last sentence with one arrives at."""
    start = max(start, len(text) - LONGEST_ANSWER)
    unlisted, markers = _LIST_MARKER.subn("", text[start:])
    closing = sentences(unlisted if markers > 1 else text[start:])
    if len(closing) == 1 and not re.search("[가-힣]|[A-Za-z]{3} ", closing[0]):  # the bare answer
        phrase = plain(closing[0])
        parts = mentions(phrase)
        if len(groups(parts)) == 1:
            return Answer(phrase, parts, start)
    closing = [sentence for sentence in closing if not _REASON.search(sentence)] or closing
    comment = next((index for index, sentence in enumerate(closing) if index and _COMMENT.match(sentence)), 0)
    if not comment and not start and len(closing) > 1 and _leads_with_answer(closing):
        comment = 1
    if any(CONCLUSION.match(sentence) for sentence in closing[comment:]):
        comment = 0
    for sentence in [*reversed(closing[:comment][-4:]), *reversed(closing[comment:][-6:])]:
        if sentence.endswith("?") or _GIVES_UP.search(sentence):
            if re.search(r"\d", sentence) or not sentence.endswith("?"):
                return None
            continue
        phrase = _EXCLAIMED.sub("", plain(re.sub(r"^[-*•] (?=\D)", "", sentence)))
        found = mentions(phrase)
        runs = [run for run in groups(found) if not run[-1].is_denied]
        runs = [run for run in runs if any(map(_has_digit, run)) or (run[-1].is_predicate and run[-1].after)]
        position = text.rfind(sentence)
        if in_words or runs:
            return Answer(phrase, _arrived_at(runs, sentence) if runs else [], position)
        if any(part.is_denied for part in found):
            return None
    return None


def _leads_with_answer(closing: list[str]) -> bool:
    """Whether the reply opens with a bare value, and arrives at no other."""
    first = mentions(plain(closing[0]))
    if len(first) != 1 or not (_LEAD_IN.fullmatch(first[0].before) and read_number(first[0].formula)):
        return False
    if first[0].after and not (first[0].is_predicate and len(first[0].after) < 8):
        return False
    later = [mention for sentence in closing[1:][-6:] for mention in mentions(plain(sentence))]
    return not any(mention.is_predicate or "=" in mention.formula or not mention.after for mention in later)


def _arrived_at(runs: list[list[Mention]], sentence: str) -> list[Mention]:
    bold = {part.formula for span in _BOLD.findall(sentence) for part in mentions(plain(span))}

    def rank(run: list[Mention]) -> tuple[bool, ...]:
        last = run[-1]
        is_incidental = bool(_INCIDENTAL.match(last.after) or _INCIDENTAL_BEFORE.search(run[0].before))
        ends_clause = last.is_predicate and not re.search("이고|이며", last.after[:8])
        return last.formula in bold, not is_incidental, ends_clause or run is runs[-1]

    return max(reversed(runs), key=rank)


def _has_digit(mention: Mention) -> bool:
    return bool(re.search(r"\d|\\pi|\\infty", mention.formula))


def _sentence_end(text: str, position: int) -> int:
    stop = SENTENCE_END.search(text, position, position + _CONTEXT)
    return stop.start() if stop else min(position + _CONTEXT, len(text))
