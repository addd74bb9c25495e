"""From a raw reply to a response. It runs on the way out of the cache, so mending it costs no call."""

import re
from collections.abc import Sequence
from dataclasses import replace

from korbench_dagster.core.records import RawReply, Request, Response, Status
from korbench_dagster.core.thinking import END_OF_TURN, THINKING_TOKEN, opens_thinking, split_thinking

# Finish reasons, as OpenAI gives them and as gateways pass on other providers'.
_ENDINGS: dict[Status, re.Pattern[str]] = {
    "refused": re.compile(
        r"filter|safety|prohibited|recitation|blocklist|spii|sensitive|refusal|guardrail|toxic|moderation"
    ),
    "cut_off": re.compile(
        r"length|max_?(output_?|completion_|new_)?tokens|context_window|(token|error)_limit"
    ),
    "failed": re.compile(
        r"^((network_|server_|internal_)?error|abort(ed)?|cancell?ed|failed|time_?out|\w*overloaded"
        r"|insufficient_system_resource)$"
    ),
}


def status_of_ending(*reasons: object) -> Status:
    """What a reply's finish reasons say. An unknown one is a reply that ended by itself."""
    words = [reason.strip().lower() for reason in reasons if isinstance(reason, str)]
    return next((status for status, said in _ENDINGS.items() if any(map(said.search, words))), "ok")


def with_thinking_inline(request: Request, response: Response, stops: Sequence[str]) -> Response:
    """The text stays as it came, up to the first stop string in its answer."""
    if response.status not in ("ok", "cut_off"):
        return response
    # Format 1 kept no raw reply. Its text can still be cut at a stop string.
    raw = response.raw or RawReply(text=response.text, reached_cap=response.status == "cut_off")
    text = raw.text or ""
    split = split_thinking(text)
    is_answer_first = split.thinking is not None and text.startswith(split.answer)
    start = 0 if is_answer_first and not text.endswith(split.answer) else max(text.rfind(split.answer), 0)
    stop = first_stop(split.answer, stops, request.plain_stop if raw.is_plain else ())
    kept = raw.text if stop is None else text[: start + stop[0]]
    return replace(response, status=_status(raw, split.unfinished, stop is not None), text=kept)


def with_thinking_apart(request: Request, response: Response, stops: Sequence[str]) -> Response:
    """For a reply whose whole context is known, so that a template's own opening tag can be seen."""
    raw = response.raw
    if raw is None:
        return with_thinking_inline(request, response, stops)
    if ends := [(raw.text or "").index(token) for token in END_OF_TURN if token in (raw.text or "")]:
        # An earlier engine did not know these ends, and let the model run on.
        raw = replace(raw, text=(raw.text or "")[: min(ends)], reached_cap=False)
    thinking, answer, unfinished = split_raw(raw, response.prompt or "")
    stop = first_stop(answer, stops, request.plain_stop if raw.is_plain else ())
    text = answer if stop is None else answer[: stop[0]]
    return replace(response, status=_status(raw, unfinished, stop is not None), text=text, reasoning=thinking)


def split_raw(raw: RawReply, context: str) -> tuple[str | None, str, bool]:
    """The thinking, the answer and whether the thinking is unfinished, without the special tokens."""
    thinking, answer, unfinished = split_thinking(raw.text or "", already_open=opens_thinking(context))
    for token in raw.special_tokens:
        if not THINKING_TOKEN.search(token):
            thinking, answer = thinking and thinking.replace(token, ""), answer.replace(token, "")
    return thinking, answer, unfinished


def first_stop(answer: str, stops: Sequence[str], plain_stops: Sequence[str]) -> tuple[int, str] | None:
    """Where the answer ends, and at which string."""
    # A base model often opens with a blank line, which is not yet the end of its answer.
    indent = len(answer) - len(answer.lstrip())
    found = [(answer.find(stop), stop) for stop in stops]
    found += [(answer.find(stop, indent), stop) for stop in plain_stops]
    return min((stop for stop in found if stop[0] >= 0), default=None)


def _status(raw: RawReply, is_still_thinking: bool, has_stopped: bool) -> Status:
    return "cut_off" if not has_stopped and (raw.reached_cap or is_still_thinking) else "ok"
