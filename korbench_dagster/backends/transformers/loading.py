"""Loading a model onto the devices that it has been given."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from korbench_dagster.backends.local.checkpoints import (
    Checkpoint,
    Parts,
    confirm_access,
    has_tokenizer,
)
from korbench_dagster.backends.local.devices import Lease
from korbench_dagster.backends.transformers.memory import is_out_of_memory
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.errors import KorbenchError

_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "n_ctx", "max_seq_len")


def choose_devices(
    settings: TransformersSettings, log: Callable[[str], None]
) -> tuple[dict[str, Any], Lease | None]:
    """The placement arguments for `from_pretrained`, and the lease on any GPUs among them."""
    kind, _, number = settings.device.partition(":")
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if kind == "auto":
        kind = next(name for name, is_present in present.items() if is_present)
    gpus = torch.cuda.device_count() if kind == "cuda" else 0
    if not present[kind] or (number and int(number) >= gpus):
        raise KorbenchError(
            f"This machine has no {settings.device} device that torch can use. Set `device: auto`."
        )
    if kind != "cuda":
        return {"device_map": kind}, None
    count = (settings.gpus or gpus) if settings.device_map else 1
    if count > gpus:
        raise KorbenchError(f"`gpus` is {count}, but this machine has {gpus}. Lower it.")
    candidates = [int(number)] if number else range(gpus)
    lease = Lease({i: str(torch.cuda.get_device_properties(i).uuid) for i in candidates}, count, log)
    torch.cuda.set_device(lease.indices[0])
    if settings.device_map is None:
        return {"device_map": f"cuda:{lease.indices[0]}"}, lease
    # A fifth stays free for activations and keys.
    memory = {index: torch.cuda.mem_get_info(index)[0] * 4 // 5 for index in lease.indices}
    return {"device_map": settings.device_map, "max_memory": memory}, lease


def load(parts: Parts, settings: TransformersSettings, placement: dict[str, Any]) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    if parts.adapter is not None and find_spec("peft") is None:
        raise KorbenchError(
            "LoRA adapters need the `lora` extra. In korbench's folder: pip install '.[lora]'"
        )
    confirm_access(parts.weights)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # It warns on every multiplication.
    try:
        tokenizer = _load_tokenizer(parts.tokenizer, settings)
        model = _load_weights(parts, settings, placement)
        if parts.adapter is not None:
            model = _merge_adapter(model, parts.adapter)
    except KorbenchError:
        raise
    except (
        Exception
    ) as error:  # transformers, safetensors and the Hub share no base class for a bad checkpoint.
        raise KorbenchError(f"Could not load {settings.model}: {_explain(error)}") from error
    if parts.weights.folder is not None or parts.adapter is not None:
        _detach_from_files(model)
    return model.eval().requires_grad_(False), tokenizer


def _load_tokenizer(source: Checkpoint, settings: TransformersSettings) -> Any:
    def from_files(**options: bool) -> Any:
        return transformers.AutoTokenizer.from_pretrained(
            source.location, revision=source.commit, trust_remote_code=settings.trust_remote_code, **options
        )

    unusable = KorbenchError(
        f"{source.location} has no usable tokenizer. Set `tokenizer` to a Hub name or a folder."
    )
    tokenizer = None
    # Offline, transformers retries for half a minute even at a pinned commit. It fetches the template last,
    # so the cache has the whole tokenizer once it knows whether there is one.
    if source.commit and try_to_load_from_cache(
        source.location, "chat_template.jinja", revision=source.commit
    ):
        with suppress(Exception):
            tokenizer = from_files(local_files_only=True)
    try:
        tokenizer = from_files() if tokenizer is None else tokenizer
    except ValueError as error:
        if "trust_remote_code" in str(error):
            raise
        tokenizer = _from_sentencepiece(source)
        if tokenizer is None and (source.folder is None or has_tokenizer(source.folder)):
            raise
    if not _has_words(tokenizer) and not _has_words(tokenizer := _from_sentencepiece(source)):
        raise unusable
    return tokenizer


def _has_words(tokenizer: Any) -> bool:
    """Without its files, a tokenizer of some families loads with an empty vocabulary."""
    if tokenizer is None:
        return False
    return len(tokenizer.encode("가 a 1", add_special_tokens=False)) >= 2 and len(tokenizer) >= 16


def _from_sentencepiece(source: Checkpoint) -> Any:
    """AutoTokenizer looks for spiece.model only under some of the architectures that have one."""
    from transformers.models.auto.tokenization_auto import get_tokenizer_config, tokenizer_class_from_name
    from transformers.utils.hub import cached_file

    place = {"revision": source.commit}
    try:
        file = cached_file(source.location, "spiece.model", **place)
    except OSError:
        return None
    named = get_tokenizer_config(source.location, revision=source.commit).get("tokenizer_class")
    loader: Any = (
        named and tokenizer_class_from_name(named.removesuffix("Fast"))
    ) or transformers.AutoTokenizer
    return loader.from_pretrained(source.location, vocab_file=file, **place)


def _load_weights(parts: Parts, settings: TransformersSettings, placement: dict[str, Any]) -> Any:
    options: dict[str, Any] = {
        "revision": parts.weights.commit,
        "trust_remote_code": settings.trust_remote_code,
    }
    config = transformers.AutoConfig.from_pretrained(parts.weights.location, **options)
    quantization = _quantization_of(config)
    if quantization and not _knows_quantization(quantization):
        # transformers would only warn, and read the packed numbers as if they were the weights.
        method = quantization.get("quant_method", "an unnamed method")
        raise KorbenchError(
            f"{settings.model} is quantized with {method}, which transformers cannot read. "
            "Use `backend: vllm`, or a checkpoint that is not quantized."
        )
    # Without accelerate, which a `device_map` needs, the weights pass through main memory on their way.
    is_moved = "max_memory" not in placement and find_spec("accelerate") is None
    options |= {} if is_moved else placement
    model, report = _loader_for(config).from_pretrained(
        parts.weights.location,
        dtype=getattr(torch, parts.dtype),
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise KorbenchError(
            f"{settings.model} lacks {len(missing)} weights, such as {missing[0]}, which would be random. "
            "Use a complete checkpoint of a language model."
        )
    model.stored_quantization = quantization and quantization.get("quant_method", "bitsandbytes")
    return model.to(placement["device_map"]) if is_moved else model


def _loader_for(config: Any) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    own_classes = getattr(config, "auto_map", None) or {}
    is_causal = (
        type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in own_classes
    )
    sees_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if not is_causal and (sees_images or "AutoModelForImageTextToText" in own_classes):
        return transformers.AutoModelForImageTextToText  # Given only text, it is a causal language model.
    return transformers.AutoModelForCausalLM


def _knows_quantization(quantization: Mapping[str, Any]) -> bool:
    from transformers.quantizers.auto import AutoHfQuantizer

    try:
        return bool(AutoHfQuantizer.supports_quant_method(quantization))
    except ValueError:
        return False


def _quantization_of(config: Any) -> Any:
    return getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(decoder=True), "quantization_config", None
    )


def describe_quantization(model: Any) -> str:
    if not (method := getattr(model, "stored_quantization", None)):
        return ""
    if _quantization_of(model.config) and getattr(model, "is_quantized", False):
        return f", quantized with {method}"
    return f", unpacked from {method}, since this machine has no kernels for it"


def _merge_adapter(model: Any, adapter: Checkpoint) -> Any:
    from peft import PeftModel

    # By default an adapter made for another model only warns, and the base model would be scored in its name.
    try:
        adapted = PeftModel.from_pretrained(
            model, adapter.location, revision=adapter.commit, strict_adapter_check="error"
        )
    except (RuntimeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise KorbenchError(
            f"The adapter {adapter.location} does not fit this model: {_in_short(error)}. Set `model` to "
            "the base that it was trained on. If it enlarges the vocabulary, merge it into that base first."
        ) from error
    return adapted.merge_and_unload()


def _detach_from_files(model: Any) -> None:
    """On the CPU, weights stay mapped from their file, so overwriting it would change them."""
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_cpu and not tensor.untyped_storage().resizable():
            tensor.data = tensor.data.clone()


def _explain(error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "it brings its own code. If you trust that code, set `trust_remote_code: true`."
    if isinstance(error, ImportError):
        return f"it needs a package that is missing or too old. {_in_short(error)}."
    if is_out_of_memory(error) or "offload" in str(error):
        return "it does not fit in memory. Set a smaller `dtype`, or `device_map: auto` to use several GPUs."
    return f"{_in_short(error)}. Check that its files are whole or, for a Hub model, can be downloaded."


def _in_short(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")


def window_of(model: Any, settings: TransformersSettings) -> int | None:
    """The most tokens that the model can take at once, where it has a limit."""
    config = model.config.get_text_config()
    # T5 calls its training length n_positions, but its relative positions have no limit.
    names = _WINDOW_NAMES[:1] if model.config.is_encoder_decoder else _WINDOW_NAMES
    declared = next((getattr(config, name) for name in names if getattr(config, name, None)), None)
    limits = [limit for limit in (declared, settings.max_length) if limit and limit > 0]
    return min(limits, default=None)


def end_tokens_of(model: Any, tokenizer: Any) -> frozenset[int]:
    declared = getattr(model.generation_config, "eos_token_id", None)
    tokens = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)
