"""Continuous batching over pages. Whatever prompts have in common is read once and held once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.attention import UnsupportedModelError, why_unsupported
from korbench_dagster.backends.transformers.batches import Batch, Extent
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.paged_attention import (
    CompiledPass,
    FusedPass,
    GatheringPass,
    PagedPass,
)
from korbench_dagster.backends.transformers.pages import SPARE_PAGE, Pages, Plan, Row
from korbench_dagster.backends.transformers.tree import NO_TOKENS, Tokens, shared_length

_HEADROOM = 128  # tokens that every row must be able to add before another row may join


@dataclass
class _Reading:
    """One forward pass over prompts."""

    runs: list[tuple[Row, int, int]] = field(default_factory=list)
    copies: list[tuple[int, int]] = field(default_factory=list)  # slots, from and to
    size: int = 0


class TreeBatch(Batch):
    name = "prefix_tree"
    title = "pages in plain torch"
    attention: ClassVar[type[PagedPass]] = GatheringPass

    def __init__(self, model: Any, budget: Budget, extents: Sequence[Extent]) -> None:
        if reason := why_unsupported(model) or self.attention.why_unusable(model):
            raise UnsupportedModelError(reason)
        super().__init__(model, budget, extents)
        self.capacity, self._run_pass = budget.rows, self.attention.runner(model)
        size = self.attention.page_size
        needs = sorted((-(-(sum(extent) + _HEADROOM) // size) for extent in extents), reverse=True)
        self._most_pages = needs[0]
        self._pages = Pages(size, min(sum(needs[: self.capacity + 1]), budget.held_tokens // size))
        self._rows: list[Row] = []
        # The last prompt outlives its row, since the next one often shares its shots or is its repeat.
        self._last = Row(NO_TOKENS, [], 0)
        self._last_logits: list[Tensor] = []

    def vacancies(self, waiting: Iterable[Tokens], running: int) -> int:
        pages, before, count = self._pages, self._last.prompt, 0
        free = pages.free - self._needed_for(_HEADROOM)
        for prompt in waiting:
            free -= (
                pages.needed_for(len(prompt) + _HEADROOM) - shared_length(prompt[:-1], before) // pages.size
            )
            if free < 0 or running + count == self.capacity:
                break
            before, count = prompt, count + 1
        if running or count:
            return count
        self._forget_last()
        return 1

    def has_room(self, steps: int) -> bool:
        if self._needed_for(steps) > self._pages.free:
            self._forget_last()
        return len(self._rows) <= 1 or self._needed_for(steps) <= self._pages.free

    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        readings, pending = [_Reading()], dict[int, int]()
        logits = self._last_logits.copy()
        outputs, latest, before = [], len(logits) - 1, self._last
        running = self._rows.copy()
        for prompt in prompts:
            # Logits are not kept, so only a repeat of the prompt before it need not run its last token.
            is_repeat = np.array_equal(prompt, before.prompt)
            known = prompt if is_repeat else prompt[:-1]
            donors = [before] if is_repeat else [before, *running]
            shared, donor = max(((shared_length(known, d.prompt), d) for d in donors), key=lambda x: x[0])
            before = self._fork(prompt, donor, shared, pending, readings[-1])
            self._queue(before, shared, readings)
            latest += not is_repeat
            outputs.append(latest)
        for reading in readings:
            logits += self._read(reading)
        self._forget_last()
        self._last = Row(before.prompt, self._pages.share(before.pages), before.length)
        self._last_logits = [logits[-1].clone()]
        return torch.stack([logits[output] for output in outputs])

    def step(self, tokens: Tensor) -> Tensor:
        for row in self._rows:
            self._pages.extend(row, row.length + 1)
        return self._step(tokens, [(row.pages, row.length - 1, row.length) for row in self._rows])

    def keep(self, rows: Sequence[int]) -> None:
        for place in set(range(len(self._rows))) - set(rows):
            self._pages.release(self._rows[place])
        self._rows = [self._rows[place] for place in rows]

    def _step(self, tokens: Tensor, runs: list[tuple[list[int], int, int]]) -> Tensor:
        return self._run(tokens, Plan.of(runs, self._pages.size), 0)

    def _run(self, tokens: Tensor, plan: Plan, keep: list[int] | int) -> Tensor:
        positions = plan.on(tokens.device).positions
        return self._run_pass(self.attention(self._pages, plan), tokens, positions, keep)

    def _needed_for(self, steps: int) -> int:
        return sum(self._pages.needed_for(row.length + steps) - len(row.pages) for row in self._rows)

    def _forget_last(self) -> None:
        self._pages.release(self._last)
        self._last, self._last_logits = Row(NO_TOKENS, [], 0), []

    def _fork(
        self, prompt: Tokens, donor: Row, shared: int, pending: dict[int, int], reading: _Reading
    ) -> Row:
        """Shares the donor's whole pages, and copies the part of a page that follows them."""
        pages = self._pages
        row = Row(prompt, pages.share(donor.pages[: shared // pages.size]), 0)
        pages.extend(row, len(prompt))
        for position in range(shared - shared % pages.size, shared):
            source, target = pages.slot(donor, position), pages.slot(row, position)
            pending[target] = pending.get(source, source)  # The donor's own may be a copy yet to be made.
            reading.copies.append((pending[target], target))
        self._rows.append(row)
        return row

    def _queue(self, row: Row, start: int, readings: list[_Reading]) -> None:
        while start < row.length:
            if readings[-1].size == self.budget.tokens:
                readings.append(_Reading())
            stop = min(row.length, start + self.budget.tokens - readings[-1].size)
            readings[-1].runs.append((row, start, stop))
            readings[-1].size += stop - start
            start = stop

    def _read(self, reading: _Reading) -> Iterator[Tensor]:
        """The logits of the prompts that end in this pass."""
        copies = torch.tensor(reading.copies).T.contiguous() if reading.copies else None
        if not reading.runs:
            for layer, (keys, _) in self._pages.layers.items() if copies is not None else ():
                self._pages.copy(layer, *copies.to(keys.device))  # type: ignore[union-attr]
            return
        plan = Plan.of([(row.pages, start, stop) for row, start, stop in reading.runs], self._pages.size)
        plan.copies = copies
        tokens = np.concatenate([row.prompt[start:stop] for row, start, stop in reading.runs])
        is_whole = plan.ends == [row.length for row, _, _ in reading.runs]
        keep = (plan.counts.cumsum() - 1)[is_whole].tolist()
        # A model's head cannot take zero rows.
        yield from self._run(to_device(tokens, self.model.device), plan, keep or [0])[: len(keep)]


class CompiledBatch(TreeBatch):
    title = "compiled kernels"
    attention = CompiledPass


class FusedBatch(TreeBatch):
    title = "fused attention without captured steps"
    attention = FusedPass


@dataclass
class _Captured:
    tokens: Tensor
    plan: Plan
    replay: Callable[[], Tensor]


class CapturedBatch(FusedBatch):
    """Replays each step as a CUDA graph, so that the card does not wait for Python between its kernels."""

    title = "captured steps"

    def __init__(self, model: Any, budget: Budget, extents: Sequence[Extent]) -> None:
        super().__init__(model, budget, extents)
        if len({parameter.device for parameter in model.parameters()}) > 1:
            raise UnsupportedModelError("a step that spans several cards cannot be captured")
        self._captured: dict[int, _Captured] = {}  # by the number of rows
        self._captured_pages = self._pages.count
        self._graph_memory: Any = None

    def _step(self, tokens: Tensor, runs: list[tuple[list[int], int, int]]) -> Tensor:
        if self._captured_pages != self._pages.count:  # The pages are about to move.
            self._captured, self._captured_pages, self._graph_memory = {}, self._pages.count, None
        # A graph has fixed shapes, so rows are padded to one of a few counts.
        count = len(runs)
        padded = 1 << (count - 1).bit_length() if count <= 32 else -(-count // 32) * 32
        plan = Plan.of(runs + [([SPARE_PAGE], 0, 1)] * (padded - count), self._pages.size, self._most_pages)
        if (captured := self._captured.get(padded)) is None:
            inputs, fixed = torch.nn.functional.pad(tokens, (0, padded - count)), plan.on(tokens.device)
            replay = self._capture(lambda: self._run(inputs, fixed, 0))
            captured = self._captured[padded] = _Captured(inputs, fixed, replay)
        captured.tokens[:count] = tokens
        for name, tensor in plan.tensors().items():
            getattr(captured.plan, name).copy_(tensor, non_blocking=True)
        return captured.replay()[:count].clone()

    def _capture(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """The work also runs once beforehand, which only writes the same keys twice."""
        stream, usual = torch.cuda.Stream(), torch.cuda.get_sync_debug_mode()
        stream.wait_stream(torch.cuda.current_stream())
        # A model that waits for the card, as one that routes to experts may, fails here and not in capture.
        torch.cuda.set_sync_debug_mode("error")
        try:
            with torch.cuda.stream(stream):
                work()
        finally:
            torch.cuda.set_sync_debug_mode(usual)
            torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._graph_memory, capture_error_mode="thread_local"):
            logits = work()
        self._graph_memory = graph.pool()

        def replay() -> Tensor:
            graph.replay()
            return logits

        return replay
