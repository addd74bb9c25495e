"""A user's own questions, each answered by a few words, a number or a formula."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from korbench_dagster.benchmarks.base import BenchmarkSettings
from korbench_dagster.benchmarks.multiple_choice.columns import Columns, questions_in, read_exam
from korbench_dagster.benchmarks.open_questions import OpenQuestions
from korbench_dagster.benchmarks.own_files import OwnFolder
from korbench_dagster.core.records import Item, Request
from korbench_dagster.core.settings import require
from korbench_dagster.readers import ReadOptions, Row, as_list, as_text
from korbench_dagster.scorers.maths.scorer import MathScorer, NumberScorer
from korbench_dagster.scorers.short import ALIASES, ShortAnswerScorer
from korbench_dagster.scorers.text import TextScorer

SCORERS = {"text": TextScorer(), "number": NumberScorer(), "math": MathScorer()}
_TOTALS = ("total", "sum", "합계", "총계", "소계")
_FAILED_FORMULA = re.compile(r"#(?:DIV/0!|N/A|VALUE!|REF!|NAME\?|NUM!)")
_ASK_FOR_WORDS = "다음 문제를 읽고 정답만 짧게 답하세요."
_ASK_FOR_WORKING = r"다음 문제를 풀고, 최종 답을 \boxed{} 안에 쓰세요."


@dataclass(frozen=True, kw_only=True)
class ShortAnswerSettings(BenchmarkSettings, ReadOptions):
    match: Literal["text", "number", "math"] = "text"
    columns: Columns = field(default_factory=Columns)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.columns.choices, "columns.choices is for the type multiple_choice")


class ShortAnswer(OwnFolder[ShortAnswerSettings], OpenQuestions[ShortAnswerSettings]):
    settings_type = ShortAnswerSettings
    title = "Short answer"
    reads_drafts_as = "short_answer"

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        table, layout = read_exam(path, self.settings.columns, self.settings, has_options=False)
        for row, item in questions_in(table, layout):
            if is_total(question := item.question.strip()):
                raise row.error(f"'{question}' looks like a total, not a question. Remove the row.")
            gold, *aliases = self._accepted(row, layout.answer)
            yield self.annotated(
                replace(item, gold_text=gold, extra={ALIASES: aliases} if aliases else {}), row
            )

    def _accepted(self, row: Row, header: str) -> list[str]:
        value = row.under(header)
        if isinstance(value, dict) and "text" in value:  # as in KorQuAD
            value = value["text"]
        # Among formulas [0, 1] is an interval, so there a list in one cell needs its quotes.
        is_interval = (
            self.settings.match == "math" and isinstance(value, str) and not re.search("['\"]", value)
        )
        values = None if is_interval else as_list(value)
        values = [value] if values is None else values
        if any(isinstance(part, list | dict | bytes) for part in values):
            raise row.error(f"'{header}' must hold one answer or a list of them, not {as_text(value)[:40]}.")
        accepted = list(dict.fromkeys(filter(None, (as_text(part).strip() for part in values))))
        if not accepted:
            raise row.error(f"the answer in '{header}' is empty. Fill it in, or remove the row.")
        if self.settings.match != "text":  # GSM8K's files end a worked solution with "#### 18".
            accepted = [answer.rpartition("\n#### ")[2] for answer in accepted]
        for answer in accepted:
            if fault := fault_in_answer(answer, self.scorer):
                raise row.error(f"the answer {fault}.")
        return accepted

    def request(self, item: Item) -> Request:
        in_words = self.settings.match == "text"
        instruction = _ASK_FOR_WORDS if in_words else _ASK_FOR_WORKING
        passage = f"지문: {item.passage}\n" if item.passage else ""
        return Request(
            item_id=item.item_id,
            prompt=f"{instruction}\n\n{passage}문제: {item.question}\n{'정답' if in_words else '풀이'}:",
            max_tokens=256 if in_words else 2048,
            plain_stop=("\n\n",) if in_words else (f"\n{instruction}", "\n문제:"),
        )

    def model_answer(self, item: Item) -> str:
        return (item.gold_text or "") if self.settings.match == "text" else super().model_answer(item)

    @property
    def scorer(self) -> ShortAnswerScorer:
        return SCORERS[self.settings.match]


def is_total(question: str) -> bool:
    return question.casefold() in _TOTALS


def fault_in_answer(answer: str, scorer: ShortAnswerScorer) -> str | None:
    """It completes "the answer ..."."""
    if _FAILED_FORMULA.fullmatch(answer):
        return f"{answer} is a spreadsheet's error. Correct the cell"
    fault = scorer.fault_in(answer)
    return fault and f"{answer[:40]!r} {fault}"
