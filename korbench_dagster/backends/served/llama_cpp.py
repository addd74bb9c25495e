"""The `llama_cpp` back end."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from korbench_dagster.backends.local.checkpoints import Checkpoint, Parts
from korbench_dagster.backends.served.backend import MODEL_NAME, ServedBackend
from korbench_dagster.backends.served.gguf_files import header_of, shards_of
from korbench_dagster.backends.served.settings import ServedSettings
from korbench_dagster.backends.served.template import Template
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.settings import require

# Each reply in flight has memory for a whole window, so fewer run at once where windows are long.
_TOKENS_AT_ONCE, _MOST_AT_ONCE = 32_768, 8
_NOT_UTF_8 = re.compile(r"Failed to parse input at pos \d+: (.*\ufffd.*)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class LlamaCppSettings(ServedSettings):
    own_flags: ClassVar[dict[str, str | None]] = {
        **dict.fromkeys(("--host", "--port", "--api-key", "--api-key-file", "--api-prefix", "-a", "--alias")),
        **dict.fromkeys(("--context-shift", "--no-jinja", "--chat-template")),
        **dict.fromkeys(("-m", "--model", "-mu", "--model-url", "-hf", "-hfr", "--hf-repo"), "model"),
        **dict.fromkeys(("-c", "--ctx-size"), "max_length"),
        **dict.fromkeys(("-np", "--parallel"), "concurrency"),
        **dict.fromkeys(("-n", "--predict", "--n-predict"), "max_tokens"),
        **dict.fromkeys(("--temp", "--temperature"), "temperature"),
        **{
            f"--{name}".replace("_", "-"): name
            for name in ("top_k", "top_p", "min_p", "presence_penalty", "seed")
        },
        "--repeat-penalty": "repetition_penalty",
        "--chat-template-kwargs": "chat_template_kwargs",
        "--lora": "adapter",
    }
    speed_flags = re.compile(
        r"-(t|tb|b|ub|ngl|sm|ts|mg|fa|cram|cmoe|ncmoe|ot|v|lv)|--(no-)?(threads\S*|u?batch-size|(n-)?gpu-layers"
        r"|split-mode|tensor-split|main-gpu|flash-attn|cache-ram|(n-)?cpu-moe|override-tensor|mlock|numa|poll"
        r"|warmup|verbos\S+|log-\S+)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("revision", "tokenizer", "dtype", "trust_remote_code"):
            require(
                not getattr(self, name), f"{name} does not apply to a GGUF file, which holds the whole model"
            )


class LlamaCppBackend(ServedBackend[LlamaCppSettings]):
    settings_type = LlamaCppSettings
    program = "llama-server"
    how_to_install = "Install llama.cpp"
    key_variable = "LLAMA_API_KEY"
    template_flag = "--chat-template-file"

    def arguments(self, parts: Parts) -> list[object]:
        slots = self.concurrency(parts)
        return [
            *("--model", parts.weights.location, "--alias", MODEL_NAME),
            *("--parallel", slots, "--ctx-size", slots * self._window(parts)),
            *(("--lora", parts.adapter.location) if parts.adapter else ()),
            *(
                "--jinja",
                "--reasoning-format",
                "none",
                "--special",
            ),  # The reply comes whole, with its markers.
            "--no-context-shift",  # which would drop a part of the prompt unannounced
        ]

    def request_fields(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],  # in transformers' order
            "mirostat": 0,
            "top_k": settings.top_k or 0,
            "min_p": settings.min_p or 0.0,
            "repeat_penalty": settings.repetition_penalty or 1.0,
            "repeat_last_n": self._window(self.parts()),
            "presence_penalty": settings.presence_penalty or 0.0,
        }

    def concurrency(self, parts: Parts) -> int:
        return self.settings.concurrency or min(max(_TOKENS_AT_ONCE // self._window(parts), 1), _MOST_AT_ONCE)

    def environment(self) -> dict[str, str]:
        # These variables are flags too, and would change answers unseen.
        inherited = {name: value for name, value in super().environment().items() if "LLAMA_ARG_" not in name}
        # Mapped weights would change with their file. Unlike a flag, an unknown variable is no error.
        return inherited | {"LLAMA_ARG_MMAP": "0", "LLAMA_ARG_SKIP_CHAT_PARSING": "1"}

    def reply_in(self, error: str, template: Template) -> dict[str, Any] | None:
        # A weak model writes part of a syllable now and then, and would fail on that item for ever.
        if (unparsed := _NOT_UTF_8.match(error)) is None:
            return None
        text = unparsed[1]
        ending = "stop" if text.endswith(template.special_tokens) else "length"
        return {"choices": [{"text": text, "message": {"content": text}, "finish_reason": ending}]}

    def template(self, parts: Parts) -> Template:
        header = header_of(Path(parts.weights.location))
        return Template(header.chat_template, header.special_tokens, header.named_tokens)

    def _window(self, parts: Parts) -> int:
        limits = (header_of(Path(parts.weights.location)).window, self.settings.max_length)
        if not any(limits):
            raise KorbenchError(f"{parts.weights.location} does not give its window. Set `max_length`.")
        return min(filter(None, limits))

    @classmethod
    def _is_complete(cls, path: Path, settings: LlamaCppSettings) -> bool:
        with suppress(KorbenchError):
            return path.suffix == ".gguf" and path == shards_of(path)[0] and bool(header_of(path).window)
        return False

    def _locate(self, name: str, revision: str | None, marker: str = "") -> Checkpoint:
        file = self.workspace.resolve(name)
        shards = shards_of(file)
        if missing := next((shard for shard in shards if not shard.is_file()), None):
            raise KorbenchError(
                f"{missing} is not a file. Name a GGUF file on this machine, or a glob of them."
            )
        return Checkpoint(str(shards[0]), None, fingerprint(list(map(self.workspace.hashes.of, shards))))

    def _dtype(self) -> str:
        return "as stored"
