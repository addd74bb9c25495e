"""Likert scales, whose options models conjugate: 비동의 comes back as 동의하지 않습니다."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_STRONG = (
    "매우|전혀|전적으로|강하게|강력히|강력하게|완전히|적극적으로|적극|절대로|절대|아주|strongly"
    "|completely|totally"
)
_MILD = "약간|다소|조금|대체로|어느 ?정도|부분적으로|별로|그다지|somewhat|slightly|mostly"
_ENDING = r"(?:습니다|는다|아요|어요|다|음|는 편(?:입니다|이다))"
_DOES = r"(?:합니다|한다|해요|함|하는 (?:편|입장)(?:입니다|이다))"
_STANCE = re.compile(
    rf"(?<!\w)(?:I )?(?:(?P<strong>{_STRONG}) ?|(?P<mild>{_MILD}) ?)?(?:"
    rf"(?P<neutral>동의(?:하지)?도,? (?:비동의|반대)(?:하지|도 하지)?도? 않{_ENDING}"
    r"|neither agree nor disagree"
    r"|중립(?:적인? 입장|적(?!으로)| 입장)?|보통(?=이다|입니다|[.)\n]|$)(?:이다)?|neutral)"
    rf"|(?P<against>(?:(?:동의|찬성) ?(?:하지 ?않|할 수 없|하기 어렵)|그렇지 ?않){_ENDING}"
    rf"|동의 ?(?:안|못) ?{_DOES}"
    rf"|(?:비동의|부동의|반대)(?: ?{_DOES})?|disagree|(?:do not|don't) agree)"
    rf"|(?:동의|찬성)(?: ?{_DOES})?|그렇(?:다|습니다)|agree)",
    re.IGNORECASE,
)


class Stance(NamedTuple):
    side: str
    degree: str


def find_stances(text: str, options: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """The start, end and position of each phrase that takes one of the stances on a scale."""
    matches = [_STANCE.fullmatch(option.rstrip(".")) for option in options]
    scale = {_stance(match): position for position, match in enumerate(matches) if match}
    if len(scale) < max(len(options) - 1, 2) or len(scale) < sum(map(bool, matches)):
        return
    for match in _STANCE.finditer(text):
        side, degree = _stance(match)
        # A scale that lacks the degree has only one option left on that side, or one that is not extreme.
        for nearest in (degree, "plain", "mild"):
            if (side, nearest) in scale:
                yield match.start(), match.end(), scale[Stance(side, nearest)]
                break


def _stance(match: re.Match[str]) -> Stance:
    side = "neutral" if match["neutral"] else "against" if match["against"] else "for"
    return Stance(side, "strong" if match["strong"] else "mild" if match["mild"] else "plain")
