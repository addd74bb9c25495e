"""Finding a model's files and telling whether they have changed, without loading them."""

import glob
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from korbench_dagster.backends.base import Workspace
from korbench_dagster.backends.local.identity import digest_of, format_1_digests, loaded_files
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hub import explaining_hub_errors

ADAPTER_CONFIG, TOKENIZER_CONFIG = "adapter_config.json", "tokenizer_config.json"
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "vocab.json",
    "vocab.txt",
    "*.tiktoken",
)


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or a Hub repository at a commit."""

    location: str
    commit: str | None
    identity: str
    former: tuple[str, ...] = field(default=(), compare=False)  # what format 1 may have called it

    @property
    def folder(self) -> Path | None:
        return None if self.commit else Path(self.location)

    def is_same_source(self, other: "Checkpoint") -> bool:
        return (self.location, self.commit) == (other.location, other.commit)


@dataclass(frozen=True)
class Parts:
    """Where each part of a model comes from."""

    weights: Checkpoint
    tokenizer: Checkpoint
    adapter: Checkpoint | None
    dtype: str


def locate(
    name: str,
    revision: str | None,
    workspace: Workspace,
    marker: str = "config.json",
    *,
    runs_code: bool = False,
) -> Checkpoint:
    """`marker` is a small file that such a repository always has, and says which part is wanted."""
    folder = workspace.resolve(name)
    if folder.is_dir():
        if revision is not None:
            raise KorbenchError(f"`revision` is for Hub models, but {folder} is a folder. Remove it.")
        files = loaded_files(folder, runs_code=runs_code, words_only=marker == TOKENIZER_CONFIG)
        if not files:
            raise KorbenchError(f"{folder} holds no model. Name the folder that has {marker} in it.")
        former = format_1_digests(folder, files, workspace.hashes) if workspace.has_format_1_caches else ()
        return Checkpoint(str(folder), None, digest_of(files, workspace.hashes), former)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII) or folder.exists():
        raise KorbenchError(f"{folder} is not a folder, and '{name}' is not a Hub name such as org/model.")
    revision, fix = revision or "main", f"set `model` to a folder ({folder} is not one)"
    commit = workspace.lock.pin(
        "models", f"{name}@{revision}", lambda: _commit_of(name, revision, marker, fix)
    )
    return Checkpoint(name, commit, f"{name}@{commit}")


def confirm_access(checkpoint: Checkpoint, marker: str = "config.json") -> None:
    """A commit pinned on another machine may be out of this one's reach. transformers explains it badly."""
    if checkpoint.commit is not None:
        _commit_of(checkpoint.location, checkpoint.commit, marker, "set `model` to a folder")


def _commit_of(repo: str, revision: str, marker: str, local_fix: str) -> str:
    from huggingface_hub import hf_hub_download

    with explaining_hub_errors(repo, revision, "model", local_fix):
        # Unlike a query to the API, this also answers offline for a model that is in the Hub cache.
        return Path(hf_hub_download(repo, marker, revision=revision)).parent.name


def base_of_adapter(folder: Path) -> str | None:
    """The base model, where the folder holds an adapter and no model of its own."""
    if not (folder / ADAPTER_CONFIG).is_file() or (folder / "config.json").is_file():
        return None
    with suppress(ValueError, KeyError, TypeError):
        if base := json.loads((folder / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]:
            return str(base)
    raise KorbenchError(
        f"{folder / ADAPTER_CONFIG} is not valid JSON, or names no base model. "
        "Set `model` to the base and `adapter` to this folder."
    )


def has_tokenizer(folder: Path) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in _TOKENIZER_FILES)


def matches(pattern: str, root: Path) -> dict[str, Path]:
    """What a glob finds, by the part of each path that tells them apart."""
    parts = Path(pattern).expanduser().parts
    fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
    base = root.joinpath(*parts[:fixed])
    found = sorted(base.glob(str(Path(*parts[fixed:]))))
    return {"-".join(path.relative_to(base).parts): path for path in found}


def is_complete(folder: Path, *, need_tokenizer: bool) -> bool:
    """Whether this is a folder that a trainer has finished writing."""
    try:
        files = loaded_files(folder)
        documents = {file.name: json.loads(file.read_bytes()) for file in files if _is_small_json(file)}
        is_adapter = ADAPTER_CONFIG in documents
        weights = {file for file in files if file.suffix in (".safetensors", ".bin")}
        listed = {
            folder / shard
            for name, document in documents.items()
            if name.endswith(".index.json")
            for shard in document["weight_map"].values()
        }
        has_words = TOKENIZER_CONFIG in documents and has_tokenizer(folder)
        is_sharded = any(re.search(r"-of-\d+\.", file.name) for file in weights)
        return (
            (is_adapter or "config.json" in documents)
            and (is_adapter or not need_tokenizer or has_words)
            and bool(listed if is_sharded else weights)
            and all(_is_whole(file) for file in weights | listed)
            and all(_ends_like_json(file) for file in files if file.suffix == ".json")
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _is_small_json(file: Path) -> bool:
    return file.name.endswith(("config.json", ".index.json"))


def _ends_like_json(file: Path) -> bool:
    """Parsing every checkpoint's tokenizer on each look would be slow."""
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - 16, 0))
        return stream.read().rstrip().endswith((b"}", b"]"))


def _is_whole(file: Path) -> bool:
    if file.suffix == ".bin":
        return zipfile.is_zipfile(file)  # Its directory is written last.
    size = file.stat().st_size
    with file.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(min(header_size, size, 100_000_000)))
    ends = [entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__"]
    return bool(size == 8 + header_size + max(ends))
