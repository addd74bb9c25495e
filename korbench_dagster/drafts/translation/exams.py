"""Translating questions with options or short answers. The gold is carried over, and never chosen anew."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from korbench_dagster.benchmarks.multiple_choice import MultipleChoice
from korbench_dagster.benchmarks.multiple_choice.gold import position_of
from korbench_dagster.benchmarks.own_files import LONE_SUBSET
from korbench_dagster.benchmarks.short_answer import SCORERS, ShortAnswer, fault_in_answer, is_total
from korbench_dagster.core.records import Item
from korbench_dagster.drafts.base import Column, DraftItem, Fields, Finding, Record, UnusableReplyError
from korbench_dagster.drafts.options import marks_in
from korbench_dagster.drafts.translation.fidelity import compare
from korbench_dagster.drafts.translation.form import Data, Form, text_in
from korbench_dagster.scorers.short import accepted_answers


class _QuestionForm(Form):
    def data_of(self, item: Item) -> Data:
        return {"question": item.question, **({"passage": item.passage} if item.passage else {})}

    def shown(self, data: Data) -> str:
        return "\n\n".join(data[name] for name in ("passage", "question") if name in data)

    def columns(self, data: Data) -> list[Column]:
        return [Column(name) for name in _texts(data)]

    def material(self, data: Data) -> Data:
        return _texts(data)

    def fields_of(self, data: Data, reply: Data) -> Fields:
        return {name: text_in(reply.get(name), f"the {name}") for name in _texts(data)}

    def check(self, data: Data, fields: Fields) -> Iterator[Finding]:
        for name, source in _texts(data).items():
            yield from self._compared(name, source, fields[name])

    def _compared(self, name: str, source: str, translated: str) -> Iterator[Finding]:
        if translated:
            yield from compare(name, source, translated, self.language)
        else:
            yield Finding(f"{name} is empty.", "unusable")

    def row(self, item: DraftItem) -> Record:
        category = item.source.data["category"]
        return {
            "id": item.item_id,
            **({} if category == LONE_SUBSET else {"category": category}),
            **{name: item.fields[name] for name in _texts(item.source.data)},
        }


class ChoiceForm(_QuestionForm):
    reader = MultipleChoice
    guidelines = "Keep the choices in their order, and do not answer the question."

    def data_of(self, item: Item) -> Data:
        return {**super().data_of(item), "choices": list(item.choices), "gold": item.gold}

    def shown(self, data: Data) -> str:
        options = "\n".join(f"{label}. {text}" for label, text in _options(data).items())
        return f"{super().shown(data)}\n\n{options}\n\nAnswer: {ascii_uppercase[data['gold']]}"

    def columns(self, data: Data) -> list[Column]:
        options = [Column(label, width=25) for label in _options(data)]
        return [*super().columns(data), *options, Column("answer", width=8)]

    def material(self, data: Data) -> Data:
        return {**super().material(data), "choices": data["choices"]}

    def fields_of(self, data: Data, reply: Data) -> Fields:
        choices, labels = reply.get("choices"), _options(data)
        if not isinstance(choices, list) or len(choices) != len(labels):
            raise UnusableReplyError(f"The reply does not list {len(labels)} choices.")
        options = {
            label: text_in(text, f"option {label}") for label, text in zip(labels, choices, strict=True)
        }
        return {**super().fields_of(data, reply), **options, "answer": ascii_uppercase[data["gold"]]}

    def check(self, data: Data, fields: Fields) -> Iterator[Finding]:
        yield from super().check(data, fields)
        options, first = _options(data), dict[str, str]()
        for label, source in options.items():
            text = fields[label]
            yield from self._compared(f"option {label}", source, text)
            if text and (twin := first.setdefault(text.rstrip("."), label)) != label:
                yield Finding(f"Options {twin} and {label} are the same.")
            elif text != source.strip() and text in map(str.strip, options.values()):
                yield Finding(f"Option {label} is another option of the source, so their order has changed.")
        before = set(marks_in(data["choices"]))
        yield from (
            Finding(own) for own in marks_in([fields[label] for label in options]) if own not in before
        )
        if (gold := position_of(fields["answer"])) not in range(len(options)):
            yield Finding(f"answer must be one of {', '.join(options)}.", "unusable")
        elif gold != data["gold"]:
            yield Finding(f"The answer has changed from the source's {ascii_uppercase[data['gold']]}.")

    def row(self, item: DraftItem) -> Record:
        choices = [item.fields[label] for label in _options(item.source.data)]
        gold = position_of(item.fields["answer"]) or 0
        return {**super().row(item), "choices": choices, "answer": gold + 1}


class ShortAnswerForm(_QuestionForm):
    """An answer in words is translated, and its original stays right. No other is shown to the model."""

    reader = ShortAnswer
    guidelines = (
        "`answers`, if present, lists the right answers: translate those, and do not answer yourself."
    )

    def data_of(self, item: Item) -> Data:
        return {**super().data_of(item), "answers": accepted_answers(item)}

    def shown(self, data: Data) -> str:
        return f"{super().shown(data)}\n\nAnswer: {' | '.join(data['answers'])}"

    def columns(self, data: Data) -> list[Column]:
        return [*super().columns(data), Column("answers", self._is_in_words(data), 25)]

    def material(self, data: Data) -> Data:
        return {**super().material(data), **({"answers": data["answers"]} if self._is_in_words(data) else {})}

    def fields_of(self, data: Data, reply: Data) -> Fields:
        answers = reply.get("answers") if self._is_in_words(data) else data["answers"]
        texts = [text_in(own, "the answers") for own in (answers if isinstance(answers, list) else [answers])]
        return {
            **super().fields_of(data, reply),
            "answers": "\n".join(" ".join(own.split()) for own in texts),
        }

    def check(self, data: Data, fields: Fields) -> Iterator[Finding]:
        yield from super().check(data, fields)
        if is_total(fields["question"]):
            yield Finding("question looks like a table's total.", "unusable")
        if self._is_in_words(data):
            yield from self._compared("answers", "\n".join(data["answers"]), fields["answers"])
            for answer in _answers(fields):
                if fault := fault_in_answer(answer, SCORERS["text"]):
                    yield Finding(f"The answer {fault}.", "unusable")

    def row(self, item: DraftItem) -> Record:
        data = item.source.data
        translated = _answers(item.fields) if self._is_in_words(data) else []
        return {**super().row(item), "answer": list(dict.fromkeys([*translated, *data["answers"]]))}

    def _is_in_words(self, data: Data) -> bool:
        is_formula = re.compile(r"\\[a-zA-Z]|[=^_{}]").search
        has_word = re.compile(r"[^\W\d_]{2}|[^\W\x00-\u036f]").search
        return self.match == "text" and any(has_word(own) and not is_formula(own) for own in data["answers"])


def _texts(data: Data) -> dict[str, str]:
    return {name: data[name] for name in ("question", "passage") if name in data}


def _options(data: Data) -> dict[str, str]:
    return dict(zip(ascii_uppercase, data["choices"], strict=False))


def _answers(fields: Fields) -> list[str]:
    return list(filter(None, map(str.strip, fields["answers"].split("\n"))))
