"""The calls of OpenAI's Batch API."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from openai.types import Batch

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.openai.connection import Connection
from korbench_dagster.backends.openai.faults import PASSING, Fault

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
FIRST_POLL = 0.5
_LONGEST_POLL = 60.0
_ENDED = ("completed", "failed", "expired", "cancelled")
QUEUE_IS_FULL = re.compile(r"token_limit_exceeded|enqueued.token", re.IGNORECASE)


class NeverStarted(Fault):
    """The server refused the batch outright, so nothing is owed for it."""


class BatchApi:
    def __init__(self, connection: Connection, endpoint: str) -> None:
        self._connection = connection
        self._sdk = connection.sdk
        self._url: Any = f"/v1{endpoint}"

    def files_of(self, bodies: Mapping[str, dict[str, Any]]) -> Iterator[dict[str, bytes]]:
        """The lines of each input file, by request key, within the provider's limits."""
        lines: dict[str, bytes] = {}
        size = 0
        for key, body in bodies.items():
            entry = {"custom_id": key, "method": "POST", "url": self._url, "body": body}
            line = f"{json.dumps(entry, ensure_ascii=False)}\n".encode()
            if lines and (len(lines) == MAX_REQUESTS or size + len(line) > MAX_BYTES):
                yield lines
                lines, size = {}, 0
            lines[key] = line
            size += len(line)
        if lines:
            yield lines

    def upload(self, content: bytes) -> str:
        file = ("korbench.jsonl", content)
        return self._connection.call(lambda: self._sdk.files.create(file=file, purpose="batch")).id

    def start(self, file_id: str) -> str:
        """Creates a batch, once only: an attempt whose reply was lost may have made it already."""
        has_tried = False

        def create() -> str:
            return self._sdk.batches.create(
                input_file_id=file_id, endpoint=self._url, completion_window="24h"
            ).id

        def attempt() -> str:
            nonlocal has_tried
            if has_tried and (found := self._connection.once(lambda: self._search(file_id))):
                return found
            has_tried = True
            try:
                return self._connection.once(create)
            except Fault as fault:
                raise fault if fault.cause in PASSING else NeverStarted(fault.cause, str(fault)) from None

        return self._connection.retrying(attempt)

    def find(self, file_id: str) -> str | None:
        """The id of the batch that was made from this file, if one was."""
        return self._connection.call(lambda: self._search(file_id))

    def _search(self, file_id: str) -> str | None:
        batches = self._sdk.batches.list(limit=100)
        return next((batch.id for batch in batches if batch.input_file_id == file_id), None)

    def _retrieve(self, batch_id: str) -> Batch:
        return self._connection.call(lambda: self._sdk.batches.retrieve(batch_id))

    def is_queued(self, batch_id: str) -> bool:
        with suppress(Fault):
            return self._retrieve(batch_id).status not in (*_ENDED, "validating")
        return False

    def wait_for(self, batch_id: str, job: Job) -> Batch:
        pause, reported = FIRST_POLL, ""
        while True:
            batch = self._retrieve(batch_id)
            if batch.status in _ENDED:
                return batch
            counts = batch.request_counts
            progress = batch.status + (f", {counts.completed} of {counts.total} done" if counts else "")
            if progress != reported:
                job.log(f"Batch {batch_id}: {progress}. It is safe to stop; the next run picks it up.")
                reported = progress
            if job.cancelled.wait(pause):
                raise KeyboardInterrupt
            pause = min(pause * 1.5, _LONGEST_POLL)

    def results(self, batch: Batch) -> dict[str, dict[str, Any]]:
        """The line of each request that has one, by key. A batch that expired still has its finished part."""
        results = {}
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            for line in self._connection.call(partial(self._sdk.files.content, file_id)).content.splitlines():
                with suppress(ValueError, KeyError, TypeError):  # its request then counts as failed
                    result = json.loads(line)
                    results[result["custom_id"]] = result
        return results
