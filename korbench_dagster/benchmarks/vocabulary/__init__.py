"""A vocabulary test from a word list: given a definition or a term, pick the word among similar ones."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from korbench_dagster.benchmarks.item_ids import with_item_ids as with_item_ids
from korbench_dagster.benchmarks.own_files import OwnFiles, OwnFileSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.core.records import Protocol as Protocol
from korbench_dagster.core.settings import Settings, require
from korbench_dagster.readers import MissingColumnsError, Row, read_table

MAX_WORDS = 200_000  # The search compares every pair, so its time grows with the square.
_ALTERNATIVES = re.compile(r"[,/;\n](?![^()\[\]]*[)\]])")  # outside brackets


class _Task(NamedTuple):
    question: str
    given: str  # the column that the question shows
    aliases: Mapping[str, tuple[str, ...]]


_TASKS = {
    "rare_words": _Task(
        "다음 뜻을 가진 단어로 가장 알맞은 것은?\n{}",
        "definition",
        {
            "word": ("term", "headword", "단어", "낱말", "표제어", "어휘", "용어"),
            "definition": ("meaning", "gloss", "뜻", "뜻풀이", "정의", "의미", "풀이"),
        },
    ),
    "loan_words": _Task(
        "{}의 순화어로 알맞은 것은?",
        "term",
        {
            "word": ("korean", "native", "refined", "순화어", "다듬은 말", "우리말", "대체어"),
            "term": ("loan_word", "외래어", "외국어", "다듬을 말", "순화 대상어", "대상어", "용어"),
        },
    ),
    "standard_nomenclature": _Task(
        "{}의 올바른 표준 전문 용어로 알맞은 것은?",
        "term",
        {
            "word": ("standard", "standard_term", "표준 전문 용어", "표준화 용어", "표준 용어", "표준어"),
            "term": ("nonstandard", "용어", "대상 용어", "대상어", "기존 용어", "비표준 용어", "비표준어"),
        },
    ),
}


@dataclass(frozen=True, kw_only=True)
class WordColumns(Settings):
    """The file's own column names. Each is detected when it is left out."""

    word: str | None = None
    definition: str | None = None
    term: str | None = None  # in place of a definition: the loan word, or the term that is not standard


@dataclass(frozen=True, kw_only=True)
class VocabularySettings(OwnFileSettings):
    task: Literal["rare_words", "loan_words", "standard_nomenclature"] | None = None
    columns: WordColumns = field(default_factory=WordColumns)
    options: int = 5
    distance: Literal["syllable", "jamo"] = "syllable"
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(2 <= self.options <= 10, "options must be from 2 to 10")
        unused = "term" if _TASKS[self.task or "rare_words"].given == "definition" else "definition"
        require(
            getattr(self.columns, unused) is None,
            f"columns.{unused} does not go with the task {self.task or 'rare_words'}. `definition` is for "
            "rare_words, and `term` for loan_words and standard_nomenclature",
        )


class Vocabulary(OwnFiles[VocabularySettings]):
    settings_type = VocabularySettings
    title = "Vocabulary"
    defect_kinds = {  # noqa: RUF012
        **OwnFiles.defect_kinds,
        "word_in_definition": "No definition or term gives away its own word.",
    }

    @property
    def _task(self) -> _Task:
        return _TASKS[self.settings.task or "rare_words"]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        from korbench_dagster.benchmarks.vocabulary.distractors import balanced_positions, nearest_words

        settings = self.settings
        rows = self._entries(path)
        words, givens = [word for word, _ in rows], [given for _, given in rows]
        nearest = nearest_words(
            words, givens, settings.options - 1, jamo=settings.distance == "jamo", seed=settings.seed
        )
        wrong_options = dict(zip(rows, nearest, strict=True))
        asked = self._asked(rows)
        positions = balanced_positions([key for key, _, _ in asked], settings.options, settings.seed)
        for (key, word, given), gold in zip(asked, positions, strict=True):
            wrong, row = wrong_options[word, given], rows[word, given]
            if len(wrong) < settings.options - 1:
                raise row.error(
                    f"only {len(wrong)} words differ from '{word}' in both spelling and {self._task.given}, "
                    f"and {settings.options - 1} are needed. Add words, or lower `options`."
                )
            item = Item(
                item_id=key,
                subset="",
                question=given,
                choices=(*wrong[:gold], word, *wrong[gold:]),
                gold=gold,
            )
            yield self.annotated(item, row)

    def _asked(self, entries: Iterable[tuple[str, str]]) -> list[tuple[str, str, str]]:
        """Each question's key, word and given text. A term is asked once, for the first word listed."""
        if self._task.given == "definition":
            return [(word, word, definition) for word, definition in entries]
        first: dict[str, str] = {}
        for word, term in entries:
            first.setdefault(term, word)
        return [(term, word, term) for term, word in first.items()]

    def _entries(self, path: Path) -> dict[tuple[str, str], Row]:
        """The first row of each distinct word and given text."""
        named, role = self.settings.columns, self._task.given
        word, given = named.word or "word", getattr(named, role) or role
        aliases = {own: others for own, others in self._task.aliases.items() if getattr(named, own) is None}
        try:
            table = read_table(path, required=(word, given), aliases=aliases, options=self.settings)
        except MissingColumnsError as error:
            raise KorbenchError(f"{error} Or set `columns: {{word: NAME, {role}: NAME}}`.") from None
        if not 0 < len(table.rows) <= MAX_WORDS:
            raise KorbenchError(
                f"{path} has {len(table.rows):,} words. A word list holds 1 to {MAX_WORDS:,}."
            )
        entries: dict[tuple[str, str], Row] = {}
        for row in table.rows:
            cell = _filled(row, word)
            listed = [part.strip() for part in _ALTERNATIVES.split(cell)] if role == "term" else []
            for each in [part for part in listed if part] or [cell]:
                entries.setdefault((each, _filled(row, given)), row)
        return entries

    def standalone(self, item: Item) -> Item:
        if self.settings.template:
            return item
        return replace(item, question=self._task.question.format(item.question))

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        yield from super().defects(items)
        for item in items:
            word = item.choices[item.gold or 0]
            if len(word) > 1 and word in item.question:  # one syllable turns up by chance
                yield Defect(item.item_id, "word_in_definition", f"The {self._task.given} holds '{word}'.")


def _filled(row: Row, column: str) -> str:
    if isinstance(row.get(column), list | dict | bytes) or not (text := row.text(column).strip()):
        raise row.error(f"'{column}' must hold one text. Fill it in, or remove the row.")
    return text
