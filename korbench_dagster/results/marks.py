"""The marks that go wherever a result does."""

from collections.abc import Mapping
from typing import Any

BENCHMARK_FLAGS = ("is_sample", "is_limited", "is_partial")
CELL_FLAGS = (*BENCHMARK_FLAGS, "is_complete", "is_stale")
MEANINGS = {
    "sample": "A few model-written items. The score says nothing about a model.",
    "limited": "Only the first items of each subset were asked.",
    "partial": "Subsets or rows of the published benchmark are absent.",
    "stale": "Something that the result depends on has changed since. It is not ranked.",
    "incomplete": "Some requests or verdicts failed, and await a retry. It is not ranked.",
    "missing": "A replay has no row for some requests, which score 0.",
    "shortened": "Some prompts lost their examples, or did not fit the model's window.",
}


def marks_of(cell: Mapping[str, Any]) -> list[str]:
    applies = {
        "sample": cell["is_sample"],
        "limited": cell["is_limited"],
        "partial": cell["is_partial"] and not cell["is_sample"],
        "stale": cell["is_stale"],
        "incomplete": not cell["is_complete"],
        "missing": cell["n_missing"],
        "shortened": cell["n_shortened"],
    }
    return [mark for mark in MEANINGS if applies[mark]]


def shown_score(value: float | None, scale_top: float | None = None, digits: int = 4) -> str:
    """A fraction, or the points of a judge's scale."""
    if value is None:
        return "no score"
    return f"{value * scale_top:.{digits - 2}f} of {scale_top:g}" if scale_top else f"{value:.{digits}f}"
