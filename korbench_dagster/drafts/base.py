"""What a type of draft must provide.

    sources -> screen -> requests -> drafted -> check, check_together -> review -> finish -> rows, files

A type says what to read, ask, check and hand on. korbench does the rest: it asks the model through the cache,
writes and reads the review sheets, applies edits and checks them again, and records who wrote and reviewed
each item. Every method must give the same result for the same arguments, so seed whatever is random.

A built-in type has a line in project/registry.py, and another package's an entry point in `korbench.drafts`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import files_below
from korbench_dagster.core.records import Request
from korbench_dagster.core.settings import require, settings_that
from korbench_dagster.readers import ReadOptions

# An item is the text of its cells on a review sheet, by column. So a person's edit is an item like any other.
Fields = Mapping[str, str]
Record = Mapping[str, Any]  # a row of a table, with JSON values


@dataclass(frozen=True, kw_only=True)
class DraftSettings(ReadOptions):
    """A subclass adds fields. One that names a further file is declared as
    `setting(None, affects="items", names="file")`.

    A change to any of them drafts again, which pays only for the requests that are new.
    """

    type: str
    path: str | None = None  # a file or a folder
    model: str | None = None  # a name in `models`
    reviews: int = 1  # the rounds of review that an item must pass
    limit: int | None = None  # korbench keeps only the first sources
    max_tokens: int | None = None  # korbench puts it in place of each request's own

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.reviews <= 9, "reviews must be from 0 to 9")
        require(self.limit is None or self.limit > 0, "limit must be at least 1; leave it out for all")
        require(self.max_tokens is None or self.max_tokens > 0, "max_tokens must be at least 1")
        require(self.path != "", "path must not be empty")


@dataclass(frozen=True, kw_only=True)
class Source:
    """What some items are drafted from: a row, a passage, or an article with one keyword."""

    key: str  # unique in the draft. Its item has this id, or several have <key>-1, <key>-2.
    text: str  # what the reviewer sees beside the draft. Changing it voids the verdicts on its items.
    data: Mapping[str, Any] = field(default_factory=dict)  # the type's own; must be JSON
    author: str = "a person"  # who wrote its items, where no model is asked


@dataclass(frozen=True, kw_only=True)
class DraftItem:
    item_id: str
    source: Source
    fields: Fields  # every column of its source, trimmed, and "" where empty


class Column(NamedTuple):
    """A column of the review sheet. These names are taken: code, item_id, source, flags, earlier, verdict,
    reviewer and note."""

    name: str
    is_editable: bool = True
    width: int = 50  # in characters


class Finding(NamedTuple):
    """What a check has found.

    - `flag`: it may be wrong. A reviewer who sees the reason can still accept the item.
    - `unusable`: no benchmark could read it. It stays flagged until an edit mends it.
    - `filter`: it is rejected, and no reviewer sees it.
    """

    reason: str  # a whole sentence, which a reviewer can act on
    effect: Literal["flag", "unusable", "filter"] = "flag"


class UnusableReplyError(ValueError):
    """The model wrote nothing that makes an item. The message is a sentence that says why."""


class DoubtfulReplyError(UnusableReplyError):
    """The reply is not in the form that was asked for, but a reviewer may find it good."""

    def __init__(self, reason: str, fields: Fields) -> None:
        super().__init__(reason)
        self.fields = fields


S = TypeVar("S", bound=DraftSettings)


class Draft(ABC, Generic[S]):
    """One configured draft. Making one is cheap: heavy imports wait for the method that needs them."""

    settings_type: ClassVar[type[DraftSettings]] = DraftSettings
    title: ClassVar[str]
    feeds: ClassVar[str]  # the benchmark type that reads its rows
    guide: ClassVar[tuple[str, ...]] = ()  # lines for the sheet's guide: what a reviewer should look for

    def __init__(self, name: str, settings: S) -> None:
        """Raises ValueError, through `require`, for settings that it cannot honour, such as no `model`."""
        self.name = name
        self.settings = settings
        self.attach(Path)

    def attach(self, resolve: Callable[[str], Path]) -> None:
        """Gives it the project's way to find the files that its settings name."""
        self._resolve = resolve

    def file(self, setting_name: str = "path") -> Path:
        """The file or folder that a setting names."""
        path = self._resolve(getattr(self.settings, setting_name))
        if not (path.is_file() or path.is_dir()):
            raise KorbenchError(f"{path} does not exist. Correct drafts.{self.name}.{setting_name}.")
        return path

    def source_files(self, setting_name: str = "path") -> dict[str, Path]:
        """That file, or the files below that folder without hidden ones, sorted and by relative name."""
        path = self.file(setting_name)
        if path.is_file():
            return {path.name: path}
        names = (name for name in files_below(path) if not Path(name).name.startswith((".", "~$")))
        return {name: path / name for name in names}

    def file_settings(self) -> list[str]:
        """The settings whose files it reads. korbench drafts again when one of those files changes."""
        named = {"path": self.settings.path, **settings_that(self.settings, name="file")}
        return [name for name, value in named.items() if value is not None]

    def keep_choices(self) -> None:
        """Called as drafting starts, to write down what `sources` must choose alike from now on.

        `sources` itself writes nothing, since commands that only look call it too.
        """

    @abstractmethod
    def sources(self) -> Sequence[Source]:
        """Reads its files, passing `options=self.settings` to `read_table`. Raises KorbenchError.

        One edited source should change no other, and then pays only for itself.
        """

    @abstractmethod
    def columns(self, source: Source) -> Sequence[Column]:
        """The fields of this source's items. The first is the `prompt` of the table draft_items."""

    def purpose(self, source: Source) -> str:
        """What else a verdict is about, such as the language: two blank items can look alike."""
        return ""

    def screen(self, source: Source) -> str | None:
        """Why this source is filtered out, if it is. It gets one rejected item, and no model is asked."""
        return None

    def requests(self, source: Source) -> Sequence[Request]:
        """What to ask the `model`; nothing where people or templates write. See `asking.request_about`."""
        return ()

    @abstractmethod
    def drafted(self, source: Source, replies: Sequence[str]) -> Sequence[Fields]:
        """Its items, from the reply to each request, without thinking. See `asking.json_in`.

        A reply may hold anything. After UnusableReplyError or with no item, the source gets one blank,
        flagged item, which a reviewer can write. So does one whose request was refused or too long.
        After DoubtfulReplyError the flagged item has the error's fields.
        """

    def check(self, item: DraftItem) -> Iterable[Finding]:
        """It is run on each draft and again on each edit, so a field may hold any text, or none.

        Whatever `rows` or the benchmark could not read must be found `unusable`.
        """
        return ()

    def check_together(self, items: Sequence[DraftItem]) -> Iterable[tuple[str, Finding]]:
        """Findings across the items that are neither rejected nor unusable, each after its item's id.

        Items that reviewers have accepted come first. So of two that are alike, name the later one.
        """
        return ()

    def finish(self, items: Sequence[DraftItem]) -> Sequence[DraftItem]:
        """A last step over the items that a benchmark takes, such as balancing gold positions.

        It comes after review, so what it changes voids no verdict. There is at least one item.
        """
        return items

    def benchmark_type(self, sources: Sequence[Source]) -> str:
        """For a type whose `feeds` depends on its sources."""
        return self.feeds

    @abstractmethod
    def rows(self, items: Sequence[DraftItem]) -> Sequence[Record]:
        """The finished items as the rows of a file that the benchmark type reads from `path`.

        - `instructions`: key, instruction, instruction_id_list, kwargs.
        - `multiple_choice`: id, question, choices (a list), answer (a number from 1), passage, category.
        - `short_answer`: id, question, answer (one, or a list), passage, category.
        - `survey`: the rows of its `questions` file. The benchmark's `path` holds the other files.

        A row whose `id` or `key` is an item's id gets that item's provenance in an export. If the id is
        another, add the column `draft_item`. A row may belong to no item, as an attention question does.
        """

    def files(self, items: Sequence[DraftItem]) -> Mapping[str, str | Sequence[Record]]:
        """Further files from the finished items, such as survey forms, by name within drafts/<name>/.

        A text is written as it is. Rows become a .csv or .xlsx file in which no cell is a formula.
        korbench never overwrites a file that someone has changed since.
        """
        return {}


AnyDraft = Draft[Any]
