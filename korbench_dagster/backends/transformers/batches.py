"""Holding sequences while they are generated, and the ways that rely on the model's own cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.scorers import accepted, cache_argument, decoder_start
from korbench_dagster.backends.transformers.tree import Tokens


class Extent(NamedTuple):
    """How long a row is when it joins, and how much it may grow."""

    length: int
    growth: int


class Batch(ABC):
    """Rows of running sequences. `admit` and `step` return the logits of each row's next token."""

    name: ClassVar[str]  # in the tables
    title: ClassVar[str]  # in messages
    is_single: ClassVar[bool] = False

    def __init__(self, model: Any, budget: Budget, extents: Sequence[Extent]) -> None:
        self.model = model
        self.budget = budget
        # Few replies reach a generous cap. If too many do, running out of memory shrinks the batch.
        longest = max(length + min(growth, 2048) for length, growth in extents)
        self.capacity = 1 if self.is_single else max(min(budget.rows, budget.held_tokens // longest), 1)

    def vacancies(self, waiting: Iterable[Tokens], running: int) -> int:
        """How many of the waiting prompts may join now. An empty batch takes at least one."""
        return 0 if running else self.capacity

    def has_room(self, steps: int) -> bool:
        """False if a row must leave before the others can take so many steps."""
        return True

    @abstractmethod
    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        """Adds rows at the end."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Appends one token to every row."""

    @abstractmethod
    def keep(self, rows: Sequence[int]) -> None:
        """Drops the other rows, and puts these in this order."""


class PaddedBatch(Batch):
    """The model's own cache and padding mask. New prompts wait until the batch is empty."""

    name = "padded_batch"
    title = "padded batches"

    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        is_causal = not self.model.config.is_encoder_decoder
        padded = np.zeros((2, len(prompts), max(map(len, prompts))), dtype=np.int64)
        for row, prompt in enumerate(prompts):
            place = slice(-len(prompt), None) if is_causal else slice(len(prompt))
            padded[0, row, place], padded[1, row, place] = prompt, 1
        tokens, self._mask = to_device(padded, self.model.device)
        self._cache: Any = None
        self._cache_argument = cache_argument(self.model)
        self._encoded: Tensor | None = None
        if not is_causal:
            self._encoded = self.model.get_encoder()(input_ids=tokens, attention_mask=self._mask)[0]
            tokens = torch.full_like(tokens[:, :1], decoder_start(self.model))
        return self._run(tokens)

    def step(self, tokens: Tensor) -> Tensor:
        if self._encoded is None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._run(tokens[:, None])

    def keep(self, rows: Sequence[int]) -> None:
        if rows:
            kept = to_device(np.array(rows), self._mask.device)
            self._cache.reorder_cache(kept)
            self._mask = self._mask[kept]
            self._encoded = None if self._encoded is None else self._encoded[kept]

    def _run(self, tokens: Tensor) -> Tensor:
        inputs: dict[str, Any] = {self._cache_argument: self._cache}
        if self._encoded is None:
            positions = (self._mask.cumsum(-1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
            inputs |= {"input_ids": tokens, **accepted(self.model, position_ids=positions, logits_to_keep=1)}
        else:
            inputs |= {"decoder_input_ids": tokens, "encoder_outputs": (self._encoded,)}
        output = self.model(**inputs, attention_mask=None if self.is_single else self._mask, use_cache=True)
        self._cache = getattr(output, self._cache_argument)
        logits: Tensor = output.logits[:, -1]
        return logits


class SingleBatch(PaddedBatch):
    """For models that padding disturbs."""

    name = "single"
    title = "one prompt at a time"
    is_single = True


class PlainBatch(Batch):
    """No cache and no padding: the reference."""

    name = "plain"
    title = "one prompt at a time with no cache"
    is_single = True

    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        prompt = to_device(prompts[0], self.model.device)[None]
        self._inputs, self._growing = {"input_ids": prompt}, "input_ids"
        if self.model.config.is_encoder_decoder:
            self._growing = "decoder_input_ids"
            self._inputs[self._growing] = torch.full_like(prompt[:, :1], decoder_start(self.model))
        return self._run()

    def step(self, tokens: Tensor) -> Tensor:
        self._inputs[self._growing] = torch.cat([self._inputs[self._growing], tokens[:, None]], dim=1)
        return self._run()

    def keep(self, rows: Sequence[int]) -> None:
        """Its one row is replaced by the next `admit`."""

    def _run(self) -> Tensor:
        logits: Tensor = self.model(
            **self._inputs, **accepted(self.model, use_cache=False, logits_to_keep=1)
        ).logits
        return logits[:, -1]
