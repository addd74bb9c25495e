"""Using a model that belongs to the calling program, without changing it or copying its weights."""

import copy
import hashlib
import json
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from os import PathLike
from typing import Any

import torch
import transformers
from torch import Tensor

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint

# Saving or training a model writes these, and they change no answer.
_NOTES_IN_CONFIG = ("transformers_version", "_name_or_path", "architectures", "use_cache", "dtype")
_ADAPTER_STATE = ("scaling", "active_adapters", "disable_adapters", "merged_adapters")
_LIBRARIES = ("torch", "transformers", "peft", "accelerate")
_BYTES_AT_ONCE = 64 << 20  # copied from a GPU by each thread


class Borrowed:
    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        self._model = _unwrapped(model)
        if is_sharded(self._model):
            raise KorbenchError(
                "This model's weights are sharded, offloaded or not loaded, so this process lacks some. "
                "Save it, and evaluate its folder."
            )
        self.name = str(self._model.name_or_path or "")
        self.dtype = str(self._model.dtype).removeprefix("torch.")
        self._tokenizer = tokenizer_from(self.name if tokenizer is None else tokenizer)

    @property
    def kind(self) -> str:
        return type(self._model).__name__

    @property
    def has_own_hooks(self) -> bool:
        """They are not run: a score that is filed under some weights must come from those alone."""
        hooks = (
            hook for module in self._model.modules() for own in _hooks_of(module) for hook in own.values()
        )
        return not all(map(_is_from_a_library, hooks))

    def weights_digest(self) -> str:
        model = self._model
        tensors = {name: value for name, value in model.state_dict().items() if isinstance(value, Tensor)}
        with ThreadPoolExecutor(4) as threads:
            digests = dict(zip(tensors, threads.map(_digest_of, tensors.values()), strict=True))
        adapters = {
            name: [getattr(module, state, None) for state in _ADAPTER_STATE]
            for name, module in model.named_modules()
            if hasattr(module, "base_layer")
        }
        defaults = getattr(model, "generation_config", None)
        ends = [getattr(defaults, name, None) for name in ("eos_token_id", "decoder_start_token_id")]
        config = _without_notes(json.loads(model.config.to_json_string(use_diff=False)))
        return fingerprint([digests, config, ends, json.dumps(adapters, default=str)])

    def tokenizer_digest(self) -> str:
        return tokenizer_digest(self._tokenizer)

    def twins(self) -> tuple[Any, Any]:
        """A model of its own modules and config over the same tensors, and a copy of the tokenizer."""
        kept: dict[int, Any] = {}
        for module in self._model.modules():
            for tensor in (*module.parameters(False), *module.buffers(False), *vars(module).values()):
                if type(tensor) is torch.nn.Parameter:
                    kept.setdefault(id(tensor), torch.nn.Parameter(tensor.data, requires_grad=False))
                elif isinstance(tensor, Tensor):
                    kept[id(tensor)] = tensor
            for name, hooks in vars(module).items():
                if name.endswith("_hooks") and isinstance(hooks, dict) and hooks:
                    is_run = any(hooks is own for own in _hooks_of(module))
                    kept[id(hooks)] = OrderedDict(
                        (key, hook) for key, hook in hooks.items() if is_run and _is_from_a_library(hook)
                    )
        twin = copy.deepcopy(self._model, kept)
        for module in twin.modules():
            # accelerate's mixed precision and torch.compile replace `forward` on the object.
            if "_original_forward" in vars(module):
                module.forward = vars(module).pop("_original_forward")
            vars(module).pop("_compiled_call_impl", None)
        return twin.eval(), copy.deepcopy(self._tokenizer)


def tokenizer_from(given: Any) -> Any:
    """From a tokenizer, a processor, or the name or folder of one."""
    tokenizer = getattr(given, "tokenizer", given)
    if isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        return tokenizer
    found = ""
    if given and isinstance(given, str | PathLike):
        found = f"None could be loaded from {given}. "
        with suppress(OSError, ValueError):
            if len(tokenizer := transformers.AutoTokenizer.from_pretrained(given)) >= 16:  # Or it is empty.
                return tokenizer
    raise KorbenchError(f"The model needs its tokenizer. {found}Pass it as `tokenizer=`.")


def tokenizer_digest(tokenizer: Any) -> str:
    if fast := getattr(tokenizer, "backend_tokenizer", None):
        # Each call of a tokenizer leaves its padding and truncation behind.
        rules = json.loads(fast.to_str()) | {"padding": None, "truncation": None}
    else:
        rules = {"class": type(tokenizer).__name__, "vocabulary": tokenizer.get_vocab()}
    special = {name: str(token) for name, token in tokenizer.special_tokens_map.items()}
    return fingerprint([rules, special, tokenizer.chat_template])


def is_sharded(model: Any) -> bool:
    """By FSDP, tensor parallelism, DeepSpeed's ZeRO-3 or offloading."""
    is_wrapped = any(type(module).__name__ == "FullyShardedDataParallel" for module in model.modules())
    return is_wrapped or any(
        weight.is_meta or hasattr(weight, "ds_id") or hasattr(weight, "placements")
        for weight in model.parameters()
    )


def _unwrapped(model: Any) -> Any:
    """The transformers model inside DistributedDataParallel, torch.compile or PEFT."""
    inner = model
    while isinstance(inner, torch.nn.Module) and not isinstance(inner, transformers.PreTrainedModel):
        if hasattr(type(inner), "get_base_model"):
            if inner.active_peft_config.is_prompt_learning:  # type: ignore[union-attr]
                raise KorbenchError("Prompt and prefix tuning cannot be evaluated. LoRA and its kin can.")
            inner = inner.get_base_model()  # type: ignore[operator]
        else:
            children = dict(inner.named_children())
            inner = children.get("_orig_mod", children.get("module"))
    if not isinstance(inner, transformers.PreTrainedModel):
        raise KorbenchError(
            f"`model` is a {type(model).__name__}. Give a name, a folder, a mapping of settings or a "
            "transformers model."
        )
    if not inner.can_generate():
        raise KorbenchError(
            f"A {type(inner).__name__} does not predict text. Load the model with AutoModelForCausalLM."
        )
    return inner


def _hooks_of(module: torch.nn.Module) -> tuple[dict[int, Any], ...]:
    return module._forward_pre_hooks, module._forward_hooks


def _is_from_a_library(hook: Any) -> bool:
    return str(getattr(getattr(hook, "func", hook), "__module__", "")).partition(".")[0] in _LIBRARIES


def _digest_of(tensor: Tensor) -> str:
    digest = hashlib.sha256(f"{tensor.dtype}{list(tensor.shape)}".encode())
    for part in tensor.detach().reshape(-1).contiguous().view(torch.uint8).split(_BYTES_AT_ONCE):
        digest.update(part.cpu().numpy().data)
    return digest.hexdigest()


def _without_notes(config: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_notes(value) if isinstance(value, dict) else value
        for name, value in config.items()
        if name not in _NOTES_IN_CONFIG
    }
