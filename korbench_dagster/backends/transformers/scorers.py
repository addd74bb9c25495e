"""Ways to score token spans, from the fastest to the plain one that the others are checked against."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from korbench_dagster.backends.transformers.attention import UnsupportedModelError
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.paged_attention import CompiledPass, FusedPass, PagedPass
from korbench_dagster.backends.transformers.tree import Span, Tokens, Tree, block_stops, build_tree
from korbench_dagster.backends.transformers.walker import Walker

LogProbs = NDArray[np.float64]  # one per scored token
_LONG_BRANCH = 24  # tokens; longer than an option's label, shorter than a question


class Scorer(ABC):
    name: ClassVar[str]  # in the tables
    title: ClassVar[str]  # in messages

    def __init__(self, model: Any, budget: Budget) -> None:
        self.model = model
        self.budget = budget

    @abstractmethod
    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        """Yields each span's index and log-probabilities, in any order."""

    def forget(self) -> None:  # noqa: B027
        """Frees whatever is held between calls."""


def accepted(model: Any, **arguments: Any) -> dict[str, Any]:
    """Those of the arguments that the model's forward pass names."""
    parameters = inspect.signature(model.forward).parameters
    return {name: value for name, value in arguments.items() if name in parameters}


def cache_argument(model: Any) -> str:
    """What the model calls its cache, which differs between families and versions of transformers."""
    names = list(accepted(model, cache=None, cache_params=None, past_key_values=None))
    if not names:
        raise UnsupportedModelError("it takes no cache")
    return names[0]


def decoder_start(model: Any) -> int:
    start = getattr(model.config, "decoder_start_token_id", None)
    return int(model.generation_config.decoder_start_token_id if start is None else start)


def _pick(logits: Tensor, rows: Tokens, targets: Tokens) -> LogProbs:
    """The one place where a pass waits for the device."""
    rows_there, targets_there = to_device(np.stack([rows, targets]), logits.device)
    picked = logits.log_softmax(-1, dtype=torch.float32)[rows_there, targets_there]
    return picked.cpu().numpy().astype(np.float64)


def _by_context(spans: Sequence[Span]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, (tokens, start) in enumerate(spans):
        groups[tokens[:start].tobytes()].append(index)
    return list(groups.values())


class PlainScorer(Scorer):
    """One sequence at a time, exactly as the model's authors run it."""

    name = "plain"
    title = "one option at a time"

    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        device = self.model.device
        for index, (tokens, start) in enumerate(spans):
            targets = tokens[start:]
            if self.model.config.is_encoder_decoder:
                shifted = np.concatenate([[decoder_start(self.model)], targets[:-1]])
                inputs = {"input_ids": tokens[:start], "decoder_input_ids": shifted}
            else:
                inputs = {"input_ids": tokens[:-1]}
            options = accepted(self.model, use_cache=False, logits_to_keep=len(targets))
            logits = self.model(
                **{k: to_device(v, device)[None] for k, v in inputs.items()}, **options
            ).logits
            yield index, _pick(logits[0, -len(targets) :], np.arange(len(targets)), targets)


class SharedEncoderScorer(Scorer):
    """Encodes each context once, and decodes its continuations together."""

    name = "shared_encoder"
    title = "a shared encoder"

    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        device = self.model.device
        for indices in _by_context(spans):
            tokens, start = spans[indices[0]]
            encoded = self.model.get_encoder()(input_ids=to_device(tokens[:start], device)[None])[0]
            targets = [spans[index].tokens[start:] for index in indices]
            width = max(map(len, targets))
            shifted = np.full((len(targets), width), decoder_start(self.model))
            for row, target in zip(shifted, targets, strict=True):
                row[1 : len(target)] = target[:-1]
            logits = self.model(
                encoder_outputs=(encoded.expand(len(targets), -1, -1),),
                decoder_input_ids=to_device(shifted, device),
                use_cache=False,
            ).logits
            rows = np.concatenate([i * width + np.arange(len(target)) for i, target in enumerate(targets)])
            picked = _pick(logits.flatten(0, 1), rows, np.concatenate(targets))
            yield from zip(indices, np.split(picked, np.cumsum([len(t) for t in targets])[:-1]), strict=True)


def _collect(
    tree: Tree, spans: Sequence[Span], passes: Iterator[tuple[Tokens, Tensor]]
) -> Iterator[tuple[int, LogProbs]]:
    """Turns the logits of a tree's nodes, which come in node order, into finished spans."""
    nodes = np.concatenate(tree.outputs)
    targets = np.concatenate([tokens[start:] for tokens, start in spans])
    bounds = np.cumsum([0, *map(len, tree.outputs)])
    last_nodes = nodes[bounds[1:] - 1]
    values = np.empty(len(nodes))
    for ran, logits in passes:
        found = np.flatnonzero((ran[0] <= nodes) & (nodes <= ran[-1]))
        values[found] = _pick(logits, np.searchsorted(ran, nodes[found]), targets[found])
        for index in np.flatnonzero((ran[0] <= last_nodes) & (last_nodes <= ran[-1])):
            yield int(index), values[bounds[index] : bounds[index + 1]]


class TreeScorer(Scorer):
    """Packs the branches of many prompts into each forward pass."""

    name = "prefix_tree"
    title = "a prefix tree with masks"
    attention: ClassVar[type[PagedPass] | None] = None

    def __init__(self, model: Any, budget: Budget) -> None:
        super().__init__(model, budget)
        self._walker = Walker(model, budget, self.attention)

    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        tree = self._walker.plant([s.tokens[:-1] for s in spans], [s.start - 1 for s in spans])
        lengths = np.diff(tree.branches, append=len(tree.tokens))
        cuts = tree.branches[lengths >= _LONG_BRANCH].tolist() if self.budget.splits_items else []
        yield from _collect(tree, spans, self._walker.walk(tree, block_stops(tree, self.budget.block, cuts)))

    def forget(self) -> None:
        self._walker.forget()


class CompiledScorer(TreeScorer):
    title = "compiled kernels"
    attention = CompiledPass


class FusedScorer(TreeScorer):
    title = "fused attention"
    attention = FusedPass


class ForkedCacheScorer(Scorer):
    """Runs each edge of the tree on a copy of the model's own cache."""

    name = "forked_cache"
    title = "copies of the model's cache"

    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        tree = build_tree([s.tokens[:-1] for s in spans], [s.start - 1 for s in spans])
        yield from _collect(tree, spans, self._walk(tree))

    def _cut_edges(self, stops: set[int]) -> set[int]:
        return stops | set(range(0, max(stops), self.budget.tokens))

    def _walk(self, tree: Tree) -> Iterator[tuple[Tokens, Tensor]]:
        name, size = cache_argument(self.model), len(tree.tokens)
        wanted = np.unique(np.concatenate(tree.outputs))
        ends = np.minimum(tree.end, size)
        # An edge stops where the next node's subtree is not the whole rest of its own.
        stops = self._cut_edges({0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), size})
        forks: list[tuple[int, Any]] = []  # (end of the subtree, the cache at its root)
        for start, stop in pairwise(sorted(stops)):
            cache = None
            if tree.depth[start] > 0:
                is_last_child = forks[-1][0] == ends[start]
                cache = forks.pop()[1] if is_last_child else copy.deepcopy(forks[-1][1])
            nodes = wanted[(start <= wanted) & (wanted < stop)]
            kept = stop - int(nodes[0]) if len(nodes) else 1
            output = self.model(
                input_ids=to_device(tree.tokens[start:stop], self.model.device)[None],
                **{name: cache},
                **accepted(self.model, use_cache=True, logits_to_keep=kept),
            )
            if ends[stop - 1] > stop:
                forks.append((int(ends[stop - 1]), getattr(output, name)))
            if len(nodes):
                yield nodes, output.logits[0, to_device(nodes - stop, output.logits.device)]


class SteppedCacheScorer(ForkedCacheScorer):
    """Shares a context between its options, for state-space layers that resume only one token at a time."""

    name = "stepped_cache"
    title = "the model's cache, one token at a time"

    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, LogProbs]]:
        for indices in _by_context(spans):
            for place, values in super().score([spans[index] for index in indices]):
                yield indices[place], values

    def _cut_edges(self, stops: set[int]) -> set[int]:
        return {0, *range(min(stops - {0}), max(stops) + 1)}
