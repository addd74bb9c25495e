"""A prefix tree of token sequences, laid out depth first so that it can be run in consecutive slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
NO_TOKENS: Tokens = np.empty(0, dtype=np.int64)


class Span(NamedTuple):
    """Tokens whose tail, from `start` on, is to be scored."""

    tokens: Tokens
    start: int


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if len(differences) else length


def between(nodes: Tokens, start: int, stop: int) -> Tokens:
    return nodes[np.searchsorted(nodes, start) : np.searchsorted(nodes, stop)]


class Block(NamedTuple):
    """Consecutive nodes that attend together."""

    start: int
    stop: int
    keys: Tokens  # the ancestors of the first node, then the block's own nodes
    survivors: Tokens  # positions in `keys` of the next block's ancestors


@dataclass(frozen=True)
class Tree:
    tokens: Tokens
    depth: Tokens  # also each node's position in its sequences
    end: Tokens  # node j descends from node i exactly when i <= j < end[i]
    inherited: int  # the first nodes were run for an earlier tree, and their keys are still held
    branches: Tokens  # the nodes at which a sequence leaves the one before it
    outputs: list[Tokens]  # per sequence, the nodes whose logits it needs
    last_path: Tokens  # the tokens whose keys are held once the whole tree has run

    def blocks(self, stops: Sequence[int]) -> Iterator[Block]:
        start, ancestors = self.inherited, np.arange(self.inherited)
        for stop in stops:
            keys = np.concatenate([ancestors, np.arange(start, stop)])
            survivors = np.flatnonzero(self.end[keys] > stop)
            yield Block(start, stop, keys, survivors)
            start, ancestors = stop, keys[survivors]


def build_tree(sequences: Sequence[Tokens], first_outputs: Sequence[int], held: Tokens = NO_TOKENS) -> Tree:
    """Merges the sequences. Each needs logits from its first output on; `held` has been run already."""
    overlaps = [shared_length(sequence, held) for sequence in sequences]
    # Logits are not kept, so a held token is run again where a sequence needs its logits.
    needed = [first for first, overlap in zip(first_outputs, overlaps, strict=True) if first < overlap]
    inherited = min([max(overlaps), *needed])
    order = sorted(
        range(len(sequences)), key=lambda i: (-min(overlaps[i], inherited), sequences[i].tobytes())
    )

    path = held[:inherited]
    path_nodes = np.arange(max(map(len, sequences)))
    tokens, depths, branches, closed = [path], [np.arange(inherited)], [], []
    outputs = [NO_TOKENS] * len(sequences)
    size = inherited
    for index in order:
        sequence = sequences[index]
        shared = shared_length(sequence, path)
        if shared < len(sequence):
            closed.append((path_nodes[shared : len(path)].copy(), size))
            branches.append(size)
            tokens.append(sequence[shared:])
            depths.append(np.arange(shared, len(sequence)))
            path_nodes[shared : len(sequence)] = np.arange(size, size + len(sequence) - shared)
            size += len(sequence) - shared
            path = sequence
        outputs[index] = path_nodes[first_outputs[index] : len(sequence)].copy()

    end = np.full(size, size + 1)
    for nodes, next_node in closed:
        end[nodes] = next_node
    return Tree(
        np.concatenate(tokens), np.concatenate(depths), end, inherited, np.array(branches), outputs, path
    )


def block_stops(tree: Tree, size: int, cuts: Sequence[int] = ()) -> list[int]:
    """Where blocks end: at each cut, and evenly in between so that none exceeds `size`."""
    stops: list[int] = []
    start = tree.inherited
    for cut in sorted({*cuts, len(tree.tokens)}):
        if cut > start:
            pieces = -(-(cut - start) // size)
            stops += [start + (cut - start) * piece // pieces for piece in range(1, pieces + 1)]
            start = cut
    return stops
