"""Particles (조사) in Korean text."""

import re
from collections.abc import Iterator

from korbench_dagster.korean.morphology import QUOTES, Morpheme, analyse, close_readings, pieces

# These are no other word, so they are particles even after a stray space.
_ONLY_PARTICLES = {
    "을",
    "를",
    "는",
    "의",
    "에",
    "에서",
    "에게",
    "한테",
    "께서",
    "으로",
    "부터",
    "까지",
    "처럼",
}
# Text without particles is unlike what the analyser learnt from, so it leans towards 속+도 for 속도.
_DOUBT = 3.0  # in log-likelihood
_CLOSE_READING = 20_000  # characters; further on, only pieces with a new word are analysed


def words_with_particles(text: str, *, case_only: bool = False) -> Iterator[str]:
    """Each word that holds a particle, contracted ones (난, 그걸) included. The copula is not counted."""
    seen: set[str] = set()
    for offset, piece in pieces(text):
        words = set(re.findall(r"\S?[가-힣]+", piece))
        if not words or (offset > _CLOSE_READING and words <= seen):
            continue
        seen |= words
        analysed = analyse(piece)
        for previous, found in zip((None, *analysed), analysed, strict=False):
            # After a modifier 건 is 것은, though the analyser may take it for the noun "case".
            if previous and previous.tag == "ETM" and found.form == "건" and not case_only:
                yield found.form
            if found.tag.startswith("JK" if case_only else "J") and _is_used_as_particle(found, piece):
                start = found.start - len(re.split(r"\s", piece[: found.start])[-1])
                end = found.start + len(re.split(r"\W", piece[found.start :])[0])
                if found.end < end or not _may_be_another_word(piece, start, end):
                    yield piece[start:end]


def _is_used_as_particle(found: Morpheme, text: str) -> bool:
    before, after = text[found.start - 1 : found.start] or " ", text[found.end : found.end + 1] or " "
    if before in QUOTES and after in QUOTES:  # named, as in '는'
        return False
    if before.isdigit() and found.form in ("도", "만"):  # degrees, or ten thousand
        return False
    written = text[found.start : found.end]
    # The polite 요 reads as an ending, and 내 and 제 as words of their own, though grammar finds 의 in them.
    if found.form in ("요", "용") or (found.form == "의" and written != "의"):
        return False
    is_own_word = before.isspace() and written == found.form
    return not is_own_word or found.form in _ONLY_PARTICLES


def _may_be_another_word(piece: str, start: int, end: int) -> bool:
    """Whether the word reads almost as well as one noun or adverb (비만), or as a verb (미는)."""
    offset = max(start - 30, 0)
    start, end = start - offset, end - offset
    for reading in close_readings(piece[offset : offset + end + 30], _DOUBT) if end - start > 1 else ():
        tags = [found.tag for found in reading if found.start < end and found.end > start]
        is_verb = len(tags) > 1 and tags[-2].startswith(("VV", "VA", "XSV")) and tags[-1].startswith("E")
        if (is_verb and not any(tag.startswith("J") for tag in tags)) or tags in (["NNG"], ["MAG"]):
            return True
    return False
