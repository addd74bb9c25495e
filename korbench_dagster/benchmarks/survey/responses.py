"""A survey's responses: one row each, or one row per participant with a column for each question."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from korbench_dagster.benchmarks.kornat.layout import cell
from korbench_dagster.benchmarks.kornat.scale import options_named
from korbench_dagster.benchmarks.survey.population import PARTICIPANT, Participants
from korbench_dagster.benchmarks.survey.questions import Question, name_in, option_in
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.readers import ReadOptions, Row, Table, column_key, read_table

Responses = Mapping[tuple[str, str], int]  # participant, question -> option

DRAFTED_ID = re.compile("q[0-9a-f]{10}")
_LEAST_WORDS = 3  # of a header that is a question's text

_HEAD_ONE = "Head one with its id or its text, or give the file the columns participant, question and answer."
_ALIASES = {
    **PARTICIPANT,
    "question": ("question_id", "문항", "문항번호", "질문"),
    "answer": ("response", "응답", "답변"),
}


def drafted_id(kind: str, text: str) -> str:
    """It comes from the question's text, so that an answer never moves to another."""
    return f"q{fingerprint([kind, text])[:10]}"


def read_responses(
    paths: Sequence[Path],
    questions: Mapping[str, Question],
    participants: Participants,
    options: ReadOptions,
    *,
    is_drafted: bool,
) -> tuple[Responses, Counter[str]]:
    """The responses, and how many others there are under each id or text that is not a draft's question."""
    responses: dict[tuple[str, str], int] = {}
    retired: Counter[str] = Counter()
    known: dict[tuple[str, tuple[str, ...]], int] = {}
    for path in paths:
        table = read_table(path, required=("participant",), aliases=_ALIASES, options=options)
        is_long = {"question", "answer"} <= set(table.columns)
        has_all = len(paths) == 1 and not is_drafted
        strays = _strays(table, questions, participants) if is_drafted and not is_long else []
        answers = _long(table) if is_long else _wide(table, questions, has_all, strays)
        for row, participant, key, written in answers:
            if key not in questions:
                if not (is_drafted and (DRAFTED_ID.fullmatch(key) or key in strays)):
                    raise row.error(
                        f"no question has the id '{key[:60]}'. Add it to the questions, or correct the id."
                    )
                retired.update([key] * bool(written))
            elif written:
                if participant not in participants.rows:
                    raise row.error(
                        f"'{participant}' is not in {participants.place}. Add them, or correct the id."
                    )
                if (participant, key) in responses:
                    raise row.error(f"'{participant}' answers '{key}' a second time. Keep one answer.")
                choices = questions[key].item.choices
                if (written, choices) not in known:
                    known[written, choices] = option_in(row, written, choices, f"the answer to '{key}'")
                responses[participant, key] = known[written, choices]
    if not responses:
        raise KorbenchError(f"{paths[0]} has a header but no answers. Add rows below it.")
    return responses, retired


def _long(table: Table) -> Iterator[tuple[Row, str, str, str]]:
    # On one person's form, a name that is typed once stands for every row.
    named = [row for row in table.rows if row.text("participant").strip()]
    for row in table.rows:
        key, written = name_in(row, "question"), cell(row, "answer").strip()
        yield row, name_in(named[0] if len(named) == 1 else row, "participant"), key, written


def _strays(table: Table, questions: Mapping[str, Question], participants: Participants) -> list[str]:
    """The columns of answers under a sentence that is no question's text, such as its former wording."""
    known = [own.item.question for own in questions.values()]
    known += [column for variable in participants.population for column in variable.split("/")]
    keys, scales = set(map(column_key, known)), {own.item.choices for own in questions.values()}
    return [
        header
        for header in table.headers
        if len(header.split()) >= _LEAST_WORDS
        and column_key(header) not in keys
        and any(options_named(row.text(header), scale) for row in table.rows for scale in scales)
    ]


def _wide(
    table: Table, questions: Mapping[str, Question], has_all: bool, strays: Sequence[str]
) -> Iterator[tuple[Row, str, str, str]]:
    """Unless it `has_all`, the file holds one form of several."""
    headers = {column_key(header): header for header in table.headers}
    columns = {header: key for key, header in headers.items() if DRAFTED_ID.fullmatch(key) and not has_all}
    columns |= {header: header for header in strays}
    taken: set[str] = set()
    for key, question in questions.items():
        header = headers.get(column_key(key)) or headers.get(column_key(question.item.question))
        if (header is None and has_all) or header in taken:
            raise KorbenchError(
                f"{table.path} has no column of its own for the question '{key}'. {_HEAD_ONE}"
            )
        if header is not None:
            columns[header] = key
            taken.add(header)
    if not columns:
        raise KorbenchError(f"{table.path} has no column for any question. {_HEAD_ONE}")
    for row in table.rows:
        participant = name_in(row, "participant")
        for header, key in columns.items():
            yield row, participant, key, cell(row, header).strip()
