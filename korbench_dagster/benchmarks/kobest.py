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
from korbench_dagster.readers import Row, column_key, read_table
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


class _Form(NamedTuple):
    """How a file spells a task's columns, in the order of `_Task.columns`, and its answer."""

    task: str
    columns: tuple[str, ...]
    label: str = "label"
    first: int = 0  # the number of the first option


_FORMS = (
    *(_Form(name, task.columns) for name, task in _TASKS.items()),
    # The makers' own TSV files.
    _Form("boolq", ("Text", "Question"), "Answer"),
    _Form("copa", ("sentence", "question", "1", "2"), "Answer", first=1),
    _Form("hellaswag", ("context", "choice1", "choice2", "choice3", "choice4")),
    _Form("sentineg", ("Text",)),
    _Form("wic", ("Target", "SENTENCE1", "SENTENCE2"), "ANSWER"),
)
_TRUTHS = {"false": 0, "true": 1}
_CONNECTORS = {"원인": "왜냐하면", "결과": "그래서"}
_NO_YES = ("아니오", "예")


class Kobest(SplitDataset):
    title = "KoBEST"
    licence = "CC BY-SA 4.0"
    source = HubSource("skt/kobest_v1", "a5ea15e3ac77ed694b79f6204eb31889a2ba989f", branch="main")
    published_rows = {"boolq": 1404, "copa": 1000, "hellaswag": 500, "sentineg": 397, "wic": 1260}  # noqa: RUF012
    subset_names = tuple(_TASKS)
    example_split = "train"
    file_example = "boolq/test.jsonl"
    reports_macro_f1 = True

    def usual_protocols(self) -> tuple[Protocol, ...]:
        return ("option_text", "label", "generate")

    def items_in(self, path: Path, file: SplitFile) -> Iterator[Item]:
        form = self._form_of(path, file.config)
        for row in complete_rows(path, (*form.columns, form.label), self.settings):
            passage, question, choices = _parts(form, row)
            gold = _TRUTHS.get(row.text(form.label).strip().lower()) if choices == _NO_YES else None
            if gold is None:
                gold = numbered_gold(row, form.label, first=form.first, count=len(choices))
            item = Item(
                item_id="", subset=form.task, passage=passage, question=question, choices=choices, gold=gold
            )
            yield self.annotated(item, row)

    def _form_of(self, path: Path, config: str) -> _Form:
        forms = [form for form in _FORMS if form.task == config or config not in _TASKS]
        known = {column: () for form in forms for column in (*form.columns, form.label)}
        present = set(map(column_key, read_table(path, aliases=known, options=self.settings).headers))
        fitting = [form for form in forms if present.issuperset(map(column_key, form.columns))]
        if fitting:
            return max(fitting, key=lambda form: (len(form.columns), column_key(form.label) in present))
        if config in _TASKS:  # Reading the nearest form names the column that is missing.
            return max(forms, key=lambda form: len(present.intersection(map(column_key, form.columns))))
        expected = "; ".join(f"{name}: {', '.join(task.columns)}" for name, task in _TASKS.items())
        raise KorbenchError(
            f"{path} has the columns of no KoBEST task. They are `label` and, for {expected}."
        )

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        return option_labels(item, protocol)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        task = _TASKS[item.subset]
        if protocol == "option_text":
            connector = _CONNECTORS.get(item.question)
            return task.context.format(passage=item.passage, question=item.question, connector=connector)
        return plain_prompt(self.standalone(item), protocol, self.labels(item, protocol))

    def standalone(self, item: Item) -> Item:
        return replace(item, question=_TASKS[item.subset].question.format(question=item.question))


def _parts(form: _Form, row: Row) -> tuple[str | None, str, tuple[str, ...]]:
    """A row's passage, question and options."""
    first, *rest = map(row.text, form.columns)
    if form.task == "boolq":
        return first, rest[0], _NO_YES
    if form.task == "copa":
        if (asked := rest[0].strip()) not in _CONNECTORS:
            raise row.error(f"'question' is {asked[:40]!r}, but must be 원인 or 결과.")
        return first, asked, tuple(rest[1:])
    if form.task == "hellaswag":
        return None, first, tuple(rest)
    if form.task == "sentineg":
        return None, first, ("부정", "긍정")
    return f"문장1: {rest[0]} 문장2: {rest[1]}", f"두 문장에서 {first}가 같은 뜻으로 쓰였나?", _NO_YES
