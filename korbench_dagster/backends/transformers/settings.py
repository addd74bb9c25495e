"""The settings of a `transformers` model."""

import re
from dataclasses import dataclass
from typing import Literal

from korbench_dagster.backends.local.settings import CheckpointSettings
from korbench_dagster.core.settings import require


@dataclass(frozen=True, kw_only=True)
class TransformersSettings(CheckpointSettings):
    # These decide where and how fast, and are no part of the model's identity.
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
        known_device = re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)
        require(known_device is not None, "device must be auto, cpu, mps, cuda or cuda:N")
        require(self.device_map is None or self.device == "auto", "device and device_map cannot both be set")
        require(self.gpus is None or self.device_map is not None, "gpus needs a device_map")
        if self.replicas > 1:
            require(":" not in self.device, "replicas cannot share one GPU. Set `device: auto`")
            require(
                bool(self.gpus or not self.device_map), "replicas with a device_map need `gpus`, for each"
            )
