"""Attention over pages, in three ways. In each, a row costs what its own length costs."""

import inspect
from abc import abstractmethod
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers import compiled, whole_layers
from korbench_dagster.backends.transformers.attention import (
    Layer,
    Mask,
    Pass,
    RunPass,
    attention_shares,
    masked_attention,
    run_pass,
)
from korbench_dagster.backends.transformers.memory import lazy_zeros, to_device
from korbench_dagster.backends.transformers.pages import Pages, Plan

_QUERIES_PER_MASK = 256


class PagedPass(Pass):
    page_size: ClassVar[int]

    def __init__(self, pages: Pages, plan: Plan) -> None:
        self._pages = pages
        self._plan = plan

    @classmethod
    def why_unusable(cls, model: Any) -> str | None:
        return None

    @classmethod
    def runner(cls, model: Any) -> RunPass:
        return partial(run_pass, model)

    @abstractmethod
    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor: ...

    @abstractmethod
    def _allocate(self, count: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Views of (page, place, head, feature), over whichever layout the kernel wants."""

    def _held(self, layer: Layer, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's pages are made at its first call, so they lie on its own card."""
        held = self._pages.layers.get(layer.index)
        if held is None or len(held[0]) < self._pages.count:
            larger = self._allocate(self._pages.count, key, value)
            for new, old in zip(larger, held or (), strict=False):
                new[: len(old)] = old
            held = self._pages.layers[layer.index] = larger
        return held

    def _store(self, layer: Layer, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self._held(layer, key, value)
        slots = self._plan.on(key.device).slots
        self._write(keys, key, slots)
        self._write(values, value, slots)
        self._copy_shared(layer, key.device)
        return keys, values

    def _write(self, held: Tensor, new: Tensor, slots: Tensor) -> None:
        held[slots // self.page_size, slots % self.page_size] = new.transpose(0, 1)

    def _copy_shared(self, layer: Layer, device: torch.device) -> None:
        if (copies := self._plan.on(device).copies) is not None:
            self._pages.copy(layer.index, *copies)


class CompiledPass(PagedPass):
    """korbench's own kernel, which reads the pages where they lie."""

    page_size = compiled.PAGE

    @classmethod
    def why_unusable(cls, model: Any) -> str | None:
        return compiled.why_missing()

    @classmethod
    def runner(cls, model: Any) -> RunPass:
        return whole_layers.WholeLayers(model) if whole_layers.suits(model) else super().runner(model)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        plan = self._plan
        attention = compiled.Attention(layer, query, key, value, self._held(layer, key, value))
        attention.store(plan.slots)
        self._copy_shared(layer, key.device)
        return attention.attend(plan.tables, plan.rows, plan.positions)

    def _allocate(self, count: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = (lazy_zeros((count, *shape), key) for shape in compiled.page_shapes(key, value))
        return keys.permute(0, 3, 1, 2), values.transpose(1, 2)


class FusedPass(PagedPass):
    """FlashAttention's variable-length kernel, as torch ships it: one call for all rows, and no mask."""

    page_size = 256  # the smallest that it takes

    @classmethod
    def why_unusable(cls, model: Any) -> str | None:
        if model.dtype.itemsize != 2:
            return "fused attention needs `dtype: bfloat16` or `float16`"
        if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
            return "fused attention cannot soft-cap scores"
        from torch.nn.attention import varlen

        if "block_table" not in inspect.signature(varlen.varlen_attn).parameters:
            return f"the fused attention of torch {torch.__version__} cannot read pages, so upgrade torch"
        return None

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        from torch.nn.attention import varlen

        keys, values = self._store(layer, key, value)
        plan = self._plan.on(query.device)
        seen = varlen.varlen_attn(
            query.transpose(0, 1).contiguous(),
            keys,
            values,
            plan.bounds,
            plan.bounds,  # It wants bounds for the keys too, but `seqused_k` overrides them.
            int(plan.counts.max()),
            plan.tables.shape[1] * self.page_size,
            scale=layer.scale,
            window_size=(layer.window - 1 if layer.window else -1, 0),
            enable_gqa=True,
            seqused_k=plan.lengths,
            block_table=plan.tables,
        )
        assert isinstance(seen, Tensor)
        return seen

    def _write(self, held: Tensor, new: Tensor, slots: Tensor) -> None:
        held.flatten(0, 1).index_copy_(0, slots, new.transpose(0, 1))

    def _allocate(self, count: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = (lazy_zeros((count, self.page_size, len(x), x.shape[-1]), x) for x in (key, value))
        return keys, values


class GatheringPass(PagedPass):
    """Plain torch, for any device and dtype. It copies the pages that it reads."""

    page_size = 32

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = (held.transpose(1, 2) for held in self._store(layer, key, value))
        grouped = query.unflatten(0, (len(key), -1))
        is_step = len(self._plan.counts) == query.shape[1]
        return (self._step if is_step else self._runs)(layer, grouped, keys, values).flatten(1, 2)

    def _allocate(self, count: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = (lazy_zeros((count, len(x), self.page_size, x.shape[-1]), x) for x in (key, value))
        return keys.transpose(1, 2), values.transpose(1, 2)

    @cached_property
    def _in_use(self) -> Tensor:
        """The row, the number within that row, and the page itself, for every page that a row fills."""
        tables = self._plan.tables.numpy()
        rows, numbers = np.nonzero(np.arange(tables.shape[1]) * self.page_size < self._plan.ends[:, None])
        return to_device(np.stack([rows, numbers, tables[rows, numbers]]), self._pages.layers[0][0].device)

    @cached_property
    def _step_mask(self) -> Mask:
        positions = self._plan.on(self._in_use.device).positions
        key_positions = torch.arange(self._plan.tables.shape[1] * self.page_size, device=positions.device)
        return Mask(key_positions <= positions[:, None], positions, key_positions)

    def _step(self, layer: Layer, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """One small product for each page in use. Only their results are laid out as a rectangle."""
        rows, numbers, pages = self._in_use.to(query.device)

        def by_row(by_page: Tensor) -> Tensor:
            laid_out = by_page.new_zeros(*self._plan.tables.shape, *by_page.shape[1:])
            return laid_out.index_put_((rows, numbers), by_page)

        products = query.permute(2, 0, 1, 3)[rows] @ keys.index_select(0, pages).mT
        scores = by_row(products).permute(0, 2, 3, 1, 4).flatten(3)
        mask = self._step_mask.for_layer(layer, query)[:, None, None]
        shares = attention_shares(layer, scores, mask, query.shape[-1]).unflatten(3, (-1, self.page_size))
        return by_row(shares[rows, :, :, numbers] @ values.index_select(0, pages)).sum(1)

    def _runs(self, layer: Layer, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        plan, results = self._plan.on(query.device), []
        runs = query.split(plan.counts.tolist(), dim=2)
        for table, run, end in zip(plan.tables, runs, plan.ends.tolist(), strict=True):
            pages = table[: self._pages.needed_for(end)]
            own = [held[pages].transpose(0, 1).flatten(1, 2)[:, None] for held in (keys, values)]
            stop = end - run.shape[2]
            for block in run.split(_QUERIES_PER_MASK, dim=2):
                start, stop = stop, stop + block.shape[2]
                seen = torch.arange(stop, device=query.device)
                mask = Mask(seen <= seen[start:, None], seen[start:], seen).for_layer(layer, query)
                own_keys, own_values = (x[:, :, :stop].expand(-1, query.shape[1], -1, -1) for x in own)
                results.append(masked_attention(layer, block, own_keys, own_values, mask).permute(2, 0, 1, 3))
        return torch.cat(results)
