"""Driving a served model as the pipeline does."""

import json
import re
import sys
from pathlib import Path

import psutil

from korbench_dagster.backends.base import Workspace
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.project.registry import backend_class
from tests.tiny_models import CHAT_TEMPLATE, tiny_model, tiny_tokenizer


def make_backend(root, backend, model, **settings):
    kind, state = backend_class(backend), root / ".state"
    lock = LockFile(root / "korbench.lock", state / "guard", persist=True)
    workspace = Workspace(root, state, lock, FileHashes(state / "hashes.json"))
    return kind("m", kind.settings_type(backend=backend, model=str(model), **settings), workspace)


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def write_stand_in(root):
    repository = Path(__file__).parents[3]
    command = f'PYTHONPATH="{repository}" exec "{sys.executable}" -S -m tests.backends.served.stand_in "$@"'
    return write_program(root / "bin" / "vllm", command)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def save_readable_model(folder, chat_template=CHAT_TEMPLATE, **options):
    """It writes only ASCII letters, since servers differ in what they make of broken characters."""
    model, tokenizer = tiny_model(**options).requires_grad_(False), tiny_tokenizer(chat_template)
    texts = [tokenizer.decode([n]) for n in range(model.config.vocab_size)]
    model.lm_head.weight[[not (text.isascii() and text.isalpha()) for text in texts]] = 0
    model.lm_head.weight *= 4
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_gguf(folder, file):
    """A tiny Llama's folder as a GGUF file, in float32."""
    import gguf
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_bytes())
    words = json.loads((folder / "tokenizer.json").read_bytes())
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta") or config["rope_parameters"]["rope_theta"])
    writer.add_sampling_penalty_repeat(3.0)  # A default that must not be applied.

    added = {token["id"]: token for token in words["added_tokens"]}
    texts = {n: text for text, n in words["model"]["vocab"].items()} | {
        n: t["content"] for n, t in added.items()
    }
    kinds = {
        n: gguf.TokenType.CONTROL if t["special"] else gguf.TokenType.USER_DEFINED for n, t in added.items()
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([texts.get(n, f"[unused{n}]") for n in range(config["vocab_size"])])
    writer.add_token_types([kinds.get(n, gguf.TokenType.NORMAL) for n in range(config["vocab_size"])])
    writer.add_token_merges([" ".join(pair) for pair in words["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(True)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text())

    _write_tensors(writer, config, load_file(folder / "model.safetensors"))
    return file


def save_gguf_adapter(folder, base, file):
    import gguf
    from safetensors.numpy import load_file

    writer = gguf.GGUFWriter(file, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    alpha = json.loads((folder / "adapter_config.json").read_bytes())["lora_alpha"]
    writer.add_float32("adapter.lora.alpha", alpha)
    tensors = {
        re.sub(r"base_model\.model\.(.*)\.(lora_.)\.weight", r"\1.weight.\2", name).lower(): tensor
        for name, tensor in load_file(folder / "adapter_model.safetensors").items()
    }
    _write_tensors(writer, json.loads((base / "config.json").read_bytes()), tensors)
    return file


def _write_tensors(writer, config, tensors):
    import gguf

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors.items():
        module, _, half = name.partition(".weight")
        if (count := heads.get(module.split(".")[-1])) and half != ".lora_a":
            # llama.cpp rotates neighbouring rows together, and transformers rows half a head apart.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(f"{names.get_name(module)}.weight{half}", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
