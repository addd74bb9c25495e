"""Finding a model's key, and keeping it out of everything that a server sends back."""

import codecs
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from korbench_dagster.backends.openai.services import OPENAI_KEY_VARIABLE, is_openai
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.core.errors import KorbenchError

_HIDDEN = "[key]"
_TELLING_LENGTH = 8  # a shorter key is a placeholder such as EMPTY, which a reply may well contain


class ApiKey:
    def __init__(self, value: str = "", variable: str | None = None) -> None:
        self.value = value
        self.variable = variable

    def hide_in_reply(self, text: str) -> str:
        return text.replace(self.value, _HIDDEN) if len(self.value) >= _TELLING_LENGTH else text

    def hide_in_message(self, text: str) -> str:
        """Also hides what servers show of a wrong key: its start, or both ends around asterisks."""
        if not self.value:
            return text
        starts = range(len(self.value) - _TELLING_LENGTH + 1)
        pieces = {self.value[start : start + _TELLING_LENGTH] for start in starts}

        def hide(match: re.Match[str]) -> str:
            word = match.group()
            tells = word == self.value or "***" in word or any(piece in word for piece in pieces)
            return _HIDDEN if tells else word

        return re.sub(r"[\w*+%-]+", hide, self.hide_in_reply(text), flags=re.ASCII)


def read_variables(root: Path) -> dict[str, str]:
    """The environment, over the project's .env. Nothing is exported, so no child process inherits a key."""
    path = root / ".env"
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise KorbenchError(f"{path} cannot be read: {error.strerror}.") from None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Keys are ASCII, so a comment in another encoding does no harm.
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    saved = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    pairs = [*saved.items(), *os.environ.items()]
    return {name: value.strip() for name, value in pairs if value and value.strip()}


def find_key(settings: OpenAISettings, variables: Mapping[str, str], root: Path) -> ApiKey:
    redirected = variables.get("OPENAI_BASE_URL")
    if redirected and not (settings.base_url or settings.preset) and redirected.rstrip("/") != settings.url:
        raise KorbenchError(
            "OPENAI_BASE_URL is set, but korbench takes a model's address only from korbench.yaml. "
            "Add `base_url` to this model, or `preset: openai` to use OpenAI itself."
        )
    name = settings.key_variable
    if name is None:
        return ApiKey()
    value = variables.get(name)
    if value is None:
        raise KorbenchError(f"{name} is not set. Export it, or add the line {name}=... to {root / '.env'}.")
    if not re.fullmatch(r"[!-~]+", value):
        raise KorbenchError(f"{name} holds a space or a character that no key has. Copy the key again.")
    is_openais = value.startswith("sk-") and value == variables.get(OPENAI_KEY_VARIABLE)
    if is_openais and not is_openai(settings.url):
        raise KorbenchError(
            f"{name} holds the same key as {OPENAI_KEY_VARIABLE}, which is sent only to OpenAI. "
            f"Set it to the key for {settings.url}, or unset {OPENAI_KEY_VARIABLE} if that is not OpenAI's."
        )
    return ApiKey(value, name)


def __getattr__(name: str) -> type[ApiKey]:
    if name == "Key":  # its released name
        return ApiKey
    raise AttributeError(name)
