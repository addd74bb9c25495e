"""Choosing each row's next token from its logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from korbench_dagster.backends.transformers.memory import to_device
from korbench_dagster.backends.transformers.tree import Tokens

NOT_A_NUMBER = -1
_FIRST_CANDIDATES, _GROWTH = 64, 16
_IN_PROMPT, _IN_REPLY = 1, 2


@dataclass(frozen=True)
class Decoding:
    end_tokens: frozenset[int]
    temperature: float = 0.0
    top_p: float | None = None
    top_k: int | None = None
    seed: int = 0
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None


class Sampler:
    """Its rows follow those of the batch, since a penalty needs to know what each has seen."""

    def __init__(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._penalizes = decoding.repetition_penalty not in (None, 1) or bool(decoding.presence_penalty)
        self._seen: Tensor | None = None  # (row, token)

    def admit(self, texts: Sequence[tuple[Tokens, list[int]]], logits: Tensor) -> None:
        """Takes each new row's prompt, and what it has generated already."""
        if not self._penalizes:
            return
        seen = np.zeros((len(texts), logits.shape[-1]), dtype=np.int8)
        for row, (prompt, reply) in zip(seen, texts, strict=True):
            row[prompt[prompt < len(row)]], row[reply] = _IN_PROMPT, _IN_REPLY
        added = torch.from_numpy(seen).to(logits.device)
        self._seen = added if self._seen is None else torch.cat([self._seen, added])

    def keep(self, rows: Sequence[int]) -> None:
        if self._seen is not None:
            self._seen = self._seen[to_device(np.array(rows, dtype=np.int64), self._seen.device)]

    def choose(self, logits: Tensor, draws: Tensor) -> Tensor:
        """`draws` holds a uniform number for each row."""
        decoding, seen = self._decoding, self._seen
        if seen is not None:
            logits = logits.float()
            if factor := decoding.repetition_penalty:
                logits = torch.where(
                    seen > 0, torch.where(logits < 0, logits * factor, logits / factor), logits
                )
            if decoding.presence_penalty:
                logits = logits - decoding.presence_penalty * (seen == _IN_REPLY)
        if decoding.temperature > 0:
            best = logits.amax(-1)
            chosen = _sample(logits.float() / decoding.temperature, decoding, draws)
        else:
            best, chosen = logits.max(-1)
        if seen is not None:
            seen.scatter_(1, chosen[:, None], _IN_REPLY)
        # Marked on the device, so that the check costs no wait of its own.
        return chosen.masked_fill(~best.isfinite(), NOT_A_NUMBER)


def _sample(logits: Tensor, decoding: Decoding, draws: Tensor, width: int = 0) -> Tensor:
    """The token at which the shares, from the likeliest down, add up to the draw.

    Only the likeliest few are put in order. A row whose answer may lie beyond them tries again with more.
    """
    vocabulary, top_k, top_p = logits.shape[-1], decoding.top_k, decoding.top_p or 1
    width = min(width or _FIRST_CANDIDATES + (top_k or 0), vocabulary)
    tokens = logits.topk(width, sorted=False).indices.sort().values
    values, order = logits.gather(-1, tokens).sort(descending=True, stable=True)  # Ties go by token.
    if top_k is None:
        all_shares = logits.softmax(-1)
        shares = all_shares.gather(-1, tokens.gather(-1, order))
    else:
        shares = all_shares = values[:, :top_k].softmax(-1)
    is_kept = torch.ones_like(shares, dtype=torch.bool)
    if top_p < 1:
        is_kept &= shares.cumsum(-1) - shares < top_p
    if decoding.min_p:
        is_kept &= shares >= decoding.min_p * shares[:, :1]
    totals = (shares * is_kept).cumsum(-1)
    is_cut = top_p < 1 or top_k is not None or bool(decoding.min_p)
    # Not 1, which rounding misses by more than a rare token's share.
    whole = totals[:, -1:] if is_cut or width == vocabulary else all_shares.sum(-1, keepdim=True)
    ranks = (totals < draws[:, None] * whole).sum(-1, keepdim=True).clamp(max=width - 1)
    chosen = tokens.gather(-1, order.gather(-1, ranks))[:, 0]
    if width == vocabulary:
        return chosen
    # The last token that matters must beat the last candidate, or some token left out might matter too.
    last = (is_kept.sum(-1, keepdim=True) - 1).clamp(min=0) if is_cut else ranks
    unsure = torch.nonzero(values.gather(-1, last)[:, 0] == values[:, -1])[:, 0]
    if len(unsure):
        chosen[unsure] = _sample(logits[unsure], decoding, draws[unsure], width * _GROWTH)
    return chosen
