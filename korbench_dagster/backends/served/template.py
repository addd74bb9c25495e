"""What korbench must know of a model's chat template, though the server applies it."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from korbench_dagster.backends.local.checkpoints import TOKENIZER_CONFIG, Checkpoint
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hub import explaining_hub_errors


@dataclass(frozen=True)
class Template:
    source: str | None  # None for a base model
    special_tokens: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # bos_token and the like

    def apply(self, messages: list[dict[str, str]], variables: Mapping[str, Any]) -> str:
        """The context as the server makes it, which shows whether a reply begins inside a thinking block."""
        try:
            text: str = self._compiled.render(
                {**self.variables, "messages": messages, "add_generation_prompt": True, **variables}
            )
        except Exception as error:  # A template can fail in any way.
            raise KorbenchError(
                f"The chat template refused the prompt: {error}. "
                "Remove `system_prompt`, or set `chat_template: false`."
            ) from error
        return text

    @cached_property
    def _compiled(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.globals |= {"strftime_now": time.strftime, "raise_exception": _refuse}
        jinja.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        # transformers' own tags only mark the assistant's text.
        return jinja.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", self.source or ""))


def _refuse(reason: str) -> None:
    raise ValueError(reason)


def template_of(tokenizer: Checkpoint) -> Template:
    """From a tokenizer's files. Loading it would cost the import of torch, and may need its own code."""
    try:
        config, words = (_read_json(tokenizer, name) for name in (TOKENIZER_CONFIG, "tokenizer.json"))
        source = (
            read_file(tokenizer, "chat_template.jinja")
            or config.get("chat_template")
            or _read_json(tokenizer, "chat_template.json").get("chat_template")
        )
        if isinstance(source, list):
            source = next((named["template"] for named in source if named["name"] == "default"), None)
        added = [*config.get("added_tokens_decoder", {}).values(), *words.get("added_tokens", [])]
        variables = {
            name: token if isinstance(token, str) else token["content"]
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        special = {token["content"] for token in added if token.get("special")} | set(variables.values())
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise KorbenchError(
            f"The tokenizer of {tokenizer.location} is damaged ({error}). Check that its files are whole."
        ) from None
    return Template(source, tuple(sorted(special)), variables)


def _read_json(checkpoint: Checkpoint, name: str) -> Any:
    return json.loads(read_file(checkpoint, name) or "{}")


def read_file(checkpoint: Checkpoint, name: str) -> str | None:
    if checkpoint.commit is None:
        path = Path(checkpoint.location, name)
        return path.read_text("utf-8") if path.is_file() else None
    from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache

    known = try_to_load_from_cache(checkpoint.location, name, revision=checkpoint.commit)
    if known is None and not is_offline_mode():
        with explaining_hub_errors(
            checkpoint.location, checkpoint.commit, "model", "set `model` to a folder"
        ):
            try:
                known = hf_hub_download(checkpoint.location, name, revision=checkpoint.commit)
            except Exception as error:
                # A mirror's 404 does not say that only a file is missing, so its class tells nothing.
                replies = (getattr(cause, "response", None) for cause in (error, error.__cause__))
                if not any(getattr(reply, "status_code", None) == 404 for reply in replies):
                    raise
    return Path(known).read_text("utf-8") if isinstance(known, str) else None
