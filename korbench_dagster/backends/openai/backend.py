"""The `openai` back end."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.backends.openai.batch_records import BatchRecords
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import Budget
from korbench_dagster.hashing import fingerprint
from korbench_dagster.records import Kind, Request, Response

# Raise it when a fix changes what models answer, so that cached answers are not reused.
CLIENT_VERSION = 1


class OpenAIBackend(Backend[OpenAISettings]):
    settings_type = OpenAISettings
    lane = "api"

    def identity(self, kind: Kind) -> dict[str, Any]:
        settings = self.settings
        # Servers name models freely, so the same name elsewhere may be other weights.
        place = {"deployment": settings.deployment} if settings.deployment else {"base_url": settings.url}
        identity = {"client_version": CLIENT_VERSION, "model": settings.model, **place}
        if kind == "likelihood":
            return identity
        return {
            **identity,
            **settings.decoding(),
            "chat_template": settings.uses_chat,
            "max_tokens_parameter": settings.cap_field,
            "reasoning_effort": settings.reasoning_effort,
            "extra_body": settings.extra_body,
        }

    def supports(self, kind: Kind, benchmark: str) -> bool:
        settings = self.settings
        if kind == "generate":
            return True
        if settings.prompt_logprobs is not None:
            return settings.prompt_logprobs
        # No preset can score a prompt. Any other server may, and its first reply will show it.
        return settings.service is None and not settings.chat_template

    def prefers(self, kind: Kind, benchmark: str) -> bool:
        return kind == "generate" or bool(self.settings.prompt_logprobs)

    def estimate_cost(self, requests: Sequence[Request]) -> float | None:
        settings = self.settings
        if settings.prices is None:
            return None
        return sum(Exchange(0, request, settings).estimate(in_batch=settings.batch) for request in requests)

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        if not requests:
            return
        from korbench_dagster.backends.openai.batches import Batcher
        from korbench_dagster.backends.openai.connection import Connection
        from korbench_dagster.backends.openai.dispatch import Dispatcher

        settings, state = self.settings, self.workspace.state / "openai"
        budget = Budget(settings.max_cost, state / "spending", job.launch_id, self.name)
        records = BatchRecords(state / "batches" / fingerprint(self.identity("generate")))
        exchanges = [Exchange(index, request, settings) for index, request in enumerate(requests)]
        generates = all(request.kind == "generate" for request in requests)
        with (
            closing(Connection(settings, self.workspace, job.log)) as connection,
            closing(Dispatcher(connection, settings, budget, job.log)) as dispatcher,
        ):
            if generates and (settings.batch or records.exist()):
                by_key = {self.request_key(exchange.request): exchange for exchange in exchanges}
                yield from Batcher(connection, dispatcher, settings, budget, records, job.log).answer(by_key)
            else:
                yield from dispatcher.send(deque(exchanges))
