"""What a step is given: the means to do its work, and the results that it starts from."""

import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from korbench_dagster.backends.base import Job
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.records import Request, Response
from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.models.ask import Asker, Ledger
from korbench_dagster.pipeline.facts import (
    ItemFacts,
    JudgementFacts,
    PredictionFacts,
    ReviewFacts,
    ScoreFacts,
    SourceFacts,
)
from korbench_dagster.pipeline.inputs import Inputs
from korbench_dagster.pipeline.materials import Materials
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Key, Result


class Listener:
    """Hears how a run goes. This one ignores it."""

    def log(self, message: str) -> None: ...

    def progress(self, cell: Cell, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Step:
    """One stage of one cell. The stages of a benchmark or a draft have a cell with no model."""

    cell: Cell
    subject: Any  # the benchmark or the draft
    upstream: Mapping[str, Result[Any]]  # by stage
    inputs: Inputs = field(default_factory=dict)
    previous: Result[Any] | None = None

    @property
    def benchmark(self) -> AnyBenchmark:
        return cast(AnyBenchmark, self.subject)

    @property
    def draft(self) -> AnyDraft:
        return cast(AnyDraft, self.subject)

    @property
    def reviews(self) -> Result[ReviewFacts] | None:
        return self.upstream.get("reviews")

    @property
    def raw(self) -> Result[SourceFacts]:
        return self.upstream["raw"]

    @property
    def curated(self) -> Result[ItemFacts]:
        return self.upstream["curated"]

    @property
    def predictions(self) -> Result[PredictionFacts]:
        return self.upstream["predictions"]

    @property
    def judgements(self) -> Result[JudgementFacts] | None:
        return self.upstream.get("judgements")

    @property
    def scores(self) -> Result[ScoreFacts]:
        return self.upstream["scores"]


class Work:
    """What the steps of one thread share."""

    def __init__(
        self,
        project: Project,
        launch_id: str | None = None,
        listeners: Sequence[Listener] = (),
        cancelled: threading.Event | None = None,
    ) -> None:
        self.project = project
        self.launch_id = launch_id or uuid.uuid4().hex
        self.listeners = list(listeners)
        self.cancelled = cancelled or threading.Event()
        self.asker = Asker(project.backends, project.store.cache_folder, project.store.locks_folder)
        self.materials = Materials(project)
        self.ledgers: dict[Cell, Ledger] = defaultdict(Ledger)
        self.verdicts_asked: Counter[tuple[str, str]] = Counter()  # by judge and request

    def log(self, message: str) -> None:
        for listener in self.listeners:
            listener.log(message)

    def ask(self, model: str, requests: Sequence[Request], cell: Cell, job: Job) -> list[Response]:
        """Asks any model, on the cell's account."""

        def progress(done: int, total: int) -> None:
            for listener in self.listeners:
                listener.progress(cell, done, total)

        return self.asker.ask(model, requests, job, self.ledgers[cell], progress)

    def job(self, step: Step, caveats: list[str]) -> Job:
        name, items = step.cell.benchmark, self.materials.items(step.cell.benchmark, step.curated)
        return Job(
            benchmark=name,
            shots=step.cell.shots,
            protocol=self.project.protocol_of(step.cell),
            items={item.item_id: item for item in items.selected},
            knows_item=self.materials.item_lookup(name, items),
            launch_id=self.launch_id,
            log=self.log,
            mark=caveats.append,
            cancelled=self.cancelled,
        )

    @contextmanager
    def locked(self, key: Key, what: object) -> Iterator[None]:
        def make_way() -> None:
            self.log(f"Waiting for another run, which is working on {what}.")
            self.asker.unload_local_model()  # That run may be waiting for our GPU.

        with self.project.store.locked(key, make_way):
            yield

    def close(self) -> None:
        self.asker.close()
        self.project.hashes.save()
