"""How much work goes into one forward pass, and what to do when that was too much."""

from dataclasses import dataclass
from typing import Any

import torch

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
    least_shared: int | None  # a prefix this long is held once for all generating rows; None for never

    def shrink(self) -> bool:
        """Halves everything. False once nothing is left to halve."""
        before = (self.tokens, self.rows)
        self.tokens, self.rows = max(self.tokens // 2, 1), max(self.rows // 2, 1)
        self.outputs, self.block = max(self.outputs // 2, 1), min(self.block, self.tokens)
        self.held_tokens //= 2
        return before != (self.tokens, self.rows)


def size_budget(model: Any, tokens: int | None = None, rows: int | None = None) -> Budget:
    """Sized from free memory on CUDA. Elsewhere passes stay small enough for the processor's caches."""
    config = model.config.get_text_config(decoder=True)
    width = int(getattr(config, "hidden_size", None) or 4096)
    heads = int(getattr(config, "num_attention_heads", None) or 1)
    key_width = int(getattr(config, "num_key_value_heads", None) or heads) * int(
        getattr(config, "head_dim", None) or width // heads
    )
    item_size = model.dtype.itemsize
    key_bytes = 2 * int(getattr(config, "num_hidden_layers", None) or 32) * key_width * item_size
    logit_bytes = config.vocab_size * (item_size + 8)
    if model.device.type == "cuda":
        free = min(torch.cuda.mem_get_info(device)[0] for device in _cuda_devices(model))
        activation_bytes = 32 * width * item_size
        tokens = tokens or min(max(free // 4 // activation_bytes, 512), 16384)
        outputs = max(free // 8 // logit_bytes, 1)
        return Budget(
            tokens, outputs, min(1024, tokens), rows or 256, free // 2 // key_bytes, 16, False, None
        )
    tokens = tokens or 768
    outputs = max((128 << 20) // logit_bytes, 1)
    is_cpu = model.device.type == "cpu"
    held = _CPU_MEMORY_FOR_KEYS // key_bytes
    steps, least_shared = (1, 256) if is_cpu else (8, None)
    return Budget(tokens, outputs, min(128, tokens), rows or 32, held, steps, is_cpu, least_shared)


def _cuda_devices(model: Any) -> set[torch.device]:
    return {parameter.device for parameter in model.parameters() if parameter.device.type == "cuda"}
