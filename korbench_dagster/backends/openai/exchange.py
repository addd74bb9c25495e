"""One request's calls to the server, and what they cost."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from korbench_dagster.backends.openai import generation, likelihood
from korbench_dagster.backends.openai.faults import CAP_ADVICE, Cause, Fault
from korbench_dagster.backends.openai.keys import ApiKey
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import Usage, most_cost, reported_usage
from korbench_dagster.core.records import RawReply, Request, Response, Status

if TYPE_CHECKING:
    from korbench_dagster.backends.openai.connection import Connection

_STATUSES: dict[Cause, Status] = {Cause.TOO_LONG: "too_long", Cause.FILTERED: "refused"}


class Exchange:
    def __init__(self, index: int, request: Request, settings: OpenAISettings) -> None:
        self.index = index
        self.request = request
        self.fault: Fault | None = None
        self.is_unmetered = False  # the server reported no usage, so the cost is an estimate
        self.cost = 0.0
        self.lost_cost = 0.0  # what attempts without a reply may have cost
        self._settings = settings
        self._sent = request  # less any shots that were dropped
        self._usage = Usage()
        self._engine: str | None = None

    def estimate(self, *, in_batch: bool = False) -> float:
        """Roughly the most that it can cost."""
        request, settings = self.request, self._settings
        if settings.prices is None:
            return 0.0
        if request.kind == "generate":
            return most_cost(generation.body_of(request, settings), settings.prices, in_batch=in_batch)
        bodies = (
            likelihood.body_of(request.text + ending, settings.model)
            for ending in ("", *request.continuations)
        )
        return sum(most_cost(body, settings.prices) for body in bodies)

    def ask(self, connection: "Connection") -> Response:
        """Drops whole shots, last first, for as long as the server finds the prompt too long."""
        while True:
            try:
                return self._ask_once(connection)
            except Fault as fault:
                if fault.cause is not Cause.TOO_LONG or not self._sent.shots:
                    return self.fail(fault)
                self._sent = replace(self._sent, shots=self._sent.shots[:-1])

    def read_from_batch(self, reply: dict[str, Any], key: ApiKey) -> Response:
        self._meter(generation.body_of(self.request, self._settings), reply, key, in_batch=True)
        return self._completed(generation.read(reply, self.request, self._settings, key))

    def fail(self, fault: Fault, *, in_batch: bool = False) -> Response:
        if fault.cause is Cause.CUT_OFF and self.request.kind == "generate":
            body = generation.body_of(self._sent, self._settings)
            self.cost += most_cost(body, self._settings.prices, in_batch=in_batch)
            raw = RawReply(text=None, reached_cap=True)
            return self._completed(Response(status="cut_off", raw=raw, detail=str(fault)))
        if fault.complaint and fault.complaint.blames_cap and not self._sent.shots:
            fault = Fault(Cause.FATAL, f"{fault} {CAP_ADVICE}")
        self.fault = fault
        return self._completed(Response(status=_STATUSES.get(fault.cause, "failed"), detail=str(fault)))

    def _ask_once(self, connection: "Connection") -> Response:
        request, settings = self._sent, self._settings
        path = likelihood.ENDPOINT if request.continuations else generation.endpoint(settings)

        def check(reply: dict[str, Any]) -> object:
            return request.continuations or generation.read(reply, request, settings, connection.key)

        def post(body: dict[str, Any]) -> dict[str, Any]:
            def note_loss() -> None:
                self.lost_cost += most_cost(body, settings.prices)

            reply = connection.complete(path, body, note_loss, check)
            self._meter(body, reply, connection.key, in_batch=False)
            return reply

        if request.continuations:
            return self._completed(Response(logprobs=likelihood.score(request, settings.model, post)))
        reply = post(generation.body_of(request, settings))
        return self._completed(generation.read(reply, request, settings, connection.key))

    def _meter(self, body: dict[str, Any], reply: dict[str, Any], key: ApiKey, *, in_batch: bool) -> None:
        usage = reported_usage(reply)
        self.is_unmetered |= usage is None
        self._usage += usage or Usage()
        prices = self._settings.prices
        self.cost += (
            usage.cost(prices, in_batch=in_batch) if usage else most_cost(body, prices, in_batch=in_batch)
        )
        if isinstance(reply.get("model"), str):
            self._engine = key.hide_in_reply(reply["model"])

    def _completed(self, response: Response) -> Response:
        sent = self._sent
        return replace(
            response,
            prompt=sent.text if sent.continuations else generation.context_of(sent, self._settings),
            shots_dropped=len(self.request.shots) - len(sent.shots),
            input_tokens=self._usage.input,
            output_tokens=self._usage.output,
            cost=self.cost,
            engine=self._engine,
        )
