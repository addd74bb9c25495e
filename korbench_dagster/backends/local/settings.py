"""The settings of a checkpoint, whichever engine runs it."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from korbench_dagster.backends.base import GeneratingSettings
from korbench_dagster.core.settings import require


@dataclass(frozen=True, kw_only=True)
class CheckpointSettings(GeneratingSettings):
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
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    replicas: int = 1  # copies that share a cell's requests; no part of its identity
    step_pattern: str | None = None  # finds the step in a checkpoint's name; no part of its identity

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.model.strip()), "model must name a Hub model or a folder")
        for name in ("max_length", "top_k", "replicas"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be at least 1")
        require(0 <= (self.min_p or 0) <= 1, "min_p must be between 0 and 1")
        is_factor = self.repetition_penalty is None or 0 < self.repetition_penalty < math.inf
        require(is_factor, "repetition_penalty must be above 0, and 1 means none")
        require(-2 <= (self.presence_penalty or 0) <= 2, "presence_penalty must be between -2 and 2")
        try:
            groups = re.compile(self.step_pattern or "").groups
        except re.error as error:
            raise ValueError(f"step_pattern is not a regular expression: {error}") from None
        require(groups <= 1, r"step_pattern must have one group, around the step, as in 'iter_(\d+)'")

    def decoding(self) -> dict[str, Any]:
        later = self._with_effect(min_p=0, repetition_penalty=1, presence_penalty=0)
        return super().decoding() | {"thinking": self.thinking, "top_k": self.top_k} | later

    def sampling(self) -> dict[str, Any]:
        """Not the penalties, which change greedy replies too."""
        return super().sampling() | {"top_k": self.top_k} | self._with_effect(min_p=0)

    def _with_effect(self, **neutral: float) -> dict[str, float]:
        values = {name: getattr(self, name) for name in neutral}
        return {name: float(value) for name, value in values.items() if value not in (None, neutral[name])}
