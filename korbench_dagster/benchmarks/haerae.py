"""HAE-RAE Bench: Korean vocabulary, history, general knowledge and reading, in versions 1.0 and 1.1."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import ClassVar

from korbench_dagster.benchmarks.base import HubSource, Listing
from korbench_dagster.benchmarks.choice import ChoiceBenchmark
from korbench_dagster.benchmarks.option_lists import option_lines
from korbench_dagster.benchmarks.split_dataset import FileSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item, Protocol, Request
from korbench_dagster.readers import Row, as_list, as_text, column_key, read_table, table_names

_LETTERS = "ABCDE"
_STEM = "다음 질문을 읽고 정답으로 가장 알맞은 것을 고르시요.\n    \n### 질문: \n{question}\n\n"
_OPTIONS_HEADING = "### 선택지:"
_ANSWER_CUE = "### 정답:"
_ASK_FOR_NUMBER = "정답의 번호만 답하세요.\n"
_CODES = {
    "lw": "loan_words",
    "rw": "rare_words",
    "sn": "standard_nomenclature",
    "hi": "history",
    "kgk": "general_knowledge",
    "rc": "reading_comprehension",
}
_DOMAINS = {
    **dict.fromkeys(("loan_words", "rare_words", "standard_nomenclature"), "vocabulary"),
    **{name: name for name in ("history", "general_knowledge", "reading_comprehension")},
}
_FREE_TEXT = ("lyrics_denoising", "proverbs_denoising")


class _Haerae(ChoiceBenchmark[FileSettings]):
    settings_type = FileSettings
    defect_kinds: ClassVar[Mapping[str, str]] = {
        **ChoiceBenchmark.defect_kinds,
        "missing_passage": "No question holds the literal text 참고:nan.",
        "doubtful_gold": "No item is known to mark the wrong answer.",
    }
    columns: ClassVar[tuple[str, ...]]
    file_example: ClassVar[str]
    licence = "CC BY-NC-ND 4.0"

    @abstractmethod
    def subset_of_file(self, name: str) -> str | None: ...

    @abstractmethod
    def item(self, row: Row, item_id: str, subset: str) -> Item: ...

    def subset_of_row(self, row: Row) -> str | None:
        return None

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        found: dict[str, list[str]] = {}
        for name in table_names(listing.names):
            if (subset := self.subset_of_file(name)) and self.wants(subset):
                found.setdefault(subset, []).append(name)
        for subset, names in found.items():
            if described := listing.narrowed_by_card(names):
                found[subset] = sorted(described)
            elif len(names) > 1:
                raise KorbenchError(
                    f"{listing.location} has two files for '{subset}': {names[0]} and {names[1]}. "
                    "Keep one, or name it in `path`."
                )
        expected = self.settings.subsets or (() if listing.is_local else self.published_rows)
        absent = [subset for subset in expected if subset not in found]
        if absent or not found:
            raise KorbenchError(
                f"{listing.location} has no {self.title} file for {', '.join(absent) or 'any subset'}. "
                "Files are "
                f"named like {self.file_example}. Correct `{'path' if listing.is_local else 'revision'}` "
                "or `subsets`."
            )
        return [name for subset in self.published_rows for name in found.get(subset, ())]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        by_subset: dict[str, list[Item]] = {}
        for name, path in files.items():
            rows = read_table(path, required=self.columns, options=self.settings).rows
            if not rows:
                raise KorbenchError(f"{path} has a header but no rows. Copy the file again.")
            named = self.subset_of_file(name)
            for row in rows:
                subset = named or self.subset_of_row(row) or self._only_subset(row)
                items = by_subset.setdefault(subset, [])
                items.append(self.annotated(self.item(row, f"{subset}/{len(items)}", subset), row))
        return [item for items in by_subset.values() for item in items]

    def _only_subset(self, row: Row) -> str:
        if self.settings.subsets is None or len(self.settings.subsets) != 1:
            raise row.error(
                f"its subset cannot be told. Name the file like {self.file_example}, "
                "or name one in `subsets`."
            )
        return self.settings.subsets[0]

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        count = len(item.choices)
        if protocol == "generate":
            return tuple(str(number) for number in range(1, count + 1))
        return tuple(f"({letter})" for letter in _LETTERS[:count])

    def _ask(self, stem: str, item: Item, protocol: Protocol) -> str:
        if protocol == "option_text":
            return stem + _ANSWER_CUE
        labels = self.labels(item, protocol)
        request = _ASK_FOR_NUMBER if protocol == "generate" else ""
        if not labels[0][0].isdigit():
            request = request.replace("번호", "기호")
        return (
            f"{stem}{_OPTIONS_HEADING} \n{option_lines(labels, item.choices, None)}\n\n{request}{_ANSWER_CUE}"
        )

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        yield from super().defects(items)
        for item in items:
            if re.search(r"참고:\s*nan\b", item.question):
                yield Defect(item.item_id, "missing_passage", "An empty passage was saved as the text nan.")
            if item.item_id == "general_knowledge/0" and item.gold_text == "제사" and "성묘" in item.choices:
                yield Defect(
                    item.item_id, "doubtful_gold", "It describes 성묘 and marks 제사. Scored as marked."
                )


class Haerae(_Haerae):
    title = "HAE-RAE Bench 1.0"
    source = HubSource(
        "HAERAE-HUB/HAE_RAE_BENCH_1.0", "d5082e9b46bdd7012471d60ee1851e734606af72", branch="main"
    )
    published_rows: ClassVar[Mapping[str, int]] = {
        "loan_words": 169,
        "rare_words": 405,
        "standard_nomenclature": 153,
        "history": 188,
        "general_knowledge": 176,
        "reading_comprehension": 447,
    }
    columns = ("question", "a", "b", "c", "d", "answer")
    file_example = "HAERAE-Bench-v1-KGK.csv"

    def subset_of_file(self, name: str) -> str | None:
        key = column_key(PurePosixPath(name).stem).removeprefix("haeraebenchv1")
        return _CODES.get(key) or next((s for s in self.published_rows if column_key(s) == key), None)

    def subset_of_row(self, row: Row) -> str | None:
        return _CODES.get(column_key(row.text("split")))

    def item(self, row: Row, item_id: str, subset: str) -> Item:
        choices = [row.text(letter) for letter in "abcde"]
        if not choices[-1].strip():
            choices.pop()
        return _choice_item(row, item_id, subset, "question", choices)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        question = item.question.replace(" ### 참고:", "\n### 참고:")
        return self._ask(_STEM.format(question=question), item, protocol)


class HaeraeV11(_Haerae):
    title = "HAE-RAE Bench 1.1"
    source = HubSource("HAERAE-HUB/HAE_RAE_BENCH_1.1", "b480e81024913f27783d2b05d2f0b10089db19ad")
    published_rows: ClassVar[Mapping[str, int]] = {
        **Haerae.published_rows,
        "reading_comprehension": 936,
        "correct_definition_matching": 439,
        "date_understanding": 475,
        "csat_geo": 150,
        "csat_law": 217,
        "csat_socio": 298,
        "lyrics_denoising": 622,
        "proverbs_denoising": 672,
    }
    columns = ("query", "answer")
    file_example = "history-00000-of-00001-<hash>.parquet or history.json"

    def usual_protocols(self) -> tuple[Protocol, ...]:
        named = self.settings.subsets or (self.subset_of_file(self.settings.path or ""),)
        return ("generate",) if set(named) & set(_FREE_TEXT) else super().usual_protocols()

    def headline_metric(self, items: Sequence[Item], protocol: Protocol) -> str:
        return "accuracy" if any(item.choices for item in items) else "exact_match"

    def subset_of_file(self, name: str) -> str | None:
        key = column_key(re.sub(r"-\d{5}-of-\d{5}.*", "", PurePosixPath(name).stem))
        return next((subset for subset in self.published_rows if column_key(subset) == key), None)

    def item(self, row: Row, item_id: str, subset: str) -> Item:
        if subset in _FREE_TEXT:
            query, answer = _filled(row, "query"), _filled(row, "answer")
            return Item(item_id=item_id, subset=subset, question=query, gold_text=answer)
        listed = as_list(row.get("options"))
        separated = [part.strip() for part in row.text("options").split("|")]
        choices = separated if listed is None else list(map(as_text, listed))
        if not 2 <= len(choices) <= len(_LETTERS):
            raise row.error("'options' must be a list of 2 to 5, or those separated by |. Correct it.")
        return _choice_item(row, item_id, subset, "query", choices)

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        scorable = [item for item in items if item.choices or protocol == "generate"]
        return super().requests(scorable, pool, shots, protocol)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        query = item.question
        if not item.choices:
            return query
        if protocol == "label" and list(item.choices) == item.extra["options"] and not self.settings.labels:
            return query if query.rstrip().endswith(_ANSWER_CUE) else f"{query}\n\n{_ANSWER_CUE}"
        return self._ask(self._stem(item), item, protocol)

    def standalone(self, item: Item) -> Item:
        if not item.choices:
            return item
        stem = self._stem(item)
        return replace(item, question=(stem.partition("### 질문:")[2] or stem).strip())

    def _stem(self, item: Item) -> str:
        stem, heading, _ = item.question.rpartition(_OPTIONS_HEADING)
        if not heading:
            raise KorbenchError(
                f"The query of {item.item_id} has no '{_OPTIONS_HEADING}', "
                "so its options cannot be relisted. "
                "Correct it, or use `protocol: label` without `rotate_options`."
            )
        return stem


def _filled(row: Row, column: str) -> str:
    if not row.text(column).strip():
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.")
    return row.text(column)


def _choice_item(row: Row, item_id: str, subset: str, column: str, choices: list[str]) -> Item:
    letters = list(_LETTERS[: len(choices)])
    answer = row.text("answer").strip().strip("()").upper()
    if answer not in letters or not choices[letters.index(answer)].strip():
        raise row.error(
            f"the answer is {row.text('answer')[:40]!r}, but must be the letter of one of its "
            f"{len(choices)} options. Correct it."
        )
    gold = letters.index(answer)
    return Item(
        item_id=item_id,
        subset=subset,
        question=_filled(row, column),
        choices=tuple(choices),
        gold=gold,
        gold_text=choices[gold],
        groups={"domain": _DOMAINS[subset]} if subset in _DOMAINS else {},
        extra={"options": choices} if column == "query" else {},  # the order in which the query lists them
    )
