"""Finding the question, the options and the answer among a file's columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from korbench_dagster.benchmarks.item_ids import subset_named
from korbench_dagster.benchmarks.multiple_choice.gold import position_of
from korbench_dagster.benchmarks.multiple_choice.inline import lists_options
from korbench_dagster.benchmarks.multiple_choice.options import MAX_OPTIONS
from korbench_dagster.benchmarks.own_files import single_value
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item
from korbench_dagster.core.settings import Settings, require
from korbench_dagster.readers import (
    MissingColumnsError,
    ReadOptions,
    Row,
    Table,
    as_text,
    column_key,
    read_table,
)


class _Spellings(NamedTuple):
    usual: str
    fallback: str = ""  # names with other meanings too, used only where no usual one is present


_SPELLINGS = {
    "question": _Spellings(
        "question question_text 문제 질문 문제내용 문항내용 발문", "문항 query prompt stem problem q"
    ),
    "answer": _Spellings(
        "answer gold correct_answer answer_key 정답 정답번호", "답 답안 해답 correct label target key"
    ),
    "passage": _Spellings("passage context paragraph 지문 제시문 본문 문맥 맥락"),
    "category": _Spellings(
        "category subset 분류 범주 카테고리", "subject topic domain 과목 영역 분야 주제 유형"
    ),
    "id": _Spellings("id item_id question_id", "번호 문항번호 문제번호 no no."),
    "choices": _Spellings("choices options 보기 선택지 선지"),
}
_OPTION_WORD = "보기|선택지|선지|답지|답안|답|선택|항목|options?|choices?|answer|ending|opt"
_OPTION_HEADER = re.compile(rf"({_OPTION_WORD})?([0-9]{{1,2}}|.)번?({_OPTION_WORD})?")


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The file's own column names. Each is detected when left out; false ignores an optional one."""

    question: str | None = None
    # A column each, one that lists them, or false where they are inside the question.
    choices: tuple[str | int, ...] | str | Literal[False] | None = None
    answer: str | None = None
    passage: str | Literal[False] | None = None
    category: str | Literal[False] | None = None
    id: str | Literal[False] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not isinstance(self.choices, tuple) or 2 <= len(self.choices) <= MAX_OPTIONS,
            f"columns.choices must list 2 to {MAX_OPTIONS} columns, or name one that holds the options",
        )
        keys = [column_key(name) for name in self.names()]
        require(all(keys), "columns must not hold an empty name")
        require(len(set(keys)) == len(keys), "columns must not name one column twice")

    def option_names(self) -> tuple[str, ...]:
        return (self.choices,) if isinstance(self.choices, str) else tuple(map(str, self.choices or ()))

    def names(self) -> list[str]:
        named = (self.question, *self.option_names(), self.answer, self.passage, self.category, self.id)
        return [name for name in named if isinstance(name, str)]


class NoOptionsError(KorbenchError):
    """The file has questions and answers, and nothing that looks like options."""


class Layout(NamedTuple):
    """The header of each part of a question."""

    question: str
    answer: str
    choices: tuple[str, ...]
    passage: str | None
    category: str | None
    id: str | None
    counts_from_zero: bool  # the option columns are numbered 0, 1, 2


def read_exam(
    path: Path, columns: Columns, options: ReadOptions, *, has_options: bool = True
) -> tuple[Table, Layout]:
    detected = [role for role in ("question", "answer") if getattr(columns, role) is None]
    aliases = {
        role: [name for name in " ".join(_SPELLINGS[role]).split() if name != role] for role in detected
    }
    try:
        table = read_table(path, required=[*detected, *columns.names()], aliases=aliases, options=options)
    except MissingColumnsError as error:
        raise KorbenchError(f"{error} {_example('question', 'answer')}") from None
    return table, _Finder(table, columns).layout(has_options)


def layout_of(table: Table) -> Layout:
    """For a table that was read for another purpose too."""
    return _Finder(table, Columns()).layout(has_options=True)


def questions_in(table: Table, layout: Layout) -> Iterator[tuple[Row, Item]]:
    """Each row with its item, which has no options or answer yet."""
    if not table.rows:
        raise KorbenchError(f"{table.path} has a header but no questions. Add rows below it.")
    for row in table.rows:
        question, passage = single_value(row, layout.question), single_value(row, layout.passage)
        if not question.strip():
            raise row.error(f"the question in '{layout.question}' is empty. Fill it in, or remove the row.")
        item = Item(
            item_id=single_value(row, layout.id).strip(),
            subset=subset_named(single_value(row, layout.category)),
            question=question,
            passage=passage if passage.strip() else None,
        )
        yield row, item


class _Finder:
    def __init__(self, table: Table, columns: Columns) -> None:
        self._path = table.path
        self._columns = columns
        self._rows = table.rows
        taken = {column_key(name) for name in columns.names()}
        self._free = {column_key(name): name for name in table.headers if column_key(name) not in taken}

    def layout(self, has_options: bool) -> Layout:
        question, answer = self._find("question"), self._find("answer")
        if question is None or answer is None:
            raise self._error("the question and the answer each need a column.", "question", "answer")
        has_columns = has_options and self._columns.choices is not False
        choices = (self._columns.option_names() or self._find_options(question)) if has_columns else ()
        counts_from_zero = bool(choices and re.search("(?<![0-9])0$", choices[0]))
        passage, category, own_id = map(self._find, ("passage", "category", "id"))
        return Layout(question, answer, choices, passage, category, own_id, counts_from_zero)

    def _find(self, role: str) -> str | None:
        given: str | Literal[False] | None = getattr(self._columns, role)
        if given is not None:
            return given or None
        for spellings in _SPELLINGS[role]:
            found = [self._free[key] for key in map(column_key, spellings.split()) if key in self._free]
            if len(found) > 1:
                raise self._error(f"the columns {_quoted(found)} could each be the {role}.", role)
            if found:
                return found[0]
        return None

    def _find_options(self, question: str) -> tuple[str, ...]:
        """None of them, where the options are inside the question."""
        runs = self._numbered_runs()
        listed = self._find("choices")
        if len(runs) + bool(listed) > 1:
            # Beside 선택지1 to 선택지5, a column 보기 is usually the boxed text that the question refers to.
            firsts = [run[min(run)] for run in runs] + ([listed] if listed else [])
            raise self._error(f"the options could start at {_quoted(firsts)}.", "choices", "passage")
        if listed:
            return (listed,)
        if not runs and any(lists_options(as_text(row.under(question))) for row in self._rows[:20]):
            return ()
        if not runs:
            found = _quoted(list(self._free.values())[:30])
            problem = f"no option columns, such as A, B or 보기1, 보기2, are among {found}"
            raise NoOptionsError(str(self._error(f"{problem}, and the questions list none.", "choices")))
        positions = sorted(runs[0])
        headers = tuple(runs[0][position] for position in positions)
        if positions[0] > 0 or positions[-1] - positions[0] >= len(positions):
            raise self._error(f"a column is missing among the options {_quoted(headers)}.", "choices")
        return headers

    def _numbered_runs(self) -> list[dict[int, str]]:
        """Each family of option columns, such as 보기1, 보기2, by position."""
        runs: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
        for key, header in self._free.items():
            found = _OPTION_HEADER.fullmatch(re.sub(r"[()\[\].]", "", key))
            position = position_of(found[2]) if found else None
            if found and position is not None:
                family = (found[1] or found[3] or "", "number" if found[2].isdigit() else "letter")
                if position in runs[family]:
                    raise self._error(
                        f"{_quoted([runs[family][position], header])} name one option.", "choices"
                    )
                runs[family][position] = header
        return [run for run in runs.values() if len(run) > 1]

    def _error(self, problem: str, *roles: str) -> KorbenchError:
        return KorbenchError(f"{self._path}, header: {problem} {_example(*roles)}")


def _example(*roles: str) -> str:
    pairs = ", ".join("choices: [NAME, NAME]" if role == "choices" else f"{role}: NAME" for role in roles)
    return f"Name the file's own columns with `columns: {{{pairs}}}`."


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
