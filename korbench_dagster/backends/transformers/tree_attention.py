"""Letting each node of a prefix tree see only its ancestors: through pages, or else through masks."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers import cpu_kernels
from korbench_dagster.backends.transformers.attention import (
    KeysAndValues,
    Layer,
    Mask,
    Pass,
    masked_attention,
)
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.paged_attention import PagedPass
from korbench_dagster.backends.transformers.pages import SPARE_PAGE, Pages, Plan
from korbench_dagster.backends.transformers.tree import Block, Tokens, Tree, between

_LARGE_BLOCK = 10_000  # queries times keys; below it, one fused call beats a call per head


class PagedTreePass(Pass):
    """Each unbranched run of nodes is a row, whose pages hold its path. One call serves them all."""

    def __init__(self, path: KeysAndValues, tree: Tree, blocks: list[Block], kernel: type[PagedPass]) -> None:
        start, stop = blocks[0].start, blocks[-1].stop
        self._path, self._kernel = path, kernel
        self._ancestors, self._next_ancestors = int(tree.depth[start]), len(blocks[-1].survivors)
        self._plan, self._sources = _lay_out(tree.depth[start:stop], kernel.page_size)
        self._survivors = np.flatnonzero(tree.end[start:stop] > stop)  # the nodes that stay on the path
        self._prepared: dict[object, tuple[PagedPass, Tensor, Tensor]] = {}

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # Layers of one shape on one card take turns at one set of pages.
        if (kind := (key.device, key.shape, value.shape)) not in self._prepared:
            pages = Pages(self._kernel.page_size, int(self._plan.tables.max()))
            indices = to_device(self._sources, key.device), to_device(self._survivors, key.device)
            self._prepared[kind] = self._kernel(pages, self._plan), *indices
        paged, sources, survivors = self._prepared[kind]
        end, laid_out = self._next_ancestors, []
        for held, new in zip(self._path.reserve(layer.index, end, key, value), (key, value), strict=True):
            laid_out.append(torch.cat([held[:, : self._ancestors], new], dim=1).index_select(1, sources))
            held[:, end - len(survivors) : end] = new.index_select(1, survivors)
        return paged.attend(replace(layer, index=0), query, *laid_out)


def _lay_out(depths: Tokens, size: int) -> tuple[Plan, Tokens]:
    """A plan, and for each of its slots the key that goes there: ancestors count first, then the nodes.

    A run shares the whole pages before its fork with the run before it, and gets new ones from there on.
    """
    path, pages, last_page = np.arange(depths.max() + 1), list[int](), SPARE_PAGE
    runs, sources, slots = [], [], []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(depths) != 1) + 1), len(depths)]):
        fork, end = int(depths[start]), int(depths[stop - 1]) + 1
        path[fork:end] = np.arange(start, stop) + depths[0]
        shared = pages[: fork // size]
        sources.append(path[len(shared) * size : end].copy())
        slots.append((last_page + 1) * size + np.arange(len(sources[-1])))
        pages = [*shared, *range(last_page + 1, int(slots[-1][-1]) // size + 1)]
        last_page = pages[-1]
        runs.append((pages, fork, end))
    plan = replace(Plan.of(runs, size), slots=torch.from_numpy(np.concatenate(slots)))
    return plan, np.concatenate(sources)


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
    has_outputs = len(between(wanted, block.start, block.stop)) > 0
    moved_from = None if in_place else to_device(own, device)
    common_keys = int(np.count_nonzero(tree.end[block.keys[:ancestors]] >= block.stop))
    return _PreparedBlock(block, mask, common_keys, has_outputs, len(block.survivors) - len(own), moved_from)


class MaskedTreePass(Pass):
    """Plain torch, for any device and dtype."""

    def __init__(
        self, path: KeysAndValues, tree: Tree, blocks: list[Block], wanted: Tokens, device: torch.device
    ) -> None:
        self.path, self.blocks = path, [_prepare(tree, block, wanted, device) for block in blocks]
        by_size = sorted(self.blocks, key=lambda one: -one.mask.visible.numel())
        for one in by_size[: cpu_kernels.BLOCKS_PER_PASS]:
            one.is_large = one.mask.visible.numel() >= _LARGE_BLOCK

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
