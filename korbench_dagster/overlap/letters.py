"""Text as its letters and digits alone, so that spacing, punctuation, case and Unicode forms hide nothing."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_FILLERS = "\u115f\u1160"  # They are invisible, and count as letters.
_SYLLABLE, _INITIAL, _VOWEL, _NO_FINAL = 0xAC00, 0x1100, 0x1161, 0x11A7
_INITIALS, _VOWELS, _FINALS = 19, 21, 28


def units_of(text: str) -> Array:
    return np.frombuffer(text.encode("utf-16-le", "surrogatepass"), "<u2")


def text_of(units: Array) -> str:
    return units.tobytes().decode("utf-16-le", "replace")


def letters_in(units: Array) -> tuple[Array, Array]:
    """The letters, and the place of each among the units."""
    folded = _folding().take(units)
    places = np.flatnonzero(folded != 0)
    return _composed(folded.take(places), places)


def bare(texts: Sequence[str]) -> list[str]:
    """The letters of each. They are worked out together, which is far quicker."""
    units = [text.encode("utf-16-le", "surrogatepass") for text in texts]
    letters, places = letters_in(np.frombuffer(b"".join(units), "<u2"))
    ends = np.searchsorted(places, np.cumsum([len(own) // 2 for own in units])).tolist()
    whole = text_of(letters)
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@cache
def _folding() -> Array:
    """For each UTF-16 unit, the letter that it is a form of, or 0."""

    def fold(character: str) -> int:
        if "가" <= character <= "힣":
            return ord(character)
        parts = unicodedata.normalize("NFKD", character).casefold()
        kept = [part for part in parts if part.isalnum() and part not in _FILLERS]
        if len(kept) == 1 and kept[0] <= "\uffff":
            return ord(kept[0])
        return ord(character) if kept and character.isalnum() else 0

    return np.array([fold(chr(unit)) for unit in range(2**16)], "<u2")


def _composed(letters: Array, places: Array) -> tuple[Array, Array]:
    """Joins jamo into syllables. The unsigned subtractions wrap, so that one comparison tests a range."""
    if not (letters - np.uint16(_VOWEL) < _NO_FINAL + _FINALS - _VOWEL).any():
        return letters, places
    initials, vowels = letters[:-1] - np.uint16(_INITIAL), letters[1:] - np.uint16(_VOWEL)
    at = np.flatnonzero((initials < _INITIALS) & (vowels < _VOWELS))
    letters[at] = _SYLLABLE + (initials[at] * _VOWELS + vowels[at]) * _FINALS
    letters, places = _without(letters, places, at + 1)
    at = np.flatnonzero(letters[1:] - np.uint16(_NO_FINAL + 1) < _FINALS - 1)
    syllables = letters[at] - np.uint16(_SYLLABLE)
    at = at[(syllables < _INITIALS * _VOWELS * _FINALS) & (syllables % _FINALS == 0)]
    letters[at] += letters[at + 1] - np.uint16(_NO_FINAL)
    return _without(letters, places, at + 1)


def _without(letters: Array, places: Array, dropped: Array) -> tuple[Array, Array]:
    return (np.delete(letters, dropped), np.delete(places, dropped)) if len(dropped) else (letters, places)
