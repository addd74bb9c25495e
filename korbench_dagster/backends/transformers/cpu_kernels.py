"""Sending a model's float32 layers through faster kernels on x86. Only the order of additions differs.

torch multiplies with MKL, which runs at half the speed on AMD processors. The compiled kernels are used where
they can be built, and otherwise oneDNN, which ships inside torch.
"""

import inspect
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from korbench_dagster.backends.transformers import compiled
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


def _is_for_compiled(rows: Tensor) -> bool:
    """Outside the engine the model stays as it was, so that its owner can still train it."""
    return torch.is_inference_mode_enabled() and rows.dtype == torch.float32 and rows.is_cpu


class _CompiledLinear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not _is_for_compiled(input):
            return super().forward(input)
        product, bias = compiled.linear(input, self.weight), self.bias
        return product if bias is None else product.add_(bias)


def _feed_forward(module: Any, rows: Tensor) -> Tensor:
    return compiled.feed_forward(
        rows, module.gate_proj.weight, module.up_proj.weight, module.down_proj.weight
    )


def _rms_norm(module: Any, rows: Tensor) -> Tensor:
    return compiled.rms_norm(rows, module.weight, module.variance_epsilon)


def _fused(kernel: Callable[[Any, Tensor], Tensor], module: Any, rows: Tensor) -> Tensor:
    return kernel(module, rows) if _is_for_compiled(rows) else type(module).forward(module, rows)


def _is_plain(module: Any) -> bool:
    """A quantized layer has a weight of another kind, or none, or its own `forward`."""
    return type(getattr(module, "weight", None)) is torch.nn.Parameter and "forward" not in vars(module)


def _has_plain_weight(module: Any, dimensions: int) -> bool:
    weight = module.weight if _is_plain(module) else None
    return (
        weight is not None
        and weight.dim() == dimensions
        and weight.is_contiguous()
        and compiled.suits(weight)
    )


def _fuse(module: Any) -> None:
    """Names only suggest what a module computes, so its own results have the last word."""
    kind = type(module).__name__
    projections: list[Any] = [getattr(module, f"{name}_proj", None) for name in ("gate", "up", "down")]
    if kind.endswith("RMSNorm") and hasattr(module, "variance_epsilon") and _has_plain_weight(module, 1):
        kernel, width = _rms_norm, len(module.weight)
    elif kind.endswith("MLP") and all(type(p) is _CompiledLinear and p.bias is None for p in projections):
        kernel, width = _feed_forward, projections[0].in_features
    else:
        return
    if "forward" in vars(module) or len(inspect.signature(module.forward).parameters) != 1:
        return
    # Tiny rows show the epsilon, and huge ones any clamp.
    rows = torch.randn(1, 3, width, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    rows *= torch.tensor([[1e-3], [1], [1e3]])
    with torch.no_grad():
        expected = module.forward(rows)
    if isinstance(expected, Tensor) and expected.shape == rows.shape:
        errors = (kernel(module, rows) - expected).norm(dim=-1)
        if (errors <= 1e-4 * expected.norm(dim=-1)).all():
            module.forward = partial(_fused, kernel, module)


def is_compiled(module: Any) -> bool:
    """Whether `adopt` found that a kernel computes what this module does."""
    forward = vars(module).get("forward")
    return type(module) is _CompiledLinear if forward is None else getattr(forward, "func", None) is _fused


def adopt(model: Any, *, pack: bool) -> None:
    """Reroutes the model's layers. No second copy of a weight is kept."""
    if getattr(model, "is_quantized", False):  # Its library may rebuild the layers as they run.
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear and _has_plain_weight(module, 2):
            module.__class__ = _CompiledLinear
    head = model.get_output_embeddings()
    for module in model.modules():
        _fuse(module)
        is_linear = type(module) in (torch.nn.Linear, Conv1D) and _is_plain(module)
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
