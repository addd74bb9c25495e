"""The shared shape of judged benchmarks: a subclass reads conversations and names its scorer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, ClassVar, TypeVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings, Listing
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Protocol, Request
from korbench_dagster.core.settings import require, setting
from korbench_dagster.readers import Row, as_list


@dataclass(frozen=True, kw_only=True)
class JudgeSettings(BenchmarkSettings):
    judge: tuple[str, ...] | None = setting(None, affects="scores", names="models")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.judge != (), "judge must name a model; leave it out to collect replies for people")
        require(len(set(self.judge or ())) == len(self.judge or ()), "judge must not name a model twice")
        require(self.revision is None, f"revision does not apply to {self.type}. For other data, set path")


S = TypeVar("S", bound=JudgeSettings)


class Conversations(Benchmark[S]):
    settings_type: ClassVar[type[BenchmarkSettings]] = JudgeSettings
    max_shots = 0
    reply_tokens: ClassVar[int] = 1024

    @property
    def scale_top(self) -> float | None:
        """With no judge too, since people rate on the same scale."""
        return self.scorer.scale_top

    def rubric(self) -> str | None:
        """The user's own words on what makes a reply good."""
        return None

    def request(self, item: Item) -> Request:
        """The first turn."""
        return Request(
            item_id=item.item_id,
            prompt=f"{item.passage}\n\n{item.question}" if item.passage else item.question,
            max_tokens=self.settings.max_tokens or self.reply_tokens,
            plain_format="질문: {prompt}\n답변:",
            plain_stop=("\n\n질문:", "\n질문:"),
        )

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        return list(map(self.request, items))

    def follow_ups(self, item: Item, request: Request) -> Sequence[str]:
        return list(item.extra["turns"][1:])


def conversation(
    item_id: str, subset: str, turns: Sequence[str], references: Sequence[str | None], **extra: Any
) -> Item:
    return Item(
        item_id=item_id,
        subset=subset,
        question=turns[0],
        gold_text=references[0],
        extra={"turns": list(turns), "references": list(references), **extra},
    )


def two_turns(row: Row, column: str, value: Any, *, may_be_empty: bool = False) -> list[Any]:
    turns = as_list(value) or ([None, None] if may_be_empty and not value else [])
    turns = turns[:2]  # LogicKor's question 3 has a third, which its makers never ask.
    if len(turns) != 2 or not all(isinstance(turn, str) if turn else may_be_empty for turn in turns):
        raise row.error(f"'{column}' must list two texts, one for each turn.")
    return turns


def makers_files(listing: Listing, wanted: Sequence[str]) -> list[str]:
    """Each file by the end of its path, so that a clone of the makers' repository will do."""
    found = []
    for ending in wanted:
        matches = [name for name in listing.names if f"/{name}".endswith(f"/{ending}")]
        if not matches:
            raise KorbenchError(
                f"{listing.location} has no {ending}. Point `path` at a folder with {', '.join(wanted)}, "
                "or leave it out to download them."
            )
        depth = min(len(PurePosixPath(name).parts) for name in matches)
        nearest = [name for name in matches if len(PurePosixPath(name).parts) == depth]
        if len(nearest) > 1:
            raise KorbenchError(f"Several files could be {ending}: {', '.join(nearest)}. Keep only one.")
        found += nearest
    return found
