"""Finding drafts that say the same thing."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from korbench_dagster.korean.morphology import morphemes, normalise

_REWORDED = 70  # percent of the letters, for texts with the same key words
_ALIKE = 88  # for texts that differ in some
_KEY_TAGS = ("NNG", "NNP", "NR", "VV", "VA", "VCN", "XR", "XPN", "SL", "SH", "SN")
_NEGATIONS = ("안", "못", "않", "말", "못하")
_FRAME = ("하", "되", "있", "보", "생각", "동의")  # as in 해야 한다고 생각하십니까


class Twin(NamedTuple):
    key: str
    earlier: str
    is_same: bool  # otherwise only alike, as 올려야 한다 is to 내려야 한다


def letters(text: str) -> str:
    """Without spacing, case and punctuation, other than a mark before a digit."""
    return re.sub(r"\s|[^\w\s](?!\d)|_", "", normalise(text).casefold())


def twins(texts: Mapping[str, str]) -> Iterator[Twin]:
    """Each text that repeats an earlier one. Texts with different numbers never do."""
    from rapidfuzz import fuzz, process

    keys: list[str] = []
    earlier: list[str] = []
    for key, text in texts.items():
        own, found = letters(text), []
        for other, score, index in process.extract(own, earlier, scorer=fuzz.ratio, score_cutoff=_REWORDED):
            if re.findall(r"\d+", other) == re.findall(r"\d+", own):
                is_same = other == own or _key_words(text) == _key_words(texts[keys[index]])
                found += [Twin(key, keys[index], is_same)] * (is_same or score >= _ALIKE)
        twin = max(found, key=lambda each: each.is_same, default=None)
        if twin:
            yield twin
        if not (twin and twin.is_same):
            keys.append(key)
            earlier.append(own)


def _key_words(text: str) -> str:
    """In order, since A보다 B is not B보다 A, and joined, since spacing moves the bounds of a compound."""
    return "".join(
        found.form.casefold()
        for found in morphemes(normalise(text))
        if found.form in _NEGATIONS or (found.tag.startswith(_KEY_TAGS) and found.form not in _FRAME)
    )
