"""Running a prefix tree through a model, each node once.

The walk is depth first, so the only keys worth holding are those on the path to the next node. Memory is
therefore bounded by the longest sequence, however many there are.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from korbench_dagster.backends.transformers.attention import (
    KeysAndValues,
    UnsupportedModelError,
    why_unsupported,
)
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.paged_attention import PagedPass
from korbench_dagster.backends.transformers.tree import NO_TOKENS, Block, Tokens, Tree, between, build_tree
from korbench_dagster.backends.transformers.tree_attention import MaskedTreePass, PagedTreePass


class Walker:
    """With `attention`, the tree is laid out in pages for that kernel. Without, each block gets a mask."""

    def __init__(self, model: Any, budget: Budget, attention: type[PagedPass] | None) -> None:
        if reason := why_unsupported(model) or (attention and attention.why_unusable(model)):
            raise UnsupportedModelError(reason)
        self.model = model
        self.budget = budget
        self.path = KeysAndValues()
        self._attention = attention
        self._run_pass = (attention or PagedPass).runner(model)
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
            nodes = between(wanted, start, stop)
            # A model's head cannot take zero rows.
            keep = nodes - start if len(nodes) else np.zeros(1, dtype=np.int64)
            current = (
                PagedTreePass(self.path, tree, blocks, self._attention)
                if self._attention
                else MaskedTreePass(self.path, tree, blocks, wanted, device)
            )
            tokens, positions = (to_device(a[start:stop], device) for a in (tree.tokens, tree.depth))
            logits = self._run_pass(current, tokens, positions, keep.tolist())
            if len(nodes):
                yield nodes, logits
        self._held = tree.last_path

    def _passes(self, blocks: Iterator[Block], wanted: Tokens) -> Iterator[list[Block]]:
        packed: list[Block] = []
        for block in blocks:
            start = packed[0].start if packed else block.start
            outputs = len(between(wanted, start, block.stop))
            if packed and (block.stop - start > self.budget.tokens or outputs > self.budget.outputs):
                yield packed
                packed = []
            packed.append(block)
        yield packed
