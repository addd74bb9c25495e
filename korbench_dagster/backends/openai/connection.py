"""Calls to one server through the openai SDK, with korbench's own retries."""

import json
import random
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from korbench_dagster.backends.base import Job, Workspace
from korbench_dagster.backends.openai.deadline import TimedCall
from korbench_dagster.backends.openai.faults import BLOCKED, PASSING, Cause, Fault, fault_of, reason_in
from korbench_dagster.backends.openai.keys import ApiKey, find_key, read_variables
from korbench_dagster.backends.openai.services import is_openai
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import MOST_TOKENS, most_usage, reported_usage, token_cap_in
from korbench_dagster.backends.openai.throttle import Throttle
from korbench_dagster.backends.replies import status_of_ending

FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0
_CONNECT_TIMEOUT = 10.0
_PLAIN_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "user-agent"}
    | {"content-type", "content-length", "transfer-encoding"}
)
T = TypeVar("T")


class Connection:
    def __init__(
        self,
        settings: OpenAISettings,
        workspace: Workspace,
        job: Job,
        key: ApiKey | None = None,
        reply_in: Callable[[str], dict[str, Any] | None] = lambda error: None,
    ) -> None:
        """`reply_in` finds the model's reply in the message of an error, for a server that puts it there."""
        self._reply_in = reply_in
        self._settings = settings
        self._log = job.log
        self._is_openai = is_openai(settings.url)
        variables = {} if key else read_variables(workspace.root)
        self.key = key or find_key(settings, variables, workspace.root)
        self.throttle = Throttle(settings, workspace.state / "openai" / "pace", job.cancelled)
        is_local = urlsplit(settings.url).hostname in ("localhost", "127.0.0.1", "::1")
        self.sdk = openai.OpenAI(
            api_key="set by _authorize",
            organization=variables.get("OPENAI_ORG_ID"),
            project=variables.get("OPENAI_PROJECT_ID"),
            base_url=settings.url,
            max_retries=0,
            timeout=openai.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_TIMEOUT)),
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=not is_local,  # a proxy cannot reach this machine's loopback
                event_hooks={"request": [self._authorize], "response": [TimedCall.watch]},
            ),
        )

    def _authorize(self, request: Any) -> None:
        # The SDK adds headers from several OPENAI_* variables, whatever the address.
        for name in list(request.headers):
            if name == "authorization" or not (self._is_openai or name in _PLAIN_HEADERS):
                del request.headers[name]
        if self.key.value:
            request.headers["authorization"] = f"Bearer {self.key.value}"

    def complete(
        self,
        path: str,
        body: dict[str, Any],
        on_loss: Callable[[], None],
        check: Callable[[dict[str, Any]], object],
    ) -> dict[str, Any]:
        """A reply in which `check` finds no Fault. `on_loss` hears of each attempt perhaps billed in vain."""

        def post() -> dict[str, Any]:
            came = TimedCall(lambda: self._post(path, body)).within(self._settings.timeout)
            reply = checked_reply(came, self.key, token_cap_in(body))
            check(reply)
            return reply

        def attempt() -> dict[str, Any]:
            try:
                return self.once(post, token_cap_in(body))
            except Fault as fault:
                if fault.cause is Cause.LOST:
                    on_loss()
                raise

        most = most_usage(body)
        return self.retrying(attempt, most.input + most.output)

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        try:
            return _parsed(self.sdk.post(path, body=body, cast_to=bytes))
        except openai.InternalServerError as error:
            if isinstance(error.body, dict) and (reply := self._reply_in(str(error.body.get("message")))):
                return reply
            raise

    def call(self, action: Callable[[], T]) -> T:
        """An SDK call that is safe to repeat."""
        return self.retrying(lambda: self.once(action))

    def once(self, action: Callable[[], T], token_cap: int = 0) -> T:
        try:
            return action()
        except openai.APIStatusError as error:
            reply = error.response
            fault = fault_of(reply.status_code, _parsed(reply.content), reply.headers, self.key, token_cap)
        except (openai.APIError, TimeoutError) as error:
            fault = self._silence(error.__cause__ or error)
        # Raised out here, so that no traceback carries the SDK's error, which may quote the key.
        raise fault

    def retrying(self, attempt: Callable[[], T], tokens: int = 0) -> T:
        failures = refusals = 0
        delay, successes = 0.0, self.throttle.successes
        while True:
            with self.throttle.turn(tokens, delay):
                try:
                    result = attempt()
                except Fault as fault:
                    if fault.cause is Cause.RATE:
                        # While other calls get through, waiting one's turn is no failure.
                        refusals = 1 if self.throttle.successes > successes else refusals + 1
                        successes = self.throttle.successes
                    else:
                        failures += 1
                    retries = self._settings.max_retries
                    if fault.cause not in PASSING or failures > retries or refusals > 2 * retries:
                        raise
                    delay = self._back_off(fault, refusals if fault.cause is Cause.RATE else failures)
                else:
                    self.throttle.speed_up()
                    return result

    def close(self) -> None:
        self.throttle.stop()
        self.sdk.close()

    def _back_off(self, fault: Fault, tries: int) -> float:
        usual = min(FIRST_BACKOFF * 2 ** min(tries - 1, 16), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
        delay = usual if fault.wait is None else fault.wait
        holds_for_all = fault.cause is Cause.RATE or fault.wait is not None
        if holds_for_all and self.throttle.slow_down(delay) and delay >= 5:
            self._log(f"{fault} Pausing for {delay:.0f} s.")
        return delay

    def _silence(self, error: BaseException) -> Fault:
        name = type(error).__name__
        said = f"{name}: {reason_in(str(error), self.key)}"
        if name in ("ConnectError", "ConnectTimeout", "ProxyError"):
            advice = "Check `base_url`, and that the server is running."
            return Fault(Cause.UNREACHABLE, f"No connection could be made ({said}). {advice}")
        if "Timeout" in name:
            return Fault(Cause.LOST, f"No reply came within the `timeout` of {self._settings.timeout:g} s.")
        return Fault(Cause.LOST, f"The connection broke ({said}).")


def checked_reply(reply: Any, key: ApiKey, token_cap: int) -> dict[str, Any]:
    """Gateways report some failures with status 200, and those must not be cached as answers."""
    choices = reply.get("choices") if isinstance(reply, dict) else None
    if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
        if isinstance(reply, dict) and (reply.get("error") or BLOCKED.search(reason_in(reply, key).lower())):
            raise fault_of(200, reply, {}, key, token_cap)
        raise Fault(Cause.SERVER, f"The reply is not a completion: {reason_in(reply, key)}")
    if choices[0].get("error"):
        raise fault_of(200, choices[0], {}, key, token_cap)
    if status_of_ending(choices[0].get("finish_reason"), choices[0].get("native_finish_reason")) == "failed":
        raise Fault(Cause.SERVER, f"The server gave up on the reply: {reason_in(choices[0], key)}")
    if (usage := reported_usage(reply)) and max(usage.input, usage.output) > MOST_TOKENS:
        raise Fault(Cause.LOST, f"The reply's token counts are impossible: {reason_in(reply['usage'], key)}")
    return dict(reply)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")
