"""How much work goes into one forward pass, and what to do when that was too much."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from korbench_dagster.backends.transformers.attention import decoder_layers

_CPU_MEMORY_FOR_KEYS = 2 << 30


@dataclass
class Budget:
    tokens: int  # per forward pass
    outputs: int  # rows of logits per forward pass
    block: int  # queries per attention call
    rows: int  # sequences generated at once
    held_tokens: int  # positions whose keys those sequences may hold between them
    steps_per_sync: int  # tokens generated before the host looks at them
    splits_items: bool  # whether an attention call per item is cheaper than masked-out work

    def shrink(self) -> bool:
        """Halves everything. False once nothing is left to halve."""
        before = (self.tokens, self.rows)
        self.tokens, self.rows = max(self.tokens // 2, 1), max(self.rows // 2, 1)
        self.outputs, self.block = max(self.outputs // 2, 1), min(self.block, self.tokens)
        self.held_tokens //= 2
        return before != (self.tokens, self.rows)


@dataclass(frozen=True)
class _Bytes:
    """What one token takes."""

    keys: int  # with its values, in one layer
    activations: int
    logits: int
    layers: int

    @classmethod
    def of(cls, model: Any) -> "_Bytes":
        config = model.config.get_text_config(decoder=True)
        width = int(getattr(config, "hidden_size", None) or 4096)
        heads = int(getattr(config, "num_attention_heads", None) or 1)
        head_size = int(getattr(config, "head_dim", None) or width // heads)
        key_width = int(getattr(config, "num_key_value_heads", None) or heads) * head_size
        if getattr(config, "kv_lora_rank", None):  # Latent attention expands its keys for every head.
            key_width = heads * (config.qk_nope_head_dim + config.qk_rope_head_dim + config.v_head_dim) // 2
        size, layers = model.dtype.itemsize, int(getattr(config, "num_hidden_layers", None) or 32)
        return cls(2 * key_width * size, 32 * width * size, config.vocab_size * (size + 8), layers)


def size_budget(
    model: Any, tokens: int | None = None, rows: int | None = None, held_tokens: int | None = None
) -> Budget:
    """Sized from free memory on CUDA. Elsewhere passes stay small enough for the processor's caches."""
    if model.device.type == "cuda":
        cards = {parameter.device for parameter in model.parameters() if parameter.is_cuda}
        budget = budget_for_cards(model, {card: torch.cuda.mem_get_info(card)[0] for card in cards})
    else:
        each, is_cpu = _Bytes.of(model), model.device.type == "cpu"
        outputs, held = max((128 << 20) // each.logits, 1), _CPU_MEMORY_FOR_KEYS // (each.keys * each.layers)
        budget = Budget(768, outputs, 128, 64, held, 1 if is_cpu else 8, is_cpu)
    budget.tokens, budget.rows = tokens or budget.tokens, rows or budget.rows
    budget.block, budget.held_tokens = min(budget.block, budget.tokens), held_tokens or budget.held_tokens
    return budget


def budget_for_cards(model: Any, free: Mapping[torch.device, int]) -> Budget:
    """Each card holds the keys of its own layers only, and the logits only if it has the head."""
    each = _Bytes.of(model)
    layers = Counter(next(layer.parameters()).device for layer in decoder_layers(model))
    # Where the layers cannot be found, any card might hold them all.
    counts = layers or dict.fromkeys(free, each.layers)
    held = min(free[card] // 2 // (each.keys * count) for card, count in counts.items())
    tokens = min(max(min(free.values()) // 4 // each.activations, 512), 16384)
    head = next(model.get_output_embeddings().parameters()).device
    return Budget(tokens, max(free[head] // 8 // each.logits, 1), 1024, 256, held, 16, False)
