"""Sending a cell's requests: one alone as its check, then many at a time."""

import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.openai import generation, likelihood
from korbench_dagster.backends.openai.connection import Connection
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.faults import CAP_ADVICE, Cause, Fault
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import SpendingCap
from korbench_dagster.backends.openai.workers import Workers
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Response

Answers = Iterator[tuple[int, Response]]

_CHECK_TRIES = 3  # one item that breaks the server must not condemn the cell
_FAILURES_IN_AN_OUTAGE = 16
_GRACE_SECONDS = 5.0
_SHORTEST_PROMPT = "1+1="
_ONLY_THINKING = (
    "The reply's content is empty, and all its text is in `reasoning_content` or `reasoning`. Thinking is "
    "never graded, so every item would score 0. Fix the server's reasoning parser, or turn thinking off "
    "with `reasoning_effort` or `extra_body`."
)


class Dispatcher:
    def __init__(
        self, connection: Connection, settings: OpenAISettings, budget: SpendingCap, job: Job
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._budget = budget
        self._log = job.log
        self._cancelled = job.cancelled
        self._workers = Workers(connection)
        self._reserved: dict[Exchange, float] = {}  # the requests in flight
        self._is_checked = False  # the server has accepted a request
        self._has_answered = False  # and has put text where an answer belongs
        self._has_warned = False
        self._failures_in_a_row = 0
        self._last_failure: str | None = None
        self._outage: str | None = None
        self._error: Exception | None = None
        # Too long, by a server that names no window and has accepted nothing: the cap may be the cause.
        self._doubted: list[tuple[Exchange, Response]] = []
        self._probe: Exchange | None = None

    def check(self, waiting: deque[Exchange]) -> Answers:
        """Takes requests from `waiting`, one at a time, until the server accepts one."""
        while waiting and not self._is_checked:
            if self._failures_in_a_row:
                if self._failures_in_a_row >= _CHECK_TRIES:
                    raise self._refusal(f"The first {_CHECK_TRIES} requests all failed. {self._last_failure}")
                waiting.rotate(len(waiting) // 2)  # neighbours tend to fail alike
            if not self._start_next(waiting):
                raise self._budget.exhausted(len(waiting))
            yield from self._collect_one()
            if len(self._doubted) == _CHECK_TRIES and self._probe is None and not self._error:
                yield from self._try_shortest_prompt(len(waiting))
            if self._error:
                raise self._error
        while self._doubted:
            exchange, response = self._doubted.pop()
            yield exchange.index, response

    def _try_shortest_prompt(self, unsent: int) -> Answers:
        request = replace(self._doubted[0][0].request, prompt=_SHORTEST_PROMPT, shots=(), history=())
        self._probe = Exchange(-1, request, self._settings)
        if not self._start_next(deque([self._probe])):
            raise self._budget.exhausted(unsent + len(self._doubted))
        yield from self._collect_one()

    def send(self, waiting: deque[Exchange]) -> Answers:
        yield from self.check(waiting)
        while True:
            while waiting and len(self._reserved) < self._settings.concurrency:
                if self._error or self._outage or not self._start_next(waiting):
                    break
            if not self._reserved:
                break
            yield from self._collect_one()
        if self._error:
            raise self._error
        if waiting and not self._outage:
            raise self._budget.exhausted(len(waiting))
        for exchange in waiting:
            yield exchange.index, exchange.fail(Fault(Cause.SERVER, f"Not sent. {self._outage}"))

    def close(self) -> None:
        self._workers.close()

    def _start_next(self, waiting: deque[Exchange]) -> bool:
        amounts = self._budget.reserve([waiting[0].estimate()])
        if amounts:
            exchange = waiting.popleft()
            self._reserved[exchange] = amounts[0]
            self._workers.submit(exchange, at_once=len(self._reserved))
        return bool(amounts)

    def _collect_one(self) -> Answers:
        try:
            finished = self._next_finished()
        except BaseException:
            yield from self._collect_after_interrupt()
            raise
        yield from self._accept(*finished)

    def _next_finished(self) -> tuple[Exchange, Response | Exception]:
        while not self._cancelled.is_set():  # Only the main thread gets Ctrl-C by itself.
            with suppress(queue.Empty):
                return self._workers.finished.get(timeout=0.2)
        raise KeyboardInterrupt

    def _collect_after_interrupt(self) -> Answers:
        """What is in flight is paid for, so it gets a moment to arrive."""
        self._connection.throttle.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        with suppress(queue.Empty):
            while self._reserved:
                yield from self._accept(
                    *self._workers.finished.get(timeout=max(deadline - time.monotonic(), 0))
                )

    def _accept(self, exchange: Exchange, result: Response | Exception) -> Answers:
        reserved = self._reserved.pop(exchange)
        if isinstance(result, Exception):
            self._halt(result)
        elif reason := self._reason_to_halt(exchange, result):
            self._halt(self._refusal(reason))
        else:
            if self._is_in_doubt(exchange):
                self._doubted.append((exchange, result))
            elif exchange is not self._probe:
                yield exchange.index, result
            self._take_note(exchange, result)
        self._budget.settle(reserved, exchange.cost + exchange.lost_cost)
        self._budget.learn(exchange.estimate(), exchange.cost)

    def _is_in_doubt(self, exchange: Exchange) -> bool:
        complaint = exchange.fault.complaint if exchange.fault else None
        is_vague = complaint is not None and complaint.window is None
        return is_vague and not self._is_checked and exchange.request.kind == "generate"

    def _reason_to_halt(self, exchange: Exchange, response: Response) -> str | None:
        fault = exchange.fault
        if fault is None:
            return _ONLY_THINKING if generation.only_thinks(response) and not self._has_answered else None
        if exchange is self._probe and fault.cause is Cause.TOO_LONG:
            return f"{fault} Even the prompt '{_SHORTEST_PROMPT}' gets this reply. {CAP_ADVICE}"
        fails_the_check = not self._is_checked and fault.cause in (Cause.REJECTED, Cause.UNREACHABLE)
        if fault.cause is not Cause.FATAL and not fails_the_check:
            return None
        may_lack_echo = exchange.request.continuations and str(fault).startswith(
            ("HTTP 400", "HTTP 404", "HTTP 422")
        )
        return f"{fault} {likelihood.ADVICE}" if may_lack_echo else str(fault)

    def _take_note(self, exchange: Exchange, response: Response) -> None:
        self._is_checked |= exchange.fault is None
        self._has_answered |= bool((response.text or "").strip()) and response.status != "refused"
        if exchange.is_unmetered and self._settings.prices and not self._has_warned:
            self._has_warned = True
            self._log("The server reports no token use, so the costs recorded are high estimates.")
        if response.status != "failed":
            self._failures_in_a_row = 0
            return
        self._failures_in_a_row += 1
        self._last_failure = response.detail
        is_outage = self._failures_in_a_row >= max(_FAILURES_IN_AN_OUTAGE, self._settings.concurrency + 1)
        if is_outage and not self._outage:
            self._outage = f"{self._failures_in_a_row} requests in a row had failed: {response.detail}"
            self._log(f"{self._outage} The rest are left for the next run.")

    def _halt(self, error: Exception) -> None:
        self._error = self._error or error
        self._connection.throttle.stop()

    def _refusal(self, reason: str) -> KorbenchError:
        return KorbenchError(f"{self._settings.model} at {self._settings.url}: {reason}")
