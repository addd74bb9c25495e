"""Which files of a model's folder decide its answers, and their digest."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from korbench_dagster.core.hashing import FileHashes, fingerprint

_WEIGHTS = re.compile(
    r"((adapter_|pytorch_)?model|consolidated).*\.(safetensors|bin)(\.index.*\.json)?"
    r"|(adapter_|generation_|quantize_|hf_quant_)config\.json"
)
_WORDS = re.compile(
    r"config\.json|(tokenizer.*|special_tokens_map|added_tokens|vocab.*|merges|chat_template|tekken)"
    r"\.(json|txt|jinja)|.*\.(model|tiktoken)"
)
# korbench does its own decoding, and takes only these from a checkpoint's defaults.
_USED_DEFAULTS = ("eos_token_id", "decoder_start_token_id")
_NOTES_IN_CONFIG = ("transformers_version", "_name_or_path")
_FORMAT_1_SUFFIXES = {".safetensors", ".bin", ".json", ".model", ".txt", ".jinja", ".py", ".tiktoken"}
_FORMAT_1_IGNORED = re.compile(r"trainer_|training_args|optimizer|scheduler|rng_state|(.*_)?results|.*log\.")


def loaded_files(folder: Path, *, runs_code: bool = False, words_only: bool = False) -> list[Path]:
    """Those that transformers knows by name, and those that a config or the checkpoint's code names."""
    files = {file for file in folder.iterdir() if file.is_file()}
    loaded = {file for file in files if _WORDS.fullmatch(file.name) or _WEIGHTS.fullmatch(file.name)}
    found = loaded
    while found and (others := {file for file in files - loaded if runs_code or file.suffix != ".py"}):
        text = b"".join(
            f.read_bytes() for f in found if f.name.endswith(("config.json", "index.json", ".py"))
        )
        found = {file for file in others if _is_named_in(text.decode(errors="replace"), file)}
        loaded = loaded | found
    return sorted(file for file in loaded if not (words_only and _WEIGHTS.fullmatch(file.name)))


def digest_of(files: Iterable[Path], hashes: FileHashes) -> str:
    return fingerprint(["loaded", {file.name: _content(file, hashes) for file in files}])


def format_1_digests(folder: Path, loaded: Iterable[Path], hashes: FileHashes) -> tuple[str, ...]:
    """What format 1 would call the folder: as it is, and without the files that may have come since."""
    seen = {
        file.name: hashes.of(file)
        for file in folder.iterdir()
        if file.suffix in _FORMAT_1_SUFFIXES and file.is_file() and not _FORMAT_1_IGNORED.match(file.name)
    }
    needed = {file.name: seen[file.name] for file in loaded if file.name in seen}
    return tuple(dict.fromkeys(map(fingerprint, (seen, needed))))


def _is_named_in(text: str, file: Path) -> bool:
    name = file.stem if file.suffix == ".py" else file.name
    return name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


def _content(file: Path, hashes: FileHashes) -> object:
    with suppress(ValueError, AttributeError):  # Loading will say what is wrong with it.
        if file.name == "generation_config.json":
            return list(map(json.loads(file.read_bytes()).get, _USED_DEFAULTS))
        if file.name == "config.json":
            return {k: v for k, v in json.loads(file.read_bytes()).items() if k not in _NOTES_IN_CONFIG}
    return hashes.of(file)
