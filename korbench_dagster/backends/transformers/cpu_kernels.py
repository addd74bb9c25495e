"""Float32 matrix products on x86 through oneDNN, which ships inside torch.

torch sends them to MKL, which runs at half the speed on AMD processors. Only the order of additions differs.
"""

import os
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from korbench_dagster.backends.transformers.memory import trim_heap

# oneDNN compiles a kernel of about 1 MB for each shape, and by default keeps a thousand of them.
_KERNELS_KEPT = 64
# Attention takes two kernels a block. Those of one pass must all stay, or every layer would compile them.
BLOCKS_PER_PASS = 24
_SMALLEST_WEIGHT = 1 << 16  # elements; for less, compiling costs more than it saves


@cache
def _is_available() -> bool:
    """The operator is private to torch, so it is tried before it is trusted."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KERNELS_KEPT))
    rows = torch.arange(24, dtype=torch.float32).view(2, 3, 4)
    weight, bias = rows[0], rows[1, :, 0].clone()
    try:
        products = (linear(rows, form, bias) for form in (weight, _pack(weight), _pack(weight).to_dense()))
        return all(torch.equal(product, rows @ weight.T + bias) for product in products)
    except (AttributeError, RuntimeError):
        return False


def suits(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and _is_available()


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return product


def _pack(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
    return packed


class _Linear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias) if input.numel() else super().forward(input)


class _PackedLinear(torch.nn.Linear):
    """Holds its weight in the kernel's own layout, which saves a sixth of a generation step."""

    packed: Tensor

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self.packed.to_dense()

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.packed, self.bias) if input.numel() else super().forward(input)


class _TransposedLinear(Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)


def adopt(model: Any, *, pack: bool) -> None:
    """Reroutes the model's linear layers. No second copy of a weight is kept."""
    head = model.get_output_embeddings()
    for module in model.modules():
        is_linear = type(module) in (torch.nn.Linear, Conv1D)
        if not is_linear or module.weight.numel() < _SMALLEST_WEIGHT or not suits(module.weight):
            continue
        if type(module) is Conv1D:
            module.__class__ = _TransposedLinear
        elif pack and module is not head:  # The head often shares its weight with the embeddings.
            module.packed = _pack(module.weight.data)
            del module.weight
            module.__class__ = _PackedLinear
            trim_heap()
        else:
            module.__class__ = _Linear


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Queries (heads, tokens, size) over one key head. `mask` covers the last keys; all see the others."""
    scores = linear(query * scale, key)
    scores[..., -mask.shape[-1] :] += mask
    return linear(torch.softmax(scores, -1, out=scores), value.T)
