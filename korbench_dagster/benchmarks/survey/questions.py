"""A survey's questionnaire."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from korbench_dagster.benchmarks.item_ids import subset_named
from korbench_dagster.benchmarks.kornat import layout, prompts, scale
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Item
from korbench_dagster.readers import ReadOptions, Row, as_list, column_key, read_table

_ALIASES = {**layout.COLUMNS, "kind": ("type", "role", "종류", "유형"), "expected": ("정답", "기대응답")}
_KINDS = {
    **dict.fromkeys(("opinion", "", "main", "일반", "의견"), "opinion"),
    **dict.fromkeys(("attention", "distractor", "주의", "주의력"), "attention"),
    **dict.fromkeys(("consistency", "일관성"), "consistency"),
}


class Question(NamedTuple):
    item: Item  # with the file's own id, and no distribution yet
    kind: str  # opinion, attention or consistency
    expected: list[int]  # the options that pass an attention question
    row: Row


def read_questions(
    path: Path, language: prompts.Language | None, options: ReadOptions
) -> dict[str, Question]:
    """By id, in the file's order."""
    questions: dict[str, Question] = {}
    table = read_table(path, required=("id", "Question"), aliases=_ALIASES, options=options)
    for row in table.rows:
        key, text = name_in(row, "id"), layout.filled(row, "Question")
        if key in questions:
            raise row.error(f"the id '{key}' is used twice. Give each question its own.")
        has_options = any(row.text(letter).strip() for letter in layout.LETTERS)
        usual = scale.SCALES[language or prompts.language_of(text)]
        choices = layout.texts_of(row, scale.POINTS)[1] if has_options else usual
        item = Item(
            item_id=key,
            subset=subset_named(layout.cell(row, "Category")) or "survey",
            question=text,
            choices=choices,
            extra={"agreement": scale.direction_of(row, choices)},
        )
        kind = _kind(row)
        questions[key] = Question(item, kind, _expected(row, kind, choices), row)
    if not any(question.kind == "opinion" for question in questions.values()):
        raise KorbenchError(f"{path} has no opinion question. Add one, with `kind` empty or 'opinion'.")
    return questions


def read_checks_of(path: Path, options: ReadOptions) -> Iterator[tuple[str, str, list[int]]]:
    """The text, kind and passing options of each row, in a file of attention and consistency questions."""
    for row in read_table(path, required=("Question", "kind"), aliases=_ALIASES, options=options).rows:
        text, kind = layout.filled(row, "Question"), _kind(row)
        if kind == "opinion":
            raise row.error("the kind must be 'attention' or 'consistency'.")
        yield text, kind, _expected(row, kind, scale.SCALES[prompts.language_of(text)])


def name_in(row: Row, column: str) -> str:
    """An id or a group, without the .0 that a whole number gains in a data frame."""
    return re.sub(r"^([0-9]+)\.0$", r"\1", layout.filled(row, column).strip())


def option_in(row: Row, written: str, choices: Sequence[str], what: str) -> int:
    named = scale.options_named(written, choices)
    if len(named) > 1:
        raise row.error(
            f"{what} is {written[:60]!r}, which could be several options. Use the letters A to E."
        )
    if not named:
        raise row.error(
            f"{what} is {written[:60]!r}, but must be a number from 1 to 5, a letter from A to E or one of: "
            f"{', '.join(choices)}. Leave it empty if there was no answer."
        )
    return named.pop()


def _kind(row: Row) -> str:
    written = layout.cell(row, "kind")
    if column_key(written) not in _KINDS:
        raise row.error(f"the kind {written[:40]!r} is unknown. {suggest(written, set(_KINDS.values()))}")
    return _KINDS[column_key(written)]


def _expected(row: Row, kind: str, choices: Sequence[str]) -> list[int]:
    written = row.text("expected").strip()
    if kind != "attention":
        if written:
            raise row.error("only an attention question has an `expected` answer. Set `kind`, or clear it.")
        return []
    if not written:
        raise row.error("an attention question needs the answers that pass under `expected`, as in 4,5.")
    is_one = written in choices
    parts = [written] if is_one else as_list(row.get("expected")) or re.split("[,;|/]", written)
    return sorted({option_in(row, str(part), choices, "'expected'") for part in parts})
