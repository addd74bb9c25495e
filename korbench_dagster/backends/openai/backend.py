"""The `openai` back end."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing

from korbench_dagster.backends.base import Backend, Identity, Job
from korbench_dagster.backends.openai.batch_records import BatchRecords
from korbench_dagster.backends.openai.caveats import caveats_of
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.faults import is_no_result
from korbench_dagster.backends.openai.lengths import complaint_in
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import MOST_TOKENS, SpendingCap
from korbench_dagster.backends.replies import with_thinking_inline
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, Request, Response

# Raise it when a fix changes what models answer, so that cached answers are not reused.
CLIENT_VERSION = 1


class OpenAIBackend(Backend[OpenAISettings]):
    settings_type = OpenAISettings
    lane = "api"
    winds_down = True

    def identity(self, kind: Kind) -> Identity:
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

    @classmethod
    def as_sent(cls, identity: Identity) -> Identity:
        # The cap is in each request's own key, and stop strings are never sent.
        return identity | {"max_tokens": None, "stop": ()} if "stop" in identity else identity

    def finish(self, request: Request, response: Response) -> Response:
        return with_thinking_inline(request, response, self.settings.stop)

    def trusts(self, response: Response) -> bool:
        # Earlier releases cached some of our mistakes as the model's result, and any count of tokens.
        if response.detail and response.detail.startswith("HTTP ") and is_no_result(response.detail):
            return False
        if response.status == "too_long" and response.detail:
            complaint = complaint_in(response.detail, self.settings.max_tokens)
            return not (complaint and complaint.blames_cap)
        return max(response.input_tokens, response.output_tokens) <= MOST_TOKENS

    def caveats(self, requests: Sequence[Request], responses: Sequence[Response]) -> list[str]:
        return list(caveats_of(requests, responses))

    @property
    def thinks(self) -> bool:
        body = self.settings.extra_body
        switches = body | kwargs if isinstance(kwargs := body.get("chat_template_kwargs"), dict) else body
        return self.settings.reasoning_effort not in (None, "none") or switches.get("enable_thinking") is True

    def samples(self, request: Request) -> bool:
        return bool(self.settings.extra_body.get("temperature", self.settings.temperature_for(request)) != 0)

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
        try:
            yield from self._answer(requests, job) if requests else ()
        except KorbenchError:
            if job.cancelled.is_set():  # which ends a wait as a failed call
                raise KeyboardInterrupt from None
            raise

    def _answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        from korbench_dagster.backends.openai.batches import Batcher
        from korbench_dagster.backends.openai.connection import Connection
        from korbench_dagster.backends.openai.dispatch import Dispatcher

        settings, state = self.settings, self.workspace.state / "openai"
        budget = SpendingCap(settings.max_cost, state / "spending", job.launch_id, self.name)
        identity = self.identity("generate")
        records = BatchRecords(state / "batches" / fingerprint(self.as_sent(identity)))
        records.take_over(state / "batches" / fingerprint(identity))
        exchanges = [Exchange(index, request, settings) for index, request in enumerate(requests)]
        generates = all(request.kind == "generate" for request in requests)
        with (
            closing(Connection(settings, self.workspace, job)) as connection,
            closing(Dispatcher(connection, settings, budget, job)) as dispatcher,
        ):
            if generates and (settings.batch or records.exist()):
                by_key = {self.request_key(exchange.request): exchange for exchange in exchanges}
                yield from Batcher(connection, dispatcher, settings, budget, records, job).answer(by_key)
            else:
                yield from dispatcher.send(deque(exchanges))
