"""Multiple-choice questions from passages, each with its evidence, written by people or by a model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat, position_of
from korbench_dagster.benchmarks.multiple_choice.options import MAX_OPTIONS
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request
from korbench_dagster.core.settings import require, setting
from korbench_dagster.drafts.asking import list_in, request_about
from korbench_dagster.drafts.base import (
    Column,
    Draft,
    DraftItem,
    DraftSettings,
    Fields,
    Finding,
    Record,
    Source,
)
from korbench_dagster.drafts.documents import Document, one_line, read_documents, text_of, tidy
from korbench_dagster.drafts.knowledge import written
from korbench_dagster.drafts.likeness import letters, twins
from korbench_dagster.drafts.options import marks_in
from korbench_dagster.korean.morphology import is_korean

_GUIDELINES = """\
You write multiple-choice questions from a passage. Each question must:
- have exactly one right answer, which the passage supports;
- have wrong options that are plausible, clearly wrong, and like the answer in kind and length;
- not give its answer away, and not refer to options by their place, since they will be shuffled;
- be in the language of the passage."""
_WITHOUT_PASSAGE = "Those who answer will not see the passage, so never refer to it."
_FACTS = {
    1: "Each question asks for one fact. Its evidence is the sentence that states it",
    2: "Each question needs two facts put together. Its evidence is the two sentences that state them",
}
_FORMAT = """\
, copied from the passage word for word.
Write {count}, with {wrong} wrong options each. Reply with JSON alone, in this form:
{{"questions": [{{"question": "...", "answer": "...", "wrong": ["..."], "evidence": ["..."]}}]}}"""
_TYPES = {1: "knowledge", 2: "two step reasoning"}  # KorNAT's names
_LEAST_EVIDENCE = 6  # letters
_POINTS_BACK = re.compile(
    r"(?:^|\s)(?:[이위윗본] ?글|지문|본문|제시문)(?:에|의|을|은|이|과|\s)|\b(?:passage|the text)\b", re.I
)
# Such a wording serves many sets of options, so it is a repeat only with the same answer.
_ABOUT_OPTIONS = re.compile(r"다음 ?중|(?:옳은|않은|아닌|맞는|틀린|적절한) 것|of the following", re.I)
_LISTS_OPTIONS = re.compile(r"①.+②|\b1[.)] .+\b2[.)] |\bA[.)] .+\bB[.)] ", re.DOTALL | re.I)
_BY_PLACE = re.compile(
    r"[①-⑩]|^(?:위|이상)의? .*(?:모두|없)|\b(?:all|none) of the above|^both [a-e] and", re.I
)


@dataclass(frozen=True, kw_only=True)
class KnowledgeQuestionSettings(DraftSettings):
    facts: tuple[Literal[1, 2], ...] | Literal[1, 2] = 1
    questions_each: int = 1  # for one passage and number of facts
    options: int = 4
    show_passage: bool = False  # true for reading comprehension
    guidelines: str | None = setting(None, affects="items", names="file")
    gold_format: GoldFormat = "auto"  # of the answers that people wrote
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.path is not None, "path is required: the file or folder of your passages")
        require(self.facts != (), "facts must be 1, 2 or [1, 2]")
        require(1 <= self.questions_each <= 20, "questions_each must be from 1 to 20")
        require(2 <= self.options <= MAX_OPTIONS, f"options must be from 2 to {MAX_OPTIONS}")


class KnowledgeQuestions(Draft[KnowledgeQuestionSettings]):
    """An item holds its answer apart from its wrong options. The answer gets its place only after review."""

    settings_type = KnowledgeQuestionSettings
    title = "Knowledge questions"
    feeds = "multiple_choice"
    guide = (
        "The evidence is copied from the passage, and must prove the answer. Two facts need evidence_2 too.",
        "Each wrong option must be clearly wrong. korbench puts the answer among them after review.",
        "To write a question in a blank row, fill its cells and give the verdict edit.",
    )

    def sources(self) -> Sequence[Source]:
        passages = read_documents(self.source_files(), self.settings, written.COLUMNS)
        if not passages:
            raise KorbenchError(f"{self.file()} has no passage. Add a .txt file or a row for each.")
        return [source for passage in passages for source in self._sources_of(passage)]

    def _sources_of(self, passage: Document) -> Iterator[Source]:
        data: dict[str, Any] = {"category": passage.cell("category")}
        if passage.row and passage.table and passage.cell("question"):
            own = written.question_in(passage.row, passage.table, self.settings.gold_format)
            data |= {"facts": 2 if len(own["evidence"]) > 1 else 1, "wrong": len(own["wrong"]), "own": own}
            yield Source(
                key=passage.key, text=passage.text, data=data, author=passage.cell("author") or "a person"
            )
            return
        facts = self.settings.facts
        for count in sorted({facts} if isinstance(facts, int) else set(facts)):
            key = passage.key if count == 1 else f"{passage.key}:two"
            yield Source(
                key=key, text=passage.text, data=data | {"facts": count, "wrong": self.settings.options - 1}
            )

    def columns(self, source: Source) -> Sequence[Column]:
        options = [Column(name, width=20) for name in ("answer", *_wrong_names(source))]
        return (Column("question"), *options, *map(Column, _evidence_names(source)))

    def purpose(self, source: Source) -> str:
        return _TYPES[source.data["facts"]]

    def requests(self, source: Source) -> Sequence[Request]:
        settings = self.settings
        if settings.model is None or "own" in source.data:
            return ()
        count = settings.questions_each
        own = settings.guidelines and tidy(text_of(self.file("guidelines"), settings))
        wanted = _FORMAT.format(
            count="one question" if count == 1 else f"{count} different questions", wrong=source.data["wrong"]
        )
        lines = [own or _GUIDELINES, *[_WITHOUT_PASSAGE] * (not settings.show_passage)]
        guidelines = "\n".join([*lines, _FACTS[source.data["facts"]] + wanted])
        return [request_about(source, guidelines, {"passage": source.text}, 128 + 640 * count)]

    def drafted(self, source: Source, replies: Sequence[str]) -> Sequence[Fields]:
        count = self.settings.questions_each
        if "own" in source.data:
            return [_fields(source, source.data["own"])]
        entries = list_in(replies[0], source, "questions", "question")[:count] if replies else [{}] * count
        return [_fields(source, entry) for entry in entries if isinstance(entry, dict)]

    def check(self, item: DraftItem) -> Iterable[Finding]:
        question, answer, wrong = item.fields["question"], item.fields["answer"], _wrong(item)
        for name, is_there in (("question", letters(question)), ("answer", answer), ("wrong option", wrong)):
            if not is_there:
                return [Finding(f"There is no {name}. Write one.", "unusable")]
        if answer in wrong:
            return [Finding(f"The answer '{answer}' is repeated as a wrong option.", "unusable")]
        return [Finding(doubt) for doubt in (*self._doubts(item), *_evidence_doubts(item))]

    def _doubts(self, item: DraftItem) -> Iterator[str]:
        question, answer, wrong = item.fields["question"], item.fields["answer"], _wrong(item)
        if len(wrong) < item.source.data["wrong"]:
            yield f"It has {len(wrong)} wrong options, where {item.source.data['wrong']} are wanted."
        seen: set[str] = set()
        for option in (answer, *wrong):
            if (plain := "".join(option.casefold().split()).rstrip(".")) in seen:
                yield f"The option '{option}' is repeated."
            seen.add(plain)
            if _BY_PLACE.search(option):
                yield f"The option '{option}' depends on the order of the options, which will change."
        yield from marks_in([answer, *wrong])
        if _LISTS_OPTIONS.search(question) and all(position_of(own) is not None for own in (answer, *wrong)):
            yield "The options are only labels of a list in the question. Write out their texts."
        if is_korean(item.source.text) and not is_korean(question):
            yield "The question is not in the language of the passage."
        named = [
            len(letters(option)) > 1 and letters(option) in letters(question) for option in (answer, *wrong)
        ]
        if named[0] and not any(named[1:]):
            yield "The question holds its own answer."
        if not self.settings.show_passage and _POINTS_BACK.search(question):
            yield "It refers to the passage, which is not shown without `show_passage`."

    def check_together(self, items: Sequence[DraftItem]) -> Iterable[tuple[str, Finding]]:
        answers = {item.item_id: letters(item.fields["answer"]) for item in items}
        groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for item in items:
            key, question = item.item_id, item.fields["question"]
            shown = item.source.text if self.settings.show_passage else ""
            groups[shown, answers[key] if _ABOUT_OPTIONS.search(question) else ""][key] = question
        for texts in groups.values():
            for key, earlier, is_same in twins(texts):
                if is_same or answers[key] in answers[earlier] or answers[earlier] in answers[key]:
                    yield key, Finding(f"It nearly repeats {earlier}: {texts[earlier]}")

    def rows(self, items: Sequence[DraftItem]) -> Sequence[Record]:
        golds = self._golds(items)
        return [self._row(item, golds[item.item_id]) for item in items]

    def _golds(self, items: Sequence[DraftItem]) -> dict[str, int]:
        """By id, not by text, so that an edit moves no answer."""
        from korbench_dagster.benchmarks.vocabulary.distractors import balanced_positions

        by_count = defaultdict(list)
        for item in items:
            by_count[len(_wrong(item)) + 1].append(item.item_id)
        return {
            key: gold
            for count, keys in by_count.items()
            for key, gold in zip(keys, balanced_positions(keys, count, self.settings.seed), strict=True)
        }

    def _row(self, item: DraftItem, gold: int) -> Record:
        wrong = _wrong(item)
        return {
            "id": item.item_id,
            "question": item.fields["question"],
            "choices": [*wrong[:gold], item.fields["answer"], *wrong[gold:]],
            "answer": gold + 1,
            "passage": item.source.text if self.settings.show_passage else "",
            "category": item.source.data["category"],
            "type": _TYPES[item.source.data["facts"]],
            "evidence": [item.fields[name] for name in _evidence_names(item.source)],
        }


def _wrong_names(source: Source) -> list[str]:
    return [f"wrong_{number}" for number in range(1, max(source.data["wrong"], 1) + 1)]


def _evidence_names(source: Source) -> list[str]:
    return ["evidence", "evidence_2"][: source.data["facts"]]


def _wrong(item: DraftItem) -> list[str]:
    return [item.fields[name] for name in _wrong_names(item.source) if item.fields[name]]


def _fields(source: Source, entry: Record) -> Fields:
    def texts(name: str) -> list[str]:
        value = entry.get(name)
        parts = value if isinstance(value, list) else [value]
        return [tidy(str(part)) for part in parts if isinstance(part, str | int | float)]

    wrong, options, answers = texts("wrong"), texts("choices") or texts("options"), texts("answer")
    # An answer such as 2 or B could be the label of another option.
    if not wrong and len(answers) == 1 and answers[0] in options and position_of(answers[0]) is None:
        wrong = options
        wrong.remove(answers[0])
    names, evidence = _evidence_names(source), texts("evidence")
    # Evidence beyond the columns stays in the last, a line each, where it is checked too.
    evidence[len(names) - 1 :] = ["\n".join(evidence[len(names) - 1 :])]
    return {
        **dict.fromkeys(("question", "answer", *_wrong_names(source), *names), ""),
        **{name: own[0] for name in ("question", "answer") if len(own := texts(name)) == 1},
        **dict(zip(_wrong_names(source), wrong, strict=False)),
        **dict(zip(names, evidence, strict=False)),
    }


def _evidence_doubts(item: DraftItem) -> Iterator[str]:
    passage = letters(item.source.text)
    quoted = {name: letters(item.fields[name]) for name in _evidence_names(item.source)}
    for name, own in quoted.items():
        if len(own) < _LEAST_EVIDENCE:
            yield f"The {name} is {'too short to prove anything' if own else 'missing'}."
        for line in item.fields[name].split("\n"):
            if letters(line) not in passage:
                yield f"The {name} is not in the passage: {one_line(line)[:80]}"
    if (
        len(quoted) > 1
        and (shorter := min(quoted.values(), key=len))
        and all(shorter in own for own in quoted.values())
    ):
        yield "Both pieces of evidence are the same, so it rests on one fact."
