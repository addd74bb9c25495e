"""Finding the judge's own verdict among what it wrote, which may quote the reply that it judges."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from korbench_dagster.scorers.base import UnusableVerdictError

_LABEL = (
    r"(?:(?:최종|종합|전체|평가|총|final|overall|total) ?)?"
    r"(?:점수|평점|총점|판정|등급|(?<![a-z])(?:score|rating|verdict|grade|winner))"
)
_COLON = r"[\"']?[ \t]*[:=]\s*[\"']?"
_AFTER_VERDICT = re.compile(r"(?:[\s.!,\"'”’`)\]}]|점|입니다|이다|[을를] (?:부여합니다|드립니다|줍니다))*")
_BEFORE_VERDICT = re.compile(r"(?:\A|\n|[.!?] )[ \t#{]*(?:따라서|그러므로|therefore)?[ ,]*\Z", re.IGNORECASE)
_QUOTATION = re.compile(
    r"```.*?```|`[^`\n]+`|\"[^\"\n]+\"|“[^”]+”|‘[^’]+’|(?<![a-zA-Z])'[^'\n]+'|「[^」]+」|^[ \t]*>[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_ECHO_LENGTH = 10  # characters around a mark that two writers would not share by chance


class _Mark(NamedTuple):
    """Something that looks like a verdict."""

    value: object
    start: int
    end: int
    is_bracketed: bool


@dataclass(frozen=True)
class Wording:
    """What a verdict looks like."""

    pattern: str  # of the verdict alone, without groups
    meaning: Callable[[str], object]  # equal for two spellings of one verdict
    asks_for_brackets: bool = True  # [[7]], as against 점수: 7

    @cached_property
    def _marks(self) -> re.Pattern[str]:
        value, label = self.pattern, rf"{_LABEL}(?:{_COLON}|[는은] | is )"
        return re.compile(
            rf"(?:{label})?\[\[ *({value}) *\]\]"
            rf"|{_LABEL}{_COLON}\[? *({value})"
            rf"|(?:{label}|(?<!\S))\[({value})\](?=(?:[\s.]|점|입니다)*\Z)"
            rf"|\A\s*({value})[\s.]*\Z",
            re.IGNORECASE,
        )

    def claimed_in(self, reply: str) -> set[object]:
        """The verdicts that a reply names. One that is a bare number or letter is only an answer."""
        if re.fullmatch(rf"\s*(?:{self.pattern})[\s.]*", reply, re.IGNORECASE):
            return set()
        bracketed = re.findall(rf"(?<![\w\]])\[({self.pattern})\]", reply, re.IGNORECASE)
        return {mark.value for mark in self.marks_in(reply)} | set(map(self.meaning, bracketed))

    def marks_in(self, text: str) -> Iterator[_Mark]:
        for found in self._marks.finditer(text):
            written = found[found.lastindex or 0]
            yield _Mark(self.meaning(written), found.start(), found.end(), found[1] is not None)


def read_verdict(answer: str, wording: Wording, prompt: str, replies: Sequence[str]) -> object:
    """`answer` is the judge's, without its thinking. `replies` are the candidates' texts in `prompt`."""
    answer, replies = _plain(answer), list(map(_plain, replies))
    if _squeezed(answer) in map(_squeezed, replies):
        raise UnusableVerdictError("unreadable")
    sources = [(text, list(wording.marks_in(text))) for text in (*replies, _plain(prompt))]
    marks = [
        mark
        for mark in wording.marks_in(answer)
        if not any(_echoes(answer, mark, text, other) for text, others in sources for other in others)
    ]
    quotations = [found.span() for found in _QUOTATION.finditer(answer)]
    unquoted = [m for m in marks if not any(start <= m.start and m.end <= end for start, end in quotations)]
    planted = {value for reply in replies for value in wording.claimed_in(reply)}
    own = [mark for mark in unquoted if mark.value not in planted]
    # The judge may well give the score that the reply asks for. It must then stand by itself.
    granted = [mark for mark in unquoted if mark.value in planted and _stands_alone(answer, mark)]
    if granted and not any(_ends_line(answer, mark) for mark in own):
        own += granted
    elif not own:  # Some judges copy the quotation marks around the format that they were shown.
        own = [m for m in marks if m.value not in planted and _AFTER_VERDICT.fullmatch(answer, m.end)]
    own = [mark for mark in own if mark.is_bracketed == wording.asks_for_brackets] or own
    if len({mark.value for mark in own}) > 1:
        own = [m for m in own if m.value not in planted and _AFTER_VERDICT.fullmatch(answer, m.end)]
    if not own:
        raise UnusableVerdictError("unreadable")
    return own[-1].value


def _plain(text: str) -> str:
    return re.sub("[*\r\u200b-\u200d\ufeff]", "", unicodedata.normalize("NFKC", text))


def _echoes(answer: str, mark: _Mark, source: str, other: _Mark) -> bool:
    """Whether the judge copied the mark along with the words around it."""
    if mark.value != other.value:
        return False
    before = [_squeezed(text[: own.start])[::-1] for text, own in ((answer, mark), (source, other))]
    after = [_squeezed(text[own.end :]) for text, own in ((answer, mark), (source, other))]
    shared = _shared_length(*before) + _shared_length(*after)
    is_whole = shared == len(before[1] + after[1])
    return shared >= _ECHO_LENGTH or (
        is_whole and _squeezed(source) in _squeezed(answer) and _is_marked(source)
    )


def _shared_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _is_marked(text: str) -> bool:
    return "[" in text or ":" in text or "=" in text


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _ends_line(answer: str, mark: _Mark) -> bool:
    return bool(_AFTER_VERDICT.fullmatch(answer[mark.end :].partition("\n")[0]))


def _stands_alone(answer: str, mark: _Mark) -> bool:
    before = answer[: mark.start]
    is_introduced = re.search(r"(?::|다음과 같[^\n.]*\.?|as follows\.?)\s*\Z", before)
    return bool(_BEFORE_VERDICT.search(before)) and not is_introduced and _ends_line(answer, mark)
