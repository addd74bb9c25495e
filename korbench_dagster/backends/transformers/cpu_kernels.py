"""Float32 matrix products on x86 through oneDNN, which ships inside torch.

torch sends them to MKL, which runs at half the speed on AMD processors. Only the order of additions differs.
"""

import ctypes
import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D


@cache
def _is_available() -> bool:
    """The operator is private to torch, so it is tried before it is trusted."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    rows = torch.arange(24, dtype=torch.float32).view(2, 3, 4)
    try:
        return torch.equal(linear(rows, rows[0], rows[0, :, 0].clone()), rows @ rows[0].T + rows[0, :, 0])
    except (AttributeError, RuntimeError):
        return False


def suits(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and _is_available()


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return product


class _Linear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias) if input.numel() else super().forward(input)


class _TransposedLinear(Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)


@cache
def keep_freed_memory() -> None:
    """Left alone, glibc hands each layer's activations back to the kernel, and faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)


def adopt(model: Any) -> None:
    """Reroutes the model's linear layers. Their weights stay as they are, so this takes no memory."""
    faster: dict[type, type] = {torch.nn.Linear: _Linear, Conv1D: _TransposedLinear}
    for module in model.modules():
        if type(module) in faster and suits(module.weight):
            module.__class__ = faster[type(module)]


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Queries (heads, tokens, size) over one key head. `mask` covers the last keys; all see the others."""
    scores = linear(query * scale, key)
    scores[..., -mask.shape[-1] :] += mask
    return linear(torch.softmax(scores, -1, out=scores), value.T)
