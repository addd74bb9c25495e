"""Choosing the examples that a prompt shows."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from korbench_dagster.benchmarks.base import BenchmarkSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Item


def choose_examples(
    items: Sequence[Item], pool: Sequence[Item], shots: int, settings: BenchmarkSettings
) -> list[list[Item]]:
    """For each item, `shots` examples from its subset: development rows if any, else other test rows."""
    if shots == 0:
        return [[] for _ in items]
    by_subset: dict[str, list[Item]] = defaultdict(list)
    for item in pool:
        by_subset[item.subset].append(item)
    pickers = {
        subset: _Picker(by_subset[subset], shots, settings) for subset in {item.subset for item in items}
    }
    return [pickers[item.subset].examples_for(item) for item in items]


class _Picker:
    def __init__(self, rows: list[Item], shots: int, settings: BenchmarkSettings) -> None:
        development = [row for row in rows if row.is_example]
        self._rows = development or rows
        self._shots = shots
        self._spare = 0 if development else 1  # the scored row may be among those drawn
        self._random = random.Random(settings.fewshot_seed) if settings.fewshot == "per_item" else None
        # A development split that is no longer than the usual five shots is meant to be shown in order.
        if self._random is None and not 0 < len(development) <= 5:
            self._rows = _ranked(self._rows, settings.fewshot_seed)

    def examples_for(self, item: Item) -> list[Item]:
        if self._random is None:
            others = (row for row in self._rows if not _asks_the_same(row, item))
        else:
            drawn = self._random.sample(self._rows, min(self._shots + self._spare, len(self._rows)))
            others = (row for row in drawn if row.is_example or not _is_copy(row, item))
        examples = list(islice(others, self._shots))
        if self._random is not None and len(examples) < self._shots:
            rest = (row for row in self._rows if row not in examples and not _asks_the_same(row, item))
            examples += islice(rest, self._shots - len(examples))
        if len(examples) < self._shots:
            raise KorbenchError(
                f"{self._shots} shots were asked for, but subset '{item.subset}' has only {len(examples)} "
                "other rows to show as examples. Lower `shots` for this benchmark, or add rows."
            )
        return examples


def _ranked(rows: list[Item], seed: int) -> list[Item]:
    """A seeded order that survives editing a question or a label, and removing a row.

    A row number would shift with each removal, so a row's options name it where they are its own.
    """
    counts = Counter(row.choices for row in rows)

    def lasting_name(row: Item) -> object:
        is_numbered = row.item_id.rpartition("/")[2].removeprefix("example-").isdecimal()
        return row.choices if is_numbered and row.choices and counts[row.choices] == 1 else row.item_id

    return sorted(rows, key=lambda row: fingerprint([seed, lasting_name(row)]))


def _asks_the_same(a: Item, b: Item) -> bool:
    return (a.question, a.passage, a.choices) == (b.question, b.passage, b.choices)


def _is_copy(a: Item, b: Item) -> bool:
    return _asks_the_same(a, b) and (a.gold, a.gold_text) == (b.gold, b.gold_text)
