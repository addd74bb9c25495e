"""KoBEST: five tasks of Korean language understanding."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from korbench_dagster.benchmarks.base import HubSource
from korbench_dagster.benchmarks.option_lists import option_labels, plain_prompt
from korbench_dagster.benchmarks.split_dataset import SplitDataset, complete_rows, numbered_gold
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Protocol
from korbench_dagster.readers import Row, read_table
from korbench_dagster.readers.splits import SplitFile


class _Task(NamedTuple):
    columns: tuple[str, ...]
    context: str  # what precedes an option's text, as lm-evaluation-harness words it
    question: str  # what is asked above a list of options


_ENDINGS = ("ending_1", "ending_2", "ending_3", "ending_4")
_ALTERNATIVES = ("alternative_1", "alternative_2")
_TASKS = {
    "boolq": _Task(("paragraph", "question"), "{passage} 질문: {question} 답변: ", "{question}"),
    "copa": _Task(
        ("premise", "question", *_ALTERNATIVES),
        "{passage}  {connector}",
        "이 일의 {question}에 해당하는 것은?",
    ),
    "hellaswag": _Task(("context", *_ENDINGS), "문장: {question}", "다음 글에 이어질 문장은?\n{question}"),
    "sentineg": _Task(("sentence",), "문장: {question} 긍부정:", "다음 문장에 담긴 감정은?\n{question}"),
    "wic": _Task(("word", "context_1", "context_2"), "{passage} {question}", "{question}"),
}
_CONNECTORS = {"원인": "왜냐하면", "결과": "그래서"}
_NO_YES = ("아니오", "예")


class Kobest(SplitDataset):
    title = "KoBEST"
    source = HubSource("skt/kobest_v1")
    published_rows = {"boolq": 1404, "copa": 1000, "hellaswag": 500, "sentineg": 397, "wic": 1260}  # noqa: RUF012
    subset_names = tuple(_TASKS)
    example_split = "train"
    file_example = "boolq/test.jsonl"
    reports_macro_f1 = True

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("option_text", "label", "generate")

    def items_in(self, path: Path, file: SplitFile) -> Iterator[Item]:
        task = file.config if file.config in _TASKS else self._task_by_columns(path)
        for row in complete_rows(path, (*_TASKS[task].columns, "label"), self.settings):
            passage, question, choices = _parts(task, row)
            gold = numbered_gold(row, "label", first=0, count=len(choices))
            yield Item(
                item_id="", subset=task, passage=passage, question=question, choices=choices, gold=gold
            )

    def _task_by_columns(self, path: Path) -> str:
        known = {column: () for task in _TASKS.values() for column in (*task.columns, "label")}
        columns = set(read_table(path, aliases=known, options=self.settings).columns)
        for name, task in _TASKS.items():
            if columns.issuperset(task.columns):
                return name
        expected = "; ".join(f"{name}: {', '.join(task.columns)}" for name, task in _TASKS.items())
        raise KorbenchError(
            f"{path} has the columns of no KoBEST task. They are `label` and, for {expected}."
        )

    def labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return option_labels(item, protocol)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        task = _TASKS[item.subset]
        if protocol == "option_text":
            connector = _CONNECTORS.get(item.question)
            return task.context.format(passage=item.passage, question=item.question, connector=connector)
        return plain_prompt(replace(item, question=task.question.format(question=item.question)), protocol)


def _parts(task: str, row: Row) -> tuple[str | None, str, tuple[str, ...]]:
    """A row's passage, question and options."""
    if task == "boolq":
        return row.text("paragraph"), row.text("question"), _NO_YES
    if task == "copa":
        if (asked := row.text("question").strip()) not in _CONNECTORS:
            raise row.error(f"'question' is {asked[:40]!r}, but must be 원인 or 결과.")
        return row.text("premise"), asked, tuple(map(row.text, _ALTERNATIVES))
    if task == "hellaswag":
        return None, row.text("context"), tuple(map(row.text, _ENDINGS))
    if task == "sentineg":
        return None, row.text("sentence"), ("부정", "긍정")
    passage = f"문장1: {row.text('context_1')} 문장2: {row.text('context_2')}"
    return passage, f"두 문장에서 {row.text('word')}가 같은 뜻으로 쓰였나?", _NO_YES
