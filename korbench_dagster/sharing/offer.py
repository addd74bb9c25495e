"""What another project or a bundle has to give. All of it was written elsewhere, and is checked here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from korbench_dagster.core.records import Kind
from korbench_dagster.models.cache import Entry
from korbench_dagster.models.keys import Spelling

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Text = Annotated[str, Field(max_length=1000)]
_MOST = 2**31 - 1


class Checked(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid")


class Described(Checked):
    """One folder of a cache. Only `cache` matches it with a model; the rest explains why none does."""

    cache: Digest
    models: list[Text] = []  # what they are called there
    backend: Text | None = None
    kind: Kind | None = None
    identity: dict[Text, Any] = {}


class Weights(Checked):
    """What a project found at the path that its config gives."""

    name: Annotated[str, Field(max_length=200, pattern=r"^[\w.=+-]+(@[\w.=+-]+)?$")]
    path: Text
    weights: Text
    tokenizer: Text | None
    adapter: Text | None


class Pins(Checked):
    models: dict[Text, Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]] = {}
    dtypes: list[Annotated[str, Field(pattern=r"^(float32|bfloat16|float16)$")]] = []


@dataclass(frozen=True)
class OfferedCache:
    about: Described
    # Each key and entry, or None for one that is damaged. Format 1 needs to be told the folder's spelling.
    read: Callable[[Spelling], Iterator[tuple[str, Entry] | None]]
    other_names: Mapping[str, Spelling] = field(default_factory=dict)


@dataclass(frozen=True)
class Offer:
    origin: str
    caches: Sequence[OfferedCache]
    weights: Sequence[Weights]
    pins: Pins
    has_format_1_caches: bool = False


def weights_in(facts: Mapping[str, Any]) -> Weights:
    """From a checkpoint's record."""
    parts = {part: facts["identities"]["generate"][part] for part in ("weights", "tokenizer", "adapter")}
    return Weights(name=facts["name"], path=facts["glob"], **parts)


def _is_text(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(part, str) for part in value)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= _MOST


def _is_scores(value: Any) -> bool:
    """An option may be impossible, but not all of them."""
    return (
        isinstance(value, list)
        and all(isinstance(score, float) or (type(score) is int and abs(score) <= _MOST) for score in value)
        and not any(map(math.isnan, value))
        and math.isfinite(max(value, default=math.inf))
    )


def _is_raw(value: Any) -> bool:
    return isinstance(value, dict) and "text" in value and not _faults(value, _RAW_FIELDS)


_RAW_FIELDS: dict[str, Callable[[Any], bool]] = {
    "text": _is_text,
    **dict.fromkeys(("reached_cap", "is_plain"), lambda value: isinstance(value, bool)),
    "special_tokens": _is_texts,
}
FIELDS: dict[str, Callable[[Any], bool]] = {
    "status": lambda value: value in ("ok", "cut_off", "refused", "too_long", "missing"),
    **dict.fromkeys(("text", "reasoning", "prompt", "engine", "detail", "imported_from"), _is_text),
    **dict.fromkeys(("shots_dropped", "input_tokens", "output_tokens"), _is_count),
    "logprobs": lambda value: value is None or _is_scores(value),
    "choice_labels": lambda value: value is None or _is_texts(value),
    "cost": lambda value: type(value) in (int, float) and 0 <= value <= _MOST,
    "raw": lambda value: value is None or _is_raw(value),
    "ended_by": _is_texts,
    "spelling": lambda value: isinstance(value, dict) and all(map(_is_setting, value.values())),
}


def _is_setting(value: Any) -> bool:
    return not isinstance(value, list | tuple | dict) or _is_texts(value)


def _faults(values: Mapping[str, Any], fields: Mapping[str, Callable[[Any], bool]]) -> list[str]:
    return [name for name, value in values.items() if name not in fields or not fields[name](value)]


def fault_in(entry: Any, kind: Kind | None) -> str | None:
    """Why no model can have given this response."""
    if not isinstance(entry, dict) or "status" not in entry:
        return "it is not a response"
    if faults := _faults(entry, FIELDS):
        return f"no response has such a '{faults[0][:40]}'"
    if kind and entry["status"] == "ok" and (kind == "likelihood") != bool(entry.get("logprobs")):
        return f"it does not answer a request of the kind '{kind}'"
    return None
