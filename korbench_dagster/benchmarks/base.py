"""What a benchmark must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from korbench_dagster.benchmarks.groups import groups_in
from korbench_dagster.benchmarks.item_ids import subset_key
from korbench_dagster.benchmarks.templates import Labels, check_template, fields_of, filled, listed_labels
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.hashing import sha256_of
from korbench_dagster.core.records import Defect, Item, Protocol, Request, Response, Score, Shot, rotated
from korbench_dagster.core.settings import Effect, Settings, require, setting, settings_that
from korbench_dagster.readers import Row
from korbench_dagster.readers.splits import CARD, files_in_card
from korbench_dagster.scorers.base import Case, JudgingScorer, Scorer
from korbench_dagster.scorers.base import Reply as Reply
from korbench_dagster.scorers.base import reply_of as reply_of
from korbench_dagster.scorers.matcher import AnswerMatcher


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(Settings):
    type: str
    path: str | None = setting(None, affects="selection")
    draft: str | None = setting(None, affects="selection")
    revision: str | None = setting(None, affects="grid")
    subsets: tuple[str, ...] | None = setting(None, affects="selection")
    limit: int | None = setting(None, affects="selection")
    group_by: tuple[str, ...] | None = setting(None, affects="selection")
    shots: tuple[int, ...] | None = setting(None, affects="grid")
    protocol: Protocol | None = setting(None, affects="prompts")
    fewshot: Literal["fixed", "per_item"] = setting("fixed", affects="prompts")
    fewshot_seed: int = setting(1234, affects="prompts")
    max_tokens: int | None = setting(None, affects="prompts")
    system_prompt: str | None = setting(None, affects="prompts")
    repeats: int | None = setting(None, affects="prompts")
    template: str | None = setting(None, affects="prompts")
    labels: Labels | None = setting(None, affects="prompts")
    prompt: Literal["default", "cot"] | None = setting(None, affects="prompts")

    def common(self, name: str) -> Any:
        """One of the settings above. None where a subclass has its own of that name, with its own meaning."""
        is_own = self.__dataclass_fields__[name] is not BenchmarkSettings.__dataclass_fields__[name]
        return None if is_own else getattr(self, name)

    @property
    def n_repeats(self) -> int:
        return int(self.common("repeats") or 1)

    @property
    def is_cot(self) -> bool:
        return bool(self.common("prompt") == "cot")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.limit is None or self.limit > 0, "limit must be at least 1; leave it out for all items")
        require(self.max_tokens is None or self.max_tokens > 0, "max_tokens must be at least 1")
        require(self.common("repeats") != 0 and 0 < self.n_repeats <= 1024, "repeats must be from 1 to 1024")
        require(
            self.n_repeats == 1 or self.protocol in (None, "generate"),
            f"repeats needs `protocol: generate`, since '{self.protocol}' gives the same answer each time",
        )
        require(self.subsets != (), "subsets must name at least one; leave it out for all of them")
        require(self.path != "", "path must not be empty; leave it out to download")
        require(not (self.path and self.revision), "revision is for downloads, and cannot go with path")
        if (template := self.common("template")) is not None:
            check_template(template)
        if (labels := self.common("labels")) is not None:
            listed_labels(labels)
        require(
            not self.is_cot or self.protocol in (None, "generate"),
            f"prompt: cot needs `protocol: generate`, since under '{self.protocol}' the model writes nothing",
        )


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


S = TypeVar("S", bound=BenchmarkSettings)


class Benchmark(ABC, Generic[S]):
    """One configured benchmark. Making one is cheap: heavy imports wait for the method that needs them."""

    settings_type: ClassVar[type[BenchmarkSettings]] = BenchmarkSettings
    title: ClassVar[str]
    source: ClassVar[HubSource | UrlSource | None] = None  # None: `path` is required
    published_rows: ClassVar[Mapping[str, int]] = {}  # every subset, where they are fixed
    published_total: ClassVar[int | None] = None  # where only the sum is known
    usual_size: ClassVar[int | None] = None  # for `korbench benchmarks`, where no count is checked
    licence: ClassVar[str | None] = None  # of the data
    max_shots: int | None = None
    has_options: ClassVar[bool] = False  # so it takes `labels` and `prompt: cot`
    applies_template: ClassVar[bool] = False  # `requests` does; else `opening_requests` does it afterwards
    defect_kinds: ClassVar[Mapping[str, str]] = {}  # name -> description; each is an asset check
    # What a stage's code imports counts by itself. These are for what no import shows.
    reading_code: ClassVar[tuple[str, ...]] = ()  # modules or packages
    prompt_code: ClassVar[tuple[str, ...]] = ()
    scoring_code: ClassVar[tuple[str, ...]] = ()
    reading_sql: ClassVar[tuple[str, ...]] = ()  # files in assets_sql/
    scoring_libraries: ClassVar[tuple[str, ...]] = ()  # distributions
    # A file in assets_sql/steps/ that turns answers into values, for metrics defined in SQL.
    scoring_sql: ClassVar[str | None] = None
    reads_drafts_as: ClassVar[str | None] = None  # what a draft must feed, for it to take `draft`
    draft_file: ClassVar[str] = "default.parquet"  # the name under which `read` gets a draft's rows
    draft_replaces_path: ClassVar[bool] = True  # else `path` holds the other files
    reports_macro_f1: ClassVar[bool] = False
    headline_subset: Literal["all", "macro"] = "all"  # the pooled items, or the mean of the subsets

    def __init__(self, name: str, settings: S) -> None:
        """Raises ValueError, through `require`, for settings that this benchmark cannot honour."""
        self.name = name
        self.settings = settings
        self.attach(Path, sha256_of)
        self.draft: str | None = settings.common("draft")
        require(
            self.draft is None or self.reads_drafts_as is not None,
            f"draft is for instructions, multiple_choice, short_answer and survey, not for {settings.type}",
        )
        if self.draft is not None and self.draft_replaces_path:
            require(not (settings.path or self.source), "draft takes the place of path. Keep one of them")
        else:
            require(
                bool(self.source or settings.path),
                f"path is required, since {settings.type} is not downloaded",
            )
        for subset in (settings.subsets or ()) if self.published_rows else ():
            known = subset in self.published_rows
            require(known, f"subsets has the unknown name '{subset}'. {suggest(subset, self.published_rows)}")
        if not self.has_options:
            require(
                settings.common("labels") is None, f"labels names options, and {settings.type} lists none"
            )
            require(
                not settings.is_cot,
                f"prompt: cot is for questions with options. To reword {settings.type}, set `template`",
            )
        usable = self.usual_protocols()
        require(
            self.required_protocol in (None, *usable),
            f"protocol '{self.required_protocol}' cannot score these items. Use {' or '.join(usable)}",
        )

    def usual_protocols(self) -> tuple[Protocol, ...]:
        """The protocols that it can be run under, the usual one first."""
        return ("generate",)

    @property
    def required_protocol(self) -> Protocol | None:
        """The one that the settings ask for, or can only mean."""
        must_write = self.settings.n_repeats > 1 or self.settings.is_cot
        return self.settings.protocol or ("generate" if must_write else None)

    @property
    def prompt_name(self) -> str:
        """Which prompt its results were made with, as they show it."""
        settings = self.settings
        wording = ["cot"] * settings.is_cot + ["template"] * bool(settings.template)
        changes = ("instructions", "labels", "examples", "system_prompt")
        return " + ".join(
            [*(wording or ["default"]), *(n for n in changes if getattr(settings, n, None) is not None)]
        )

    def headline_metric(self, items: Sequence[Item], protocol: Protocol) -> str:
        return (self._own_scorer() or Scorer).headline

    def attach(self, resolve: Callable[[str], Path], hash_of: Callable[[Path], str]) -> None:
        """Gives it the project's way to find and hash the files that its settings name."""
        self._resolve, self._hash_of = resolve, hash_of

    def file(self, setting_name: str) -> Path:
        path = self._resolve(getattr(self.settings, setting_name))
        if not path.is_file():
            raise KorbenchError(f"{path} is not a file. Correct benchmarks.{self.name}.{setting_name}.")
        return path

    def file_hashes(self, *effects: Effect) -> dict[str, str]:
        """By setting. A file that is absent is left to the step that reads it."""
        named = settings_that(self.settings, affect=effects, name="file")
        paths = {name: self._resolve(value) for name, value in named.items() if value is not None}
        return {name: self._hash_of(path) if path.is_file() else "absent" for name, path in paths.items()}

    def declared(self, effect: Effect) -> Mapping[str, Any]:
        """The parts of its YAML declaration, if it has one, that have this effect."""
        return {}

    def named_models(self) -> list[tuple[str, str]]:
        """Each model that a setting names, after the setting."""
        named = settings_that(self.settings, name="models")
        return [
            (key, name)
            for key, own in named.items()
            for name in ((own,) if isinstance(own, str) else own or ())
        ]

    def wants(self, subset: str) -> bool:
        return self.settings.subsets is None or subset_key(subset) in map(subset_key, self.settings.subsets)

    @abstractmethod
    def select_files(self, listing: Listing) -> list[str]:
        """The files that `read` needs. Raises KorbenchError, naming what it looked for, if none."""

    @abstractmethod
    def read(self, files: Mapping[str, Path]) -> list[Item]:
        """Every item in the files, in source order. `subsets` and `limit` are applied afterwards."""

    def annotated(self, item: Item, row: Row) -> Item:
        """The item with its `group_by` groups. `read` passes each item through it, with its row."""
        groups = groups_in(row, self.settings.common("group_by") or ())
        return replace(item, groups={**item.groups, **groups}) if groups else item

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        return ()

    @abstractmethod
    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        """The requests for `items`. `pool` holds every item read, to draw examples from."""

    def opening_requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        """`requests`, under the settings that every benchmark takes."""
        requests = self.requests(items, pool, shots, protocol)
        if (template := self.settings.common("template")) and not self.applies_template:
            by_id = {item.item_id: item for item in items}
            requests = [_reworded(request, by_id[request.item_id], template) for request in requests]
        if (system_prompt := self.settings.common("system_prompt")) is not None:
            requests = [replace(request, system_prompt=system_prompt) for request in requests]
        return requests

    def follow_ups(self, item: Item, request: Request) -> Sequence[str]:
        """What the user says in each later turn. Every turn is scored."""
        return ()

    @cached_property  # A plain property would refuse a plug-in that assigns its own.
    def scorer(self) -> Scorer:
        raise NotImplementedError(f"{type(self).__name__} needs a `scorer`, or a `score` method.")

    def score(self, item: Item, request: Request, response: Response, protocol: Protocol) -> Score:
        return self.scorer.score(Case(item, request, response, protocol))

    @cached_property
    def judging(self) -> JudgingScorer | None:
        """What scores it, where that takes a model."""
        if matcher := getattr(self.settings, "answer_matcher", None):
            return AnswerMatcher((matcher,), self.score, self.matcher_request)
        scorer = self._own_scorer() if self.named_models() else None
        return scorer if isinstance(scorer, JudgingScorer) else None

    @property
    def scale_top(self) -> float | None:
        return self.judging.scale_top if self.judging else None

    def values_from_sql(self, scores: Any, items: Any) -> Any:
        """For one with `scoring_sql`: its Arrow table of scores, with the values filled in."""
        raise NotImplementedError

    def _own_scorer(self) -> Scorer | None:
        with suppress(NotImplementedError):
            return self.scorer if isinstance(self.scorer, Scorer) else None
        return None

    def matcher_request(self, item: Item, request: Request, response: Response) -> Request | None:
        """What to ask the `answer_matcher` about an unreadable reply. Its reply is scored instead."""
        return None


AnyBenchmark = Benchmark[Any]


def _reworded(request: Request, item: Item, template: str) -> Request:
    if request.labels and item.choices and "options" not in fields_of(template):
        raise KorbenchError(
            f"{item.item_id} has options, which the template would leave out. Add {{options}}."
        )
    examples = (replace(item, question=shot.prompt, passage=None) for shot in request.shots)
    shown = replace(item, choices=rotated(item.choices, request.rotation))
    return replace(
        request,
        prompt=filled(template, shown, request.labels if item.choices else ()),
        shots=tuple(
            Shot(filled(template, example), shot.answer)
            for example, shot in zip(examples, request.shots, strict=True)
        ),
    )
