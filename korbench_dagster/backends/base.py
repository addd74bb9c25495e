"""What a back end must provide."""

import os
import threading
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from korbench_dagster.backends.placement import Needs, SlurmSettings
from korbench_dagster.core.hashing import FileHashes, fingerprint
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Item, Kind, Protocol, Request, Response
from korbench_dagster.core.settings import Settings, require

Lane = Literal["gpu", "api", "instant"]
Identity = dict[str, Any]
_FORMAT_1_DECODING = ("max_tokens", "temperature", "top_p", "seed", "stop", "system_prompt")


@dataclass(frozen=True, kw_only=True)
class ModelMetadata(Settings):
    """Facts about a model for the analysis tables. They never affect its results."""

    parameters: float | None = None
    training_tokens: float | None = None  # in all languages
    korean_tokens: float | None = None  # Korean pretraining tokens
    korean_focused: bool | None = None
    family: str | None = None  # checkpoints of one family form a curve
    step: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.training_tokens is None or self.training_tokens >= max(self.korean_tokens or 0, 0),
            "training_tokens counts all languages, so it must be at least korean_tokens, and not below 0",
        )


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    backend: str
    evaluate: bool = True  # false for a model that only serves others, as a judge does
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

    def temperature_for(self, request: Request) -> float | None:
        return request.temperature if self.temperature == 0 and request.temperature else self.temperature

    def decoding(self) -> dict[str, Any]:
        """Their part of a model's identity. One that format 1 lacked counts only away from its default."""
        common = {setting.name for setting in fields(ModelSettings)}
        return {
            setting.name: getattr(self, setting.name)
            for setting in fields(GeneratingSettings)
            if setting.name in _FORMAT_1_DECODING
            or (setting.name not in common and getattr(self, setting.name) != setting.default)
        }

    def sampling(self) -> dict[str, Any]:
        """The settings that matter only above temperature 0."""
        return {"top_p": self.top_p, "seed": self.seed}


@dataclass(frozen=True)
class Workspace:
    """What a back end may use of the project."""

    root: Path  # relative paths start here
    state: Path  # a folder for what must outlive a process, such as submitted batches
    lock: LockFile
    hashes: FileHashes
    has_format_1_caches: bool = False
    slurm: SlurmSettings | None = None  # where local models run as its jobs

    def resolve(self, path: str) -> Path:
        """Finds a Hangul name that was saved decomposed, or as UTF-8 under another locale."""
        forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        spellings = [path, *(os.fsdecode(form.encode("utf-8", "surrogateescape")) for form in forms)]
        candidates = [self.root / Path(spelling).expanduser() for spelling in dict.fromkeys(spellings)]
        return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


@dataclass(frozen=True, kw_only=True)
class Job:
    """What some requests are for. Only a back end that looks answers up needs to know their benchmark."""

    benchmark: str = ""
    shots: int = 0
    protocol: Protocol = "generate"
    items: Mapping[str, Item] = field(default_factory=dict)  # by id: the selected subsets, whole
    knows_item: Callable[[str], bool] = lambda item_id: False  # whether it is anywhere in the source
    launch_id: str = ""  # shared by all cells of one `korbench run`, backfill or single Dagster run
    log: Callable[[str], None] = lambda message: None
    mark: Callable[[str], None] = lambda caveat: None  # a few words that go wherever the score does
    cancelled: threading.Event = field(default_factory=threading.Event)  # Ctrl-C, for any thread


S = TypeVar("S", bound=ModelSettings)


class Backend(ABC, Generic[S]):
    """One configured model. Making one is cheap: heavy imports and connections wait for `answer`."""

    settings_type: ClassVar[type[ModelSettings]] = ModelSettings
    lane: ClassVar[Lane] = "api"  # what its cells queue for
    cached: ClassVar[bool] = True  # false where answering again costs nothing
    winds_down: ClassVar[bool] = False  # it watches `job.cancelled`, and yields what is already paid for
    is_pruned = False  # its checkpoint is gone, so only the cache can answer for it
    is_imported = False  # it is pruned, and was never here: an import said what its weights are

    def __init__(self, name: str, settings: S, workspace: Workspace) -> None:
        self.name = name
        self.settings = settings
        self.workspace = workspace

    @classmethod
    def expand(cls, name: str, settings: S, root: Path) -> dict[str, S]:
        """The models that one config entry stands for, by name."""
        return {name: settings}

    @classmethod
    def by_step(cls, entry: S, models: Mapping[str, S]) -> dict[str, S]:
        """The checkpoints of one entry, deleted ones too, each with its step and in that order."""
        return dict(sorted(models.items(), key=lambda model: model[1].metadata.step or 0))

    @abstractmethod
    def identity(self, kind: Kind) -> Identity:
        """Everything that decides the answers to this kind of request, as JSON.

        It is stored and shown, and keys the cache: leave out secrets, absolute paths and transport options.
        """

    @classmethod
    def as_sent(cls, identity: Identity) -> Identity:
        """The identity as the cache knows it: one spelling for settings that ask the model the same."""
        return identity

    def former_identities(self, kind: Kind) -> list[Identity]:
        """What earlier formats of the store may have called this model."""
        return [self.identity(kind)]

    def finish(self, request: Request, response: Response) -> Response:
        """What the present settings and code make of a cached response."""
        return response

    def trusts(self, response: Response) -> bool:
        """False for a cached response that was never the model's result. It is asked again."""
        return True

    def caveats(self, requests: Sequence[Request], responses: Sequence[Response]) -> list[str]:
        """What all of a cell's responses show to be amiss, in a few words that go wherever its score does."""
        return []

    def memento(self) -> dict[str, Any] | None:
        """For a model in a folder: its `folder`, and whatever `recall` needs once that is gone."""
        return None

    @classmethod
    def recall(
        cls, name: str, settings: S, workspace: Workspace, facts: Mapping[str, Any]
    ) -> "Backend[S] | None":
        """A deleted checkpoint under the present settings. With None, it keeps the identity that it had."""
        return None

    @property
    def thinks(self) -> bool:
        """Whether it is set to think before it answers."""
        return False

    def samples(self, request: Request) -> bool:
        """False where asking again would give the same reply."""
        settings = self.settings
        return not isinstance(settings, GeneratingSettings) or settings.temperature_for(request) != 0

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
        """Equal for two requests exactly when this model would be asked the same thing.

        Format 1's parts are frozen. A later one enters the key only where it is not at its default.
        """
        settings = self.settings
        asked: list[Any] = [
            request.plain_format,
            [[s.prompt, s.answer] for s in request.shots],
            request.prompt,
        ]
        later: dict[str, Any] = {
            "system_prompt": request.system_prompt,
            "history": [[turn.prompt, turn.answer] for turn in request.history],
            "repeat": request.repeat and self.samples(request) and request.repeat,
            "attempt": request.attempt,
        }
        if request.continuations:
            asked += [request.continuations]
        elif isinstance(settings, GeneratingSettings):
            asked += [settings.token_cap(request), request.plain_stop]
            if (temperature := settings.temperature_for(request)) != settings.temperature:
                chosen = {name: value for name, value in settings.sampling().items() if value}
                later["sampling"] = {"temperature": temperature, **chosen}
        else:
            asked += [request.max_tokens, request.plain_stop]
            later["temperature"] = request.temperature
        later = {name: value for name, value in later.items() if value}
        return fingerprint([*asked, later] if later else asked)

    def estimate_cost(self, requests: Sequence[Request]) -> float | None:
        """Roughly the most that these requests would cost, or None without prices."""
        return None

    def needs(self) -> Needs:
        """In the `gpu` lane: what other processes need, to answer for it."""
        return Needs()

    def fetch(self, log: Callable[[str], None]) -> list[Path]:
        """Downloads what it needs to answer offline. Returns the paths that another machine must see."""
        return []

    def close(self) -> None:
        """Frees whatever `answer` took hold of."""
