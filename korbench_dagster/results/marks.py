"""The marks that go wherever a result does, and how its score and setting are spelt.

A cell is a row of `cells` or `leaderboard`. A mark that is added here reaches the report, the exports and
the terminal.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

BENCHMARK_FLAGS = ("is_sample", "is_limited", "is_partial", "is_unreviewed")
CELL_FLAGS = (*BENCHMARK_FLAGS, "is_complete", "is_stale", "n_missing", "n_shortened", "caveats")


class _Kind(NamedTuple):
    column: str  # The mark applies where this is true, or not zero.
    note: str  # for one cell, with its columns in braces
    meaning: str


_KINDS = {
    "sample": _Kind(
        "is_sample", "sample data", "A few model-written items. The score says nothing about a model."
    ),
    "limited": _Kind("is_limited", "limited", "Only the first items of each subset were asked."),
    "partial": _Kind("is_partial", "partial", "Subsets or rows of the published benchmark are absent."),
    "unreviewed": _Kind(
        "is_unreviewed", "unreviewed", "The items are drafts that did not have to pass a review."
    ),
    "stale": _Kind(
        "is_stale",
        "STALE: {stale_reason}",
        "Something that the result depends on has changed since. It is not ranked.",
    ),
    "incomplete": _Kind(
        "is_incomplete",
        "INCOMPLETE: requests failed",
        "Some requests or verdicts failed, and await a retry. It is not ranked.",
    ),
    "missing": _Kind(
        "n_missing", "{n_missing} rows missing", "A replay has no row for some requests, which score 0."
    ),
    "shortened": _Kind(
        "n_shortened",
        "{n_shortened} prompts shortened",
        "Some prompts lost their examples, or did not fit the model's window.",
    ),
}
MEANINGS = {mark: kind.meaning for mark, kind in _KINDS.items()}


def marks_of(cell: Mapping[str, Any]) -> list[str]:
    """The keys of MEANINGS that apply, and then the cell's caveats, which say what they mean."""
    facts = {
        **cell,
        "is_incomplete": not cell["is_complete"],
        "is_partial": cell["is_partial"] and not cell["is_sample"],
    }
    named = [mark for mark, kind in _KINDS.items() if facts[kind.column]]
    return list(dict.fromkeys([*named, *(cell["caveats"] or ())]))


def notes_of(cell: Mapping[str, Any]) -> list[str]:
    """Its marks with their counts and reasons, for a place that has no legend."""
    return [_KINDS[mark].note.format_map(cell) if mark in _KINDS else mark for mark in marks_of(cell)]


def count_marks(cells: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """How many of the cells carry each mark, in a legend's order."""
    counts = dict.fromkeys(MEANINGS, 0)
    for mark in (mark for cell in cells for mark in marks_of(cell)):
        counts[mark] = counts.get(mark, 0) + 1
    return {mark: count for mark, count in counts.items() if count}


def setting_of(cell: Mapping[str, Any], *, with_defaults: bool = False) -> list[str]:
    """What made a score besides its shots and protocol: the prompt, the repeats and the judges."""
    prompt, repeats, judges = cell["prompt_name"], cell["repeats"] or 1, cell["judged_by"] or ()
    applies = {
        f"prompt {prompt or 'not recorded'}": with_defaults or prompt not in (None, "default"),
        f"{repeats} repeats": repeats > 1,
        f"judged by {' and '.join(judges)}": judges,
    }
    return [text for text, is_so in applies.items() if is_so]


def scale_of(cell: Mapping[str, Any], metric: str) -> float | None:
    """The top of the judge's scale, if `metric` is on it. A judged cell may have plain shares too."""
    top: float | None = cell["scale_top"]
    return top if metric.startswith("judge_score") else None


def shown_score(value: float | None, scale_top: float | None = None, digits: int = 4) -> str:
    """A fraction, or the points of a judge's scale."""
    if value is None:
        return "no score"
    return f"{value * scale_top:.{digits - 2}f} of {scale_top:g}" if scale_top else f"{value:.{digits}f}"
