"""Telling which item a document in an lm-evaluation-harness log is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from korbench_dagster.core.records import Item
from korbench_dagster.readers import as_list, as_text, compose_hangul

_OPTION_KEY = re.compile(r"[a-j]|(?:option|choice|alternative|ending)_?\d", re.IGNORECASE)
_REFERENCE_MARK = re.compile(r"###참고:(?:nan)?")


def squeezed(text: str) -> str:
    """Versions of one benchmark differ in line breaks and in how they mark a passage."""
    return _REFERENCE_MARK.sub("", "".join(compose_hangul(text).split()))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from texts_in(part)


def difference(item: Item, document: Mapping[str, Any], continuations: Sequence[str]) -> str | None:
    """The part of the item that the document does not share, or None if it is that item."""
    fields = [squeezed(text) for text in texts_in(document)]
    asked = [squeezed(text) for text in (item.passage or "", item.question)]
    whole = "\n".join(fields)
    # KoBEST's WiC has no question of its own: the item's is built from the document's fields.
    built_from_fields = len(fields) > 1 and all(field in "\n".join(asked) for field in fields)
    if not (all(part in whole for part in asked) or built_from_fields):
        return "question"
    choices = [squeezed(choice) for choice in item.choices]
    options = _options(document)
    if options is not None:
        same = not choices or [squeezed(option) for option in options] == choices
    elif "query" in document:
        same = in_order(choices, whole)
    else:
        # The options are the task's own words, such as 예 and 아니오, which show only as continuations.
        shown = [squeezed(continuation) for continuation in continuations]
        same = shown == choices or sorted(shown) != sorted(choices)
    return None if same else "options"


def _options(document: Mapping[str, Any]) -> list[str] | None:
    for key in ("choices", "options"):
        value = document.get(key)
        if listed := as_list(value):
            return [as_text(option) for option in listed]
        if isinstance(value, str) and "|" in value:
            return value.split("|")
    columns = [as_text(document[key]) for key in sorted(document) if _OPTION_KEY.fullmatch(key)]
    return [option for option in columns if option] or None


def in_order(choices: list[str], text: str) -> bool:
    reached = 0
    for choice in choices:
        found = text.find(choice, reached)
        if found < 0:
            return False
        reached = found + len(choice)
    return True
