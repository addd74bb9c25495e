"""Naming items and subsets."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from korbench_dagster.core.records import Item
from korbench_dagster.readers import compose_hangul

_RESERVED = ("all", "macro")


def subset_named(name: str) -> str:
    """A user's name for a subset. `all` and `macro` name aggregates, so they gain an underscore."""
    name = " ".join(compose_hangul(name).split())
    return f"{name}_" if name.rstrip("_") in _RESERVED else name


def subset_key(name: str) -> str:
    """Equal for spellings of one subset. Punctuation counts, since 1-1 is not 11."""
    visible = (letter for letter in name if unicodedata.category(letter) != "Cf")
    return unicodedata.normalize("NFKC", "".join(visible)).casefold()


def subset_of_file(name: str) -> str:
    return subset_named(PurePosixPath(name).stem)


def with_item_ids(items: Sequence[Item]) -> list[Item]:
    """Turns each `item_id` from the source's own id, or "", into `<subset>/<key>`.

    The key is that id where it is unique, else the row's number in its subset. Examples are counted apart.
    A subset that is spelt in several ways is named as its first test row spells it.
    """
    items = _with_one_spelling(items)
    positions: dict[str, list[int]] = defaultdict(list)
    for position, item in enumerate(items):
        positions[f"{item.subset}/example-" if item.is_example else f"{item.subset}/"].append(position)
    named = list(items)
    for prefix, members in positions.items():
        keys = _keys([items[position].item_id for position in members])
        for position, key in zip(members, keys, strict=True):
            named[position] = replace(items[position], item_id=prefix + key)
    return named


def _with_one_spelling(items: Sequence[Item]) -> list[Item]:
    spellings = dict.fromkeys(item.subset for item in sorted(items, key=lambda item: item.is_example))
    first: dict[str, str] = {}
    names = {spelling: first.setdefault(subset_key(spelling), spelling) for spelling in spellings}
    return [
        item if names[item.subset] == item.subset else replace(item, subset=names[item.subset])
        for item in items
    ]


def _keys(own_ids: list[str]) -> list[str]:
    counts = Counter(own_ids)
    keys = [own if own and counts[own] == 1 else str(row) for row, own in enumerate(own_ids)]
    # A row number may be another row's own id.
    return keys if len(set(keys)) == len(keys) else [str(row) for row in range(len(keys))]
