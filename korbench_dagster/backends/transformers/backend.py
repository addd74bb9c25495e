"""The `transformers` back end."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from korbench_dagster.backends.base import Backend, Identity, Job, Workspace
from korbench_dagster.backends.local import checkpoints
from korbench_dagster.backends.local.checkpoints import Checkpoint, Parts
from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.backends.replies import with_thinking_apart
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request, Response

if TYPE_CHECKING:
    from korbench_dagster.backends.transformers.runner import Runner

# Raise it when a fix changes what models answer, so that cached answers are not reused.
ENGINE_VERSION = 1


class TransformersBackend(Backend[TransformersSettings]):
    settings_type = TransformersSettings
    lane = "gpu"
    _runner: "Runner | None" = None
    _gone: dict[str, Any] | None = None  # the memento of a deleted checkpoint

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

    @classmethod
    def recall(
        cls, name: str, settings: TransformersSettings, workspace: Workspace, facts: Mapping[str, Any]
    ) -> Self:
        backend = cls(name, settings, workspace)
        backend._gone = facts.get("memento") or _memento_from_format_1(
            facts["identities"]["generate"], settings
        )
        return backend

    def memento(self) -> dict[str, Any] | None:
        folder = self.workspace.resolve(self.settings.model)
        if self._gone is not None or not folder.is_dir():
            return self._gone
        base = checkpoints.base_of_adapter(folder)
        own = self._locate(self.settings.model, None, checkpoints.ADAPTER_CONFIG if base else "config.json")
        return {
            "folder": os.path.relpath(folder, self.workspace.root),
            "digests": [own.identity, *own.former],
            "base": base,
            "has_tokenizer": checkpoints.has_tokenizer(folder),
        }

    def identity(self, kind: Kind) -> Identity:
        parts, settings = self._parts(), self.settings
        identity = {
            "engine_version": ENGINE_VERSION,
            "weights": parts.weights.identity,
            "tokenizer": None if parts.tokenizer.is_same_source(parts.weights) else parts.tokenizer.identity,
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

    @classmethod
    def as_sent(cls, identity: Identity) -> Identity:
        if "stop" not in identity:
            return identity
        # The cap is in each request's own key, and a cached reply says which stop string ended it.
        same = {"max_tokens": None, "stop": (), "seed": identity["seed"] or None}
        if not identity["temperature"]:
            return identity | same | {"temperature": 0.0, "top_p": None, "top_k": None, "seed": None}
        return identity | same | {"top_p": None if identity["top_p"] == 1 else identity["top_p"]}

    def former_identities(self, kind: Kind) -> list[Identity]:
        identity, parts = self.identity(kind), vars(self._parts())
        roles = [role for role in ("weights", "tokenizer", "adapter") if identity[role]]
        digests = ((identity[role], *parts[role].former) for role in roles)
        return [identity | dict(zip(roles, chosen, strict=True)) for chosen in product(*digests)]

    def finish(self, request: Request, response: Response) -> Response:
        return with_thinking_apart(request, response, self.settings.stop)

    @property
    def thinks(self) -> bool:
        return self.settings.chat_template_kwargs.get("enable_thinking", self.settings.thinking) is True

    def samples(self, request: Request) -> bool:
        return bool(self.settings.temperature_for(request)) and self.settings.top_k != 1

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
        settings, workspace, gone = self.settings, self.workspace, self._gone
        base = gone["base"] if gone else checkpoints.base_of_adapter(workspace.resolve(settings.model))
        own = gone and Checkpoint(settings.model, None, gone["digests"][0], tuple(gone["digests"][1:]))
        adapter, has_words = None, False
        if gone and own and "base_digest" in gone:
            weights, adapter, has_words = (
                Checkpoint("", None, gone["base_digest"]),
                own,
                gone["has_tokenizer"],
            )
        elif base:
            weights = self._locate(base, settings.revision)
            adapter = own or self._locate(settings.model, None, checkpoints.ADAPTER_CONFIG)
            has_words = gone["has_tokenizer"] if gone else checkpoints.has_tokenizer(Path(adapter.location))
        else:
            weights = own or self._locate(settings.model, settings.revision)
            if settings.adapter is not None:
                adapter = self._locate(settings.adapter, None, checkpoints.ADAPTER_CONFIG)
                has_words = adapter.folder is not None and checkpoints.has_tokenizer(adapter.folder)
        tokenizer = adapter if adapter and has_words else weights
        if settings.tokenizer is not None:
            tokenizer = self._locate(settings.tokenizer, None, checkpoints.TOKENIZER_CONFIG)
        # The checkpoints of one glob share a dtype, so that their curve is comparable.
        dtype = settings.dtype or workspace.lock.pin("dtypes", self.name.partition("@")[0], self._usual_dtype)
        return Parts(weights, tokenizer, adapter, dtype)

    def _usual_dtype(self) -> str:
        return "bfloat16" if self.settings.device not in ("cpu", "mps") and gpu_count() else "float32"

    def _locate(self, name: str, revision: str | None, marker: str = "config.json") -> Checkpoint:
        return checkpoints.locate(
            name, revision, self.workspace, marker, runs_code=self.settings.trust_remote_code
        )


def _memento_from_format_1(identity: Identity, settings: TransformersSettings) -> dict[str, Any]:
    if identity["adapter"] is None or settings.adapter is not None:
        return {"digests": [identity["weights"]], "base": None}
    # It did not record where an adapter's base was.
    has_tokenizer = identity["tokenizer"] == identity["adapter"]
    return {
        "digests": [identity["adapter"]],
        "base": None,
        "base_digest": identity["weights"],
        "has_tokenizer": has_tokenizer,
    }
