"""A user's own questions or conversations, and rubric."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from korbench_dagster.benchmarks.item_ids import subset_named
from korbench_dagster.benchmarks.judged.base import Conversations, JudgeSettings, conversation
from korbench_dagster.benchmarks.own_files import OwnFolder, single_value
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item
from korbench_dagster.core.settings import Settings, require, setting
from korbench_dagster.readers import (
    MissingColumnsError,
    ReadOptions,
    Row,
    Table,
    as_list,
    as_text,
    column_key,
    compose_hangul,
    read_table,
)
from korbench_dagster.readers.text import read_text
from korbench_dagster.scorers.base import Scorer

_SPELLINGS = {  # The first that a file has is taken.
    "question": ("question", "questions", "turns", "질문", "문제", "prompt", "instruction"),
    "reference": ("reference", "references", "reference_answer", "참고답안", "모범답안", "answer", "정답"),
    "passage": ("passage", "context", "지문"),
    "category": ("category", "subset", "분류", "범주", "카테고리"),
    "id": ("id", "item_id", "question_id", "번호"),
}


@dataclass(frozen=True, kw_only=True)
class JudgedColumns(Settings):
    """The file's own column names. Each is detected when left out; false ignores an optional one."""

    question: str | None = None
    reference: str | Literal[False] | None = None
    passage: str | Literal[False] | None = None
    category: str | Literal[False] | None = None
    id: str | Literal[False] | None = None


@dataclass(frozen=True, kw_only=True)
class JudgedSettings(JudgeSettings, ReadOptions):
    columns: JudgedColumns = field(default_factory=JudgedColumns)
    rubric: str | None = setting(None, affects="scores", names="file")
    scale: tuple[float, ...] | str | None = setting(None, affects="scores")
    against: str | None = setting(None, affects="scores", names="models")

    def __post_init__(self) -> None:
        super().__post_init__()
        scale = self.scale
        require(
            scale in (None, "pass_fail")
            or (isinstance(scale, tuple) and len(scale) == 2 and 0 <= scale[0] < scale[1] < 1e6),
            "scale must be pass_fail, or the lowest and the highest score from 0 up, as in [1, 5]",
        )
        require(not (self.against and scale), "scale cannot go with against, which gives a win rate")
        require(not self.against or bool(self.judge), "against needs a `judge` to compare the replies")
        require(
            self.rubric is None or bool(re.fullmatch(r"[^\n\0]+", self.rubric) and _is_short(self.rubric)),
            "rubric must name a file. Save the text as rubric.md, and set `rubric: rubric.md`",
        )


class Judged(OwnFolder[JudgedSettings], Conversations[JudgedSettings]):
    settings_type = JudgedSettings
    title = "Judged replies"
    licence = "That of your own files"

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return self.read_each(files, self._items_in)

    def _items_in(self, path: Path) -> Iterator[Item]:
        table, headers = self._table(path)
        if not table.rows:
            raise KorbenchError(f"{path} has a header but no questions. Add rows below it.")
        for row in table.rows:
            turns = _texts(row, headers["question"], path)
            if not turns or not all(turn.strip() for turn in turns):
                raise row.error(f"a question in '{headers['question']}' is empty. Fill it in, or remove it.")
            subset = subset_named(single_value(row, headers["category"]))
            references = _by_turn(row, _texts(row, headers["reference"], path), len(turns))
            item = conversation(single_value(row, headers["id"]).strip(), subset, turns, references)
            passage = single_value(row, headers["passage"])
            yield self.annotated(replace(item, passage=passage) if passage.strip() else item, row)

    def _table(self, path: Path) -> tuple[Table, dict[str, str | None]]:
        given = {role: name for role, name in vars(self.settings.columns).items() if name is not None}
        named = [name for name in given.values() if name]
        aliases = {} if "question" in given else {"question": _SPELLINGS["question"][1:]}
        try:
            table = read_table(path, required=[*aliases, *named], aliases=aliases, options=self.settings)
        except MissingColumnsError as error:
            raise KorbenchError(
                f"{error} Name the file's own columns with `columns: {{question: NAME}}`."
            ) from None
        free = {column_key(h): h for h in table.headers if column_key(h) not in map(column_key, named)}
        found = {
            role: next((free[key] for key in map(column_key, spellings) if key in free), None)
            for role, spellings in _SPELLINGS.items()
        }
        return table, found | {role: name or None for role, name in given.items()}

    def rubric(self) -> str | None:
        if self.settings.rubric is None:
            return None
        path = self.file("rubric")
        if not (text := compose_hangul(read_text(path, None)).replace("\r\n", "\n").strip()):
            raise KorbenchError(f"{path} is empty. Write there what makes a reply good, or remove `rubric`.")
        return text

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.judge import rubric

        judges, scale = self.settings.judge or (), self.settings.scale or (1, 10)
        if self.settings.against:
            return rubric.PairwiseJudge(judges, self.rubric, self.settings.against)
        if isinstance(scale, str):
            return rubric.PassFailJudge(judges, self.rubric)
        return rubric.RubricJudge(judges, self.rubric, (scale[0], scale[1]))


def _is_short(path: str) -> bool:
    return all(len(part.encode(errors="replace")) < 256 for part in path.split("/"))


def _texts(row: Row, header: str | None, path: Path) -> list[str]:
    value: Any = None if header is None else row.under(header)
    # Only a grid must spell a list as text, and there "[1, 2]" may be the question itself.
    if (
        isinstance(value, str)
        and path.suffix.lower() in (".csv", ".tsv", ".xlsx")
        and re.search("['\"“‘]", value)
    ):
        value = as_list(value) or value
        if isinstance(value, str) and re.fullmatch(r"\s*\[\s*['\"“‘].*['\"”’]\s*\]\s*", value, re.DOTALL):
            raise row.error(f"""'{header}' looks like a list, but is not valid. Write ["first", "second"].""")
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, list | dict | bytes) for part in parts):
        raise row.error(f"'{header}' must hold a text, or a list with one text for each of the user's turns.")
    return list(map(as_text, parts))


def _by_turn(row: Row, references: list[str], turns: int) -> list[str | None]:
    """Several for one turn are alternatives. One for several turns is that of the last."""
    if turns == 1 or len(references) <= 1:
        references = [*[""] * (turns - 1), "\n".join(references)]
    if len(references) != turns:
        raise row.error(f"there are {turns} turns but {len(references)} references. Give each one, or null.")
    return [reference if reference.strip() else None for reference in references]
