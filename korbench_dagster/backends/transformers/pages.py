"""Keys and values in pages of a fixed size, which rows take as they grow and share where they agree."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.tree import Tokens

SPARE_PAGE = 0  # belongs to no row, and takes what padding writes


@dataclass
class Row:
    prompt: Tokens
    pages: list[int]
    length: int  # how many tokens' keys are held


class Pages:
    """Which pages are in use. A page has the same number in every layer."""

    def __init__(self, size: int, count: int) -> None:
        self.size = size
        self.count = SPARE_PAGE + 1
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}  # each (page, place, head, feature)
        self._free: list[int] = []  # lowest first, so that memory which is not needed is never touched
        self._holders: dict[int, int] = {}
        self._add(count)

    @property
    def free(self) -> int:
        return len(self._free)

    def needed_for(self, tokens: int) -> int:
        return -(-tokens // self.size)

    def extend(self, row: Row, length: int) -> None:
        """Goes beyond the budget where a row does not fit even by itself."""
        while len(row.pages) * self.size < length:
            if not self._free:
                self._add(self.count // 4 + 1)
            row.pages.append(heapq.heappop(self._free))
            self._holders[row.pages[-1]] = 1
        row.length = length

    def share(self, pages: Sequence[int]) -> list[int]:
        for page in pages:
            self._holders[page] += 1
        return list(pages)

    def release(self, row: Row) -> None:
        for page in row.pages:
            self._holders[page] -= 1
            if not self._holders[page]:
                heapq.heappush(self._free, page)

    def slot(self, row: Row, position: int) -> int:
        return row.pages[position // self.size] * self.size + position % self.size

    def copy(self, layer: int, sources: Tensor, targets: Tensor) -> None:
        source, target = ((slots // self.size, slots % self.size) for slots in (sources, targets))
        for held in self.layers[layer]:
            held[target] = held[source]

    def _add(self, count: int) -> None:
        self._free += range(self.count, self.count + count)
        self.count += count


@dataclass
class Plan:
    """The tokens of one forward pass. Each row brings one run of them, which ends what it has so far."""

    counts: Tokens  # of each row's tokens in this pass
    ends: Tokens  # each row's length after it
    rows: Tensor  # for each token
    positions: Tensor
    slots: Tensor  # where its key goes: page * size + place
    tables: Tensor  # each row's pages
    bounds: Tensor  # where each row's tokens start, and where the last ends
    lengths: Tensor  # `ends`, on the device
    copies: Tensor | None = None  # slots to copy from and to, for rows that share part of a page
    _moved: dict[torch.device, Self] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: Sequence[tuple[list[int], int, int]], page_size: int, width: int = 0) -> Self:
        """From each row's pages, and the positions at which its run starts and ends."""
        starts, ends = np.array([run[1:] for run in runs]).T
        tables = np.full((len(runs), width or max(len(run[0]) for run in runs)), SPARE_PAGE, dtype=np.int32)
        for table, (pages, _, _) in zip(tables, runs, strict=True):
            table[: len(pages)] = pages
        counts = ends - starts
        bounds = np.concatenate([[0], counts.cumsum()])
        rows = np.repeat(np.arange(len(runs)), counts)
        positions = np.arange(len(rows)) + (starts - bounds[:-1])[rows]
        slots = tables[rows, positions // page_size].astype(np.int64) * page_size + positions % page_size
        arrays = (rows, positions, slots, tables, bounds.astype(np.int32), ends.astype(np.int32))
        return cls(counts, ends, *map(torch.from_numpy, arrays))  # type: ignore[arg-type]

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def on(self, device: torch.device) -> Self:
        """Copied once for each card, however many layers it has."""
        if device == self.rows.device:
            return self
        if device not in self._moved:
            moved = {name: to_device(value.numpy(), device) for name, value in self.tensors().items()}
            self._moved[device] = replace(self, _moved={}, **moved)  # type: ignore[arg-type]
        return self._moved[device]
