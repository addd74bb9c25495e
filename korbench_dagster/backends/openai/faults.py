"""Sorting a server's errors by what should happen next."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from korbench_dagster.backends.openai.keys import ApiKey

_LONGEST_WAIT = 600.0
_MESSAGE_LENGTH = 600
_NO_QUOTA = re.compile(r"insufficient[_ ](quota|credit|balance|funds)|billing_(hard|not)")
_FILTERED = re.compile(r"content[_ ](filter|policy|management)|invalid_prompt")
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size)|max(imum)?.model.len|(prompt|input|text) (is )?too long"
)
_WINDOW = re.compile(r"(?:context|model) length (?:is|of) (?:only )?(\d+)")


class Cause(Enum):
    UNREACHABLE = auto()  # no connection was made
    LOST = auto()  # sent, and so perhaps billed, but no reply came
    SERVER = auto()  # the server's own trouble
    RATE = auto()
    TOO_LONG = auto()
    FILTERED = auto()
    REJECTED = auto()  # this request will never pass unchanged
    FATAL = auto()  # nor will any other


PASSING = (Cause.UNREACHABLE, Cause.LOST, Cause.SERVER, Cause.RATE)


class Fault(Exception):
    """A call that gave no usable reply. The message holds no key."""

    def __init__(self, cause: Cause, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.wait = wait  # seconds, where the server asked for a pause


def fault_of(status: int, body: Any, headers: Mapping[str, str], key: ApiKey, token_cap: int = 0) -> Fault:
    said = reason_in(body, key)
    message, words = f"HTTP {status}: {said}".rstrip(". "), said.lower()
    wait = _asked_wait(headers)
    # Some services call a per-minute limit a quota too, but then they say when to come back.
    is_spent = "current quota" in words and wait is None and "retry in" not in words
    if status == 402 or is_spent or _NO_QUOTA.search(words):
        return Fault(Cause.FATAL, f"{message}. The account's quota is used up: add credit, then run again.")
    window = _WINDOW.search(words)
    if window and token_cap >= int(window[1]):
        return Fault(Cause.FATAL, f"{message}. `max_tokens` leaves no room for a prompt: lower it.")
    if status in (400, 413, 422) and _TOO_LONG.search(words):
        return Fault(Cause.TOO_LONG, f"{message}.")
    if status in (400, 403, 422) and _FILTERED.search(words):
        return Fault(Cause.FILTERED, f"{message}.")
    if status in (408, 409, 429) or (status >= 500 and status != 501):
        if wait is not None and wait > _LONGEST_WAIT:
            return Fault(Cause.FATAL, f"{message}. The server asks for {wait:.0f} s of rest: run again then.")
        return Fault(Cause.RATE if status == 429 else Cause.SERVER, f"{message}.", wait)
    cause = Cause.REJECTED if status in (400, 413, 422) else Cause.FATAL
    return Fault(cause, f"{message}. {_advice(status, words)}".strip())


def reason_in(body: Any, key: ApiKey) -> str:
    """The server's own words, from any of the shapes that errors come in."""
    error = body.get("error") or body.get("status") or body if isinstance(body, dict) else body
    if isinstance(error, dict) and isinstance(error.get("message"), str):
        tags = [error.get(name) for name in ("code", "type", "param")]
        named = ", ".join(dict.fromkeys(tag for tag in tags if tag and isinstance(tag, str)))
        said = error["message"] + (f" ({named})" if named else "")
    elif isinstance(body, dict) and isinstance(body.get("detail"), str):
        said = body["detail"]
    else:
        said = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    # Shortened last, since a cut through a key would let its start pass.
    return " ".join(key.hide_in_message(said).split())[:_MESSAGE_LENGTH]


def _advice(status: int, words: str) -> str:
    if status in (401, 403):
        return "Check `api_key_env`, and the key in that variable."
    if status in (404, 405, 501):
        return "Check `model`, and `base_url`, which usually ends in /v1."
    if status < 400:
        return "Redirects are not followed: set `base_url` to the final address."
    if re.search("max_(completion_)?tokens", words) and re.search("support|unknown|unrecognized", words):
        return "Set `max_tokens_parameter` to the name that it takes: max_completion_tokens or max_tokens."
    if "temperature" in words:
        return "Set `temperature: null` to leave it out."
    if "chat template" in words:
        return "For a base model, set `chat_template: false`."
    return ""


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    date = parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else max(mktime_tz(date) - time.time(), 0.0)
