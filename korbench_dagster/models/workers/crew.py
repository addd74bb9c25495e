"""The workers of one model. They are started when there is something to ask, and replaced when they end."""

import math
import pickle
import shutil
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.records import Request, Response
from korbench_dagster.models.answering import Answers
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.workers.hosts import Ending, Host, LocalProcess, last_words
from korbench_dagster.models.workers.mail import BACKEND, Mailbox, Order, lives_in, pause

WORKERS_FOLDER = "workers"  # in the workspace's state
_FULL_BATCH, _WORTH_A_COPY = 256, 8  # requests
_FAREWELL_SECONDS = 10
Portion = dict[str, Request]


def needs_crew(backend: Backend[Any]) -> bool:
    is_local_model = backend.lane == "gpu" and backend.cached
    return is_local_model and (backend.needs().replicas > 1 or backend.workspace.slurm is not None)


def portions(wanted: Mapping[str, Request], replicas: int) -> Iterator[Portion]:
    """Prompts that share a prefix stay together. Portions shrink, so that all copies finish together."""
    if replicas == 1:
        yield dict(wanted)
        return
    rest = sorted(wanted.items(), key=lambda entry: entry[1].text)
    least = max(min(math.ceil(len(rest) / replicas), _FULL_BATCH), _WORTH_A_COPY)
    while rest:
        size = max(len(rest) // (2 * replicas), least)
        yield dict(rest[:size])
        del rest[:size]


@dataclass
class _Worker:
    folder: Path
    host: Host
    mail: Mailbox | None = None  # of its present life
    past_life: int = -1
    is_ready: bool = False
    is_leaving: bool = False
    portion: Portion | None = None  # what it has yet to answer of its order
    has_worked: bool = False  # it has answered something, or has been ready with nothing left to do
    keeps_log: bool = False

    @property
    def is_idle(self) -> bool:
        return self.is_ready and self.portion is None


@dataclass
class _Seat:
    """The place of one copy."""

    worker: _Worker | None = None
    setbacks: Counter[Ending] = field(default_factory=Counter)
    failure: str | None = None


@dataclass
class _Round:
    """One call of `answer_into`."""

    job: Job
    waiting: deque[Portion]
    failure: str | None = None


class Crew:
    def __init__(self, backend: Backend[Any]) -> None:
        self._backend = backend
        self._needs = backend.needs()
        self._seats = [_Seat() for _ in range(self._needs.replicas)]
        self._paths: list[Path] | None = None
        self.queued = 0.0  # the seconds of the last call in which no worker had started on it

    def answer_into(self, cache: ResponseCache, wanted: Mapping[str, Request], job: Job) -> Answers:
        """Workers cache each response themselves, so none is lost if this process is killed."""
        self.queued, heard_at = 0.0, time.monotonic()
        if self._paths is None:
            self._paths = self._backend.fetch(job.log) if self._backend.workspace.slurm else []
        plain = {name: getattr(job, name) for name in ("benchmark", "shots", "protocol", "launch_id")}
        now = _Round(job, deque(portions(wanted, len(self._seats))))
        try:
            while self._busy or (now.waiting and not now.failure):
                self._fill_seats(now)
                for seat in self._seats:
                    for answer in self._attend(seat, now):
                        heard_at = time.monotonic()
                        yield answer
                for worker in self._workers if not now.failure else ():
                    if worker.is_idle and not now.waiting:
                        worker.has_worked = True
                    elif worker.is_idle and worker.mail:
                        worker.portion, heard_at = now.waiting.popleft(), time.monotonic()
                        worker.mail.send(Order(worker.portion, cache.folder, plain, self._paths))
                seconds = pause(time.monotonic() - heard_at) if self._busy or now.waiting else 0
                self.queued += 0 if self._busy else seconds
                if job.cancelled.wait(seconds):
                    raise KeyboardInterrupt
        except BaseException:
            self.close()
            raise
        if now.failure:
            raise KorbenchError(now.failure)

    def close(self) -> None:
        workers = self._workers
        with ExitStack() as stack:  # Whatever goes wrong, every one is stopped.
            for seat in self._seats:
                stack.callback(self._vacate, seat)
            idle = [(w, w.mail) for w in workers if w.mail and w.is_idle]
            deadline = time.monotonic() + _FAREWELL_SECONDS
            with suppress(OSError):
                for _, mail in idle:
                    mail.send(None)
                for worker, mail in idle:
                    while not worker.is_leaving and time.monotonic() < deadline:
                        time.sleep(0.02)
                        worker.is_leaving = ("leaving",) in mail.events()

    @property
    def _workers(self) -> list[_Worker]:
        return [seat.worker for seat in self._seats if seat.worker]

    @property
    def _busy(self) -> int:
        return sum(worker.portion is not None for worker in self._workers)

    def _fill_seats(self, now: _Round) -> None:
        for seat in self._seats:
            is_short = len(self._workers) < self._busy + len(now.waiting)
            if is_short and not (seat.worker or seat.failure or now.failure):
                try:
                    seat.worker = self._start(now.job)
                except KorbenchError as error:
                    self._give_up(seat, str(error), now.job)
        # It stays failed, or each of the model's cells would queue to find out the same.
        if all(seat.failure for seat in self._seats):
            raise KorbenchError(self._seats[0].failure)

    def _start(self, job: Job) -> _Worker:
        backend, workspace = self._backend, self._backend.workspace
        folder = workspace.state / WORKERS_FOLDER / uuid.uuid4().hex[:12]
        # Not korbench.yaml, which may be edited while a job is queued.
        write_atomically(
            folder / BACKEND, pickle.dumps((type(backend), backend.name, backend.settings, workspace))
        )
        if workspace.slurm is None:
            return _Worker(folder, LocalProcess(folder, backend.name, self._needs))
        from korbench_dagster.models.workers.slurm import SlurmJob

        try:
            host = SlurmJob(folder, backend.name, self._needs, workspace.slurm.for_model(backend.name))
        except KorbenchError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        job.log(f"Submitted {host.name}.")
        return _Worker(folder, host)

    def _attend(self, seat: _Seat, now: _Round) -> Iterator[tuple[str, Response]]:
        if (worker := seat.worker) is None:
            return
        status = worker.host.look(now.job.log)  # First, so that all that it said before its end is read.
        yield from self._hear(worker, now)
        newest = max(lives_in(worker.folder), default=-1)
        if worker.mail and (status == "queued" or newest > worker.mail.life):
            now.job.log(f"{worker.host.name} was requeued. What it has answered is kept.")
            worker.past_life, worker.mail, worker.is_ready = worker.mail.life, None, False
            self._take_back(worker, now)
        if worker.mail is None and newest > worker.past_life:
            worker.mail = Mailbox(worker.folder, newest)
            yield from self._hear(worker, now)
        if worker.is_leaving:
            self._take_back(worker, now)
            self._vacate(seat)
        elif isinstance(status, Ending):
            self._mourn(seat, worker, status, now)

    def _hear(self, worker: _Worker, now: _Round) -> Iterator[tuple[str, Response]]:
        for event in worker.mail.events() if worker.mail else ():
            match event:
                case "response", key, response if worker.portion and worker.portion.pop(key, None):
                    worker.has_worked = True
                    yield key, response
                case "done", failure, is_in_log:
                    worker.portion, worker.keeps_log = None, worker.keeps_log or is_in_log
                    now.failure = (
                        f"{failure}\nIts log is {worker.host.log}." if is_in_log else now.failure or failure
                    )
                case "ready", machine:
                    worker.is_ready = True
                    if self._backend.workspace.slurm:
                        now.job.log(f"{worker.host.name} has started on {machine}.")
                case "log", message:
                    now.job.log(message)
                case "mark", caveat:
                    now.job.mark(caveat)
                case ("leaving",):
                    worker.is_leaving = True

    def _mourn(self, seat: _Seat, worker: _Worker, ending: Ending, now: _Round) -> None:
        """One that was getting somewhere is replaced, whatever ended it."""
        if worker.has_worked:
            seat.setbacks = Counter({known: n for known, n in seat.setbacks.items() if known.is_meant})
        seat.setbacks[ending] += ending.is_meant or not worker.has_worked
        what = f"{worker.host.name} {ending.what}."
        if seat.setbacks[ending] > ending.retries:
            worker.keeps_log = True
            self._give_up(seat, f"{what} {ending.fix}".strip() + last_words(worker.host.log), now.job)
        else:
            stop = " To stop for good, cancel the run." if ending.is_meant else ""
            now.job.log(f"{what} What it has answered is kept, and the rest is asked again.{stop}")
        self._take_back(worker, now)
        self._vacate(seat)

    def _give_up(self, seat: _Seat, failure: str, job: Job) -> None:
        seat.failure = failure
        if any(other.worker for other in self._seats if other is not seat):
            job.log(f"Warning: going on with one copy fewer. {failure}")

    def _take_back(self, worker: _Worker, now: _Round) -> None:
        if worker.portion:
            now.waiting.appendleft(worker.portion)
        worker.portion = None

    def _vacate(self, seat: _Seat) -> None:
        if worker := seat.worker:
            seat.worker = None
            worker.host.stop(is_leaving=worker.is_leaving)
            if not worker.keeps_log:
                shutil.rmtree(worker.folder, ignore_errors=True)
