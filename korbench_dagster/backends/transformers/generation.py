"""The generation loop: sequences join a batch, grow, and leave it as soon as they are finished."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.batches import Batch
from korbench_dagster.backends.transformers.tree import Tokens

_NOT_A_NUMBER = -1


class NotANumberError(ArithmeticError):
    """The model's output overflowed."""


@dataclass(frozen=True)
class Prompt:
    tokens: Tokens
    max_tokens: int
    should_stop: Callable[[list[int]], bool] | None = None  # sees the new tokens after each one
    draw: int = 0  # tells apart the samples of one prompt


@dataclass(frozen=True)
class Decoding:
    end_tokens: frozenset[int]
    temperature: float = 0.0
    top_p: float | None = None
    top_k: int | None = None
    seed: int = 0


class Generated(NamedTuple):
    tokens: list[int]  # only new ones, without the end token
    cut_off: bool


@dataclass
class _Row:
    index: int
    prompt: Prompt
    random: np.random.Generator
    tokens: list[int] = field(default_factory=list)

    def take(self, tokens: list[int], decoding: Decoding) -> Generated | None:
        for token in tokens:
            if token == _NOT_A_NUMBER:
                raise NotANumberError
            if token in decoding.end_tokens:
                return Generated(self.tokens, False)
            self.tokens.append(token)
            if self.prompt.should_stop is not None and self.prompt.should_stop(self.tokens):
                return Generated(self.tokens, False)
        return Generated(self.tokens, True) if len(self.tokens) >= self.prompt.max_tokens else None


def generate(batch: Batch, prompts: Sequence[Prompt], decoding: Decoding) -> Iterator[tuple[int, Generated]]:
    """Yields each prompt's index and result as it finishes."""
    waiting = deque(_Row(index, prompt, _stream_of(prompt, decoding)) for index, prompt in enumerate(prompts))
    rows: list[_Row] = []
    while waiting or rows:
        logits = []
        if rows:
            logits.append(
                batch.step(torch.tensor([row.tokens[-1] for row in rows], device=batch.model.device))
            )
        if not rows or batch.admits_while_running:
            joining = [waiting.popleft() for _ in range(min(batch.capacity - len(rows), len(waiting)))]
            if joining:
                logits.append(batch.admit([row.prompt.tokens for row in joining]))
                rows += joining

        steps = min(batch.budget.steps_per_sync, *(row.prompt.max_tokens - len(row.tokens) for row in rows))
        draws = torch.tensor(np.array([row.random.random(steps) for row in rows]), dtype=torch.float32)
        draws = draws.to(logits[0].device)
        chosen = [_choose(torch.cat(logits), decoding, draws[:, 0])]
        for step in range(1, steps):
            following = batch.step(chosen[-1].clamp(min=0).to(batch.model.device))
            chosen.append(_choose(following, decoding, draws[:, step]))

        running = []
        for place, (row, tokens) in enumerate(zip(rows, torch.stack(chosen, dim=1).tolist(), strict=True)):
            result = row.take(tokens, decoding)
            if result is None:
                running.append(place)
            else:
                yield row.index, result
        if len(running) < len(rows):
            kept = _fill_gaps(running)
            batch.keep(kept)
            rows = [rows[place] for place in kept]


def _stream_of(prompt: Prompt, decoding: Decoding) -> np.random.Generator:
    """A stream of its own makes a sample independent of what else is in the batch."""
    seeds = [decoding.seed % 2**64, zlib.crc32(prompt.tokens.tobytes())]
    return np.random.default_rng([*seeds, prompt.draw] if prompt.draw else seeds)


def _fill_gaps(places: list[int]) -> list[int]:
    """Orders the running rows so that only the last ones move."""
    staying, movers = set(places), [place for place in places if place >= len(places)]
    return [place if place in staying else movers.pop() for place in range(len(places))]


def _choose(logits: Tensor, decoding: Decoding, draws: Tensor) -> Tensor:
    best, chosen = logits.max(-1)
    if decoding.temperature > 0:
        shares, order = (logits.float() / decoding.temperature).sort(-1, descending=True)
        shares = shares[:, : decoding.top_k].softmax(-1)
        if decoding.top_p is not None:
            shares = shares * (shares.cumsum(-1) - shares < decoding.top_p)
        totals = shares.cumsum(-1)
        ranks = (totals < draws[:, None] * totals[:, -1:]).sum(-1, keepdim=True)
        chosen = order.gather(-1, ranks)[:, 0]
    # Marked on the device, so that the check costs no wait of its own.
    return chosen.masked_fill(~best.isfinite(), _NOT_A_NUMBER)
