"""Where IFEval-Ko's own checker differs from KITE's, faults included."""

import re
import unicodedata
from functools import partial

from korbench_dagster.scorers.instructions import official

ANSWERS = ("제 답변은 예입니다.", "제 답변은 아니요입니다.", "제 답변은 아마도입니다.")

_LETTER = "[A-Za-z가-힣]"
_ELLIPSIS_END = "\0"
# Dots that end no sentence. Each pattern sees only the dots that those before it have left.
_BEFORE_ELLIPSES = (r"(?:Mrs?|Ms|Dr|St)\.", r"\.(?:com|net|org|io|gov|edu|me)", r"[0-9]\.[0-9]")
_AFTER_ELLIPSES = (
    r"Ph\.D\.",
    rf"(?:{_LETTER}\.){{3}}",
    rf"(?:{_LETTER}\.){{2}}",
    r" (?:Inc|Ltd|Jr|Sr|Co|[A-Za-z])\.",
    r"\s[A-Za-z]\.\s+(?=[가-힣])",
    r"\s[가나다라마바사]\.\s+",
)


def composed(text: str) -> str:
    # In pieces, since sorting a long run of combining marks is quadratic.
    return "".join(unicodedata.normalize("NFC", piece) for piece in re.findall(r"\s+|\S{1,2000}", text))


def count_sentences(text: str) -> int:
    """Every other `.`, `?` and `!` ends one, even in `?!` or after a list's number. A line break does not."""
    text = _masked(f" {text} ".replace("\n", " ").replace(_ELLIPSIS_END, "_"), _BEFORE_ELLIPSES)
    text = _masked(re.sub(r"\.{2,}", f"_{_ELLIPSIS_END}", text), _AFTER_ELLIPSES)
    *ended, rest = re.split(f'\\.”?"?|[?!]"?|{_ELLIPSIS_END}', text)
    return len(ended) + bool(rest.strip())


def _masked(text: str, patterns: tuple[str, ...]) -> str:
    for pattern in patterns:
        text = re.sub(pattern, lambda found: found[0].replace(".", "_"), text)
    return text


def _words(text: str, num_words: int, relation: str) -> bool:
    return official.meets(len(text.split()), relation, num_words)


def _sentences(text: str, num_sentences: int, relation: str) -> bool:
    return official.meets(count_sentences(text), relation, num_sentences)


CHECKERS: official.Checkers = {
    **official.CHECKERS,
    "length_constraints:number_words": _words,
    "length_constraints:number_sentences": _sentences,
    "detectable_format:constrained_response": partial(official.gives_one_of, answers=ANSWERS),
}
