"""Turning requests into tokens, and tokens back into replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from jinja2 import TemplateError

from korbench_dagster.backends.local.templates import Chat, plain_context, with_fixed_date
from korbench_dagster.backends.replies import first_stop, split_raw
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.backends.transformers.tree import Span, Tokens, shared_length
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import RawReply, Request
from korbench_dagster.core.thinking import END_OF_MESSAGE, END_OF_TURN

_TAIL_CHARACTERS = 200
_SETTLED_TOKENS = 12
Encoded = TypeVar("Encoded")


@dataclass(frozen=True)
class Fitted:
    """A request's context after it has been fitted to the model's window."""

    text: str
    shots_dropped: int


class Prompter:
    def __init__(
        self,
        tokenizer: Any,
        settings: TransformersSettings,
        window: int | None,
        is_causal: bool,
        end_tokens: frozenset[int] = frozenset(),
    ) -> None:
        self._tokenizer = tokenizer
        self._settings = settings
        self._chat = Chat(settings, self._apply_template)
        self.window = window or 10**9
        self._is_causal = is_causal
        if settings.chat_template and not tokenizer.chat_template:
            raise KorbenchError(f"{settings.model} has no chat template. Remove `chat_template: true`.")
        bare = tokenizer.encode("a", add_special_tokens=False)
        framed = tokenizer.encode("a")
        start = next((i for i in range(len(framed)) if framed[i : i + len(bare)] == bare), 0)
        # An end token belongs after an encoder's input, but never inside a causal prompt.
        self._opening, self._closing = framed[:start], [] if is_causal else framed[start + len(bare) :]
        self._special = {i: t.content for i, t in tokenizer.added_tokens_decoder.items() if t.special}
        added = tokenizer.get_added_vocab()
        self.end_tokens = end_tokens | {added[token] for token in END_OF_TURN if token in added}
        # Where thinking is a message of its own, the token that ends a message ends only the answer.
        self._answer_ends: frozenset[int] = frozenset()
        if "assistant/think" in str(tokenizer.chat_template):
            self._answer_ends = self.end_tokens & {added.get(END_OF_MESSAGE)}
            self.end_tokens -= self._answer_ends

    @cached_property
    def _template(self) -> str:
        return with_fixed_date(self._tokenizer.get_chat_template())

    def uses_template(self, request: Request) -> bool:
        if self._settings.chat_template is not None:
            return self._settings.chat_template
        return request.kind == "generate" and bool(self._tokenizer.chat_template)

    def for_scoring(self, requests: Sequence[Request]) -> list[tuple[Fitted, list[Span] | None]]:
        def fits(_: Request, spans: list[Span]) -> bool:
            return all(
                len(s.tokens) - 1 <= self.window if self._is_causal else s.start <= self.window for s in spans
            )

        return self._fit(requests, self._spans, fits)

    def for_generating(self, requests: Sequence[Request]) -> list[tuple[Fitted, Tokens | None]]:
        def fits(request: Request, tokens: Tokens) -> bool:
            room = min(self._settings.token_cap(request), self.window // 2) if request.shots else 1
            return len(tokens) + (room if self._is_causal else 0) <= self.window

        return self._fit(requests, lambda _, texts: self._contexts(texts), fits)

    def token_cap(self, request: Request, prompt: Tokens) -> int:
        return min(self._settings.token_cap(request), self.window - (len(prompt) if self._is_causal else 0))

    def raw_reply(self, request: Request, tokens: list[int], *, reached_cap: bool = False) -> RawReply:
        return RawReply(
            text=str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)),
            reached_cap=reached_cap,
            is_plain=not self.uses_template(request),
            special_tokens=tuple(
                sorted(self._special[token] for token in self._special.keys() & set(tokens))
            ),
        )

    def stop_in(self, request: Request, context: str, raw: RawReply) -> str | None:
        """The stop string that ends the answer."""
        plain_stops = request.plain_stop if raw.is_plain else ()
        found = first_stop(split_raw(raw, context)[1], self._settings.stop, plain_stops)
        return found[1] if found else None

    def stop_check(self, request: Request, context: str) -> Callable[[list[int]], bool] | None:
        stops = self._settings.stop + (() if self.uses_template(request) else request.plain_stop)
        if not stops and not self._answer_ends:
            return None
        reach = max((len(stop.encode()) for stop in stops), default=0) + 2

        def should_stop(tokens: list[int]) -> bool:
            if tokens[-1] in self._answer_ends:
                return not split_raw(self.raw_reply(request, tokens), context)[2]
            spoken = [token for token in tokens[-reach:] if token not in self._special]
            tail = self._tokenizer.decode(spoken, clean_up_tokenization_spaces=False)
            is_near = any(stop in tail for stop in stops) or tokens[-1] in self._special
            return is_near and self.stop_in(request, context, self.raw_reply(request, tokens)) is not None

        return should_stop

    def _fit(
        self,
        requests: Sequence[Request],
        encode: Callable[[Sequence[Request], list[str]], list[Encoded]],
        fits: Callable[[Request, Encoded], bool],
    ) -> list[tuple[Fitted, Encoded | None]]:
        """Drops whole shots, last first, until each request fits. One that never does gets no tokens."""
        results: dict[int, tuple[Fitted, Encoded | None]] = {}
        pending, dropped = dict(enumerate(requests)), 0
        while pending:
            texts = [self._render(request) for request in pending.values()]
            encoded = encode(list(pending.values()), texts)
            shortened = {}
            for (index, request), text, tokens in zip(pending.items(), texts, encoded, strict=True):
                is_fitting = fits(request, tokens)
                results[index] = Fitted(text, dropped), tokens if is_fitting else None
                if not is_fitting and request.shots:
                    shortened[index] = replace(request, shots=request.shots[:-1])
            pending, dropped = shortened, dropped + 1
        return [results[index] for index in range(len(requests))]

    def _render(self, request: Request) -> str:
        return (
            self._chat.context(request)
            if self.uses_template(request)
            else plain_context(request, self._settings)
        )

    def _apply_template(self, messages: list[dict[str, str]], variables: Mapping[str, Any]) -> str:
        options = {"chat_template": self._template, **variables}
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **options
            )
        except TemplateError as error:
            raise KorbenchError(
                f"The chat template of {self._settings.model} refused the prompt: {error}. "
                "Remove `system_prompt`, or set `chat_template: false`."
            ) from error
        return text

    def _encode(self, texts: list[str]) -> list[Tokens]:
        encoded = self._tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
        return [np.array(ids, dtype=np.int64) for ids in encoded["input_ids"]]

    def _contexts(self, texts: list[str]) -> list[Tokens]:
        framed = []
        for tokens in self._encode(texts):
            opening = [] if tokens[: len(self._opening)].tolist() == self._opening else self._opening
            framed.append(np.array([*opening, *tokens.tolist(), *self._closing], dtype=np.int64))
        return framed

    def _spans(self, requests: Sequence[Request], texts: list[str]) -> list[list[Span]]:
        contexts = [text.rstrip() for text in texts]
        endings = [
            [
                text[len(context) :] + (c.removeprefix(" ") if self.uses_template(r) else c)
                for c in r.continuations
            ]
            for r, text, context in zip(requests, texts, contexts, strict=True)
        ]
        encoded = self._contexts(contexts)
        if not self._is_causal:
            # A blank option has no tokens, and would win with a probability of 1.
            end = np.array([self._tokenizer.eos_token_id or 0])
            return [
                [
                    Span(np.concatenate([context, target if len(target) else end]), len(context))
                    for target in self._encode(options)
                ]
                for context, options in zip(encoded, endings, strict=True)
            ]
        # Tokenizing a long context again for every option would cost more than the forward pass on a GPU.
        tails = [context[-_TAIL_CHARACTERS:] for context in contexts]
        pieces = iter(
            self._encode(
                [tail + e for tail, options in zip(tails, endings, strict=True) for e in ("", *options)]
            )
        )
        spans = []
        for text, context, options in zip(contexts, encoded, endings, strict=True):
            tail = next(pieces)
            wholes = _splice(context, tail, [next(pieces) for _ in options])
            spans.append(self._cut(context, wholes or self._contexts([text + option for option in options])))
        return spans

    def _cut(self, context: Tokens, wholes: list[Tokens]) -> list[Span]:
        """Scores every option from the last token that all of them share with the context."""
        start = min(min(shared_length(context, whole), len(whole) - 1) for whole in wholes)
        if start > 0:
            return [Span(whole, start) for whole in wholes]
        first = self._tokenizer.bos_token_id
        first = self._tokenizer.eos_token_id if first is None else first
        return [Span(np.concatenate([[first], whole]), 1) for whole in wholes]


def _splice(context: Tokens, tail: Tokens, continued: list[Tokens]) -> list[Tokens] | None:
    """Context and option as if tokenized whole. None if the tail alone splits differently near the join."""
    undone = len(tail) - min(shared_length(tail, tokens) for tokens in continued)
    compared = undone + _SETTLED_TOKENS
    if compared >= len(tail) or not np.array_equal(context[-compared:], tail[-compared:]):
        return None
    return [
        np.concatenate([context[: len(context) - undone], tokens[len(tail) - undone :]])
        for tokens in continued
    ]
