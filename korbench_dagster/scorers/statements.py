"""Finding where a reply states its answer. Every repetition is bounded, so that the time stays linear."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from korbench_dagster.korean.answers.cleaning import final_text, json_answer, without_fences
from korbench_dagster.korean.morphology import normalise

LONGEST_ANSWER = 6000  # characters
_MOST_STATEMENTS = 40  # of each kind, from the end

OR = r"또는|혹은|아니면|내지|이거나|거나|이나|(?<![A-Za-z])or(?![A-Za-z])"
CONCLUSION = re.compile(
    r"\W{0,8}(?:따라서|그러므로|그래서|결국|결론|최종|즉\b|∴|(?:therefore|thus|hence|so|finally)\b)", re.I
)
CORRECTION = re.compile(
    r"틀렸|잘못(?!된 (?:것|곳|부분)[이은] 없|이 없)|정정|착각"
    r"|(?:실수|오류)(?:[였했]|가 있었|입니다)|아니[,.]|아니다[,.]"
    r"|\b(?:my mistake|i made (?:a mistake|an error)"
    r"|(?:that|this) (?:is|was) (?:wrong|incorrect)|correction:)",
    re.I,
)
_INITIAL = r"(?<=\b[A-Z])\. [A-Z]|(?<=\b(?:St|Mr|Dr|Mt))\. "
SENTENCE_END = re.compile(rf"(?=[.。])(?<![ㄱ-ㅎ.])(?!{_INITIAL}).(?=[\s*]|$)|(?<=[가-힣])[.!]|\?|\n")

_BOX = re.compile(r"(?:\\|\x08)(?:b?oxed|fbox|framebox)(?![a-z]) {0,3}|<(answer|정답)>", re.I)
_BRACE = re.compile(r"\\.|[{}]", re.S)
_UNBRACED = re.compile(r"\(([^()\n]{1,200})\)|(-?[\d.,]{0,200}\d)")
_NAME = r"(?:최종 ?)?(?:정답|해답|답변|답)|(?:final |correct )?answer"
_CUE = re.compile(
    rf"(?<![가-힣A-Za-z])(?:(?:{_NAME})[*_ ]{{0,4}}(?::|은(?![가-힣])|=|(?:is|would be|should be)\b:?)"
    rf"|\[(?:{_NAME})\] ?:?)|^[#* ]{{0,8}}(?:{_NAME})[* ]{{0,4}}$"
    r"|^#### (?=[-$]?[\d,./]{1,40}[^\s.]{0,4} ?$)",
    re.I | re.M,
)
_CUE_AFTER = re.compile(r"(?<=\S) ?[이가] (?:최종 )?정?답(?=입니다|이다|이에요|이 됩니다)")
_FILLER = re.compile(r"(?:[\s:]|\*\*(?=\s)|다음과 같(?:습니다|다)[.:]?|as follows){0,40}")
_DISPLAY = re.compile(r"\\\[.{1,600}?\\\]|\$\$.{1,600}?\$\$", re.S)
_STRUCK_OUT = re.compile(r"~~[^~\n]{1,200}~~")
HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


class Statement(NamedTuple):
    start: int
    end: int
    text: str
    kind: Literal["box", "cue", "weak cue"]  # 답은 may introduce the result of one step; 정답은 does not


def visible_text(reply: str) -> str:
    """The reply without thinking or what it strikes out, and with each formula on one line."""
    # A JSON writer that forgets to escape \boxed and \frac leaves control characters.
    mended = reply.replace("\x08oxed", r"\boxed").replace("\x0crac", r"\frac")
    text = final_text(normalise(mended)).translate(HALF_WIDTH)
    if (field := json_answer(text)) is not None:
        return f"정답: {normalise(field)}\n"
    text = _STRUCK_OUT.sub("", without_fences(text))
    return _DISPLAY.sub(lambda found: " ".join(found[0].split()), text)


def statements(text: str) -> list[Statement]:
    """The boxes, and the phrases beside a cue such as 정답은, in order. A box hides its own cue."""
    boxes = list(boxes_in(text))
    cued = [
        found
        for found in _cued(text)
        if not any(box.start < found.end and found.start < box.end for box in boxes)
    ]
    return sorted(boxes + cued)


def boxes_in(text: str) -> Iterator[Statement]:
    for opening in deque(_BOX.finditer(text), _MOST_STATEMENTS):
        start = opening.end()
        if opening[1]:
            end = text.find("</", start, start + LONGEST_ANSWER)
            if end > 0 and not _BOX.search(text, start, end):
                yield Statement(opening.start(), end + len(opening[0]) + 1, text[start:end].strip(), "box")
        elif text.startswith("{", start):
            if brace := closing_brace(text, start):
                yield Statement(opening.start(), brace + 1, text[start + 1 : brace].strip(), "box")
        elif bare := _UNBRACED.match(text, start):
            yield Statement(opening.start(), bare.end(), bare[1] or bare[2], "box")


def closing_brace(text: str, opening: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, opening, opening + LONGEST_ANSWER):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def _cued(text: str) -> Iterator[Statement]:
    for cue in deque(_CUE.finditer(text), _MOST_STATEMENTS):
        filler = _FILLER.match(text, cue.end())
        start = filler.end() if filler else cue.end()
        stop = SENTENCE_END.search(text, start, start + LONGEST_ANSWER)
        end = stop.start() if stop else min(len(text), start + LONGEST_ANSWER)
        is_weak = cue[0].lower() in ("답은", "답변은", "해답은") or cue[0].startswith("답변")
        yield Statement(start, end, text[start:end].strip(), "weak cue" if is_weak else "cue")
    for cue in deque(_CUE_AFTER.finditer(text), _MOST_STATEMENTS):
        reach = max(cue.start() - 200, 0)
        start = max((stop.end() for stop in SENTENCE_END.finditer(text, reach, cue.start())), default=reach)
        yield Statement(start, cue.end(), f"{text[start : cue.start()].strip()}입니다", "cue")


def sentences(text: str) -> list[str]:
    """Each sentence with its closing mark."""
    ends = [stop.end() for stop in SENTENCE_END.finditer(text)]
    found = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [sentence for sentence in found if sentence]
