"""The `loaded` back end: a model that the calling program holds in memory, known by its weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.local.checkpoints import Checkpoint, Parts
from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request, Response

Lend = Callable[[], tuple[Any, Any]]  # makes a model and a tokenizer that the engine may change
_lent: dict[tuple[str, str], list[Lend]] = {}


@dataclass(frozen=True, kw_only=True)
class LoadedSettings(TransformersSettings):
    weights_digest: str
    tokenizer_digest: str


@contextmanager
def lending(weights_digest: str, tokenizer_digest: str, lend: Lend) -> Iterator[None]:
    """Meanwhile, entries with these digests can be asked."""
    lenders = _lent.setdefault((weights_digest, tokenizer_digest), [])
    lenders.append(lend)
    try:
        yield
    finally:
        lenders.remove(lend)


class LoadedBackend(TransformersBackend):
    settings_type = LoadedSettings
    settings: LoadedSettings
    lane = "instant"  # It has its device already, and cannot move to another process.

    @classmethod
    def expand(cls, name: str, settings: TransformersSettings, root: Path) -> dict[str, TransformersSettings]:
        return {name: settings}

    def memento(self) -> None:
        return None

    def parts(self) -> Parts:
        weights = Checkpoint("weights", None, self.settings.weights_digest)
        tokenizer = Checkpoint("tokenizer", None, self.settings.tokenizer_digest)
        return Parts(weights, tokenizer, None, str(self.settings.dtype))

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        lenders = _lent.get((self.settings.weights_digest, self.settings.tokenizer_digest))
        if not lenders:
            raise KorbenchError(
                f"{len(requests)} requests are new, but {self.name} was in a program's memory. Give the same "
                "weights to `korbench.evaluate` again, or remove it from korbench.eval.yaml."
            )
        from korbench_dagster.backends.transformers.runner import Runner

        if self._runner is None:
            self._runner = Runner(self.parts(), self.settings, job.log, lenders[-1]())
        yield from self._runner.answer(requests, job.log)
