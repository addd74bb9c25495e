"""Hashes of short runs of letters, and a quick test of whether one is among many."""

import numpy as np

from korbench_dagster.overlap.letters import Array

RUN = 11  # letters: the shortest stretch that counts as copied
# Every run holds a seed of two words that begins at a multiple of four. A corpus is tried only at those.
WORD = 4  # letters in 64 bits
WORD_OFFSETS = (0, WORD, RUN - WORD)
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_PATTERN_BITS = 12
_PATTERNS = np.array(
    [1 << n % 32 | 1 << n // 32 % 32 | 1 << n * 7 // 128 % 32 for n in range(4096)], np.uint32
)


def words_of(letters: Array) -> Array:
    """The word that begins at each letter. It is a view, and copies nothing."""
    return np.ndarray((max(len(letters) - WORD + 1, 0),), "<u8", letters, strides=(letters.itemsize,))


def mixed(first: Array, second: Array) -> Array:
    """Its upper bits are the good ones."""
    hashes: Array = first * _ODD[0]
    hashes ^= second
    hashes ^= hashes >> np.uint64(29)
    hashes *= _ODD[1]
    return hashes


def seed_hashes(words: Array, starts: Array) -> Array:
    return mixed(words[starts], words[starts + WORD])


def run_hashes(words: Array, starts: Array) -> Array:
    return mixed(seed_hashes(words, starts), words[starts + WORD_OFFSETS[-1]])


def sieve_of(hashes: Array) -> Array:
    """A Bloom filter with all of an entry's bits in one slot, so that a look-up misses the cache once."""
    sieve = np.zeros(2 ** max((len(hashes) // 2).bit_length(), 12), np.uint32)
    np.bitwise_or.at(sieve, *_slots(sieve, hashes))
    return sieve


def passing(sieve: Array, hashes: Array) -> Array:
    """The indices of those that may be in it."""
    slots, patterns = _slots(sieve, hashes)
    return np.flatnonzero(sieve.take(slots) & patterns == patterns)


def _slots(sieve: Array, hashes: Array) -> tuple[Array, Array]:
    unused = 65 - len(sieve).bit_length()
    chosen = (hashes >> np.uint64(unused - _PATTERN_BITS)).view(np.int64)
    return chosen >> _PATTERN_BITS, _PATTERNS.take(chosen & (len(_PATTERNS) - 1))
