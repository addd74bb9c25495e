"""Running a model of Llama's kind on the compiled kernels alone, with no torch operation inside a layer.

Otherwise the dozens of small operations in each layer take a quarter of a small model's step.
"""

from typing import Any

import torch
from torch import Tensor

from korbench_dagster.backends.transformers import compiled, cpu_kernels
from korbench_dagster.backends.transformers.attention import Layer, Pass, window_of

_FAMILIES = ("LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")


def suits(model: Any) -> bool:
    """The engine still checks the results against the model's own code."""
    if type(model).__name__ not in _FAMILIES or not type(model).__module__.startswith("transformers.models."):
        return False
    if type(model).__name__ == "LlamaForCausalLM" and getattr(model.config, "sliding_window", None):
        return False  # Its code ignores the window, and the check is too short to notice that.
    layers = model.model.layers
    skipped = [model, model.model, *layers.modules()]
    is_hooked = any(module._forward_hooks or module._forward_pre_hooks for module in skipped)
    return not is_hooked and len(layers) == model.config.num_hidden_layers and all(map(_is_compiled, layers))


def _is_compiled(layer: Any) -> bool:
    attention = layer.self_attn
    parts = [*attention.children(), *(part for part in layer.children() if part is not attention)]
    has_own_code = "forward" in vars(layer) or "forward" in vars(attention)
    return not has_own_code and all(map(cpu_kernels.is_compiled, parts))


class WholeLayers:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers = []
        for index, module in enumerate(model.model.layers):
            is_last, window = index == len(model.model.layers) - 1, window_of(model.config, index)
            layer = Layer(index, is_last, module.self_attn.scaling, window, None)
            self._layers.append((layer, compiled.DecoderLayer(module)))

    def __call__(self, current: Pass, tokens: Tensor, positions: Tensor, keep: list[int] | int) -> Tensor:
        """As `attention.run_pass`."""
        decoder = self._model.model
        rows = decoder.embed_tokens(tokens[None])[0].clone(memory_format=torch.contiguous_format)
        cos, sin = (x.contiguous() for x in decoder.rotary_emb(rows, positions[None]))
        for layer, kernels in self._layers:
            seen = current.attend(layer, *kernels.before_attention(rows, cos, sin))
            if layer.is_last and keep:
                rows, seen = rows[keep], seen[keep]
            kernels.after_attention(rows, seen)
        logits: Tensor = self._model.lm_head(decoder.norm(rows))
        return logits
