"""Scoring continuations from the log-probabilities of an echoed prompt."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from korbench_dagster.backends.openai.faults import Cause, Fault
from korbench_dagster.backends.openai.spending import reported_usage
from korbench_dagster.core.records import Request

ENDPOINT = "/completions"
ADVICE = "Likelihoods need a server with `echo` and `logprobs`, such as vLLM; else use `protocol: generate`."


class Echo(NamedTuple):
    """A prompt's own tokens, without the one generated after it."""

    tokens: list[str]
    logprobs: list[Any]


def body_of(prompt: str, model: str) -> dict[str, Any]:
    # One token is generated, since servers refuse a cap of 0 or take it to mean no cap.
    return {"model": model, "prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}


def score(
    request: Request, model: str, post: Callable[[dict[str, Any]], dict[str, Any]]
) -> tuple[float, ...]:
    """Scores every option from the last token that all of them share with the context, as local models do."""

    def echo(prompt: str) -> Echo:
        return _read(post(body_of(prompt, model)), prompt)

    context = request.text.rstrip()
    prompts = [request.text + continuation for continuation in request.continuations]
    # Longest first, so that nothing is paid for a request that turns out not to fit.
    echoes = {prompt: echo(prompt) for prompt in sorted(dict.fromkeys(prompts), key=len, reverse=True)}
    starts = {_spelt_start(whole.tokens, context, prompt) for prompt, whole in echoes.items()}
    start = starts.pop() if len(starts) == 1 else None
    if start is None:
        # A token spans the join, or holds part of a syllable and has no text. Only the server can count.
        alone = echo(context).tokens
        start = min(
            min(_shared_length(alone, whole.tokens), len(whole.tokens) - 1) for whole in echoes.values()
        )
    return tuple(_total(echoes[prompt].logprobs[start:]) for prompt in prompts)


def _read(reply: dict[str, Any], prompt: str) -> Echo:
    choice = reply["choices"][0]
    table = choice["logprobs"] if isinstance(choice.get("logprobs"), dict) else {}
    tokens, values = table.get("tokens") or [], table.get("token_logprobs") or []
    if len(tokens) == len(values) and all(isinstance(token, str) for token in tokens) and any(values):
        for count in (len(tokens) - 1, len(tokens)):
            if "".join(tokens[:count]).endswith(prompt):
                return Echo(tokens[:count], values[:count])
        # The tokens do not spell the prompt, as with byte-level pieces, so the counts must vouch for them.
        usage = reported_usage(reply)
        if usage and usage.output <= 1 and prompt.strip() in str(choice.get("text")):
            count = len(tokens) - usage.output
            is_whole = usage.input - count in (0, 1)  # some servers count a BOS that they do not list
            if count > 0 and is_whole and not _is_only_the_tail(tokens[:count], prompt):
                return Echo(tokens[:count], values[:count])
    raise Fault(
        Cause.FATAL,
        f"The log-probabilities do not cover the prompt: {sum(map(bool, values))} came back for "
        f"{len(prompt)} characters. {ADVICE}",
    )


def _is_only_the_tail(tokens: list[str], prompt: str) -> bool:
    """Whether the server cut the prompt's start away without saying so."""
    spelt = "".join(tokens)
    return all(tokens) and prompt.endswith(spelt) and spelt.strip() != prompt.strip()


def _spelt_start(tokens: list[str], context: str, prompt: str) -> int | None:
    """The continuation's first token, where the tokens' own text shows it beyond doubt."""
    rest, start = prompt[len(context) :], len(tokens)
    while rest and start > 1 and rest.endswith(tokens[start - 1]):
        start -= 1
        rest = rest.removesuffix(tokens[start])
    before = tokens[start - 1]
    return start if not rest and before and context.endswith(before) else None


def _shared_length(first: list[str], second: list[str]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _total(values: list[Any]) -> float:
    if not values or not all(isinstance(value, int | float) and math.isfinite(value) for value in values):
        raise Fault(
            Cause.FATAL,
            "An option's log-probability is missing or not a number. If the model is served in float16, "
            "it may overflow: serve it in bfloat16.",
        )
    return math.fsum(values)
