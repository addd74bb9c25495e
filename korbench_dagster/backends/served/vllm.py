"""The `vllm` back end."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from korbench_dagster.backends.local.checkpoints import ADAPTER_CONFIG, Checkpoint, Parts
from korbench_dagster.backends.served.backend import MODEL_NAME, Post, ServedBackend
from korbench_dagster.backends.served.settings import ServedSettings
from korbench_dagster.backends.served.template import read_file
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hub import explaining_hub_errors

_LORA_RANKS = (16, 32, 64, 128, 256, 320, 512)  # those that vLLM can be set up for
_BASE_NAME = "base"  # what the model is called without its adapter
_PROBE = {
    "prompt": "서울 is the capital of Korea.",
    "echo": True,
    "logprobs": 1,
    "max_tokens": 1,
    "temperature": 0,
}


@dataclass(frozen=True, kw_only=True)
class VllmSettings(ServedSettings):
    own_flags: ClassVar[dict[str, str | None]] = {
        **dict.fromkeys(("--host", "--port", "--uds", "--api-key", "--served-model-name")),
        **dict.fromkeys(("--generation-config", "--override-generation-config"), "temperature"),
        **dict.fromkeys(("--tensor-parallel-size", "-tp"), "gpus"),
        **{f"--{name}": name for name in ("model", "revision", "tokenizer", "dtype")},
        "--max-model-len": "max_length",
        "--trust-remote-code": "trust_remote_code",
        "--lora-modules": "adapter",
    }
    speed_flags = re.compile(
        r"--(no-)?(gpu-memory-utilization|kv-cache-memory-bytes|cpu-offload-gb|swap-space|block-size"
        r"|max-num-(seqs|batched-tokens)|enforce-eager|async-scheduling|download-dir|hf-token"
        r"|enable-(prefix-caching|chunked-prefill|expert-parallel|log-\S+)|disable-(\S*log\S*|custom-all-reduce)"
        r"|uvicorn-log-level|distributed-executor-backend|compilation-config\S*)"
    )


class VllmBackend(ServedBackend[VllmSettings]):
    settings_type = VllmSettings
    program = "vllm"
    how_to_install = "Install vLLM in an environment of its own"
    key_variable = "VLLM_API_KEY"
    template_flag = "--chat-template"
    scores_prompts = True

    def arguments(self, parts: Parts) -> list[object]:
        settings, weights, tokenizer, adapter = self.settings, parts.weights, parts.tokenizer, parts.adapter
        has_own_words = not tokenizer.is_same_source(weights)
        flags = {
            "--served-model-name": _BASE_NAME if adapter else MODEL_NAME,
            "--revision": weights.commit,
            "--tokenizer": has_own_words and tokenizer.location,
            "--tokenizer-revision": tokenizer.commit,
            "--dtype": parts.dtype,
            "--max-model-len": settings.max_length,
            "--tensor-parallel-size": settings.gpus,
            "--generation-config": "vllm",  # and not the checkpoint's sampling defaults
            "--lora-modules": adapter and f"{MODEL_NAME}={_folder_of(adapter)}",
            "--max-lora-rank": adapter and _rank_for(adapter),
        }
        switches = {"--trust-remote-code": settings.trust_remote_code, "--enable-lora": adapter}
        return [
            "serve",
            weights.location,
            *(word for flag, value in flags.items() if value for word in (flag, value)),
            *(flag for flag, is_on in switches.items() if is_on),
        ]

    def confirm(self, parts: Parts, post: Post) -> None:
        # vLLM passes over an adapter whose layers it does not find, and the base would be scored in its name.
        if parts.adapter is None:
            return
        base, adapted = (_probe(post, name) for name in (_BASE_NAME, MODEL_NAME))
        if base and base == adapted and _is_trained(parts.adapter):
            raise KorbenchError(
                f"The adapter {parts.adapter.location} changes nothing in vLLM, which happens when it names "
                "other layers than the model's. Set `model` to the base that it was trained on, or merge it "
                "into that base first."
            )

    def request_fields(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "top_k": settings.top_k or -1,
            "min_p": settings.min_p or 0.0,
            "repetition_penalty": settings.repetition_penalty or 1.0,
            "presence_penalty": settings.presence_penalty or 0.0,
            "skip_special_tokens": False,  # Thinking markers are made of them.
            "spaces_between_special_tokens": False,
        }

    def concurrency(self, parts: Parts) -> int:
        return self.settings.concurrency or 256

    def environment(self) -> dict[str, str]:
        return {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"} | super().environment()


def _probe(post: Post, model: str) -> list[float | None]:
    with suppress(LookupError, TypeError):
        return list(
            post("/v1/completions", {"model": model, **_PROBE})["choices"][0]["logprobs"]["token_logprobs"]
        )
    return []


def _is_trained(adapter: Checkpoint) -> bool:
    """Before the first step, one factor of every product is zero, and the adapter rightly changes nothing."""
    import torch
    from safetensors.torch import load_file

    folder, tensors = Path(_folder_of(adapter)), {}
    if (file := folder / "adapter_model.safetensors").is_file():
        tensors = load_file(file)
    elif (file := folder / "adapter_model.bin").is_file():
        tensors = torch.load(file, "cpu", weights_only=True)
    return any(tensor.any() for name, tensor in tensors.items() if re.search("lora_(B|embedding_A)", name))


def _folder_of(adapter: Checkpoint) -> str:
    if adapter.commit is None:
        return adapter.location
    from huggingface_hub import snapshot_download

    # vLLM takes no revision for an adapter.
    with explaining_hub_errors(adapter.location, adapter.commit, "model", "set `adapter` to a folder"):
        return snapshot_download(adapter.location, revision=adapter.commit)


def _rank_for(adapter: Checkpoint) -> int:
    with suppress(ValueError, KeyError, TypeError):
        rank = json.loads(read_file(adapter, ADAPTER_CONFIG) or "")["r"]
        return next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
    raise KorbenchError(f"{adapter.location} has no {ADAPTER_CONFIG} with a rank. Name a LoRA adapter.")
