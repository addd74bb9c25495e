"""What is known about each service. Nothing is ever inferred from a model's name."""

from dataclasses import dataclass
from urllib.parse import urlsplit

OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"


@dataclass(frozen=True)
class Service:
    base_url: str
    key_variable: str
    max_tokens_parameter: str = "max_tokens"


PRESETS = {
    "openai": Service("https://api.openai.com/v1", OPENAI_KEY_VARIABLE, "max_completion_tokens"),
    "upstage": Service("https://api.upstage.ai/v1", "UPSTAGE_API_KEY"),
    "clova": Service("https://clovastudio.stream.ntruss.com/v1/openai", "CLOVASTUDIO_API_KEY"),
}


def is_openai(url: str) -> bool:
    """True for OpenAI's own address and its regional ones."""
    parts = urlsplit(url)
    return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")


def service_at(url: str) -> Service | None:
    if is_openai(url):
        return PRESETS["openai"]
    return next((service for service in PRESETS.values() if service.base_url == url), None)
