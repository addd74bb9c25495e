"""Reading a question that a person wrote beside its passage."""

import re
from collections.abc import Iterator
from typing import Any

from korbench_dagster.benchmarks.multiple_choice.columns import layout_of
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat, read_gold
from korbench_dagster.benchmarks.multiple_choice.options import MAX_OPTIONS, read_inline_options, read_options
from korbench_dagster.benchmarks.own_files import single_value
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.drafts.documents import cell, tidy
from korbench_dagster.readers import Row, Table, as_list, as_text, column_key

COLUMNS = {
    "question": ("문제", "질문", "발문"),
    "answer": ("gold", "correct_answer", "정답", "정답번호"),
    "evidence": ("evidence_1", "근거", "근거1"),
    "evidence_2": ("근거2",),
    "author": ("writer", "출제자", "작성자"),
}
_WRONG = re.compile(r"(?:wrong|distractors?|오답)\d*")


def question_in(row: Row, table: Table, form: GoldFormat) -> dict[str, Any]:
    """In the form that a model is asked for."""
    evidence = [text for name in ("evidence", "evidence_2") for text in _texts(row.get(name))]
    question, answer = cell(row, "question"), cell(row, "answer")
    if headers := [header for header in table.headers if _WRONG.fullmatch(column_key(header))]:
        headers.sort(key=lambda header: (len(column_key(header)), column_key(header)))
        # An option with a column of its own may look like a list, as the interval [0, 1] does.
        cells = [row.under(header) for header in headers]
        wrong = list(_texts(cells if len(cells) > 1 else cells[0]))
        if len(wrong) >= MAX_OPTIONS:
            raise row.error(f"it has {len(wrong)} wrong options. Keep {MAX_OPTIONS - 1} at most.")
        return {"question": question, "answer": answer, "wrong": wrong, "evidence": evidence}
    try:
        layout = layout_of(table)
    except KorbenchError as error:
        cause = str(error).partition(" Name the file's")[0]
        raise KorbenchError(f"{cause} Use the columns answer, wrong_1, wrong_2 and so on.") from None
    if layout.choices:
        options = read_options(row, layout.choices)
    else:
        question, options = read_inline_options(row, question)
    gold = read_gold(row, single_value(row, layout.answer), options, form, layout.counts_from_zero)
    wrong = [*options[:gold], *options[gold + 1 :]]
    return {"question": question, "answer": options[gold], "wrong": wrong, "evidence": evidence}


def _texts(value: Any) -> Iterator[str]:
    return filter(None, (tidy(as_text(part)) for part in as_list(value) or [value]))
