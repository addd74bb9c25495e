"""A vocabulary test built from a word list: given a definition, pick the word among similar ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from korbench_dagster.benchmarks.item_ids import with_item_ids as with_item_ids
from korbench_dagster.benchmarks.own_files import OwnFiles, OwnFileSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.core.records import Protocol as Protocol
from korbench_dagster.core.settings import Settings, require
from korbench_dagster.readers import MissingColumnsError, Row, read_table

MAX_WORDS = 200_000  # The search compares every pair, so its time grows with the square.
_ALIASES = {
    "word": ("term", "headword", "단어", "낱말", "표제어", "어휘", "용어"),
    "definition": ("meaning", "gloss", "뜻", "뜻풀이", "정의", "의미", "풀이"),
}
_QUESTION = "다음 뜻을 가진 단어로 가장 알맞은 것은?\n{definition}"


@dataclass(frozen=True, kw_only=True)
class WordColumns(Settings):
    """The file's own column names. Each is detected when it is left out."""

    word: str | None = None
    definition: str | None = None


@dataclass(frozen=True, kw_only=True)
class VocabularySettings(OwnFileSettings):
    columns: WordColumns = field(default_factory=WordColumns)
    options: int = 5
    distance: Literal["syllable", "jamo"] = "syllable"
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(2 <= self.options <= 10, "options must be from 2 to 10")


class Vocabulary(OwnFiles[VocabularySettings]):
    settings_type = VocabularySettings
    title = "Vocabulary"
    defect_kinds = {  # noqa: RUF012
        **OwnFiles.defect_kinds,
        "word_in_definition": "No definition gives away its own word.",
    }

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        from korbench_dagster.benchmarks.vocabulary.distractors import balanced_positions, nearest_words

        settings = self.settings
        rows = self._entries(path)
        words, definitions = [word for word, _ in rows], [definition for _, definition in rows]
        wrong_options = nearest_words(
            words, definitions, settings.options - 1, jamo=settings.distance == "jamo", seed=settings.seed
        )
        positions = balanced_positions(words, settings.options, settings.seed)
        for ((word, definition), row), wrong, gold in zip(
            rows.items(), wrong_options, positions, strict=True
        ):
            if len(wrong) < settings.options - 1:
                raise row.error(
                    f"only {len(wrong)} words differ from '{word}' in both spelling and definition, and "
                    f"{settings.options - 1} are needed. Add words, or lower `options`."
                )
            item = Item(
                item_id=word,
                subset="",
                question=definition,
                choices=(*wrong[:gold], word, *wrong[gold:]),
                gold=gold,
            )
            yield self.annotated(item, row)

    def _entries(self, path: Path) -> dict[tuple[str, str], Row]:
        """The first row of each distinct word and definition."""
        given = self.settings.columns
        word, definition = given.word or "word", given.definition or "definition"
        aliases = {role: others for role, others in _ALIASES.items() if getattr(given, role) is None}
        try:
            table = read_table(path, required=(word, definition), aliases=aliases, options=self.settings)
        except MissingColumnsError as error:
            raise KorbenchError(f"{error} Or set `columns: {{word: NAME, definition: NAME}}`.") from None
        if not 0 < len(table.rows) <= MAX_WORDS:
            raise KorbenchError(
                f"{path} has {len(table.rows):,} words. A word list holds 1 to {MAX_WORDS:,}."
            )
        entries: dict[tuple[str, str], Row] = {}
        for row in table.rows:
            entry = (_filled(row, word), _filled(row, definition))
            entries.setdefault(entry, row)
        return entries

    def standalone(self, item: Item) -> Item:
        return (
            item
            if self.settings.template
            else replace(item, question=_QUESTION.format(definition=item.question))
        )

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        yield from super().defects(items)
        for item in items:
            word = item.choices[item.gold or 0]
            if len(word) > 1 and word in item.question:  # one syllable turns up by chance
                yield Defect(item.item_id, "word_in_definition", f"The definition holds '{word}'.")


def _filled(row: Row, column: str) -> str:
    if isinstance(row.get(column), list | dict | bytes) or not (text := row.text(column).strip()):
        raise row.error(f"'{column}' must hold one text. Fill it in, or remove the row.")
    return text
