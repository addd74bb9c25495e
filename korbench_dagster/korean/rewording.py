"""Rewording a sentence by rule, in another speech level or system of numerals. The result may be stiff."""

import re

from korbench_dagster.korean.morphology import Morpheme, analyse, joined
from korbench_dagster.korean.numerals import Numeral, System, find_numerals, spelt
from korbench_dagster.korean.sentences import sentences
from korbench_dagster.korean.speech import Level, speech_markers

_WORDS: dict[Level, dict[tuple[str, str], str]] = {
    "polite": {
        ("NP", "나"): "저",
        ("NP", "너"): "당신",
        ("NP", "너희"): "여러분",
        ("IC", "안녕"): "안녕하세요",
    },
    "plain": {
        ("NP", "저"): "나",
        ("NP", "저희"): "우리",
        **{(tag, "계시"): "있" for tag in ("VV", "VX")},
        **{(tag, "드리"): "주" for tag in ("VV", "VX")},
    },
}
_HONORIFIC = (("EP", "시"), ("EP", "으시"))
_TAKES_YO = ("어", "아", "지", "네", "게", "까", "래", "데", "거든", "잖아", "걸")


def in_level(text: str, level: Level) -> str:
    return " ".join(_sentence_in_level(sentence, level) for sentence in sentences(text))


def _sentence_in_level(sentence: str, level: Level) -> str:
    endings = {m.word for m in speech_markers(sentence) if m.is_ending and m.level != level}
    found = analyse(sentence)

    def reworded(word: re.Match[str]) -> str:
        own = [part for part in found if word.start() <= part.start < word.end()]
        parts = [
            (_WORDS[level].get((part.tag, part.form), part.form), part.tag)
            for part in own
            if level == "polite" or (part.tag, part.form) not in _HONORIFIC
        ]
        if endings & {word[0], word[0].lstrip("0123456789,.")} and len(parts) > 1:
            parts = _with_ending(parts, level)
        return word[0] if parts == _pairs(own) else joined(parts)

    return re.sub(r"(?:\d[,.](?=\d)|\w)+", reworded, sentence)


def _pairs(found: list[Morpheme]) -> list[tuple[str, str]]:
    return [(part.form, part.tag) for part in found]


def _with_ending(parts: list[tuple[str, str]], level: Level) -> list[tuple[str, str]]:
    *stem, (ending, tag) = parts
    is_copula = stem[-1][1] in ("VCP", "VCN")
    if level == "polite":
        if is_copula:
            return [*stem, ("\u11b8니다", "EF")]
        return [*stem, (f"{ending}요" if ending.endswith(_TAKES_YO) else "어요", "EF")]
    if (ending, tag) == ("요", "JX"):
        return stem
    if ending == "죠" or ending.endswith(tuple(f"{plain}요" for plain in _TAKES_YO[2:])):
        return [*stem, (ending.removesuffix("요").replace("죠", "지"), "EF")]
    return [*stem, ("야" if is_copula else "자" if ending.endswith("시다") else "어", "EF")]


def in_system(text: str, system: System) -> str:
    """A numeral that the system has no word for is left as it is."""
    done, rest = "", text
    for numeral in numerals_of(text):
        found = re.search(rf"(?:(?<!\w)|(?<=제)){re.escape(numeral.text)}", rest)
        if found:
            other = None if numeral.system == system else spelt(numeral.value, system, numeral.counter)
            done, rest = done + rest[: found.start()] + (other or found[0]), rest[found.end() :]
    return done + rest


def numerals_of(text: str) -> list[Numeral]:
    return [numeral for sentence in sentences(text) for numeral in find_numerals(sentence)]
