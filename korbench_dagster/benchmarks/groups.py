"""`group_by`: breaking scores down by the columns of a file."""

import re
from collections.abc import Sequence
from dataclasses import replace

from korbench_dagster.benchmarks.item_ids import subset_key
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item
from korbench_dagster.readers import Row, compose_hangul


def groups_in(row: Row, columns: Sequence[str]) -> dict[str, str]:
    """An empty cell puts its row in no group."""
    groups = {}
    for column in map(compose_hangul, columns):
        if isinstance(row.get(column), list | dict | bytes):
            raise row.error(f"'{column}' must hold one text or number, since it is in `group_by`.")
        # A data frame writes 3 as 3.0 in a column that has gaps.
        if name := re.sub(r"^(-?[0-9]+)\.0$", r"\1", " ".join(row.text(column).split())):
            groups[column] = name
    return groups


def with_groups_settled(items: Sequence[Item], columns: Sequence[str], benchmark: str) -> list[Item]:
    """A group that is spelt in several ways is named as first spelt, as a subset is."""
    for column in map(compose_hangul, columns):
        if not any(column in item.groups for item in items if not item.is_example):
            raise KorbenchError(
                f"No item of {benchmark} has a value in a column '{column}'. Correct `group_by`, "
                "or remove it if this type reads no table of questions."
            )
    first: dict[tuple[str, str], str] = {}

    def settled(item: Item) -> Item:
        groups = {key: first.setdefault((key, subset_key(name)), name) for key, name in item.groups.items()}
        return replace(item, groups=groups)

    return list(map(settled, items) if columns else items)
