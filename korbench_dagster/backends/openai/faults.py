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
from korbench_dagster.backends.openai.lengths import Complaint, complaint_in

_LONGEST_WAIT = 600.0
_MESSAGE_LENGTH = 600
_READ_LENGTH = 20_000
_NO_QUOTA = re.compile(r"insufficient[_ ](quota|credit|balance|funds)|billing_(hard|not)")
# These may name a filter or the context's length, but are about a field, the account or the service.
_NO_RESULT = re.compile(
    r"(unknown|unrecognized|unsupported|unexpected)( request)? (param|field|argument|name)|extra inputs"
    r"|not a valid (param|field|argument)|['`] is (unsupported|not supported)"
    r"|must (be an? (integer|boolean|object|string)|not be empty)"
    r"|(account|organization|api.key) (was|is|has been) (\w+ly )?(suspended|banned|blocked|disabled|flagged)"
    r"|unavailable|timed out|content_filter_error|<html|<!doctype|access denied"
)
# A verdict on this request, under whatever status a gateway passes it on.
BLOCKED = re.compile(
    r"prohibited_content|block_?reason\W{1,6}(safety|other|blocklist)|data_?inspection_?failed|new_sensitive"
)
_FILTERED = re.compile(
    r"content[_ ]?(filter|policy|management|moderation|exists risk)|invalid_prompt|responsibleaipolicy"
    r"|(prohibited|inappropriate|sensitive|unsafe|harmful)[_ ]content|safety (system|reasons)"
    r"|(prompt|content|input|output(ted)?|response|candidate) (was |is |has been )?(blocked|flagged)"
    r"|(reason|blocked( \w+){0,3})\W{1,4}(safety|recitation|blocklist|spii)\b|violated guardrail"
    r"|blocked (due to|by|for|because of) .{0,20}(safety|recitation|blocklist|spii|guardrail|moderation)"
    r"|considered high risk|violates? .{0,20}usage (polic|guideline)|moderation_blocked|敏感内容"
    r"|block_?reason"
)
_CUT_OFF = re.compile(
    r"(max[_ ](\w+[_ ])?tokens|(output( token)?|length) limit)\W* (limit )?(was |has been |is )?reached"
    r"|(incomplete|unable to complete).{0,20}max_(\w+_)?tokens"
    r"|not (be )?(finish|complete)\w* .{0,30}because .{0,20}(max_(\w+_)?tokens|output limit)"
)
_DURATION = r"([\d.]+) ?(ms|milli|h|m|s)[a-z]* ?"
_COME_BACK = re.compile(
    rf"(?:(?:retry|try again|resets?) (?:in|after) |wait |retry_?delay\W+)((?:{_DURATION})+)"
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_BAD_REQUEST = (400, 413, 422)
CAP_ADVICE = "`max_tokens` leaves no room for the prompt, or passes the server's limit: set a lower one."


class Cause(Enum):
    UNREACHABLE = auto()  # no connection was made
    LOST = auto()  # sent, and so perhaps billed, but no reply came
    SERVER = auto()  # the server's own trouble
    RATE = auto()
    TOO_LONG = auto()
    FILTERED = auto()
    CUT_OFF = auto()  # the reply reached its token cap, and the server keeps what there was
    REJECTED = auto()  # this request will never pass unchanged
    FATAL = auto()  # nor will any other


PASSING = (Cause.UNREACHABLE, Cause.LOST, Cause.SERVER, Cause.RATE)


class Fault(Exception):
    """A call that gave no usable reply. The message holds no key."""

    def __init__(
        self, cause: Cause, message: str, wait: float | None = None, complaint: Complaint | None = None
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.wait = wait  # seconds, where the server asked for a pause
        self.complaint = complaint  # what it said of a prompt that is too long


def fault_of(status: int, body: Any, headers: Mapping[str, str], key: ApiKey, token_cap: int = 0) -> Fault:
    message = f"HTTP {status}: {reason_in(body, key)}".rstrip(". ")
    words = _words_in(body).lower()
    wait = _asked_wait(headers, body)
    # Some services call a per-minute limit a quota too, but then they say when to come back.
    if status == 402 or ("current quota" in words and wait is None) or _NO_QUOTA.search(words):
        return Fault(Cause.FATAL, f"{message}. The account's quota is used up: add credit, then run again.")
    if status not in (408, 409, 429) and (result := _result_in(status, words, message, token_cap)):
        return result
    if status in (408, 409, 429) or (status >= 500 and status != 501):
        if wait is not None and wait > _LONGEST_WAIT:
            return Fault(Cause.FATAL, f"{message}. The server asks for {wait:.0f} s of rest: run again then.")
        return Fault(Cause.RATE if status == 429 else Cause.SERVER, f"{message}.", wait)
    if status == 200:
        return Fault(Cause.SERVER, f"{message}.", wait)
    cause = Cause.REJECTED if status in _BAD_REQUEST else Cause.FATAL
    return Fault(cause, f"{message}. {_advice(status, words, key)}".strip())


def is_no_result(message: str) -> bool:
    return bool(_NO_RESULT.search(message.lower()))


def _result_in(status: int, words: str, message: str, token_cap: int) -> Fault | None:
    """What the error says of this request's length or content, if it is about that."""
    if is_no_result(words):
        return None
    is_about_request, is_relayed = status in (200, *_BAD_REQUEST), status >= 500
    if is_about_request and _CUT_OFF.search(words):
        return Fault(Cause.CUT_OFF, f"{message}.")
    if (is_about_request or is_relayed) and (complaint := complaint_in(words, token_cap)):
        if complaint.is_hopeless:
            return Fault(Cause.FATAL, f"{message}. {CAP_ADVICE}")
        # A 500 with no figures may be a window that other requests have filled for the moment.
        if is_about_request or complaint.window:
            return Fault(Cause.TOO_LONG, f"{message}.", complaint=complaint)
    may_be_filter = status in (200, 400, 403, 422, 451)
    if (may_be_filter and _FILTERED.search(words)) or (
        (may_be_filter or is_relayed) and BLOCKED.search(words)
    ):
        return Fault(Cause.FILTERED, f"{message}.")
    return None


def reason_in(body: Any, key: ApiKey) -> str:
    """The server's own words, fit to be shown."""
    # Shortened last, since a cut through a key would let its start pass.
    return " ".join(key.hide_in_message(_words_in(body)).split())[:_MESSAGE_LENGTH]


def _words_in(body: Any) -> str:
    """From any of the shapes that errors come in."""
    body = body[0] if isinstance(body, list) and len(body) == 1 else body
    error = body.get("error") or body.get("status") or body if isinstance(body, dict) else body
    if isinstance(error, dict) and isinstance(error.get("message"), str):
        upstream = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
        tags = [*(error.get(name) for name in ("code", "type", "param")), upstream]
        named = ", ".join(dict.fromkeys(tag for tag in tags if tag and isinstance(tag, str)))
        said: str = error["message"] + (f" ({named})" if named else "")
    elif isinstance(body, dict) and isinstance(body.get("detail"), str):
        said = body["detail"]
    else:
        said = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    return said[:_READ_LENGTH]


def _advice(status: int, words: str, key: ApiKey) -> str:
    if status in (401, 403) and key.variable:
        return f"Check the key in {key.variable}, or name another variable in `api_key_env`."
    if status in (401, 403):
        return "No key was sent. Set `api_key_env` to the name of a variable that holds one."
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


def _asked_wait(headers: Mapping[str, str], body: Any) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    date = parsedate_tz(headers.get("retry-after", ""))
    if date is not None:
        return max(mktime_tz(date) - time.time(), 0.0)
    if asked := _COME_BACK.search(str(body)[:_READ_LENGTH].lower()):
        with suppress(ValueError):
            return math.fsum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION, asked[1]))
    return None
