"""What korbench must know of a model's chat template, though the server applies it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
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

    def render(self, messages: list[dict[str, str]], options: Mapping[str, Any]) -> str | None:
        """The context, which shows whether a reply begins inside a thinking block. None if it fails."""
        try:
            text: str = self._compiled.render(
                {**self.variables, "messages": messages, "add_generation_prompt": True, **options}
            )
        except Exception:  # A template can fail in any way. If it does on the server too, that says why.
            return None
        return text

    @cached_property
    def _compiled(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
        source = self.source or ""
        # transformers' own tags, which only mark the assistant's text.
        for tag, plain in (("generation", "if true"), ("endgeneration", "endif")):
            source = source.replace(f" {tag} %}}", f" {plain} %}}").replace(f" {tag} -%}}", f" {plain} -%}}")
        return jinja.from_string(source)


def template_of(tokenizer: Checkpoint) -> Template:
    """From a tokenizer's files. Loading it would cost the import of torch, and may need its own code."""
    try:
        config, words, legacy = (
            json.loads(read_file(tokenizer, name) or "{}")
            for name in (TOKENIZER_CONFIG, "tokenizer.json", "chat_template.json")
        )
        source = read_file(tokenizer, "chat_template.jinja") or (legacy | config).get("chat_template")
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


def read_file(checkpoint: Checkpoint, name: str) -> str | None:
    if checkpoint.commit is None:
        path = Path(checkpoint.location, name)
        return path.read_text("utf-8") if path.is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    known = try_to_load_from_cache(checkpoint.location, name, revision=checkpoint.commit)
    if known is None:
        with explaining_hub_errors(
            checkpoint.location, checkpoint.commit, "model", "set `model` to a folder"
        ):
            try:
                known = hf_hub_download(checkpoint.location, name, revision=checkpoint.commit)
            except RemoteEntryNotFoundError:
                return None
    return Path(known).read_text("utf-8") if isinstance(known, str) else None
