"""Checking a fast path against the plain one, on the loaded model itself.

A shared prefix, a mask or a cache is silently wrong for some architectures, so none is trusted unseen.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from korbench_dagster.backends.transformers.batches import Batch, Extent
from korbench_dagster.backends.transformers.budget import Budget
from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.scorers import Scorer
from korbench_dagster.backends.transformers.tree import Span, Tokens

Values = NDArray[np.float64]
_LONGEST_PROBED_WINDOW = 128


def probe_sequences(model: Any, longer_by: int = 0) -> list[Tokens]:
    """Sequences that fork early and late. They outrun a sliding window where that is cheap."""
    config = model.config.get_text_config(decoder=True)
    window = getattr(config, "sliding_window", None) or 0
    length = 12 + longer_by + (window if window <= _LONGEST_PROBED_WINDOW else 0)
    length = min(length, (getattr(config, "max_position_embeddings", None) or 10**6) - 12)
    random = np.random.default_rng(0)

    def draw(count: int) -> Tokens:
        # Special tokens sit at either end of a vocabulary.
        return random.integers(config.vocab_size // 8, config.vocab_size // 2, count)

    trunk = draw(length)
    start = getattr(config, "bos_token_id", None)
    if isinstance(start, int) and 0 <= start < config.vocab_size:
        trunk[0] = start  # Some models are erratic without it.
    return [np.concatenate([trunk[:shared], draw(own)]) for shared, own in ((length, 7), (length, 5), (3, 6))]


def scorer_values(scorer: Scorer, sequences: list[Tokens]) -> Values:
    spans = [Span(tokens, 2) for tokens in sequences]
    found = dict(scorer.score(spans))
    scorer.forget()
    return np.concatenate([found[index] for index in range(len(spans))])


def batch_values(path: type[Batch], model: Any, budget: Budget, sequences: list[Tokens]) -> Values:
    """The logits after each sequence's last three tokens. Where there are several rows, one leaves."""
    batch = path(model, budget, [Extent(len(tokens), 0) for tokens in sequences])
    if batch.is_single:
        return np.concatenate(
            [_drive(batch, [tokens]) for tokens in (sequences[2], sequences[1])], axis=0
        ).ravel()
    return _drive(batch, sequences).ravel()


def _drive(batch: Batch, sequences: list[Tokens]) -> Values:
    def step(rows: list[int], position: int) -> torch.Tensor:
        return batch.step(to_device(np.array([sequences[row][position] for row in rows]), batch.model.device))

    everyone = list(range(len(sequences)))
    kept = [2, 1] if len(sequences) > 1 else [0]
    logits = [batch.admit([tokens[:-2] for tokens in sequences])[kept], step(everyone, -2)[kept]]
    if len(sequences) > 1:
        batch.keep(kept)
    logits.append(step(kept, -1))
    stacked = torch.stack(logits, dim=1).log_softmax(-1, dtype=torch.float32)
    return stacked.cpu().numpy().astype(np.float64)


def agrees(values: Values, reference: Values, dtype: torch.dtype) -> bool:
    """Whether the difference is rounding noise, measured against how much the reference itself varies."""
    usable = np.isfinite(reference)
    if not usable.any():
        return False
    noise = np.sqrt(np.mean((values[usable] - reference[usable]) ** 2))
    return bool(noise <= (2e-4 if dtype.itemsize >= 4 else 0.1) * reference[usable].std() + 1e-6)
