"""A project: a folder with korbench.yaml, and the grid of cells that it asks for."""

import os
from pathlib import Path
from typing import Any, NamedTuple, get_args

from korbench_dagster.backends.base import Backend, Workspace
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Kind, Protocol
from korbench_dagster.project.config import load_config
from korbench_dagster.project.pruned import PrunedCheckpoint, remembered_checkpoints
from korbench_dagster.project.registry import backend_class
from korbench_dagster.warehouse.store import STATE_FOLDER, Key, Store


class Cell(NamedTuple):
    model: str
    benchmark: str
    shots: int

    def __str__(self) -> str:
        return f"{self.model} on {self.benchmark}, {self.shots}-shot"

    def key(self, stage: str) -> Key:
        return stage, self.benchmark, self.model, str(self.shots)


class NotApplicableError(KorbenchError):
    """The cell is in the grid, but there is nothing to evaluate."""


def find_root(given: Path | None = None) -> Path:
    return (given or Path(os.environ.get("KORBENCH_PROJECT") or ".")).expanduser().resolve()


def kind_of(protocol: Protocol) -> Kind:
    return "generate" if protocol == "generate" else "likelihood"


class Project:
    def __init__(self, root: Path, *, pin: bool = True) -> None:
        """With `pin` false, commits and dtypes that are not in korbench.lock yet are not written to it."""
        if set(str(root)) & {"?", "\\"}:
            raise KorbenchError(
                f"DuckDB cannot keep a database in {root}. Take the ? or \\ out of that path."
            )
        self.root = root
        self.config = load_config(root)
        self.benchmarks = self.config.benchmarks
        state = root / STATE_FOLDER
        self.hashes = FileHashes(state / "file-hashes.json")
        self.store = Store(state, self.hashes)
        self.lock = LockFile(root / "korbench.lock", state / "locks" / "lockfile.lock", persist=pin)
        self.workspace = Workspace(root, state / "backends", self.lock, self.hashes)
        self.backends: dict[str, Backend[Any]] = {}
        self.empty_globs = []
        for entry, settings in self.config.models.items():
            kind = backend_class(settings.backend)
            expanded = kind.expand(entry, settings, root)
            self.backends |= {name: kind(name, own, self.workspace) for name, own in expanded.items()}
            if entry not in expanded:
                for checkpoint in remembered_checkpoints(self.store, entry, settings, self.workspace):
                    self.backends.setdefault(checkpoint.name, checkpoint)
            if not expanded:
                self.empty_globs.append(entry)
        for name, benchmark in self.benchmarks.items():
            matcher = getattr(benchmark.settings, "answer_matcher", None)
            if matcher is not None and matcher not in self.backends:
                raise KorbenchError(
                    f"benchmarks.{name}.answer_matcher: '{matcher}' is a glob of checkpoints. Name one model."
                )

    def reloaded(self) -> "Project":
        """The project as it is now, since korbench.yaml may be edited during a long run."""
        try:
            current = Project(self.root, pin=False)
        except KorbenchError:
            return self
        for name, backend in current.backends.items():
            if (
                type(self.backends.get(name)) is type(backend)
                and self.backends[name].settings == backend.settings
            ):
                current.backends[name] = self.backends[name]  # with whatever it has read already
        return current

    @property
    def pruned(self) -> list[str]:
        """The checkpoints that have results, and no folder any more."""
        return [name for name, backend in self.backends.items() if isinstance(backend, PrunedCheckpoint)]

    @property
    def models(self) -> list[str]:
        """The models to evaluate."""
        return [name for name, backend in self.backends.items() if backend.settings.evaluate]

    @property
    def shots(self) -> list[int]:
        """All benchmarks share one grid."""
        return sorted({count for counts in self.config.shots.values() for count in counts}) or [0]

    def cells(self) -> list[Cell]:
        return [
            Cell(model, benchmark, shots)
            for model in self.models
            for benchmark, counts in self.config.shots.items()
            for shots in counts
        ]

    def protocol_of(self, cell: Cell) -> Protocol:
        """Raises NotApplicableError, with the reason, for a cell that does not apply."""
        if cell.model not in self.models or cell.benchmark not in self.benchmarks:
            raise NotApplicableError("its model or benchmark is not in korbench.yaml")
        benchmark, backend = self.benchmarks[cell.benchmark], self.backends[cell.model]
        if cell.shots not in self.config.shots[cell.benchmark]:
            raise NotApplicableError(f"{cell.benchmark} is not configured for {cell.shots} shots")
        if benchmark.max_shots is not None and cell.shots > benchmark.max_shots:
            limit = (
                f"takes at most {benchmark.max_shots} shots" if benchmark.max_shots else "is zero-shot only"
            )
            raise NotApplicableError(f"{cell.benchmark} {limit}")
        if (
            isinstance(backend, PrunedCheckpoint)
            and not self.store.record_path(cell.key("predictions")).exists()
        ):
            raise NotApplicableError("its checkpoint's folder is gone")
        chosen: Protocol | None = benchmark.settings.protocol
        candidates = (chosen,) if chosen else benchmark.usual_protocols()
        suits = backend.supports if chosen else backend.prefers
        for protocol in candidates:
            if suits(kind_of(protocol), cell.benchmark):
                return protocol
        if not any(backend.supports(kind, cell.benchmark) for kind in get_args(Kind)):
            raise NotApplicableError(f"{cell.model} has no answers for {cell.benchmark}")
        raise NotApplicableError(f"{cell.model} does not support the protocol {' or '.join(candidates)}")
