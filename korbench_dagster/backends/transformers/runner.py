"""A loaded model that answers requests."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from korbench_dagster.backends.local.checkpoints import Parts
from korbench_dagster.backends.replies import with_thinking_apart
from korbench_dagster.backends.transformers import loading
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, NotANumberError, Prompt
from korbench_dagster.backends.transformers.memory import free_memory
from korbench_dagster.backends.transformers.prompts import Fitted, Prompter
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request, Response

# Requests tokenized at a time, which bounds memory. They are sorted first, so shared prefixes stay together.
_SCORING_SLAB = 512
_GENERATING_SLAB = 4096


class Runner:
    def __init__(
        self,
        parts: Parts,
        settings: TransformersSettings,
        log: Callable[[str], None],
        lent: tuple[Any, Any] | None = None,
    ) -> None:
        """`lent` is a model and its tokenizer that are loaded already."""
        self.parts = parts
        self._settings = settings
        placement, self._lease = ({}, None) if lent else loading.choose_devices(settings, log)
        try:
            model, tokenizer = lent or loading.load(parts, settings, placement)
            window = loading.window_of(model, settings)
            is_causal, ends = not model.config.is_encoder_decoder, loading.end_tokens_of(model, tokenizer)
            self.prompter = Prompter(tokenizer, settings, window, is_causal, ends)
        except BaseException:
            self._release()
            raise
        self.engine = Engine(
            model,
            batch_tokens=settings.batch_tokens,
            batch_size=settings.batch_size,
            held_tokens=settings.cache_tokens,
            plain=settings.engine == "plain",
            is_lent=lent is not None,
        )
        self._decoding = Decoding(
            self.prompter.end_tokens,
            settings.temperature or 0.0,
            settings.top_p,
            settings.top_k,
            settings.seed or 0,
            settings.min_p,
            settings.repetition_penalty,
            settings.presence_penalty,
        )
        quantization = loading.describe_quantization(model)
        verb = "Using" if lent else "Loaded"
        log(f"{verb} {settings.model} on {model.device} in {parts.dtype}{quantization}.")

    def answer(
        self, requests: Sequence[Request], log: Callable[[str], None]
    ) -> Iterator[tuple[int, Response]]:
        self.engine.log = log
        order = sorted(range(len(requests)), key=lambda index: requests[index].text)
        try:
            for kind, run, size in (
                ("likelihood", self._score, _SCORING_SLAB),
                ("generate", self._generate, _GENERATING_SLAB),
            ):
                indices = [index for index in order if requests[index].kind == kind]
                for start in range(0, len(indices), size):
                    slab = indices[start : start + size]
                    for place, response in run([requests[index] for index in slab]):
                        yield slab[place], response
        except NotANumberError:
            fix = (
                "Set `dtype: bfloat16` or `float32`" if self.parts.dtype == "float16" else "Check its weights"
            )
            raise KorbenchError(
                f"{self._settings.model} gave NaN or infinite scores in {self.parts.dtype}. {fix}."
            ) from None

    def close(self) -> None:
        del self.engine
        self._release()

    def _release(self) -> None:
        free_memory()
        if self._lease is not None:
            self._lease.release()

    def _score(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response]]:
        encoded = self.prompter.for_scoring(requests)
        yield from ((i, self._too_long(fitted)) for i, (fitted, spans) in enumerate(encoded) if spans is None)
        owners = [(i, option) for i, (_, spans) in enumerate(encoded) for option in range(len(spans or ()))]
        found: dict[int, dict[int, float]] = defaultdict(dict)
        for place, logprob, path in self.engine.score([span for _, spans in encoded for span in spans or ()]):
            if not math.isfinite(logprob):
                raise NotANumberError
            index, option = owners[place]
            found[index][option] = logprob
            fitted, spans = encoded[index]
            if spans and len(found[index]) == len(spans):
                response = Response(
                    logprobs=tuple(value for _, value in sorted(found.pop(index).items())),
                    prompt=fitted.text,
                    shots_dropped=fitted.shots_dropped,
                    input_tokens=spans[0].start + sum(len(span.tokens) - span.start for span in spans),
                    engine=path,
                )
                yield index, response

    def _generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Response]]:
        by_temperature: dict[float, list[tuple[int, Fitted, Prompt]]] = defaultdict(list)
        for index, (fitted, tokens) in enumerate(self.prompter.for_generating(requests)):
            if tokens is None:
                yield index, self._too_long(fitted)
                continue
            request = requests[index]
            stop_check = self.prompter.stop_check(request, fitted.text)
            prompt = Prompt(tokens, self.prompter.token_cap(request, tokens), stop_check, request.draw)
            by_temperature[self._settings.temperature_for(request) or 0.0].append((index, fitted, prompt))
        for temperature, owners in by_temperature.items():
            decoding = replace(self._decoding, temperature=temperature)
            for place, generated, path in self.engine.generate([owner[2] for owner in owners], decoding):
                index, fitted, prompt = owners[place]
                raw = self.prompter.raw_reply(
                    requests[index], generated.tokens, reached_cap=generated.cut_off
                )
                stop = self.prompter.stop_in(requests[index], fitted.text, raw)
                response = Response(
                    raw=raw,
                    ended_by=(stop,) if stop and stop in self._settings.stop else (),
                    prompt=fitted.text,
                    shots_dropped=fitted.shots_dropped,
                    input_tokens=len(prompt.tokens),
                    output_tokens=len(generated.tokens),
                    engine=path,
                )
                yield index, with_thinking_apart(requests[index], response, self._settings.stop)

    def _too_long(self, fitted: Fitted) -> Response:
        detail = f"The prompt does not fit the model's window of {self.prompter.window} tokens."
        return Response(
            status="too_long", prompt=fitted.text, shots_dropped=fitted.shots_dropped, detail=detail
        )
