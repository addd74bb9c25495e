"""Which texts are looked for, which of their letters tell them apart, and where each run occurs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.overlap.letters import Array, bare, units_of
from korbench_dagster.overlap.runs import RUN, WORD, run_hashes, seed_hashes, sieve_of, words_of

PLACE_BITS = np.uint64(28)  # of an entry; the rest is its run's hash
PLACE = (np.uint64(1) << PLACE_BITS) - np.uint64(1)
_STOCK_ITEMS = 5  # A run is a stock phrase once this many items have it,
_STOCK_PLACES = 32  # or once it occurs this often, as a row of zeros does.
_ALONE = 16  # the telling letters with which a question or a passage stands for its item
_ALONE_IF_SHARED = 40  # the same, for a question that other items ask too
_CONTAMINATED_SHARE, _CONTAMINATED_LETTERS = 0.7, 25
_SHOWN_SHARE, _SHOWN_LETTERS = 0.3, 20
_HANGUL_LABELS = "가나다라마바사아자차카타파하"


class Question(NamedTuple):
    question: str
    passage: str
    choices: tuple[str, ...]


class Target(NamedTuple):
    """One text to look for."""

    text: str
    part: str  # question, passage or item
    owners: Sequence[int]  # the questions that it stands for
    may_be_faint: bool = False  # whether it counts even with few telling letters, if it is found whole
    is_plain: bool = True  # False where options or labels are added that a copy may well lack


@dataclass(frozen=True)
class Index:
    """Only arrays, so that processes can share it."""

    letters: Array  # of all targets, end to end
    starts: Array  # of each target, and the end of the last
    telling: Array  # how many telling letters come before each place
    entries: Array  # sorted: the hash and the place of each run that is no stock phrase
    seed_sieve: Array
    run_sieve: Array
    size: Array  # for each target: its telling letters,
    shown: Array  # how many of them must be found for that to be shown,
    needed: Array  # and how many for it to be contaminated


def build_index(questions: Sequence[Question]) -> tuple[Index, list[Target]]:
    items = _distinct(questions)
    passages: dict[str, list[int]] = {}
    for item, owners in items.items():
        passages.setdefault(item.passage, []).extend(owners)
    targets = [Target(item.question, "question", owners) for item, owners in items.items()]
    targets += [Target(text, "passage", owners) for text, owners in passages.items()]
    first = _Runs(targets, np.zeros(0, np.uint64))
    # A question that is a whole item needs nothing more, and is no reason to ask more of the others.
    askers = Counter(item.question for item in items if item.passage or item.choices)
    shared = {item for item in items if (item.passage or item.choices) and askers[item.question] > 1}
    least = [_ALONE_IF_SHARED if item in shared else _ALONE for item in items]
    stands = first.sizes() >= np.array([*least, *[_ALONE] * len(passages)])
    standing = {text for text, does in zip(passages, stands[len(items) :], strict=True) if does}
    offerers = Counter(item.choices for item in items)
    wholes = [
        Target(text, "item", owners, may_be_faint=item.passage not in standing, is_plain=number == 0)
        for (item, owners), does in zip(items.items(), stands, strict=False)
        if not does
        for number, text in enumerate(
            text
            for text in _spellings(
                item.question if item.passage in standing else item.passage + item.question,
                item.choices,
                offerers[item.choices] >= _STOCK_ITEMS,
            )
            if text != item.question or item not in shared
        )
    ]
    second = _Runs(wholes, first.stock_hashes)
    is_faint = second.sizes() < _ALONE
    second.count_context_of(is_faint)
    is_kept = (second.sizes() > 0) & (~is_faint | np.array([own.may_be_faint for own in wholes], bool))
    is_used = np.concatenate([stands, is_kept])
    every = zip([*targets, *wholes], is_used, strict=True)
    return _joined(first, second, is_used), [own if used else own._replace(owners=()) for own, used in every]


def recognizable(targets: Sequence[Target]) -> set[int]:
    """The questions of which a plain copy is found. The others have too little of their own."""
    return {owner for target in targets if target.is_plain for owner in target.owners}


def _distinct(questions: Sequence[Question]) -> dict[Question, list[int]]:
    """An item that several benchmarks have is one item, and no stock phrase."""
    texts = iter(bare([text for own in questions for text in (own.question, own.passage, *own.choices)]))
    items: dict[Question, list[int]] = {}
    for number, own in enumerate(questions):
        item = Question(next(texts), next(texts), tuple(islice(texts, len(own.choices))))
        items.setdefault(item, []).append(number)
    return items


def _spellings(question: str, choices: Sequence[str], are_stock: bool) -> Iterator[str]:
    """Short options make a run only together, and so with whatever labels them."""
    if choices and are_stock:  # A corpus would not have a benchmark's own yes and no.
        yield question
    yield question + "".join(choices)
    if choices and min(map(len, choices)) < 2 * RUN:
        for labels in (ascii_lowercase, _HANGUL_LABELS, range(1, len(choices) + 1)):
            yield question + "".join(f"{label}{own}" for label, own in zip(labels, choices, strict=False))


class _Runs:
    """The runs of some targets, sorted into stock phrases and the rest."""

    def __init__(self, targets: Sequence[Target], known_stock: Array) -> None:
        self.letters = units_of("".join(target.text for target in targets))
        self.lengths = np.array([len(target.text) for target in targets], np.int64)
        self._ends = np.cumsum(self.lengths)
        is_start = np.ones(len(self.letters), bool)
        for back in range(1, RUN):
            is_start[self._ends[self.lengths >= back] - back] = False
        places = np.flatnonzero(is_start)
        entries = run_hashes(words_of(self.letters), places) & ~PLACE | places.view(np.uint64)
        del places
        entries.sort()
        # The spellings of one item stand together, and have one list of owners.
        is_new = [own.owners is not last.owners for last, own in pairwise(targets)]
        items = np.repeat(np.cumsum([False, *is_new], dtype=np.int32)[: len(targets)], self.lengths)
        is_stock = _is_stock(entries, items)
        if len(known_stock):
            hashes = entries >> PLACE_BITS
            is_stock |= known_stock.take(np.searchsorted(known_stock, hashes), mode="clip") == hashes
        self.stock_hashes = entries[is_stock] >> PLACE_BITS
        stock = np.zeros_like(is_start)
        stock[(entries[is_stock] & PLACE).view(np.int64)] = True
        self.entries = entries[~is_stock]
        self.is_own_start = is_start & ~stock
        self.is_telling = _spread(self.is_own_start, RUN) & ~_spread(stock, RUN)

    def sizes(self) -> Array:
        return np.diff(_counted(self.is_telling)[self._ends], prepend=0)

    def count_context_of(self, chosen: Array) -> None:
        """Where a template has a word or two of its own, the letters around them count too."""
        self.is_telling |= _spread(self.is_own_start, RUN) & np.repeat(chosen, self.lengths)


def _is_stock(entries: Array, items: Array) -> Array:
    is_stock = np.zeros(len(entries), bool)
    is_twin = (entries[1:] ^ entries[:-1]) <= PLACE
    shared = np.flatnonzero(np.append(is_twin, False) | np.append(False, is_twin))
    if len(shared):
        run = np.cumsum(np.diff(entries[shared] >> PLACE_BITS, prepend=np.uint64(0)) != 0)
        item = items[(entries[shared] & PLACE).view(np.int64)]
        is_other = (np.diff(item, prepend=-1) != 0) | (np.diff(run, prepend=-1) != 0)
        is_common = (np.bincount(run, is_other) >= _STOCK_ITEMS) | (np.bincount(run) >= _STOCK_PLACES)
        is_stock[shared] = is_common[run]
    return is_stock


def _spread(marks: Array, width: int) -> Array:
    spread = marks.copy()
    for step in range(1, width):
        spread[step:] |= marks[:-step]
    return spread


def _counted(marks: Array) -> Array:
    counts = np.zeros(len(marks) + 1, np.int32)
    np.cumsum(marks, out=counts[1:])
    return counts


def _joined(first: _Runs, second: _Runs, is_used: Array) -> Index:
    letters = np.concatenate([first.letters, second.letters])
    lengths = np.concatenate([first.lengths, second.lengths])
    if len(letters) > PLACE:
        raise KorbenchError(f"The items have more than the limit of {PLACE:,} letters. Use fewer benchmarks.")
    is_start = np.concatenate([first.is_own_start, second.is_own_start]) & np.repeat(is_used, lengths)
    entries = np.concatenate([first.entries, second.entries + np.uint64(len(first.letters))])
    entries = entries[is_start[(entries & PLACE).view(np.int64)]]
    entries.sort(kind="stable")  # which merges the two
    starts, words = np.append(0, np.cumsum(lengths)), words_of(letters)
    telling = _counted(np.concatenate([first.is_telling, second.is_telling]))
    size = np.diff(telling[starts])
    needed = np.maximum(np.ceil(size * _CONTAMINATED_SHARE), np.minimum(size, _CONTAMINATED_LETTERS))
    return Index(
        letters=letters,
        starts=starts,
        telling=telling,
        entries=entries,
        seed_sieve=sieve_of(seed_hashes(words, np.flatnonzero(_spread(is_start, WORD)))),
        run_sieve=sieve_of(entries),
        size=size,
        shown=np.minimum(needed, np.maximum(size * _SHOWN_SHARE, _SHOWN_LETTERS)),
        needed=needed,
    )
