"""Which of the numbers in a checkpoint's name is its training step."""

import re
from collections import defaultdict
from collections.abc import Iterable

_NUMBER = re.compile(r"[0-9]+")
_PRECISION = re.compile(
    r"(?<![a-z])(?:(?:bf|fp|nf|nvfp|mxfp|int|b?float)(?:4|8|16|32)|f16|f32|[it]?q[1-8](?:_[01k])?"
    r"|w[48]a(?:8|16)|[48]-?bit)(?![0-9])",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"(?<![0-9.])([0-9]{1,9}(?:\.[0-9]{1,3})?)k(?![a-z])", re.IGNORECASE)
_PART_OF_AN_EPOCH = re.compile(r"(?<![a-z])ep(?:och)?[_=-]?[0-9]+\.[0-9]+", re.IGNORECASE)
_AFTER_STEP_WORD = re.compile(r"(steps?|iter(ation)?s?|updates?|checkpoint|ckpt)[_=.-]?$", re.IGNORECASE)
_AFTER_OTHER_WORD = re.compile(
    r"(?<![a-z])(v|seed|lr|bs|run|rank|tp|pp|of|loss|acc)[_=-]?$|[0-9](\.|e-)$", re.IGNORECASE
)
_BEFORE_SIZE = re.compile(r"[bm](?![a-z])|(\.|e-)[0-9]", re.IGNORECASE)
_MOST_DIGITS = 18  # what the tables' BIGINT holds


def steps_of(labels: Iterable[str], glob: str, pattern: str | None) -> dict[str, int | None]:
    if pattern is not None:
        return {label: _as_step(re.search(pattern, label)) for label in labels}
    alike = defaultdict(list)
    for label in labels:
        alike[_NUMBER.sub("#", _plain(label))].append(label)
    spelled_out = set(_NUMBER.findall(f"{glob} {_plain(glob)}"))
    steps: dict[str, int | None] = {}
    for siblings in alike.values():
        numbers = [list(_NUMBER.finditer(_plain(label))) for label in siblings]
        places = list(zip(*numbers, strict=True))
        # Of equally likely places, the last.
        best = max(reversed(places), key=lambda place: _likeness(place, spelled_out), default=None)
        steps |= {label: _as_step(best[index]) if best else None for index, label in enumerate(siblings)}
    return steps


def _plain(label: str) -> str:
    """With 1.5k as 1500, and without the numbers that cannot be a step."""
    label = _PART_OF_AN_EPOCH.sub("", _PRECISION.sub("", label))
    return _THOUSANDS.sub(lambda found: str(round(float(found[1]) * 1000)), label)


def _likeness(place: tuple[re.Match[str], ...], spelled_out: set[str]) -> tuple[bool, ...]:
    """How much one place in some like names looks like a step. A checkpoint on its own has only its name."""
    number = place[0]
    before, after = number.string[: number.start()], number.string[number.end() :]
    differs = len({int(other[0]) for other in place}) > 1
    is_plain = not _AFTER_OTHER_WORD.search(before) and not _BEFORE_SIZE.match(after)
    is_free = differs or number[0] not in spelled_out
    return (
        differs and is_plain,
        is_free and is_plain and bool(_AFTER_STEP_WORD.search(before)),
        differs,
        is_free,
        is_plain,
        not before[-1:].isalpha() and not after[:1].isalpha(),
    )


def _as_step(match: re.Match[str] | None) -> int | None:
    number = match and _NUMBER.search(match[match.lastindex or 0])
    return int(number[0]) if number and len(number[0].lstrip("0")) <= _MOST_DIGITS else None
