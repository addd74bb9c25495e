"""Attention over a prefix tree, plugged into transformers' attention interface.

The model sees one packed row of tokens with explicit positions, and keeps no cache. Keys and values live
here, and which keys a token may see is decided here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

_IMPLEMENTATION = "korbench_tree"
# Not cuDNN's, which builds a plan for every new shape: here nearly every call has one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class UnsupportedModelError(Exception):
    """The model does something that this path would get wrong."""


@dataclass(frozen=True)
class Layer:
    """How one layer attends."""

    index: int
    is_last: bool
    scale: float | None
    window: int | None
    softcap: float | None


class Pass(ABC):
    """One forward pass, which answers each layer's call for attention."""

    @abstractmethod
    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Takes (heads, tokens, size) and returns (tokens, heads, size)."""


RunPass = Callable[[Pass, Tensor, Tensor, list[int] | int], Tensor]  # `run_pass` for one model


@dataclass
class _Running:
    current: Pass
    config: Any
    calls: int = 0


_running: ContextVar[_Running] = ContextVar("running_pass")


def run_pass(model: Any, current: Pass, tokens: Tensor, positions: Tensor, keep: list[int] | int) -> Tensor:
    """The logits of the tokens in `keep` (0 for all). A list suits whichever device holds the head."""
    config = model.config.get_text_config()
    running = _Running(current, config)
    usual, config._attn_implementation = config._attn_implementation, _IMPLEMENTATION
    reset = _running.set(running)
    try:
        with sdpa_kernel(_KERNELS), _last_feed_forward_only_for(model, keep, tokens.device):
            output = model(
                input_ids=tokens[None], position_ids=positions[None], use_cache=False, logits_to_keep=keep
            )
    finally:
        _running.reset(reset)
        config._attn_implementation = usual
    if running.calls != config.num_hidden_layers:
        raise UnsupportedModelError("some layers do not use the attention interface")
    logits: Tensor = output.logits[0]
    return logits


def decoder_layers(model: Any) -> list[torch.nn.Module]:
    decoder = model.get_decoder()
    return list(getattr(decoder, "layers", None) or getattr(decoder, "h", None) or ())


@contextmanager
def _last_feed_forward_only_for(model: Any, keep: list[int] | int, device: torch.device) -> Iterator[None]:
    """The result of the last layer's dense feed-forward block matters only where logits are needed."""
    layers = decoder_layers(model) if keep else []
    module: Any = getattr(layers[-1], "mlp", None) if layers else None
    if not type(module).__name__.endswith("MLP"):
        yield
        return
    rows, whole = torch.tensor(keep).to(device, non_blocking=device.type == "cuda"), list[Tensor]()

    def narrow(_: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        whole.append(arguments[0])
        return (arguments[0][:, rows.to(arguments[0].device)], *arguments[1:])

    def widen(_: torch.nn.Module, __: Any, output: Tensor) -> Tensor:
        return output.new_zeros(whole.pop().shape).index_copy_(1, rows.to(output.device), output)

    with module.register_forward_pre_hook(narrow), module.register_forward_hook(widen):
        yield


def why_unsupported(model: Any) -> str | None:
    """Finds what a short probe cannot reveal, because it only matters on long prompts."""
    config = model.config.get_text_config()
    if model.config.is_encoder_decoder or not getattr(model, "_supports_attention_backend", False):
        return "it has no causal attention interface"
    other_layers = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if other_layers or getattr(model, "_is_stateful", False) or getattr(config, "attention_chunk_size", None):
        return "it has layers other than full or sliding attention"
    return None


def window_of(config: Any, layer: int) -> int | None:
    """The configuration decides the model's own masks, so it has the last word on windows."""
    kinds = getattr(config, "layer_types", None)
    if kinds and kinds[layer] != "sliding_attention":
        return None
    return getattr(config, "sliding_window", None) or None


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    running = _running.get()
    config, index = running.config, running.calls
    running.calls += 1
    biased = any(isinstance(v, Tensor) for name, v in options.items() if name != "position_ids")
    if attention_mask is not None or biased or options.get("is_causal") is False:
        raise UnsupportedModelError("its attention takes a mask or a bias of its own")
    window = window_of(config, index)
    if not getattr(config, "layer_types", None) and window != (options.get("sliding_window") or None):
        raise UnsupportedModelError("it is unclear which layers have a sliding window")
    layer = Layer(
        index, index == config.num_hidden_layers - 1, options.get("scaling"), window, options.get("softcap")
    )
    return running.current.attend(layer, query[0], key[0], value[0])[None], None


AttentionInterface.register(_IMPLEMENTATION, _attention)


def masked_attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Fused attention, unless scores are soft-capped, which no fused kernel of torch's can do."""
    if layer.softcap is None:
        return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=layer.scale)
    return attention_shares(layer, query @ key.mT, mask, query.shape[-1]) @ value


def attention_shares(layer: Layer, scores: Tensor, mask: Tensor, head_size: int) -> Tensor:
    """How much of each value a query takes, from its raw products with the keys, which are overwritten."""
    scores *= layer.scale or head_size**-0.5
    if layer.softcap is not None:
        scores = torch.tanh(scores / layer.softcap) * layer.softcap
    return scores.add_(mask).softmax(-1, dtype=torch.float32).to(scores.dtype)


@dataclass
class Mask:
    """Which keys each query sees. It is built once per window and device, and serves every such layer."""

    visible: Tensor
    query_positions: Tensor
    key_positions: Tensor
    _built: dict[tuple[int | None, torch.device], Tensor] = field(default_factory=dict)

    def for_layer(self, layer: Layer, like: Tensor) -> Tensor:
        if (layer.window, like.device) not in self._built:
            visible = self.visible
            if layer.window is not None:
                visible = visible & (self.query_positions[:, None] - self.key_positions < layer.window)
            queries, keys = visible.shape
            # CUDA's fused kernel would copy, in every layer, a mask whose rows are not aligned.
            mask = like.new_zeros(queries, -(-keys // 16) * 16)[:, :keys]
            self._built[layer.window, like.device] = mask.masked_fill_(~visible.to(like.device), -torch.inf)
        return self._built[layer.window, like.device]


class KeysAndValues:
    """Keys and values per layer, shaped (heads, positions, size), which grow on demand."""

    def __init__(self) -> None:
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def reserve(self, layer: int, length: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        held = self.layers.get(layer)
        if held is None or held[0].shape[-2] < length:
            room = -(-(length + length // 8) // 64) * 64
            # Zeros, since a masked key that happened to be NaN would still poison the result.
            keys, values = (x.new_zeros(x.shape[0], room, x.shape[-1]) for x in (key, value))
            if held is not None:
                keys[..., : held[0].shape[-2], :], values[..., : held[1].shape[-2], :] = held
            held = self.layers[layer] = keys, values
        return held
