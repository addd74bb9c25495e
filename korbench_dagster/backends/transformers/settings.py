"""The settings of a `transformers` model."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from korbench_dagster.backends.base import GeneratingSettings
from korbench_dagster.core.settings import require


@dataclass(frozen=True, kw_only=True)
class TransformersSettings(GeneratingSettings):
    model: str  # a Hub name, a folder, or a glob of folders
    revision: str | None = None
    tokenizer: str | None = None  # for checkpoints saved without one
    adapter: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    trust_remote_code: bool = False
    max_length: int | None = None
    chat_template: bool | None = None
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    thinking: bool | None = None
    top_k: int | None = None
    # The rest decide where and how fast, and are no part of the model's identity.
    device: str = "auto"
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | None = None
    gpus: int | None = None  # how many a `device_map` spreads over; all by default
    batch_tokens: int | None = None
    batch_size: int | None = None
    engine: Literal["auto", "plain"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.model.strip()), "model must name a Hub model or a folder")
        for name in ("max_length", "top_k", "gpus", "batch_tokens", "batch_size"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be at least 1")
        known_device = re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)
        require(known_device is not None, "device must be auto, cpu, mps, cuda or cuda:N")
        require(self.device_map is None or self.device == "auto", "device and device_map cannot both be set")
        require(self.gpus is None or self.device_map is not None, "gpus needs a device_map")

    def sampling(self) -> dict[str, Any]:
        return super().sampling() | {"top_k": self.top_k}
