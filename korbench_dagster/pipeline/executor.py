"""Running a plan's tasks: a process for each local model, and a thread for each API model or Slurm job."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

from korbench_dagster.backends.base import Lane
from korbench_dagster.core.errors import explain
from korbench_dagster.models.ask import Ledger
from korbench_dagster.pipeline.facts import MetricFacts
from korbench_dagster.pipeline.lanes import Task, passes, places
from korbench_dagster.pipeline.plan import CellPlan
from korbench_dagster.pipeline.work import Listener, Work
from korbench_dagster.project import Cell, Project

_THREAD_GRACE_SECONDS, _PROCESS_GRACE_SECONDS = 10, 30


@dataclass(frozen=True)
class CellOutcome:
    cell: Cell
    failure: str | None = None
    ledger: Ledger = field(default_factory=Ledger)
    result: MetricFacts | None = None
    can_go_on: bool = False  # its last stage left a result, though perhaps an incomplete one


class RunListener(Listener):
    def finished(self, outcome: CellOutcome) -> None: ...


class Launcher(Protocol):
    """What materializes a task's stages."""

    work: Work

    def evaluate(self, task: Task) -> Iterator[CellOutcome]: ...

    def beside(self, work: Work) -> "Launcher":
        """One for another thread."""


OpenLauncher = Callable[[Work], AbstractContextManager[Launcher]]  # It is pickled, for another process.


class LocalExecutor:
    def __init__(self, launcher: Launcher, open_launcher: OpenLauncher, listener: RunListener) -> None:
        self._launcher = launcher
        self._open_launcher = open_launcher
        self._listener = listener
        self._work = launcher.work
        self._reporting = threading.Lock()
        self._to_be_judged: set[Cell] = set()
        self._unreported: dict[Cell, CellOutcome] = {}  # of the first pass
        self._outcomes: list[CellOutcome] = []

    def execute(self, plans: Sequence[CellPlan]) -> list[CellOutcome]:
        candidates, judges = passes(self._work.project, plans)
        self._to_be_judged = {cell for task in judges for cell in task.stages}
        self._run_pass(candidates, keep=[name for task in judges for name in task.local_models[:1]])
        for task in judges:
            task.stages = {cell: own for cell, own in task.stages.items() if cell in self._to_be_judged}
        self._to_be_judged = set()
        self._run_pass([task for task in judges if task.stages], keep=[])
        return self._outcomes

    def _run_pass(self, tasks: Sequence[Task], keep: Sequence[str]) -> None:
        room = places(self._work.project.config.slurm)
        queues = {lane: deque(task for task in tasks if task.lane == lane) for lane in room}
        wanted: dict[Lane, int] = {lane: min(room[lane], len(queues[lane])) for lane in ("api", "gpu")}
        # This thread does what needs no other. It alone gets Ctrl-C, and keeps a local model loaded.
        if wanted["gpu"] == 1 or sum(wanted.values()) == 1:
            wanted["gpu" if wanted["gpu"] else "api"] = 0
        errors: list[BaseException] = []
        threads = [
            threading.Thread(target=self._serve, args=(queues[lane], lane, errors), daemon=True)
            for lane, count in wanted.items()
            for _ in range(count)
        ]
        try:
            for thread in threads:
                thread.start()
            for lane in (lane for lane in ("instant", "api", "gpu") if not wanted.get(lane)):
                for task in _taken_from(queues[lane]):
                    self._report(self._launcher.evaluate(task))
                    self._work.asker.close(keep=keep)
            for thread in threads:
                thread.join()
        except BaseException:
            self._work.cancelled.set()
            deadline = time.monotonic() + (
                _PROCESS_GRACE_SECONDS + 1 if wanted["gpu"] else _THREAD_GRACE_SECONDS
            )
            for thread in threads:
                with suppress(RuntimeError):  # It never started.
                    thread.join(max(deadline - time.monotonic(), 0))
            raise
        if errors:
            raise errors[0]

    def _serve(self, queue: deque[Task], lane: Lane, errors: list[BaseException]) -> None:
        shared = self._work
        loads_here = lane == "gpu" and not shared.project.config.slurm
        work = Work(shared.project, shared.launch_id, [self._listener], shared.cancelled)
        try:
            launcher = self._launcher.beside(work)
            for task in _taken_from(queue):
                if shared.cancelled.is_set():
                    return
                self._report(self._in_process(task) if loads_here else launcher.evaluate(task))
                work.asker.close()
        except BaseException as error:
            errors.append(error)
            shared.cancelled.set()
        finally:
            work.close()

    def _report(self, outcomes: Iterator[CellOutcome]) -> None:
        for outcome in outcomes:
            with self._reporting:
                if outcome.cell in self._to_be_judged and outcome.can_go_on:
                    self._unreported[outcome.cell] = outcome
                    continue
                self._to_be_judged.discard(outcome.cell)
                first = self._unreported.pop(outcome.cell, CellOutcome(outcome.cell))
                failure, ledger = first.failure or outcome.failure, first.ledger + outcome.ledger
                self._outcomes.append(replace(outcome, failure=failure, ledger=ledger))
                self._listener.finished(self._outcomes[-1])

    def _in_process(self, task: Task) -> Iterator[CellOutcome]:
        """Each model gets a process of its own, so that one that crashes takes no other with it."""
        context, unfinished, failure = multiprocessing.get_context("spawn"), set(task.stages), None
        ours, theirs = context.Pipe(duplex=False)
        arguments = (self._open_launcher, self._work.project.root, self._work.launch_id, task, theirs)
        process = context.Process(target=_work_apart, args=arguments)
        process.start()
        theirs.close()
        try:
            while not self._work.cancelled.is_set():
                event, *details = ours.recv() if ours.poll(0.2) else ("nothing",)
                if event == "failed":
                    failure = details[0]
                elif event == "finished":
                    unfinished.discard(details[0].cell)
                    yield details[0]
                elif event != "nothing":
                    getattr(self._listener, event)(*details)
        except EOFError:
            process.join()
            crash = f"Its process ended with code {process.exitcode}, perhaps out of memory. Run again."
            yield from (CellOutcome(cell, failure or crash) for cell in sorted(unfinished))
        finally:
            process.terminate()
            process.join(_PROCESS_GRACE_SECONDS)
            process.kill()


def _taken_from(queue: deque[Task]) -> Iterator[Task]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


class _Relay(Listener):
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()

    def send(self, *event: Any) -> None:
        with self._sending:
            self._pipe.send(event)

    def log(self, message: str) -> None:
        self.send("log", message)

    def progress(self, cell: Cell, done: int, total: int) -> None:
        self.send("progress", cell, done, total)


def _work_apart(
    open_launcher: OpenLauncher, root: Path, launch_id: str, task: Task, pipe: Connection
) -> None:
    # Ctrl-C reaches every process of the terminal. Only the parent acts on it, and then sends SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    relay = _Relay(pipe)
    with suppress(KeyboardInterrupt):
        try:
            with open_launcher(Work(Project(root), launch_id, [relay])) as launcher:
                for outcome in launcher.evaluate(task):
                    relay.send("finished", outcome)
        except Exception as error:
            relay.send("failed", explain(error))


def _die_with_parent() -> None:
    """After kill -9 of `korbench run`, nothing may go on spending."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
