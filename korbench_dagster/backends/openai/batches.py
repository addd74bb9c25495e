"""Answering a cell's requests through batches, old ones first."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from korbench_dagster.backends.openai import generation
from korbench_dagster.backends.openai.batch_api import BatchApi, NeverStarted
from korbench_dagster.backends.openai.batch_records import BatchRecord, BatchRecords
from korbench_dagster.backends.openai.connection import Connection, checked_reply
from korbench_dagster.backends.openai.dispatch import Answers, Dispatcher
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.faults import Cause, Fault, fault_of, reason_in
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


class Batcher:
    def __init__(
        self,
        connection: Connection,
        dispatcher: Dispatcher,
        settings: OpenAISettings,
        budget: SpendingCap,
        records: BatchRecords,
        log: Callable[[str], None],
    ) -> None:
        self._api = BatchApi(connection, generation.endpoint(settings))
        self._key = connection.key
        self._settings = settings
        self._budget = budget
        self._records = records
        self._log = log
        self._dispatcher = dispatcher
        self._direct: deque[Exchange] = deque()

    def answer(self, waiting: dict[str, Exchange]) -> Answers:
        """`waiting` is by request key. Old batches are collected even if `batch` is now off."""
        with self._records.lock:
            claims = self._claim_submitted(waiting)
        yield from self._collect_all(claims)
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
            yield from self._collect_all(claims)
            if fault is not None:
                raise KorbenchError(
                    f"{self._settings.url} did not take a batch: {fault} Run again, or remove `batch: true` "
                    "if the server has no Batch API."
                )
            if not claims:
                raise self._budget.exhausted(len(waiting))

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
        amounts = self._budget.reserve([exchange.estimate(in_batch=True) for exchange in waiting.values()])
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

    def _collect_all(self, claims: list[_Claim]) -> Answers:
        problems = []
        for claim in claims:
            try:
                yield from self._collect(claim)
            except Fault as fault:
                problems.append(self._describe(claim.record, fault))
        if problems:
            raise KorbenchError("\n".join(problems))

    def _describe(self, record: BatchRecord, fault: Fault) -> str:
        path = self._records.path_of(record)
        kept = f" The next run looks for it again; to pay for its requests anew, delete {path}."
        return f"Batch {record.batch_id or f'of {record.file_id}'}: {fault}{kept if path.exists() else ''}"

    def _collect(self, claim: _Claim) -> Answers:
        record = claim.record
        batch = self._api.wait_for(claim.batch_id, self._log)
        results = self._api.results(batch)
        for key, exchange in claim.exchanges.items():
            response = self._read(exchange, results.get(key), batch.status)
            if response.status == "too_long" and exchange.request.shots:
                self._direct.append(Exchange(exchange.index, exchange.request, self._settings))
            else:
                yield exchange.index, response
        # Only now, when the caller has stored every response.
        self._records.strike(record, claim.exchanges.keys() | (set(record.keys) - results.keys()))
        if claim.reserved is not None:
            self._budget.settle(claim.reserved, sum(exchange.cost for exchange in claim.exchanges.values()))
        if batch.status == "failed":
            errors = (batch.errors and batch.errors.data) or []
            said = "; ".join(reason_in(error.to_dict(), self._key) for error in errors[:3])
            raise Fault(
                Cause.FATAL, f"it failed: {said or 'no reason was given'}. The next run submits a new one."
            )

    def _read(self, exchange: Exchange, result: dict[str, Any] | None, batch_status: str) -> Response:
        reply = result and result.get("response")
        if not reply:
            said = reason_in(result, self._key) if result else f"the batch ended as '{batch_status}'"
            return exchange.fail(Fault(Cause.SERVER, f"The batch gave no reply: {said}."))
        if reply.get("status_code", 200) != 200:
            cap = self._settings.token_cap(exchange.request)
            return exchange.fail(fault_of(reply["status_code"], reply.get("body"), {}, self._key, cap))
        try:
            return exchange.read_from_batch(checked_reply(reply.get("body"), self._key), self._key)
        except Fault as fault:
            return exchange.fail(fault)
