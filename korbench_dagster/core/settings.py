"""The base of every block in korbench.yaml.

Settings are plain dataclasses, so that a back end imports without pydantic. `config` validates them.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses add fields, and check their ranges with `require` in `__post_init__`."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid", "allow_inf_nan": False}

    def __post_init__(self) -> None:
        """Nothing to check here; it exists so that every subclass can call `super()`."""


def require(condition: bool, message: str) -> None:
    """Refuses a setting. The message names the key and what it must be."""
    if not condition:
        raise ValueError(message)
