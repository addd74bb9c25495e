"""Counting tokens, pricing them, and holding a launch to its spending cap."""

import json
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from korbench_dagster.backends.openai.settings import Prices
from korbench_dagster.backends.openai.tally import Tally
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint

_BYTES_PER_TOKEN = 2  # 1.5 tokens per Hangul syllable: generous for a tokenizer that knows Korean
_ROUNDING = 1e-12
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
MOST_TOKENS = 10**8  # a count above it is no count of one reply


@dataclass(frozen=True)
class Usage:
    input: int = 0
    output: int = 0
    cached_input: int = 0  # a part of `input`
    cache_write: int = 0  # another part

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def cost(self, prices: Prices | None, *, in_batch: bool = False) -> float:
        if prices is None:
            return 0.0
        priced = (
            (self.input - self.cached_input - self.cache_write, prices.input),
            (self.cached_input, prices.cached_input),
            (self.cache_write, prices.cache_write),
            (self.output, prices.output),
        )
        total = sum(tokens * (prices.input if price is None else price) for tokens, price in priced)
        return total / 1e6 * (prices.batch_factor if in_batch else 1)


def token_cap_in(body: dict[str, Any]) -> int:
    return int(body.get("max_tokens") or body["max_completion_tokens"])


def most_usage(body: dict[str, Any]) -> Usage:
    """A high estimate for one call. The JSON around each turn stands in for the chat template."""
    sent = json.dumps(body.get("messages") or body["prompt"], ensure_ascii=False)
    return Usage(len(sent.encode(errors="replace")) // _BYTES_PER_TOKEN + 1, token_cap_in(body))


def most_cost(body: dict[str, Any], prices: Prices | None, *, in_batch: bool = False) -> float:
    usage = most_usage(body)
    return max(
        case.cost(prices, in_batch=in_batch) for case in (usage, replace(usage, cache_write=usage.input))
    )


def reported_usage(reply: dict[str, Any]) -> Usage | None:
    usage = reply.get("usage")
    prompt = _count(usage, "prompt_tokens")
    if not usage or not prompt:
        return None
    # Some servers count thinking only in the total.
    output = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - prompt)
    details = usage.get("prompt_tokens_details")
    read = min(_count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens"), prompt)
    written = max(_count(counts, name) for counts in (details, usage) for name in _CACHE_WRITES)
    return Usage(prompt, output, read, min(written, prompt - read))


def _count(counts: Any, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and value > 0 else 0


class SpendingCap:
    """One model's spending in one launch. Each request's estimate is set aside before it is sent."""

    def __init__(self, cap: float | None, folder: Path, launch_id: str, model: str) -> None:
        self._cap = cap
        self._spent = Tally(folder / fingerprint([launch_id, model]))
        self._margin = 1.0  # the furthest that a real cost has passed its estimate

    def reserve(self, estimates: list[float]) -> list[float]:
        """The amounts set aside for as many of these requests, from the first, as the cap allows."""
        if self._cap is None:
            return estimates
        amounts = []
        with self._spent.held() as spent:
            for amount in (estimate * self._margin for estimate in estimates):
                if spent.value + amount > self._cap + _ROUNDING:
                    break
                spent.value += amount
                amounts.append(amount)
        return amounts

    def settle(self, reserved: float, cost: float) -> None:
        if self._cap is not None:
            with self._spent.held() as spent:
                spent.value += cost - reserved

    def learn(self, estimate: float, cost: float) -> None:
        if estimate:
            self._margin = max(self._margin, cost / estimate)

    def exhausted(self, unsent: int) -> KorbenchError:
        with self._spent.held() as spent:
            return KorbenchError(
                f"The spending cap stopped this run: {max(spent.value, 0):.6g} of max_cost {self._cap:g} is "
                f"used, and the next request could pass it. Finished requests are kept; {unsent} are left. "
                "Run again to spend up to max_cost more, or raise it."
            )
