"""Downloading a Hub model beforehand, for a machine that has no internet."""

from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from korbench_dagster.backends.local.checkpoints import Checkpoint, Parts
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hub import explaining_hub_errors

_WORDS = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "*.py", "additional_chat_templates/*")
_WEIGHTS = (
    ("model*.safetensors", "adapter_model.safetensors"),
    ("*.safetensors",),
    ("*model*.bin",),
)  # best first


def fetch(parts: Parts, log: Callable[[str], None]) -> list[Path]:
    """Where each part is on this machine."""
    whole = [part for part in (parts.weights, parts.adapter) if part]
    words = [] if any(map(parts.tokenizer.is_same_source, whole)) else [parts.tokenizer]
    return [part.folder or _download(part, part in whole, log) for part in (*whole, *words)]


def _download(source: Checkpoint, with_weights: bool, log: Callable[[str], None]) -> Path:
    from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache

    repo, commit, fix = source.location, str(source.commit), "set `model` to a folder"

    def cached(name: str) -> Path | None:
        found = try_to_load_from_cache(repo, name, revision=commit)
        return Path(found) if isinstance(found, str) else None

    try:
        with explaining_hub_errors(repo, commit, "model", fix):
            listed = [file.rfilename for file in HfApi().model_info(repo, revision=commit).siblings or ()]
    except KorbenchError:
        # This machine may be offline too. Loading will say if what is cached is not all of it.
        for marker in filter(
            None, map(cached, ("config.json", "adapter_config.json", "tokenizer_config.json"))
        ):
            return marker.parent
        raise

    def matching(patterns: tuple[str, ...]) -> list[str]:
        return [n for n in listed if any(fnmatch(n, p) and n.count("/") == p.count("/") for p in patterns)]

    names = matching(_WORDS) + (next(filter(None, map(matching, _WEIGHTS)), []) if with_weights else [])
    if not all(map(cached, names)):
        log(f"Downloading {repo}, since a job may have no internet.")
    with explaining_hub_errors(repo, commit, "model", fix):
        return min([Path(hf_hub_download(repo, name, revision=commit)).parent for name in names])
