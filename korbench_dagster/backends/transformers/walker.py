"""Running a prefix tree through a model, each node once.

The walk is depth first, so the only keys worth holding are those on the path to the next node. Memory is
therefore bounded by the longest sequence, however many there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers import compiled, cpu_kernels
from korbench_dagster.backends.transformers.attention import (
    KeysAndValues,
    Layer,
    Mask,
    Pass,
    UnsupportedModelError,
    masked_attention,
    run_pass,
    why_unsupported,
)
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.tree import NO_TOKENS, Block, Tokens, Tree, build_tree

_LARGE_BLOCK = 10_000  # queries times keys; below it, one fused call beats a call per head


def to_device(array: Tokens, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


class Walker:
    def __init__(self, model: Any, budget: Budget) -> None:
        if reason := why_unsupported(model):
            raise UnsupportedModelError(reason)
        self.model = model
        self.budget = budget
        self.path = KeysAndValues()
        self._held = NO_TOKENS

    def forget(self) -> None:
        self.path, self._held = KeysAndValues(), NO_TOKENS

    def plant(self, sequences: Sequence[Tokens], first_outputs: Sequence[int]) -> Tree:
        """A tree that starts from the path which the last one left behind."""
        return build_tree(sequences, first_outputs, self._held)

    def walk(self, tree: Tree, stops: Sequence[int]) -> Iterator[tuple[Tokens, Tensor]]:
        """Yields, for each forward pass, the output nodes in it and their logits."""
        self._held = NO_TOKENS  # A walk that is cut short leaves nothing usable.
        wanted = np.unique(np.concatenate(tree.outputs))
        device = self.model.device
        for blocks in self._passes(tree.blocks(stops), wanted):
            start, stop = blocks[0].start, blocks[-1].stop
            nodes = _between(wanted, start, stop)
            # A model's head cannot take zero rows.
            keep = nodes - start if len(nodes) else np.zeros(1, dtype=np.int64)
            prepared = [_prepare(tree, block, wanted, device) for block in blocks]
            by_size = sorted(prepared, key=lambda one: -one.mask.visible.numel())
            for one in by_size[: cpu_kernels.BLOCKS_PER_PASS]:
                one.is_large = one.mask.visible.numel() >= _LARGE_BLOCK
            current = _TreePass(self.path, prepared)
            tokens, positions = (to_device(a[start:stop], device) for a in (tree.tokens, tree.depth))
            logits = run_pass(self.model, current, tokens, positions, keep.tolist())
            if len(nodes):
                yield nodes, logits
        self._held = tree.last_path

    def _passes(self, blocks: Iterator[Block], wanted: Tokens) -> Iterator[list[Block]]:
        packed: list[Block] = []
        for block in blocks:
            start = packed[0].start if packed else block.start
            outputs = len(_between(wanted, start, block.stop))
            if packed and (block.stop - start > self.budget.tokens or outputs > self.budget.outputs):
                yield packed
                packed = []
            packed.append(block)
        yield packed


def _between(nodes: Tokens, start: int, stop: int) -> Tokens:
    return nodes[np.searchsorted(nodes, start) : np.searchsorted(nodes, stop)]


@dataclass
class _PreparedBlock:
    block: Block
    mask: Mask
    common_keys: int  # how many of the first keys are ancestors of every node in the block
    has_outputs: bool
    moved_to: int  # where the block's surviving nodes go on the path
    moved_from: Tensor | None  # their positions in the block; None if they are in place already
    is_large: bool = False


def _prepare(tree: Tree, block: Block, wanted: Tokens, device: torch.device) -> _PreparedBlock:
    size = block.stop - block.start
    keys, ends, depths = to_device(
        np.stack([block.keys, tree.end[block.keys], tree.depth[block.keys]]), device
    )
    queries = keys[-size:, None]
    mask = Mask((keys <= queries) & (queries < ends), depths[-size:], depths)
    ancestors = len(block.keys) - size
    own = block.survivors[block.survivors >= ancestors] - ancestors
    in_place = not len(own) or block.survivors[-1] == len(block.survivors) - 1
    has_outputs = len(_between(wanted, block.start, block.stop)) > 0
    moved_from = None if in_place else to_device(own, device)
    common_keys = int(np.count_nonzero(tree.end[block.keys[:ancestors]] >= block.stop))
    return _PreparedBlock(block, mask, common_keys, has_outputs, len(block.survivors) - len(own), moved_from)


@dataclass
class _TreePass(Pass):
    path: KeysAndValues
    blocks: list[_PreparedBlock]

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        result = (query.new_zeros if layer.is_last else query.new_empty)(
            query.shape[1], len(query), value.shape[-1]
        )
        longest = max(len(prepared.block.keys) for prepared in self.blocks)
        keys, values = self.path.reserve(layer.index, longest, key, value)
        offset = self.blocks[0].block.start
        for prepared in self.blocks:
            block = prepared.block
            own, length = slice(block.start - offset, block.stop - offset), len(block.keys)
            first = length - (block.stop - block.start)
            keys[:, first:length], values[:, first:length] = key[:, own], value[:, own]
            if prepared.has_outputs or not layer.is_last:
                _attend_block(
                    layer, prepared, query[:, own], keys[:, :length], values[:, :length], result[own]
                )
            if prepared.moved_from is not None:
                moved = prepared.moved_from.to(key.device)
                target = slice(prepared.moved_to, prepared.moved_to + len(moved))
                keys[:, target], values[:, target] = key[:, own][:, moved], value[:, own][:, moved]
        return result


def _attend_block(
    layer: Layer, prepared: _PreparedBlock, query: Tensor, keys: Tensor, values: Tensor, into: Tensor
) -> None:
    """`query` is (heads, tokens, size), and `into` is (tokens, heads, size)."""
    mask = prepared.mask.for_layer(layer, query)
    first_masked = 0 if layer.window else prepared.common_keys
    if compiled.suits(query):
        into.copy_(compiled.Attention.masked(layer, query, keys, values, mask, first_masked))
        return
    query, into = query.unflatten(0, (len(keys), -1)), into.unflatten(1, (len(keys), -1)).permute(1, 2, 0, 3)
    if prepared.is_large and layer.softcap is None and cpu_kernels.suits(query):
        mask = mask[:, first_masked:]
        scale = layer.scale or query.shape[-1] ** -0.5
        for head in range(len(keys)):
            into[head] = cpu_kernels.attend(query[head], keys[head], values[head], mask, scale)
    else:
        # Query heads that share a key head form one batch entry, so keys are broadcast and never copied.
        keys, values = (x[:, None].expand(-1, query.shape[1], -1, -1) for x in (keys, values))
        into.copy_(masked_attention(layer, query, keys, values, mask))
