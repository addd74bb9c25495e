"""Looking for the targets in one block of a corpus."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from korbench_dagster.overlap.corpus import Block
from korbench_dagster.overlap.index import PLACE, Index
from korbench_dagster.overlap.letters import Array, letters_in, text_of, units_of
from korbench_dagster.overlap.runs import RUN, WORD, WORD_OFFSETS, mixed, passing, run_hashes, words_of

_DRIFT = 128  # letters that may be added or left out between two runs of one copy
_EXCERPT = 400  # characters


class Sighting(NamedTuple):
    found: int  # of the target's telling letters, in one place
    line: int
    excerpt: str


Sightings = dict[int, Sighting]  # by target


def keep_best(best: Sightings, others: Sightings) -> None:
    """Of equally full copies the first stays, whichever process saw it first."""
    for target, other in others.items():
        own = best.setdefault(target, other)
        best[target] = min(own, other, key=lambda one: (-one.found, one.line, one.excerpt))


def search(index: Index, block: Block) -> Sightings:
    best: Sightings = {}
    for text in block.readings():
        units = units_of(text)
        letters, places = letters_in(units)
        copies = list(_copies(index, *_shared_runs(index, letters)))
        breaks = np.flatnonzero(units == ord(block.separator)) if copies else places[:0]
        for target, found, first, last in copies:
            start, end = places[first], places[last + RUN] if last + RUN < len(places) else len(units)
            excerpt = block.legible(text_of(units[start : min(end, start + _EXCERPT)]))
            line = block.first_line + int(np.searchsorted(breaks, start))
            keep_best(best, {target: Sighting(found, line, excerpt)})
    return best


def _shared_runs(index: Index, letters: Array) -> tuple[Array, Array]:
    """Where each begins, in the block and in the index."""
    aligned = letters[: len(letters) // WORD * WORD].view("<u8")
    seeds = passing(index.seed_sieve, mixed(aligned[:-1], aligned[1:]))
    starts = (seeds[:, None] * WORD - np.arange(WORD)).ravel()
    starts, words = starts[(starts >= 0) & (starts <= len(letters) - RUN)], words_of(letters)
    hashes = run_hashes(words, starts)
    likely = passing(index.run_sieve, hashes)
    likely = likely[np.argsort(hashes[likely])]  # Neighbouring look-ups share the cache.
    low = np.searchsorted(index.entries, hashes[likely] & ~PLACE)
    counts = np.searchsorted(index.entries, hashes[likely] | PLACE, "right") - low
    entries = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    here, there = np.repeat(starts[likely], counts), (index.entries[entries] & PLACE).view(np.int64)
    known = words_of(index.letters)
    is_same = np.all([words[here + offset] == known[there + offset] for offset in WORD_OFFSETS], axis=0)
    return here[is_same], there[is_same]


def _copies(index: Index, here: Array, there: Array) -> Iterator[tuple[int, int, int, int]]:
    """The fullest copy of each target: its telling letters, and where its first and last runs begin.

    Runs make one copy if they lie about as they do in the target. Common phrases strewn over a corpus do not.
    """
    if not len(here):
        return
    targets = np.searchsorted(index.starts, there, "right") - 1
    shifts = (targets << 32) + here - there
    order = np.argsort(shifts)
    copies = np.cumsum(np.diff(shifts[order], prepend=shifts[order[0]]) > _DRIFT)
    order = order[np.argsort((copies << 32) + there[order])]
    here, there, is_first = here[order], there[order], np.diff(copies, prepend=-1) > 0
    firsts, ends = np.flatnonzero(is_first), there + RUN
    uncounted = np.where(is_first, there, np.maximum(there, np.roll(ends, 1)))
    found = np.add.reduceat(index.telling[ends] - index.telling[uncounted], firsts)
    targets, opening = targets[order[firsts]], np.minimum.reduceat(here, firsts)
    # A text that is repeated end to end makes one long copy, of which the first is shown.
    length = index.starts[targets + 1] - index.starts[targets]
    closing = np.minimum(np.maximum.reduceat(here, firsts), opening + length + _DRIFT)
    shown = np.flatnonzero(found >= index.shown[targets])
    shown = shown[np.lexsort((opening[shown], -found[shown], targets[shown]))]
    for copy in shown[np.diff(targets[shown], prepend=-1) > 0]:
        yield int(targets[copy]), int(found[copy]), int(opening[copy]), int(closing[copy])
