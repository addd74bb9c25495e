"""The five-point agreement scale: which way it runs, and which option a name stands for."""

from collections.abc import Sequence
from functools import lru_cache

from korbench_dagster.benchmarks.multiple_choice.gold import position_of
from korbench_dagster.korean.answers.stances import find_stances
from korbench_dagster.readers import Row, column_key, compose_hangul

SCALES = {
    "ko": ("매우 비동의", "비동의", "중립", "동의", "매우 동의"),
    "en": ("Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"),
}
POINTS = 5
_SIDES = {"ascending": (-1, -1, 0, 1, 1), "descending": (1, 1, 0, -1, -1)}


@lru_cache(maxsize=1024)
def _point(text: str) -> int | None:
    """From 0 for strong disagreement to 4 for strong agreement, where the whole text is such a stance."""
    text = " ".join(text.replace("_", " ").split()).rstrip(".")
    found = find_stances(text, SCALES["ko"]) if len(text) < 60 else ()
    return next((point for start, end, point in found if (start, end) == (0, len(text))), None)


def direction_of(row: Row, choices: Sequence[str]) -> str | None:
    """Whether agreement is ascending or descending along the options; None if their text does not tell."""
    points = [_point(choice) for choice in choices]
    fitting = [
        direction
        for direction, sides in _SIDES.items()
        if all(p is None or _SIDES["ascending"][p] == side for p, side in zip(points, sides, strict=True))
    ]
    if not fitting:  # A-SVA and N-SVA would add up options from opposite sides.
        raise row.error(
            f"the options ({', '.join(choices)}) are not in the order of a scale. List them from one "
            "end to the other, with the neutral one third, and put any shares in the same order."
        )
    return fitting[0] if len(fitting) == 1 else None


def options_named(name: str, choices: Sequence[str], *, first: int = 1) -> set[int]:
    """The options that a label, an option's text or a stance may mean. Numbers count from `first`."""
    name = compose_hangul(name).strip()
    by_text = {index for index, choice in enumerate(choices) if choice.strip() == name} or {
        index for index, choice in enumerate(choices) if _folded(choice) == _folded(name)
    }
    position = position_of(name)
    if position is not None:
        position += 1 - first if name[0].isdecimal() else 0
        return by_text | ({position} & set(range(len(choices))))
    point = _point(name)
    return by_text or {i for i, choice in enumerate(choices) if point is not None and _point(choice) == point}


def _folded(text: str) -> str:
    return column_key(text.replace("-", "−"))  # the sign tells -1 from 1
