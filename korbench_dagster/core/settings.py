"""The base of every block in korbench.yaml.

Settings are plain dataclasses, so that a back end imports without pydantic. `config` validates them.
"""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, TypeVar

# "items" may reach the prompts too, and is assumed of a setting that does not say.
Effect = Literal["items", "selection", "prompts", "scores", "grid"]
Reference = Literal["file", "models"]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses add fields, and check their ranges with `require` in `__post_init__`."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid", "allow_inf_nan": False}

    def __post_init__(self) -> None:
        """Nothing to check here; it exists so that every subclass can call `super()`."""


def setting(default: T, *, affects: Effect, names: Reference | None = None) -> T:
    """A benchmark's field that says what a change to it redoes, and whether it names a file or models."""
    return field(default=default, metadata={"affects": affects, "names": names})


def settings_that(
    settings: Settings, *, affect: tuple[Effect, ...] = (), name: Reference | None = None
) -> dict[str, Any]:
    return {
        own.name: getattr(settings, own.name)
        for own in fields(settings)
        if (not affect or own.metadata.get("affects", "items") in affect)
        and name in (None, own.metadata.get("names"))
    }


def require(condition: bool, message: str) -> None:
    """Refuses a setting. The message names the key and what it must be."""
    if not condition:
        raise ValueError(message)
