"""A survey's responses: one row each, or one row per participant with a column for each question."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from korbench_dagster.benchmarks.kornat.layout import cell
from korbench_dagster.benchmarks.survey.population import PARTICIPANT, Participants
from korbench_dagster.benchmarks.survey.questions import Question, name_in, option_in
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import ReadOptions, Row, Table, column_key, read_table

Responses = Mapping[tuple[str, str], int]  # participant, question -> option

_ALIASES = {
    **PARTICIPANT,
    "question": ("question_id", "문항", "문항번호", "질문"),
    "answer": ("response", "응답", "답변"),
}


def read_responses(
    path: Path, questions: Mapping[str, Question], participants: Participants, options: ReadOptions
) -> Responses:
    table = read_table(path, required=("participant",), aliases=_ALIASES, options=options)
    is_long = {"question", "answer"} <= set(table.columns)
    responses: dict[tuple[str, str], int] = {}
    known: dict[tuple[str, tuple[str, ...]], int] = {}
    for row, participant, key, written in (_long if is_long else _wide)(table, questions):
        if not written:
            continue
        if participant not in participants.rows:
            raise row.error(
                f"'{participant}' is not in {participants.path.name}. Add them, or correct the id."
            )
        if (participant, key) in responses:
            raise row.error(f"'{participant}' answers '{key}' a second time. Keep one answer.")
        choices = questions[key].item.choices
        if (written, choices) not in known:
            known[written, choices] = option_in(row, written, choices, f"the answer to '{key}'")
        responses[participant, key] = known[written, choices]
    if not responses:
        raise KorbenchError(f"{path} has a header but no answers. Add rows below it.")
    return responses


def _long(table: Table, questions: Mapping[str, Question]) -> Iterator[tuple[Row, str, str, str]]:
    for row in table.rows:
        key = name_in(row, "question")
        if key not in questions:
            raise row.error(
                f"no question has the id '{key[:60]}'. Add it to the questions, or correct the id."
            )
        yield row, name_in(row, "participant"), key, cell(row, "answer").strip()


def _wide(table: Table, questions: Mapping[str, Question]) -> Iterator[tuple[Row, str, str, str]]:
    headers = {column_key(header): header for header in table.headers}
    columns: dict[str, str] = {}
    for key, question in questions.items():
        header = headers.get(column_key(key)) or headers.get(column_key(question.item.question))
        if header is None or header in columns:
            raise KorbenchError(
                f"{table.path} has no column of its own for the question '{key}'. Head one with its id "
                "or its text, or give the file the columns participant, question and answer."
            )
        columns[header] = key
    for row in table.rows:
        participant = name_in(row, "participant")
        for header, key in columns.items():
            yield row, participant, key, cell(row, header).strip()
