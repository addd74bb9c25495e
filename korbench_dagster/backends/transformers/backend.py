"""The `transformers` back end."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.backends.transformers import checkpoints
from korbench_dagster.backends.transformers.checkpoints import Parts
from korbench_dagster.backends.transformers.devices import gpu_count
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.errors import KorbenchError
from korbench_dagster.records import Kind, Request, Response

if TYPE_CHECKING:
    from korbench_dagster.backends.transformers.runner import Runner

# Raise it when a fix changes what models answer, so that cached answers are not reused.
ENGINE_VERSION = 1


class TransformersBackend(Backend[TransformersSettings]):
    settings_type = TransformersSettings
    lane = "gpu"
    _runner: "Runner | None" = None

    @classmethod
    def expand(cls, name: str, settings: TransformersSettings, root: Path) -> dict[str, TransformersSettings]:
        if not glob.has_magic(settings.model) or (root / settings.model).is_dir():
            return {name: settings}
        found = checkpoints.complete_checkpoints(
            settings.model, root, need_tokenizer=settings.tokenizer is None
        )
        models: dict[str, TransformersSettings] = {}
        for label, folder in found.items():
            numbers = re.findall(r"\d+", label)
            step = int(numbers[-1]) if numbers else None
            metadata = replace(settings.metadata, family=settings.metadata.family or name, step=step)
            safe_label = re.sub(r"[^\w.=+-]+|\.{2,}", "-", label)
            if twin := models.get(f"{name}@{safe_label}"):
                raise KorbenchError(
                    f"{twin.model} and {folder} would both be named {name}@{safe_label}. Rename one."
                )
            models[f"{name}@{safe_label}"] = replace(settings, model=str(folder), metadata=metadata)
        return models

    def identity(self, kind: Kind) -> dict[str, Any]:
        parts, settings = self._parts(), self.settings
        identity = {
            "engine_version": ENGINE_VERSION,
            "weights": parts.weights.identity,
            "tokenizer": None if parts.tokenizer == parts.weights else parts.tokenizer.identity,
            "adapter": parts.adapter and parts.adapter.identity,
            "dtype": parts.dtype,
            "max_length": settings.max_length,
        }
        template = {
            "chat_template_kwargs": settings.chat_template_kwargs,
            "system_prompt": settings.system_prompt,
        }
        if kind == "likelihood":
            return identity | ({"chat_template": True, **template} if settings.chat_template else {})
        decoding = settings.decoding() | {"thinking": settings.thinking, "top_k": settings.top_k}
        return identity | {"chat_template": settings.chat_template is not False, **template, **decoding}

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        from korbench_dagster.backends.transformers.runner import Runner

        parts = self._parts()
        if self._runner is None or self._runner.parts != parts:
            self.close()
            self._runner = Runner(parts, self.settings, job.log)
            if self._parts() != parts:
                self.close()
                raise KorbenchError(f"{self.settings.model} changed while it was being loaded. Run again.")
        yield from self._runner.answer(requests)

    def close(self) -> None:
        if self._runner is not None:
            runner, self._runner = self._runner, None
            runner.close()

    def _parts(self) -> Parts:
        settings, workspace = self.settings, self.workspace
        model, adapter_name = settings.model, settings.adapter
        if base := checkpoints.base_of_adapter(workspace.resolve(model)):
            model, adapter_name = base, model
        weights = tokenizer = checkpoints.locate(model, settings.revision, workspace)
        adapter = None
        if adapter_name is not None:
            adapter = checkpoints.locate(adapter_name, None, workspace, checkpoints.ADAPTER_CONFIG)
            if adapter.folder is not None and checkpoints.has_tokenizer(adapter.folder):
                tokenizer = adapter
        if settings.tokenizer is not None:
            tokenizer = checkpoints.locate(settings.tokenizer, None, workspace, "tokenizer_config.json")
        # The checkpoints of one glob share a dtype, so that their curve is comparable.
        dtype = settings.dtype or workspace.lock.pin("dtypes", self.name.partition("@")[0], self._usual_dtype)
        return Parts(weights, tokenizer, adapter, dtype)

    def _usual_dtype(self) -> str:
        return "bfloat16" if self.settings.device not in ("cpu", "mps") and gpu_count() else "float32"
