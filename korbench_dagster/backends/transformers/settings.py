"""The settings of a `transformers` model."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from korbench_dagster.backends.local.settings import CheckpointSettings
from korbench_dagster.core.settings import require


@dataclass(frozen=True, kw_only=True)
class TransformersSettings(CheckpointSettings):
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    # The rest decide where and how fast, and are no part of the model's identity.
    device: str = "auto"
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | None = None
    gpus: int | None = None  # how many a `device_map` spreads over; all by default
    batch_tokens: int | None = None
    batch_size: int | None = None
    cache_tokens: int | None = None  # whose keys and values are held at once while generating
    engine: Literal["auto", "plain"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("gpus", "batch_tokens", "batch_size", "cache_tokens"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be at least 1")
        require(0 <= (self.min_p or 0) <= 1, "min_p must be between 0 and 1")
        is_factor = self.repetition_penalty is None or 0 < self.repetition_penalty < math.inf
        require(is_factor, "repetition_penalty must be above 0, and 1 means none")
        require(-2 <= (self.presence_penalty or 0) <= 2, "presence_penalty must be between -2 and 2")
        known_device = re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)
        require(known_device is not None, "device must be auto, cpu, mps, cuda or cuda:N")
        require(self.device_map is None or self.device == "auto", "device and device_map cannot both be set")
        require(self.gpus is None or self.device_map is not None, "gpus needs a device_map")

    def decoding(self) -> dict[str, Any]:
        return super().decoding() | self._with_effect(min_p=0, repetition_penalty=1, presence_penalty=0)

    def sampling(self) -> dict[str, Any]:
        """Not the penalties, which change greedy replies too."""
        return super().sampling() | self._with_effect(min_p=0)

    def _with_effect(self, **neutral: float) -> dict[str, float]:
        values = {name: getattr(self, name) for name in neutral}
        return {name: float(value) for name, value in values.items() if value not in (None, neutral[name])}
