"""The generation loop: sequences join a batch, grow, and leave it as soon as they are finished."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from korbench_dagster.backends.transformers.batches import Batch
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.sampling import NOT_A_NUMBER, Sampler
from korbench_dagster.backends.transformers.sampling import Decoding as Decoding
from korbench_dagster.backends.transformers.tree import Tokens


class NotANumberError(ArithmeticError):
    """The model's output overflowed."""


@dataclass(frozen=True)
class Prompt:
    tokens: Tokens
    max_tokens: int
    should_stop: Callable[[list[int]], bool] | None = None  # sees the new tokens after each one
    draw: int = 0  # tells apart the samples of one prompt


class Generated(NamedTuple):
    tokens: list[int]  # only new ones, without the end token
    cut_off: bool


@dataclass
class Reply:
    """A reply in the making. It keeps its tokens when it has to leave a batch, and goes on from them."""

    prompt: Prompt
    tokens: list[int] = field(default_factory=list)

    @property
    def so_far(self) -> Tokens:
        return np.concatenate([self.prompt.tokens, self.tokens]) if self.tokens else self.prompt.tokens

    @property
    def length(self) -> int:
        return len(self.prompt.tokens) + len(self.tokens)

    @property
    def room(self) -> int:
        return self.prompt.max_tokens - len(self.tokens)

    def stream(self, decoding: Decoding) -> np.random.Generator:
        """A stream of its own, with one number for each token, makes a sample independent of its batch."""
        seeds = [decoding.seed % 2**64, zlib.crc32(self.prompt.tokens.tobytes())]
        stream = np.random.default_rng([*seeds, self.prompt.draw] if self.prompt.draw else seeds)
        stream.random(len(self.tokens))
        return stream

    def take(self, tokens: list[int], decoding: Decoding) -> Generated | None:
        for token in tokens:
            if token == NOT_A_NUMBER:
                raise NotANumberError
            if token in decoding.end_tokens:
                return Generated(self.tokens, False)
            self.tokens.append(token)
            if self.prompt.should_stop is not None and self.prompt.should_stop(self.tokens):
                return Generated(self.tokens, False)
        return None if self.room > 0 else Generated(self.tokens, True)


def generate(batch: Batch, replies: Sequence[Reply], decoding: Decoding) -> Iterator[tuple[int, Generated]]:
    """Yields each reply's index and result as it finishes."""
    waiting, rows = deque(range(len(replies))), list[int]()
    sampler, streams = Sampler(decoding), dict[int, np.random.Generator]()
    device, most_steps = batch.model.device, batch.budget.steps_per_sync

    def keep(places: list[int]) -> None:
        batch.keep(places)
        sampler.keep(places)
        rows[:] = [rows[place] for place in places]

    while waiting or rows:
        while not batch.has_room(most_steps):
            # The shortest row has the least to read again when it comes back.
            yielding = min(range(len(rows)), key=lambda place: replies[rows[place]].length)
            waiting.appendleft(rows[yielding])
            keep([place for place in range(len(rows)) if place != yielding])
        logits = []
        if rows:
            logits.append(batch.step(to_device(np.array([replies[i].tokens[-1] for i in rows]), device)))
        if waiting and (count := batch.vacancies((replies[index].so_far for index in waiting), len(rows))):
            joining = [waiting.popleft() for _ in range(min(count, len(waiting)))]
            logits.append(batch.admit([replies[index].so_far for index in joining]))
            sampler.admit([(replies[i].prompt.tokens, replies[i].tokens) for i in joining], logits[-1])
            streams |= {index: replies[index].stream(decoding) for index in joining}
            rows += joining

        steps = min(most_steps, *(replies[index].room for index in rows))
        draws = torch.tensor(np.array([streams[index].random(steps) for index in rows]), dtype=torch.float32)
        draws = draws.to(logits[0].device)
        chosen = [sampler.choose(torch.cat(logits) if len(logits) > 1 else logits[0], draws[:, 0])]
        try:
            for step in range(1, steps):
                chosen.append(sampler.choose(batch.step(chosen[-1].clamp(min=0).to(device)), draws[:, step]))
        finally:  # Even if memory ran out, what has been chosen is kept.
            taken = zip(rows, torch.stack(chosen, dim=1).tolist(), strict=True)
            results = [replies[index].take(tokens, decoding) for index, tokens in taken]
            yield from ((index, result) for index, result in zip(rows, results, strict=True) if result)
        if any(results):
            keep([place for place, result in enumerate(results) if result is None])
