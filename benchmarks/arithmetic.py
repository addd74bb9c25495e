"""The arithmetic and the reading that inference cannot avoid, and how fast this machine does each."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from korbench_dagster.backends.transformers.tree import Span, build_tree


def useful_operations(model: Any, spans: Sequence[Span]) -> float:
    """Each distinct prefix token through the layers once, and the head where it predicts an option."""
    tree = build_tree([span.tokens[:-1] for span in spans], [span.start - 1 for span in spans])
    config = model.config
    embedding, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    layers = sum(
        p.numel() for p in model.parameters() if p.ndim == 2 and p is not embedding and p is not head
    )
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    per_key = 2 * config.num_hidden_layers * config.num_attention_heads * head_size
    predicting = len(np.unique(np.concatenate(tree.outputs)))
    return 2.0 * (
        layers * len(tree.tokens) + per_key * int((tree.depth + 1).sum()) + head.numel() * predicting
    )


def decoding_bytes(model: Any, prompt_length: int, reply_lengths: Sequence[int]) -> float:
    """What one batch must read: the weights once a step, and each row's own keys and values."""
    config, embedding = model.config, model.get_input_embeddings().weight
    weights = sum(p.numel() for p in model.parameters() if p is not embedding)
    weights += embedding.numel() if model.get_output_embeddings().weight is embedding else 0
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    per_key = 2 * config.num_hidden_layers * config.num_key_value_heads * head_size
    keys = sum(sum(range(prompt_length + 1, prompt_length + length)) for length in reply_lengths)
    return float(model.dtype.itemsize * (weights * (max(reply_lengths) - 1) + per_key * keys))


def memory_bandwidth(size: int, device: torch.device) -> float:
    """Bytes read and written a second while copying `size` of them: the best of ten tries."""
    source, target = torch.ones(2, size // 4, dtype=torch.float32, device=device)
    return 2 * size / min(seconds_for(lambda: target.copy_(source), device) for _ in range(10))


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


@torch.inference_mode()
def multiply_rate(
    multiply: Callable[[torch.Tensor, torch.Tensor], object],
    sizes: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
) -> float:
    """Operations a second on square matrices: the best of ten tries at each size."""
    rates = []
    for size in sizes:
        left, right = torch.randn(2, size, size, dtype=dtype, device=device)
        rates += [2 * size**3 / seconds_for(lambda: multiply(left, right), device) for _ in range(10)]  # noqa: B023
    return max(rates)
