"""CLIcK: questions on Korean culture and language, in eleven categories."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from korbench_dagster.benchmarks.base import HubSource
from korbench_dagster.benchmarks.split_dataset import SplitDataset, complete_rows
from korbench_dagster.core.records import Item, Protocol
from korbench_dagster.readers import as_list, as_text
from korbench_dagster.readers.splits import SplitFile

_CULTURE = ("economy", "geography", "history", "law", "politics", "popular", "society", "tradition")
_LANGUAGE = ("functional", "grammar", "textual")
DOMAINS = dict.fromkeys(_CULTURE, "culture") | dict.fromkeys(_LANGUAGE, "language")
_UNCLASSIFIED = "other"
_CATEGORY_OF_EXAM = {"khb": "history", "psat": "law"}
_WITH_PASSAGE = (
    "주어진 맥락을 천천히 읽고, 질문에 대한 적절한 정답을 {letters} 중에 골라 알파벳 하나로 답하시오."
)
_WITHOUT_PASSAGE = "주어진 질문을 천천히 읽고, 적절한 정답을 {letters} 중에 골라 알파벳 하나로 답하시오."


class Click(SplitDataset):
    title = "CLIcK"
    licence = "not stated"
    usual_size = 1995
    source = HubSource("EunsuKim/CLIcK", "d61627859645b5e6edc03fd9f835735d8226fa4e", branch="main")
    subset_names = tuple(DOMAINS)
    other_spellings = {  # noqa: RUF012
        **{f"Korean {category}": category for category in _CULTURE},
        "kpop": "popular",
        "function": "functional",
        "text": "textual",
    }
    test_split = "train"
    file_example = "Culture/Korean Economy/Economy_KIIP.json"

    def split_by_name(self, file: SplitFile) -> str:
        return self.test_split

    def refuse_copies(self, files: Iterable[SplitFile]) -> None:
        # A category has a file for each exam, so only one that differs in suffix alone is a copy.
        super().refuse_copies(file._replace(config=file.name.rpartition(".")[0]) for file in files)

    def items_in(self, path: Path, file: SplitFile) -> Iterator[Item]:
        name = PurePosixPath(file.name)
        hints = map(self.subset_for, (name.parent.name, name.stem.partition("_")[0], file.config))
        named_category = next((hint for hint in hints if hint in DOMAINS), None)
        for row in complete_rows(path, ("id", "question", "choices", "answer"), self.settings):
            choices = tuple(map(as_text, as_list(row.get("choices")) or ()))
            if not 2 <= len(choices) <= 10:
                raise row.error("""'choices' must be a list of 2 to 10 options, such as ["가", "나"].""")
            if row.text("answer") not in choices:
                raise row.error("'answer' is not the text of any option. Copy it exactly from 'choices'.")
            own_id, question = row.text("id").strip(), row.text("question")
            category = named_category or category_by_id(own_id, question)
            item = Item(
                item_id=own_id,
                subset=category,
                passage=row.text("paragraph") or None,
                question=question,
                choices=choices,
                gold=choices.index(row.text("answer")),
                groups={"domain": DOMAINS[category]} if category in DOMAINS else {},
            )
            yield self.annotated(item, row)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        body = (f"맥락: {item.passage}\n" if item.passage else "") + f"질문: {item.question}\n"
        if protocol == "option_text":
            return f"{body}정답:"
        labels = self.labels(item, protocol)
        instruction = (_WITH_PASSAGE if item.passage else _WITHOUT_PASSAGE).format(letters=", ".join(labels))
        if labels != self.usual_labels(item, protocol):
            instruction = instruction.replace("알파벳", "기호")
        options = ", ".join(f"{label}: {choice}" for label, choice in zip(labels, item.choices, strict=True))
        # The published prompt has no space after "A:".
        return f"{instruction}\n\n{body}보기:\n{options.replace(' ', '', 1)}\n정답:"


def category_by_id(own_id: str, question: str) -> str:
    """The category of a row in a flat copy, from the exam, year and question number in its id."""
    exam, *rest = own_id.lower().split("_")
    if topic := _CATEGORY_OF_EXAM.get(exam) or next(
        (name for name in _CULTURE if name in own_id.lower()), None
    ):
        return topic
    if (exam, *rest[:1]) == ("pse", "korean"):
        return "functional"
    numbers = [int(part) for part in rest if re.fullmatch("[0-9]{1,4}", part)]
    if not numbers:
        return _UNCLASSIFIED
    year, number = numbers[0], numbers[-1]
    if exam == "tk":
        return "grammar" if number < 5 else "textual"
    if exam == "kedu":
        return "functional" if year == 16 and re.search("대화|발화|질의", question) else "grammar"
    if exam == "csat" and year < 21:
        return "functional" if number < 11 else "grammar"
    if exam == "csat":
        return "functional" if number > 34 else "textual"
    return _UNCLASSIFIED
