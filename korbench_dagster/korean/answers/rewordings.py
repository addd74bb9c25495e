"""A reply that opens with an option in other words: 네 for 예, 가볍습니다 for 가볍다, 1950 for 1950년."""

import re
import unicodedata
from collections.abc import Sequence

from korbench_dagster.korean.answers import phrases
from korbench_dagster.korean.answers.cleaning import MARKED_ANSWER_CUE

_SAME_WORD = {
    "예": "네|yes",
    "아니오": "아니요|아뇨|no",
    "긍정": "긍정적(?:인(?:감정|문장))?|positive",
    "부정": "부정적(?:인(?:감정|문장))?|negative",
}
_OPENING = re.compile(
    r"(?:(?:최종 )?(?:정답|답변|답|answer)(?:은| ?:)\s*)?(?P<words>[^\n]{1,300}?)(?P<stop>[.!](?!\d)|\n|$)",
    re.IGNORECASE,
)
_FIRST_WORD = re.compile(r"(\w+), (?!알겠)")
_NUMBER_WITH_UNIT = re.compile(r"(\d[\d,.]*) ?(?:[가-힣]{1,2}|[a-z]{1,3}|%)")
_LARGE_UNIT = re.compile("[십백천만억조]")
# On decomposed text, since the ㅂ of 합니다 and the ㄴ of 한다 are part of the stem's last syllable.
_SENTENCE_ENDING = re.compile(unicodedata.normalize("NFD", "(?:습니|\u11b8니|는|\u11ab)?다$"))


def find_rewording(text: str, options: Sequence[str], *, cut_off: bool) -> int | None:
    """The one option that the first sentence or a boxed answer rewords, unless the reply takes it back."""
    opening = _OPENING.match(text, text.rfind(f"\n{MARKED_ANSWER_CUE}") + 1)
    if not opening or (cut_off and not opening["stop"]):
        return None
    words, end = opening["words"], opening.end()
    if (first := _FIRST_WORD.match(words)) and _word(first[1]) in ("예", "아니오"):
        words, end = first[1], opening.start("words") + first.end()
    if phrases.RECONSIDERS.search(text, end) or phrases.NO_OPTION_FITS.search(text, end):
        return None
    alike = [position for position, option in enumerate(options) if _rewords(words, option.rstrip("."))]
    return alike[0] if len(alike) == 1 else None


def _rewords(words: str, option: str) -> bool:
    word = _word(words)
    if word in _SAME_WORD:
        return word == _word(option)
    if (number := _NUMBER_WITH_UNIT.fullmatch(option)) and not _LARGE_UNIT.search(option):
        return word == number[1].replace(",", "")
    return " " in option and option.endswith("다") and _stem(words) == _stem(option)


def _word(text: str) -> str:
    word = re.sub(r"[ ,]", "", text.lower()).removesuffix("입니다")
    return next((usual for usual, others in _SAME_WORD.items() if re.fullmatch(others, word)), word)


def _stem(sentence: str) -> str:
    return _SENTENCE_ENDING.sub("다", unicodedata.normalize("NFD", sentence.replace(" ", "")))
