"""The settings of an `openai` model."""

import json
import re
import zlib
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from korbench_dagster.backends.base import GeneratingSettings
from korbench_dagster.backends.openai.services import (
    OPENAI_KEY_VARIABLE,
    PRESETS,
    Service,
    is_openai,
    service_at,
)
from korbench_dagster.core.records import Request
from korbench_dagster.core.settings import Settings, require

# Fields that korbench writes itself, or whose effect on the reply it could not read or price.
_RESERVED_FIELDS = (
    "model",
    "messages",
    "prompt",
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "n",
    "echo",
)
_SECRET_FIELD = re.compile(r"api[_-]?key|authorization|password|secret|(access|auth)_?token", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Prices(Settings):
    """Per million tokens, in any one currency."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None  # for input that the provider writes to its prompt cache
    batch_factor: float = 0.5  # the share of these prices that a batch pays

    def __post_init__(self) -> None:
        prices = (self.input, self.output, self.cached_input or 0, self.cache_write or 0)
        require(min(prices) >= 0, "a price must not be negative")
        require(0 < self.batch_factor <= 1, "batch_factor must be above 0 and at most 1")


@dataclass(frozen=True, kw_only=True)
class OpenAISettings(GeneratingSettings):
    model: str
    preset: Literal["openai", "upstage", "clova"] | None = None
    base_url: str | None = None
    deployment: str | None = None  # takes base_url's place in the identity
    chat_template: bool | None = None  # false sends plain prompts to /completions
    max_tokens_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    # The rest decide how and at what price, and are no part of the model's identity.
    prompt_logprobs: bool | None = None  # true makes the likelihood protocols its default
    api_key_env: str | None = None
    concurrency: int = 8
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    timeout: float = 600.0
    max_retries: int = 4
    prices: Prices | None = None
    max_cost: float | None = None  # for this model in one launch
    batch: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.model.strip()), "model must be the server's name for the model")
        for name in ("concurrency", "requests_per_minute", "tokens_per_minute", "timeout"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be above 0")
        for name in ("max_retries", "max_cost"):
            require((getattr(self, name) or 0) >= 0, f"{name} must not be negative")
        require(
            self.max_cost is None or self.prices is not None,
            "max_cost needs prices per million tokens, as in prices: {input: 0.15, output: 0.6}",
        )
        require(
            not (self.chat_template and self.prompt_logprobs),
            "prompt_logprobs cannot go with `chat_template: true`, since a server scores plain text only",
        )
        if self.base_url is not None:
            _check_address(self.base_url)
        if self.api_key_env is not None:
            _check_key_variable(self.api_key_env, self.url)
        _check_extra_body(self.extra_body)

    def seed_for(self, request: Request) -> int | None:
        if self.seed is None or not request.draw:
            return self.seed
        # Not their sum, or the repeats under neighbouring seeds would be mostly the same samples.
        return zlib.crc32(f"{self.seed}/{request.draw}".encode()) >> 1

    @property
    def url(self) -> str:
        return (self.base_url or PRESETS[self.preset or "openai"].base_url).rstrip("/")

    @property
    def service(self) -> Service | None:
        return PRESETS[self.preset] if self.preset else service_at(self.url)

    @property
    def key_variable(self) -> str | None:
        if self.api_key_env or self.service is None:
            return self.api_key_env
        usual = self.service.key_variable
        return None if usual == OPENAI_KEY_VARIABLE and not is_openai(self.url) else usual

    @property
    def uses_chat(self) -> bool:
        return self.chat_template is not False

    @property
    def cap_field(self) -> str:
        """The field of a request that holds its token cap."""
        usual = self.service.max_tokens_parameter if self.service and self.uses_chat else "max_tokens"
        return self.max_tokens_parameter or usual


def _check_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    require(
        is_address and re.search(r"[\s\\]", url) is None,
        "base_url must be an address such as http://127.0.0.1:8000/v1",
    )
    require(
        "@" not in parts.netloc and re.search("[?#]", url) is None,
        "base_url is stored with the results, so it must hold no password or query. Use api_key_env",
    )
    require(
        not parts.path.rstrip("/").endswith("/completions"),
        "base_url must end before /chat/completions or /completions, usually at /v1",
    )


def _check_key_variable(name: str, url: str) -> None:
    looks_like_a_key = re.search(r"(?=[A-Za-z]*\d)(?=[A-Z\d]*[a-z])[A-Za-z\d]{20}", name) is not None
    require(
        re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) is not None and not looks_like_a_key,
        "api_key_env must be the name of a variable, such as MY_KEY. Put the key itself in .env",
    )
    require(
        name.upper() not in (OPENAI_KEY_VARIABLE, "OPENAI_ADMIN_KEY") or is_openai(url),
        f"{name} is sent only to OpenAI. Give this server's key a variable of its own, "
        "or leave api_key_env out if it needs none",
    )


def _check_extra_body(body: dict[str, Any]) -> None:
    for name in body:
        require(name not in _RESERVED_FIELDS, f"extra_body must not set '{name}', which korbench decides")
        require(
            _SECRET_FIELD.search(name) is None,
            f"extra_body is stored with the results, so it must not hold '{name}'. Use api_key_env",
        )
    try:
        json.dumps(body, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("extra_body must hold only JSON values. Put dates in quotes") from None
