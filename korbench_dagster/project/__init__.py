"""A project: a folder with korbench.yaml, and the grid of cells that it asks for."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from korbench_dagster.backends.base import Backend, GeneratingSettings, ModelMetadata, Workspace
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Kind, Protocol, Request, kind_of
from korbench_dagster.models.keys import cache_name
from korbench_dagster.project import pruned
from korbench_dagster.project.config import CONFIG_NAME, load_config
from korbench_dagster.project.migrations import upgrade
from korbench_dagster.project.registry import backend_class
from korbench_dagster.warehouse.store import STATE_FOLDER, Key, Store

RESULTS_FOLDER = Path("korbench-results")  # where `korbench eval` keeps its project


class Cell(NamedTuple):
    model: str
    benchmark: str
    shots: int

    def __str__(self) -> str:
        return f"{self.model} on {self.benchmark}, {self.shots}-shot"

    @classmethod
    def of_benchmark(cls, name: str) -> "Cell":
        """What a benchmark's own stages work on."""
        return cls("", name, 0)

    def key(self, stage: str) -> Key:
        return stage, self.benchmark, self.model, str(self.shots)


class DraftCell(Cell):
    """What a draft's stages work on. A draft may share its name with a benchmark."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"the draft {self.benchmark}"

    @classmethod
    def named(cls, name: str) -> "DraftCell":
        return cls("", name, 0)

    def key(self, stage: str) -> Key:
        return "drafted", self.benchmark, stage


class NotApplicableError(KorbenchError):
    """The cell is in the grid, but there is nothing to evaluate."""


def find_root(given: Path | None = None) -> Path:
    """With none named and none here, it is the one that `korbench eval` has made here."""
    is_evaluated_here = not Path(CONFIG_NAME).exists() and (RESULTS_FOLDER / CONFIG_NAME).is_file()
    return root_named(given, RESULTS_FOLDER if is_evaluated_here else Path())


def root_named(given: str | os.PathLike[str] | None, default: Path) -> Path:
    return Path(given or os.environ.get("KORBENCH_PROJECT") or default).expanduser().resolve()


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
        self.drafts = self.config.drafts
        state = root / STATE_FOLDER
        self.hashes = FileHashes(state / "file-hashes.json")
        self.store = Store(state, self.hashes)
        self.lock = LockFile(root / "korbench.lock", state / "locks" / "lockfile.lock", persist=pin)
        is_upgraded = self.store.notes.get("upgraded_from", self.store.format_version) == 1
        self.workspace = Workspace(
            root, state / "backends", self.lock, self.hashes, is_upgraded, self.config.slurm
        )
        self.empty_globs: list[str] = []
        self.backends = self._find_models()
        for name, benchmark in self.benchmarks.items():
            benchmark.attach(self.workspace.resolve, self.hashes.of)
            for setting, model in benchmark.named_models():
                self._require_one_model(f"benchmarks.{name}.{setting}", model)
        for name, draft in self.drafts.items():
            draft.attach(self.workspace.resolve)
            self._require_one_model(f"drafts.{name}.model", draft.settings.model)

    def _require_one_model(self, where: str, model: str | None) -> None:
        if model is not None and model not in self.backends:
            raise KorbenchError(
                f"{where}: '{model}' is a glob of checkpoints, or a checkpoint that is not there. "
                "Name one model."
            )

    def _find_models(self) -> dict[str, Backend[Any]]:
        by_entry: dict[str, dict[str, Backend[Any]]] = {}
        for entry, settings in self.config.models.items():
            kind = backend_class(settings.backend)
            expanded = kind.expand(entry, settings, self.root)
            by_entry[entry] = {name: kind(name, own, self.workspace) for name, own in expanded.items()}
            if entry in expanded:
                by_entry[entry][entry] = pruned.imported_instead(self.store, by_entry[entry][entry])
        self.empty_globs = [entry for entry, found in by_entry.items() if not found]
        present = {name: backend for found in by_entry.values() for name, backend in found.items()}
        upgrade(self.store, self.lock, self.config.models)
        globs = [entry for entry, found in by_entry.items() if entry not in found]
        records = [
            r
            for r in (self.store.load_all(pruned.RECORDS) if globs else ())
            if r.facts["name"] not in present
        ]
        for entry in globs:
            settings = self.config.models[entry]
            gone = pruned.remembered_checkpoints(records, entry, settings, self.workspace)
            family = by_entry[entry] | {backend.name: backend for backend in gone}
            # The names of deleted checkpoints still show which number is the step.
            stepped = backend_class(settings.backend).by_step(
                settings, {n: b.settings for n, b in family.items()}
            )
            for name, own in stepped.items():
                family[name].settings = own
            by_entry[entry] = {name: family[name] for name in stepped}
        return {name: backend for found in by_entry.values() for name, backend in found.items()}

    def cache_name(self, model: str, kind: Kind) -> str:
        return cache_name(self.backends[model], kind)

    def remember_checkpoint(self, model: str) -> None:
        pruned.remember_checkpoint(
            self.store, self.backends[model], self.config.models[model.partition("@")[0]]
        )

    def twin_warnings(self, models: Collection[str]) -> list[str]:
        """About entries that look like independent samples of a model, but share its cached replies."""
        twins = defaultdict(list)
        for name in self.models:
            backend = self.backends[name]
            settings = backend.settings
            if (
                backend.cached
                and isinstance(settings, GeneratingSettings)
                and backend.samples(Request(item_id="", prompt=""))
            ):
                with suppress(KorbenchError, OSError):
                    # A local model's identity could mean hashing its weights.
                    same = (
                        self.cache_name(name, "generate")
                        if backend.lane == "api"
                        else repr(replace(settings, metadata=ModelMetadata()))
                    )
                    twins[same].append(name)
        return [
            f"{' and '.join(names)} are one model with the same settings, so they share its sampled "
            "replies and will agree perfectly. For several samples, set `repeats` on the benchmark, or give "
            "each a `seed` of its own."
            for names in twins.values()
            if len(names) > 1 and not set(names).isdisjoint(models)
        ]

    def reloaded(self) -> "Project":
        """The project as it is now, since korbench.yaml may be edited during a long run."""
        try:
            current = Project(self.root, pin=False)
        except KorbenchError:
            return self
        for name, backend in current.backends.items():
            if type(self.backends.get(name)) is type(backend) and (
                self.backends[name].settings,
                self.backends[name].is_pruned,
            ) == (backend.settings, backend.is_pruned):
                current.backends[name] = self.backends[name]  # with whatever it has read already
        return current

    @property
    def pruned(self) -> list[str]:
        """The checkpoints that have results, and no folder any more."""
        return [name for name, backend in self.backends.items() if backend.is_pruned]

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
            for benchmark in self.benchmarks
            for shots in self.shots_of(model, benchmark)
        ]

    def drafts_behind(self, cells: Iterable[Cell]) -> list[str]:
        used = {self.benchmarks[cell.benchmark].draft for cell in cells}
        return [name for name in self.drafts if name in used]

    def shots_of(self, model: str, benchmark: str) -> list[int]:
        rows = (self.config.grid.get(name, {}) for name in (model, model.partition("@")[0]))
        return sorted({count for row in rows for count in row.get(benchmark, ())})

    def protocol_of(self, cell: Cell) -> Protocol:
        """Raises NotApplicableError, with the reason, for a cell that does not apply."""
        is_evaluated = cell.model in self.backends and self.backends[cell.model].settings.evaluate
        if not is_evaluated or cell.benchmark not in self.benchmarks:
            raise NotApplicableError("its model or benchmark is not in korbench.yaml")
        benchmark, backend = self.benchmarks[cell.benchmark], self.backends[cell.model]
        if cell.shots not in self.config.shots[cell.benchmark]:
            raise NotApplicableError(f"{cell.benchmark} is not configured for {cell.shots} shots")
        if cell.shots not in self.shots_of(cell.model, cell.benchmark):
            raise NotApplicableError("neither korbench.yaml nor `korbench eval` has asked for it")
        if (judging := benchmark.judging) and judging.reference == cell.model:
            raise NotApplicableError(f"{cell.model} is the reference that {cell.benchmark} compares with")
        if judging and cell.model in judging.judges and not backend.cached:
            raise NotApplicableError(f"{cell.model} holds the saved verdicts of {cell.benchmark}")
        if benchmark.max_shots is not None and cell.shots > benchmark.max_shots:
            limit = (
                f"takes at most {benchmark.max_shots} shots" if benchmark.max_shots else "is zero-shot only"
            )
            raise NotApplicableError(f"{cell.benchmark} {limit}")
        is_deleted = backend.is_pruned and not backend.is_imported
        if is_deleted and not self.store.record_path(cell.key("predictions")).exists():
            raise NotApplicableError("its checkpoint's folder is gone")
        chosen = benchmark.required_protocol
        candidates = (chosen,) if chosen else benchmark.usual_protocols()
        suits = backend.supports if chosen else backend.prefers
        for protocol in candidates:
            if suits(kind_of(protocol), cell.benchmark):
                return protocol
        if not any(backend.supports(kind, cell.benchmark) for kind in get_args(Kind)):
            raise NotApplicableError(f"{cell.model} has no answers for {cell.benchmark}")
        raise NotApplicableError(f"{cell.model} does not support the protocol {' or '.join(candidates)}")
