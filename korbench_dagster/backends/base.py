"""What a back end must provide."""

import os
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from korbench_dagster.hashing import FileHashes, fingerprint
from korbench_dagster.lockfile import LockFile
from korbench_dagster.records import Item, Kind, Protocol, Request, Response
from korbench_dagster.settings import Settings, require

Lane = Literal["gpu", "api", "instant"]


@dataclass(frozen=True, kw_only=True)
class ModelMetadata(Settings):
    """Facts about a model for the analysis tables. They never affect its results."""

    parameters: float | None = None
    korean_tokens: float | None = None  # Korean pretraining tokens
    korean_focused: bool | None = None
    family: str | None = None  # checkpoints of one family form a curve
    step: int | None = None


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    backend: str
    evaluate: bool = True  # false for a model that only serves as an `answer_matcher`
    metadata: ModelMetadata = field(default_factory=ModelMetadata)


@dataclass(frozen=True, kw_only=True)
class GeneratingSettings(ModelSettings):
    """The decoding settings that every real model shares."""

    max_tokens: int | None = None
    temperature: float | None = 0.0
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    system_prompt: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.max_tokens is None or self.max_tokens > 0, "max_tokens must be at least 1")
        require(self.temperature is None or self.temperature >= 0, "temperature must not be negative")
        require(self.top_p is None or 0 < self.top_p <= 1, "top_p must be above 0 and at most 1")
        require(all(self.stop), "stop must not hold an empty string")

    def token_cap(self, request: Request) -> int:
        return self.max_tokens or request.max_tokens

    def decoding(self) -> dict[str, Any]:
        """The part of a generating model's identity that these settings make up."""
        names = ("max_tokens", "temperature", "top_p", "seed", "stop", "system_prompt")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Workspace:
    """What a back end may use of the project."""

    root: Path  # relative paths start here
    state: Path  # a folder for what must outlive a process, such as submitted batches
    lock: LockFile
    hashes: FileHashes

    def resolve(self, path: str) -> Path:
        """Finds a Hangul name that was saved decomposed, or as UTF-8 under another locale."""
        forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        spellings = [path, *(os.fsdecode(form.encode("utf-8", "surrogateescape")) for form in forms)]
        candidates = [self.root / Path(spelling).expanduser() for spelling in dict.fromkeys(spellings)]
        return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


@dataclass(frozen=True, kw_only=True)
class Job:
    """The cell that some requests belong to."""

    benchmark: str
    shots: int
    protocol: Protocol
    items: Mapping[str, Item]  # by id: the selected subsets, whole
    knows_item: Callable[[str], bool]  # whether an id is anywhere in the benchmark's source
    launch_id: str  # shared by all cells of one `korbench run`, backfill or single Dagster run
    log: Callable[[str], None]


S = TypeVar("S", bound=ModelSettings)


class Backend(ABC, Generic[S]):
    """One configured model. Making one is cheap: heavy imports and connections wait for `answer`."""

    settings_type: ClassVar[type[ModelSettings]] = ModelSettings
    lane: ClassVar[Lane] = "api"  # what its cells queue for
    cached: ClassVar[bool] = True  # false where answering again costs nothing

    def __init__(self, name: str, settings: S, workspace: Workspace) -> None:
        self.name = name
        self.settings = settings
        self.workspace = workspace

    @classmethod
    def expand(cls, name: str, settings: S, root: Path) -> dict[str, S]:
        """The models that one config entry stands for, by name."""
        return {name: settings}

    @abstractmethod
    def identity(self, kind: Kind) -> dict[str, Any]:
        """Everything that decides the answers to this kind of request, as JSON.

        It is stored and shown, and keys the cache: leave out secrets, absolute paths and transport options.
        """

    def supports(self, kind: Kind, benchmark: str) -> bool:
        """Whether the model could answer this kind of request."""
        return True

    def prefers(self, kind: Kind, benchmark: str) -> bool:
        """Whether this kind may be chosen for it when the config names no protocol."""
        return self.supports(kind, benchmark)

    @abstractmethod
    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        """Yields each request's index and response as soon as it is known, in any order.

        A KorbenchError fails the cell; whatever was yielded before it is kept.
        """

    def request_key(self, request: Request) -> str:
        """Equal for two requests exactly when this model would be asked the same thing."""
        asked: list[Any] = [
            request.plain_format,
            [[s.prompt, s.answer] for s in request.shots],
            request.prompt,
        ]
        if request.continuations:
            return fingerprint([*asked, request.continuations])
        settings = self.settings
        cap = settings.token_cap(request) if isinstance(settings, GeneratingSettings) else request.max_tokens
        return fingerprint([*asked, cap, request.plain_stop])

    def estimate_cost(self, requests: Sequence[Request]) -> float | None:
        """Roughly the most that these requests would cost, or None without prices."""
        return None

    def close(self) -> None:
        """Frees whatever `answer` took hold of."""
