"""Ways to hold sequences while they are generated, from the fastest to the plain one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.attention import (
    KeysAndValues,
    Layer,
    Mask,
    Pass,
    attention_shares,
    masked_attention,
    run_pass,
)
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.scorers import accepted, cache_argument, decoder_start
from korbench_dagster.backends.transformers.tree import Tokens, block_stops
from korbench_dagster.backends.transformers.walker import Walker, to_device


class Batch(ABC):
    """Rows of running sequences. `admit` and `step` return the logits of each row's next token."""

    name: ClassVar[str]
    admits_while_running: ClassVar[bool] = False
    is_single: ClassVar[bool] = False

    def __init__(self, model: Any, budget: Budget, rows: int, shared: int = 0) -> None:
        """Every prompt will open with the same `shared` tokens, and have more after them."""
        self.model = model
        self.shared = shared
        self.budget = budget
        self.capacity = 1 if self.is_single else rows

    @abstractmethod
    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        """Adds rows at the end."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Appends one token to every row."""

    @abstractmethod
    def keep(self, rows: Sequence[int]) -> None:
        """Drops the other rows. A row either stays where it is, or moves into the place of a dropped one."""


class TreeBatch(Batch):
    """Continuous batching. Prompts are read as a prefix tree, so shots and system prompts run once."""

    name = "prefix_tree"
    admits_while_running = True

    def __init__(self, model: Any, budget: Budget, rows: int, shared: int = 0) -> None:
        super().__init__(model, budget, rows, shared)
        self._walker = Walker(model, budget)
        self._store = KeysAndValues(
            rows
        )  # what follows the shared tokens, whose keys stay on the walker's path
        self._lengths: list[int] = []

    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        tree = self._walker.plant(prompts, [len(prompt) - 1 for prompt in prompts])
        last_nodes = np.concatenate(tree.outputs)
        rows_ending_at = defaultdict(list)
        for row, node in enumerate(last_nodes.tolist(), start=len(self._lengths)):
            rows_ending_at[node].append(row)
        longest = max(map(len, prompts)) - self.shared

        def copy_to_rows(layer: Layer, node: int, key: Tensor, value: Tensor) -> None:
            key, value = key[:, self.shared :], value[:, self.shared :]
            for row in rows_ending_at.get(node, ()):
                keys, values = self._store.reserve(layer.index, longest, key, value)
                keys[row, :, : key.shape[1]], values[row, :, : key.shape[1]] = key, value

        stops = block_stops(tree, self.budget.block, [*tree.branches.tolist(), *(last_nodes + 1).tolist()])
        nodes, logits = zip(*self._walker.walk(tree, stops, copy_to_rows), strict=True)
        self._lengths += map(len, prompts)
        return torch.cat(logits)[
            to_device(np.searchsorted(np.concatenate(nodes), last_nodes), logits[0].device)
        ]

    def step(self, tokens: Tensor) -> Tensor:
        positions = to_device(np.array(self._lengths), self.model.device)
        self._lengths = [length + 1 for length in self._lengths]
        key_positions = torch.arange(max(self._lengths), device=positions.device)
        mask = Mask(key_positions <= positions[:, None], positions, key_positions)
        rows = torch.arange(len(positions), device=positions.device)
        current = _StepPass(self._store, rows, positions - self.shared, mask, self._walker.path, self.shared)
        return run_pass(self.model, current, tokens, positions, 0)

    def keep(self, rows: Sequence[int]) -> None:
        for new, old in enumerate(rows):
            if new != old:
                length = self._lengths[old] - self.shared
                for held in (tensor for pair in self._store.layers.values() for tensor in pair):
                    held[new, :, :length] = held[old, :, :length]
        self._lengths = [self._lengths[row] for row in rows]


@dataclass
class _StepPass(Pass):
    store: KeysAndValues
    rows: Tensor
    places: Tensor  # where in the store each row's new token goes
    mask: Mask
    path: KeysAndValues
    shared: int

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        count, length = len(self.rows), len(self.mask.key_positions) - self.shared
        keys, values = self.store.reserve(layer.index, length, key, value)
        rows, places = self.rows.to(key.device), self.places.to(key.device)
        keys[rows, :, places], values[rows, :, places] = key.transpose(0, 1), value.transpose(0, 1)
        # The query heads that share a key head act as that head's queries.
        grouped = query.transpose(0, 1).unflatten(1, (key.shape[0], -1))
        mask = self.mask.for_layer(layer, query)[:, None, None]
        keys, values = keys[:count, :, :length], values[:count, :, :length]
        if not self.shared:
            return masked_attention(layer, grouped, keys, values, mask).flatten(1, 2)
        # One product for all rows reads the shared keys from memory once, which is most of a step's time.
        shared_keys, shared_values = (held[:, : self.shared] for held in self.path.layers[layer.index])
        scores = torch.cat([torch.einsum("rhqd,hkd->rhqk", grouped, shared_keys), grouped @ keys.mT], dim=-1)
        shares = attention_shares(layer, scores, mask, query.shape[-1])
        seen = torch.einsum("rhqk,hkd->rhqd", shares[..., : self.shared], shared_values)
        return (seen + shares[..., self.shared :] @ values).flatten(1, 2)


class PaddedBatch(Batch):
    """The model's own cache and padding mask. New prompts wait until the batch is empty."""

    name = "padded_batch"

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
    is_single = True


class PlainBatch(Batch):
    """No cache and no padding: the reference."""

    name = "plain"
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
