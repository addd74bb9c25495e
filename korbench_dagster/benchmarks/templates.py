"""A user's own wording of a prompt: its template, and what it calls the options."""

import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from korbench_dagster.benchmarks.option_lists import option_lines
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Item
from korbench_dagster.core.settings import require
from korbench_dagster.readers import compose_hangul

Labels = tuple[str | int, ...] | str | int  # listed, or a series by its name or its start

_FIELDS = ("question", "options", "passage", "category", "labels", "letters")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_SERIES = {
    "letters": tuple(ascii_uppercase),
    "lower_case": tuple(ascii_lowercase),
    "numbers": tuple(map(str, range(1, 27))),
    "circled": tuple(chr(ord("①") + n) for n in range(20)),
    "syllables": tuple("가나다라마바사아자차"),
    "consonants": tuple("ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ"),
}


def fields_of(template: str) -> list[str]:
    return [found[1] for found in _PLACEHOLDER.finditer(template) if found[1] is not None]


def check_template(template: str) -> None:
    fields = fields_of(template)
    for name in fields:
        require(
            name in _FIELDS,
            f"template has the unknown field {{{name}}}. {suggest(name, _FIELDS)} "
            "Write {{ and }} for braces that belong to the text",
        )
    require("question" in fields, "template must hold {question}, in single braces")


def filled(template: str, item: Item, labels: Sequence[str] = (), line: str | None = None) -> str:
    if item.passage and "passage" not in fields_of(template):
        raise KorbenchError(
            f"{item.item_id} has a passage, which the template would leave out. "
            "Add {passage} to `template`. For a file of your own, `columns: {passage: false}` ignores it."
        )
    values = {
        "question": item.question,
        "options": option_lines(labels, item.choices, line) if labels else "",
        "passage": item.passage or "",
        "category": item.subset,
        "labels": ", ".join(labels),
        "letters": "".join(labels),
    }
    # Plain substitution in one pass: neither the template nor a cell is ever evaluated.
    text = _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0][0]), compose_hangul(template))
    return text.strip("\n")


def next_question(template: str) -> tuple[str, ...]:
    """Where a model without a chat template has ended a long reply, and begins to ask itself another."""
    opening = template.partition("{")[0].partition("\n")[0][:20]
    return (f"\n\n{opening}",) if opening.strip() else ()


def listed_labels(labels: Labels) -> tuple[str, ...]:
    """Raises ValueError for labels that could not tell options apart."""
    if isinstance(labels, tuple):
        listed = tuple(compose_hangul(str(label)).strip() for label in labels)
        is_distinct = len({label.casefold() for label in listed}) == len(listed)
        require(len(listed) > 1 and all(listed) and is_distinct, "labels must list two or more that differ")
        return listed
    start = re.sub(r"[\s,]", "", compose_hangul(str(labels)))
    for name, series in _SERIES.items():
        if start == name or (start and "".join(series).startswith(start)):
            return series
    raise ValueError(f"labels must be a list, such as [가, 나, 다, 라], or one of {', '.join(_SERIES)}")
