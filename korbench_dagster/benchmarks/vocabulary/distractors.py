"""Choosing wrong options, and a place for the right one.

Every draw is a hash of the seed and the words concerned, so an edit leaves unrelated items as they were.
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

_BLOCK_BYTES = 32 * 2**20  # of the distance matrix held at one time
_FARTHEST = 253  # greater distances are all given as the next number
_BARRED = 255
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def nearest_words(
    words: Sequence[str], definitions: Sequence[str], count: int, *, jamo: bool, seed: int
) -> Iterator[list[str]]:
    """For each entry, the `count` nearest words that would be wrong, shuffled, or all that there are."""
    spellings = {_identity(word): word for word in sorted(words, reverse=True)}
    candidates = list(spellings.values())
    index_of = {identity: index for index, identity in enumerate(spellings)}
    sharing: dict[str, list[int]] = defaultdict(list)
    for word, definition in zip(words, definitions, strict=True):
        sharing[_identity(definition)].append(index_of[_identity(word)])
    for definition in sharing.keys() & index_of.keys():  # It would only repeat the question.
        sharing[definition].append(index_of[definition])
    right_answers = {definition: np.array(indices) for definition, indices in sharing.items()}
    draws = np.array([_draw(seed, "candidate", word) for word in candidates], dtype=np.uint64)

    rows = _distance_rows(words, candidates, jamo)
    for word, definition, distances in zip(words, definitions, rows, strict=True):
        distances[right_answers[_identity(definition)]] = _BARRED
        nearest = _smallest(distances, count, draws, np.uint64(_draw(seed, "answer", word)))
        yield sorted((candidates[index] for index in nearest), key=lambda other: _draw(seed, word, other))


def _distance_rows(
    words: Sequence[str], candidates: Sequence[str], jamo: bool
) -> Iterator[NDArray[np.uint8]]:
    queries, targets = ([_units(word, jamo) for word in group] for group in (words, candidates))
    step = max(_BLOCK_BYTES // len(targets), 1)
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        yield from cdist(
            block, targets, scorer=Levenshtein.distance, score_cutoff=_FARTHEST, dtype=np.uint8, workers=-1
        )


def _smallest(
    distances: NDArray[np.uint8], count: int, draws: NDArray[np.uint64], salt: np.uint64
) -> list[int]:
    """The indices of the smallest distances, with ties broken by the draws."""
    chosen: list[int] = []
    while len(chosen) < count and (least := distances.min()) < _BARRED:
        tied = np.flatnonzero(distances == least)
        distances[tied] = _BARRED
        room = count - len(chosen)
        if len(tied) > room:
            tied = tied[np.argpartition((draws[tied] ^ salt) * _ODD_MULTIPLIER, room)[:room]]
        chosen += tied.tolist()
    return chosen


def balanced_positions(words: Sequence[str], options: int, seed: int) -> list[int]:
    """A gold position for each entry, such that the positions' counts differ by one at most.

    In a seeded order, each entry takes its favourite among the positions that still have room. Dealing
    positions out in turn would balance them too, but one new word would then move half of the others.
    """
    seen: Counter[str] = Counter()
    names = []
    for word in words:
        names.append(f"{word}\0{seen[word]}")
        seen[word] += 1
    each, spare = divmod(len(words), options)
    by_luck = sorted(range(options), key=lambda position: _draw(seed, "spare", position))
    room = {position: each + (rank < spare) for rank, position in enumerate(by_luck)}
    positions = [0] * len(words)
    for entry in sorted(range(len(words)), key=lambda entry: _draw(seed, "order", names[entry])):
        _, positions[entry] = min((_draw(seed, names[entry], at), at) for at, left in room.items() if left)
        room[positions[entry]] -= 1
    return positions


def _units(word: str, jamo: bool) -> str:
    return unicodedata.normalize("NFD", word) if jamo else word


def _identity(text: str) -> str:
    """Equal for texts that differ only in spacing, case or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _draw(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest())
