"""What a benchmark must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from korbench_dagster.benchmarks.item_ids import subset_key
from korbench_dagster.core.errors import suggest
from korbench_dagster.core.records import Defect, Item, Outcome, Protocol, Request, Response, Score
from korbench_dagster.core.settings import Settings, require
from korbench_dagster.core.thinking import split_thinking
from korbench_dagster.readers.splits import CARD, files_in_card


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(Settings):
    type: str
    path: str | None = None
    revision: str | None = None
    subsets: tuple[str, ...] | None = None
    limit: int | None = None
    shots: tuple[int, ...] | None = None
    protocol: Protocol | None = None
    fewshot: Literal["fixed", "per_item"] = "fixed"
    fewshot_seed: int = 1234
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.limit is None or self.limit > 0, "limit must be at least 1; leave it out for all items")
        require(self.max_tokens is None or self.max_tokens > 0, "max_tokens must be at least 1")
        require(self.subsets != (), "subsets must name at least one; leave it out for all of them")
        require(self.path != "", "path must not be empty; leave it out to download")
        require(not (self.path and self.revision), "revision is for downloads, and cannot go with path")


@dataclass(frozen=True)
class HubSource:
    """A dataset on the Hugging Face Hub."""

    repo: str
    revision: str = "main"
    # Where `revision` is a commit that projects start at: the branch that their pin is named after,
    # and that `korbench update` follows.
    branch: str | None = None


@dataclass(frozen=True)
class UrlSource:
    """Files at a fixed address, such as a GitHub commit."""

    base_url: str
    sha256: Mapping[str, str]  # by path below base_url


@dataclass(frozen=True)
class Listing:
    """The files that a source offers."""

    names: Sequence[str]  # relative, with forward slashes
    fetch: Callable[[str], Path]  # downloads one where necessary
    location: str  # for messages
    is_local: bool
    is_single_file: bool  # `path` named one file, so take it whatever it is called

    def narrowed_by_card(self, candidates: Sequence[str]) -> list[str]:
        """Of several files that could hold the same rows, those that the dataset card names, if any."""
        if len(candidates) < 2 or CARD not in self.names:
            return []
        described = {file.name for file in files_in_card(self.fetch(CARD), self.names)}
        return [name for name in candidates if name in described]


class Reply(NamedTuple):
    """The text to grade, without thinking."""

    text: str
    problem: Outcome | None  # why there is none


def reply_of(response: Response) -> Reply:
    if response.status not in ("ok", "cut_off"):
        return Reply("", response.status)
    split = split_thinking(response.text or "")
    if split.unfinished or (response.status == "cut_off" and not split.answer.strip()):
        return Reply("", "cut_off")
    return Reply(split.answer, None)


S = TypeVar("S", bound=BenchmarkSettings)


class Benchmark(ABC, Generic[S]):
    """One configured benchmark. Making one is cheap: heavy imports wait for the method that needs them."""

    settings_type: ClassVar[type[BenchmarkSettings]] = BenchmarkSettings
    title: ClassVar[str]
    source: ClassVar[HubSource | UrlSource | None] = None  # None: `path` is required
    published_rows: ClassVar[Mapping[str, int]] = {}  # every subset, where they are fixed
    published_total: ClassVar[int | None] = None  # where only the sum is known
    max_shots: ClassVar[int | None] = None
    defect_kinds: ClassVar[Mapping[str, str]] = {}  # name -> description; each is an asset check
    # Modules or packages, beyond the class's own, whose change must redo that stage.
    reading_code: ClassVar[tuple[str, ...]] = ("korbench_dagster.readers",)
    reading_sql: ClassVar[tuple[str, ...]] = ()  # files in assets_sql/ that `read` runs, as "steps/<name>"
    prompt_code: ClassVar[tuple[str, ...]] = ()
    scoring_code: ClassVar[tuple[str, ...]] = ()
    scoring_libraries: ClassVar[tuple[str, ...]] = ()  # distributions whose version can move a verdict
    # A file in assets_sql/steps/ that turns answers into values, for metrics defined in SQL.
    scoring_sql: ClassVar[str | None] = None
    reports_macro_f1: ClassVar[bool] = False

    def __init__(self, name: str, settings: S) -> None:
        """Raises ValueError, through `require`, for settings that this benchmark cannot honour."""
        self.name = name
        self.settings = settings
        require(
            bool(self.source or settings.path), f"path is required, since {settings.type} is not downloaded"
        )
        for subset in (settings.subsets or ()) if self.published_rows else ():
            known = subset in self.published_rows
            require(known, f"subsets has the unknown name '{subset}'. {suggest(subset, self.published_rows)}")
        usable = self.usual_protocols()
        require(
            settings.protocol in (None, *usable),
            f"protocol '{settings.protocol}' cannot score these items. Use {' or '.join(usable)}",
        )

    def usual_protocols(self) -> tuple[Protocol, ...]:
        """The protocols that it can be run under, the usual one first."""
        return ("generate",)

    def headline_metric(self, items: Sequence[Item], protocol: Protocol) -> str:
        return "accuracy"

    def wants(self, subset: str) -> bool:
        return self.settings.subsets is None or subset_key(subset) in map(subset_key, self.settings.subsets)

    @abstractmethod
    def select_files(self, listing: Listing) -> list[str]:
        """The files that `read` needs. Raises KorbenchError, naming what it looked for, if none."""

    @abstractmethod
    def read(self, files: Mapping[str, Path]) -> list[Item]:
        """Every item in the files, in source order. `subsets` and `limit` are applied afterwards."""

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        return ()

    @abstractmethod
    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        """The requests for `items`. `pool` holds every item read, to draw examples from."""

    @abstractmethod
    def score(self, item: Item, request: Request, response: Response, protocol: Protocol) -> Score:
        """Judges one response. It gives every metric a value, whatever the response's status."""

    def matcher_request(self, item: Item, request: Request, response: Response) -> Request | None:
        """What to ask the `answer_matcher` about an unreadable reply. Its reply is scored instead."""
        return None


AnyBenchmark = Benchmark[Any]
