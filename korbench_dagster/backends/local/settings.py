"""The settings of a checkpoint, whichever engine runs it."""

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
    step_pattern: str | None = None  # finds the step in a checkpoint's name; no part of its identity

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.model.strip()), "model must name a Hub model or a folder")
        for name in ("max_length", "top_k"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be at least 1")
        try:
            groups = re.compile(self.step_pattern or "").groups
        except re.error as error:
            raise ValueError(f"step_pattern is not a regular expression: {error}") from None
        require(groups <= 1, r"step_pattern must have one group, around the step, as in 'iter_(\d+)'")

    def sampling(self) -> dict[str, Any]:
        return super().sampling() | {"top_k": self.top_k}
