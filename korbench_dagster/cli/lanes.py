"""Spreading the models of one `korbench run` over processes: one for each GPU, and one for APIs."""

import multiprocessing
import os
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.cli.progress import Display
from korbench_dagster.core.errors import explain
from korbench_dagster.defs.launching import CellOutcome, Launcher, launcher
from korbench_dagster.pipeline.plan import CellPlan
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell, Project

Queue = deque[list[CellPlan]]  # each entry holds one model's cells
_GRACE_SECONDS = 30


@dataclass
class _Worker:
    process: BaseProcess
    lane: str
    unfinished: set[Cell]
    failure: str | None = None


def evaluate_in_lanes(
    session: Session, dagster: Launcher, plans: Sequence[CellPlan], display: Display
) -> None:
    by_model: dict[str, list[CellPlan]] = defaultdict(list)
    for plan in plans:
        by_model[plan.cell.model].append(plan)
    queues: dict[str, Queue] = defaultdict(deque)
    for model, own in by_model.items():
        needs_model = any("predictions" in plan.stages for plan in own)
        queues[session.project.backends[model].lane if needs_model else "instant"].append(own)
    places = {"gpu": min(max(gpu_count(), 1), len(queues["gpu"])), "api": min(1, len(queues["api"]))}
    is_parallel = sum(places.values()) > 1
    for lane in ("instant",) if is_parallel else ("instant", "api", "gpu"):
        for own in queues[lane]:
            for outcome in dagster.evaluate(own):
                display.finished(outcome)
    if is_parallel:
        _run_workers(session, queues, places, display)


def _run_workers(
    session: Session, queues: dict[str, Queue], places: dict[str, int], display: Display
) -> None:
    """Each model gets a process of its own, so that one that crashes takes no other with it."""
    context = multiprocessing.get_context("spawn")
    workers: dict[Any, _Worker] = {}

    def start_next(lane: str) -> None:
        if queues[lane]:
            plans = queues[lane].popleft()
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(
                target=_work, args=(session.project.root, session.launch_id, plans, theirs)
            )
            process.start()
            theirs.close()
            workers[ours] = _Worker(process, lane, {plan.cell for plan in plans})

    try:
        for lane, count in places.items():
            for _ in range(count):
                start_next(lane)
        while workers:
            for pipe in wait(list(workers)):
                if not _relay(pipe, workers[pipe], display):
                    start_next(workers.pop(pipe).lane)
    finally:
        _stop(list(workers.values()))


def _relay(pipe: Any, worker: _Worker, display: Display) -> bool:
    """Shows a worker's next message. False once it has ended."""
    try:
        event, *details = pipe.recv()
    except EOFError:
        worker.process.join()
        crash = f"Its process ended with code {worker.process.exitcode}, perhaps out of memory. Run again."
        for cell in sorted(worker.unfinished):
            display.finished(CellOutcome(cell, worker.failure or crash, {}))
        return False
    if event == "failed":
        worker.failure = details[0]
    elif event == "finished":
        worker.unfinished.discard(details[0].cell)
        display.finished(details[0])
    else:
        (display.log if event == "log" else display.progress)(*details)
    return True


def _stop(workers: Sequence[_Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()


def _work(root: Path, launch_id: str, plans: list[CellPlan], pipe: Connection) -> None:
    # Ctrl-C reaches every process of the terminal. Only the parent acts on it, and then sends SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    sending = threading.Lock()

    def send(*event: object) -> None:
        with sending:
            pipe.send(event)

    with suppress(KeyboardInterrupt):
        try:
            session = Session(
                Project(root), launch_id, lambda text: send("log", text), lambda *at: send("progress", *at)
            )
            with launcher(session) as dagster:
                for outcome in dagster.evaluate(plans):
                    send("finished", outcome)
        except Exception as error:
            send("failed", explain(error))


def _die_with_parent() -> None:
    """After kill -9 of `korbench run`, nothing may go on spending."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
