"""Speech level: whether a sentence is 존댓말 (polite) or 반말 (plain)."""

from typing import Literal, NamedTuple
from unicodedata import normalize

from korbench_dagster.korean.morphology import HANGUL, Morpheme, morphemes

Level = Literal["polite", "plain"]

# The analyser has no tag for politeness. Endings are compared as jamo, to find the ㅂ (U+11B8) of 합니다.
_POLITE_ENDINGS = tuple(
    normalize("NFD", ending)
    for ending in ("요", "죠", "쇼", "소서", *(f"\u11b8{rest}" for rest in ("니다", "니까", "시오", "시다")))
)
_PRONOUNS: dict[str, Level] = {"저": "polite", "저희": "polite", "너": "plain", "너희": "plain"}
_DEFERENTIAL = {("EP", "시"), ("EP", "으시"), ("VV", "계시"), ("VX", "계시"), ("VV", "드리"), ("VX", "드리")}


class Marker(NamedTuple):
    level: Level
    word: str
    is_ending: bool  # otherwise a pronoun or a greeting


def speech_markers(sentence: str) -> list[Marker]:
    """The endings and pronouns that set a level. A sentence that ends in a noun (확인 필요) may have none."""
    words = [
        found
        for found in morphemes(sentence)
        if not found.tag.startswith(("S", "W", "Z")) or found.tag in ("SL", "SN", "SH")
    ]
    markers = []
    for index, found in enumerate(words):
        if found.tag == "NP" and found.form in _PRONOUNS:
            markers.append(Marker(_PRONOUNS[found.form], _word_at(sentence, found), is_ending=False))
        if (found.tag, found.form) == ("IC", "안녕"):
            markers.append(Marker("plain", found.form, is_ending=False))
        following = words[index + 1] if index + 1 < len(words) else None
        level = _level_of_ending(found, words[index - 1], following, sentence)
        if level:
            markers.append(Marker(level, _word_at(sentence, found), is_ending=True))
    return markers


def deferential_word(sentence: str) -> str | None:
    """The first predicate that looks up to someone, whatever its ending: 가셔, 계셔, 알려 드릴게."""
    for found in morphemes(sentence):
        if (found.tag, found.form) in _DEFERENTIAL:
            return _word_at(sentence, found)
    return None


def _level_of_ending(
    found: Morpheme, previous: Morpheme, following: Morpheme | None, text: str
) -> Level | None:
    # A short last word is often mistagged, but only nouns (필요) end in 요 without being polite.
    if following is None and found.form.endswith("요") and not found.tag.startswith(("NN", "XR")):
        return "polite"
    if found.tag not in ("EF", "EC") and (found.tag, found.form) not in (("JX", "요"), ("JX", "야")):
        return None
    gap = text[found.end : following.start] if following else ""
    if following and (not gap or any(quote in gap for quote in "'\"’”")):
        return None  # reported speech, or more of the same word
    if following and previous.tag == "VCP" and text.endswith("이요", 0, found.end) and gap.startswith(","):
        return None  # the "and" of 이것은 책이요, 저것은 붓이다
    if normalize("NFD", found.form).endswith(_POLITE_ENDINGS):
        return "polite"
    # Inside a sentence a plain ending is usually a clause, as in 쉴까 생각 중이에요. 했어 never is.
    closes = (found.tag == "EF" and gap.strip()) or (found.form == "어" and previous.form in ("었", "겠"))
    return "plain" if following is None or closes else None


def _word_at(text: str, found: Morpheme) -> str:
    start, end = found.start, found.end
    while start and HANGUL.match(text, start - 1):
        start -= 1
    while HANGUL.match(text, end):
        end += 1
    return text[start:end]
