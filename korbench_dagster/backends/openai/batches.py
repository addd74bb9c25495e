"""Answering a cell's requests through batches, old ones first."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.openai import generation
from korbench_dagster.backends.openai.batch_api import QUEUE_IS_FULL, BatchApi, NeverStarted
from korbench_dagster.backends.openai.batch_records import BatchRecord, BatchRecords
from korbench_dagster.backends.openai.connection import Connection, checked_reply
from korbench_dagster.backends.openai.dispatch import Answers, Dispatcher
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.faults import CAP_ADVICE, Cause, Fault, fault_of, reason_in
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import SpendingCap
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Response


@dataclass
class _Claim:
    """This cell's share of one batch."""

    record: BatchRecord
    batch_id: str
    exchanges: dict[str, Exchange]
    reserved: float | None = None  # None for an older batch, which was charged to the launch that sent it


class _TurnedAway(Fault):
    """The batch failed on the provider's limit on queued tokens, so nothing is owed for it."""


class Batcher:
    def __init__(
        self,
        connection: Connection,
        dispatcher: Dispatcher,
        settings: OpenAISettings,
        budget: SpendingCap,
        records: BatchRecords,
        job: Job,
    ) -> None:
        self._api = BatchApi(connection, generation.endpoint(settings))
        self._key = connection.key
        self._settings = settings
        self._budget = budget
        self._records = records
        self._job = job
        self._log = job.log
        self._dispatcher = dispatcher
        self._direct: deque[Exchange] = deque()
        self._at_a_time: int | None = None  # requests in one round, once the provider's queue has been full

    def answer(self, waiting: dict[str, Exchange]) -> Answers:
        """`waiting` is by request key. Old batches are collected even if `batch` is now off."""
        with self._records.lock:
            claims = self._claim_submitted(waiting)
        yield from self._collect_all(claims, waiting)
        if not self._settings.batch:
            self._direct.extend(waiting.values())
        else:
            # A batch would take hours to report a wrong parameter.
            unsent = deque(waiting.values())
            yield from self._dispatcher.check(unsent)
            left = set(unsent)
            yield from self._in_new_batches({key: one for key, one in waiting.items() if one in left})
        yield from self._dispatcher.send(self._direct)

    def _in_new_batches(self, waiting: dict[str, Exchange]) -> Answers:
        # Under a cap, what one round reserved and did not use pays for the next.
        while waiting:
            with self._records.lock:
                claims = self._claim_submitted(waiting)  # by another process, meanwhile
                fault = self._submit(waiting, claims)
            yield from self._collect_all(claims, waiting)
            if fault is not None and QUEUE_IS_FULL.search(str(fault)):
                if not claims:
                    self._make_room(len(waiting), str(fault))
            elif fault is not None:
                raise KorbenchError(
                    f"{self._settings.url} did not take a batch: {fault} Run again, or remove `batch: true` "
                    "if the server has no Batch API."
                )
            elif not claims:
                raise self._budget.exhausted(len(waiting))

    def _make_room(self, refused: int, reason: str) -> None:
        """After the provider's limit on queued tokens has turned this many requests away."""
        others = (record.batch_id for record in self._records.read() if record.batch_id)
        if ahead := next(filter(self._api.is_queued, others), None):
            self._log(f"The provider's queue is full. Waiting for batch {ahead}.")
            with suppress(Fault):  # The cell that it belongs to reports that.
                self._api.wait_for(ahead, self._job)
            return
        self._at_a_time = min(refused, self._at_a_time or refused) // 2
        if not self._at_a_time:
            raise KorbenchError(
                f"{self._settings.url} has no room even for a batch of one request: {reason} Run again when "
                "the account's other batches have ended, or remove `batch: true`."
            )
        self._log(f"The provider's queue is too small. Sending {self._at_a_time} requests at a time.")

    def _claim_submitted(self, waiting: dict[str, Exchange]) -> list[_Claim]:
        claims = []
        for record in self._records.read():
            if waiting.keys().isdisjoint(record.keys):
                continue
            try:
                batch_id = record.batch_id or self._api.find(record.file_id)
            except Fault as fault:
                raise KorbenchError(self._describe(record, fault)) from None
            if batch_id is None:
                self._records.strike(record, record.keys)
                continue
            wanted = {key: waiting.pop(key) for key in record.keys if key in waiting}
            claims.append(_Claim(record, batch_id, wanted))
            self._log(f"Picking up {len(wanted)} requests from batch {batch_id}.")
        return claims

    def _submit(self, waiting: dict[str, Exchange], claims: list[_Claim]) -> Fault | None:
        """Moves what the cap allows from `waiting` to `claims`. Returns the fault that ended it early."""
        next_up = islice(waiting.values(), self._at_a_time)
        amounts = self._budget.reserve([exchange.estimate(in_batch=True) for exchange in next_up])
        reserved = dict(zip(waiting, amounts, strict=False))
        bodies = {key: generation.body_of(waiting[key].request, self._settings) for key in reserved}
        for lines in self._api.files_of(bodies):
            record = None
            try:
                record = BatchRecord(self._api.upload(b"".join(lines.values())), list(lines))
                self._records.save(record)
                record.batch_id = batch_id = self._api.start(record.file_id)
            except Fault as fault:
                if record is not None and isinstance(fault, NeverStarted):
                    self._records.strike(record, record.keys)
                if record is None or isinstance(fault, NeverStarted):
                    self._budget.settle(sum(reserved.values()), 0)
                return fault
            self._records.save(record)
            exchanges = {key: waiting.pop(key) for key in lines}
            claims.append(_Claim(record, batch_id, exchanges, sum(reserved.pop(key) for key in lines)))
            self._log(f"Submitted {len(lines)} requests as batch {batch_id}.")
        return None

    def _collect_all(self, claims: list[_Claim], waiting: dict[str, Exchange]) -> Answers:
        """What the provider's queue had no room for goes back to `waiting`."""
        problems, turned_away, reason = [], 0, ""
        for claim in claims:
            try:
                yield from self._collect(claim)
            except _TurnedAway as fault:
                waiting.update(claim.exchanges)
                turned_away, reason = max(turned_away, len(claim.exchanges)), str(fault)
            except Fault as fault:
                problems.append(self._describe(claim.record, fault))
        if problems:
            raise KorbenchError("\n".join(problems))
        if turned_away and self._settings.batch:
            self._make_room(turned_away, reason)

    def _describe(self, record: BatchRecord, fault: Fault) -> str:
        path = self._records.path_of(record)
        kept = f" The next run looks for it again; to pay for its requests anew, delete {path}."
        return f"Batch {record.batch_id or f'of {record.file_id}'}: {fault}{kept if path.exists() else ''}"

    def _collect(self, claim: _Claim) -> Answers:
        record = claim.record
        batch = self._api.wait_for(claim.batch_id, self._job)
        errors = (batch.errors and batch.errors.data) or []
        said = "; ".join(reason_in(error.to_dict(), self._key) for error in errors[:3])
        results = self._api.results(batch)
        if batch.status == "failed" and not results and QUEUE_IS_FULL.search(said):
            self._records.strike(record, record.keys)
            self._budget.settle(claim.reserved or 0, 0)
            raise _TurnedAway(Cause.RATE, f"{said}.")
        for key, exchange in claim.exchanges.items():
            response = self._read(exchange, results.get(key), batch.status)
            is_wrong_cap = CAP_ADVICE in (response.detail or "")
            if (response.status == "too_long" and exchange.request.shots) or is_wrong_cap:
                self._direct.append(Exchange(exchange.index, exchange.request, self._settings))
            else:
                yield exchange.index, response
        # Only now, when the caller has stored every response.
        self._records.strike(record, claim.exchanges.keys() | (set(record.keys) - results.keys()))
        if claim.reserved is not None:
            self._budget.settle(claim.reserved, sum(exchange.cost for exchange in claim.exchanges.values()))
        if batch.status == "failed":
            raise Fault(
                Cause.FATAL, f"it failed: {said or 'no reason was given'}. The next run submits a new one."
            )

    def _read(self, exchange: Exchange, result: dict[str, Any] | None, batch_status: str) -> Response:
        reply = result and result.get("response")
        if not reply:
            said = reason_in(result, self._key) if result else f"the batch ended as '{batch_status}'"
            return exchange.fail(Fault(Cause.SERVER, f"The batch gave no reply: {said}."))
        status, cap = reply.get("status_code", 200), self._settings.token_cap(exchange.request)
        try:
            if status != 200:
                raise fault_of(status, reply.get("body"), {}, self._key, cap)
            return exchange.read_from_batch(checked_reply(reply.get("body"), self._key, cap), self._key)
        except Fault as fault:
            return exchange.fail(fault, in_batch=True)
