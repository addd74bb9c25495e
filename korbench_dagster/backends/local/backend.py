"""The base of back ends that run a checkpoint: what a model is, whichever engine runs it."""

import glob
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from korbench_dagster.backends.base import Backend, Identity, Lane, Workspace
from korbench_dagster.backends.local import checkpoints
from korbench_dagster.backends.local.checkpoints import Checkpoint, Parts
from korbench_dagster.backends.local.devices import gpu_count
from korbench_dagster.backends.local.fetching import fetch
from korbench_dagster.backends.local.settings import CheckpointSettings
from korbench_dagster.backends.local.steps import steps_of
from korbench_dagster.backends.placement import Needs
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Kind, Request
from korbench_dagster.core.thinking import THINKING_SWITCHES

C = TypeVar("C", bound=CheckpointSettings)


class CheckpointBackend(Backend[C]):
    lane: ClassVar[Lane] = "gpu"
    engine_version: ClassVar[int]  # Raise it when a fix changes what models answer.
    _gone: dict[str, Any] | None = None  # the memento of a deleted checkpoint

    @classmethod
    def expand(cls, name: str, settings: C, root: Path) -> dict[str, C]:
        if not glob.has_magic(settings.model) or (root / settings.model).exists():
            return {name: settings}
        models: dict[str, C] = {}
        for label, path in checkpoints.matches(settings.model, root).items():
            if not cls._is_complete(path, settings):
                continue
            own_name = name + "@" + re.sub(r"[^\w.=+-]+|\.{2,}", "-", label)
            if twin := models.get(own_name):
                raise KorbenchError(f"{twin.model} and {path} would both be named {own_name}. Rename one.")
            metadata = replace(settings.metadata, family=settings.metadata.family or name)
            models[own_name] = replace(settings, model=str(path), metadata=metadata)
        return cls.by_step(settings, models)

    @classmethod
    def by_step(cls, entry: C, models: Mapping[str, C]) -> dict[str, C]:
        labels = {name: name.partition("@")[2] for name in models}
        steps = steps_of(labels.values(), entry.model, entry.step_pattern)
        order = sorted(models, key=lambda name: (steps[labels[name]] is None, steps[labels[name]], name))
        return {
            name: replace(models[name], metadata=replace(models[name].metadata, step=steps[labels[name]]))
            for name in order
        }

    @classmethod
    def _is_complete(cls, path: Path, settings: C) -> bool:
        return checkpoints.is_complete(path, need_tokenizer=settings.tokenizer is None)

    @classmethod
    def recall(cls, name: str, settings: C, workspace: Workspace, facts: Mapping[str, Any]) -> Self:
        backend = cls(name, settings, workspace)
        backend._gone = facts.get("memento") or _memento_from_format_1(
            facts["identities"]["generate"], settings
        )
        return backend

    def memento(self) -> dict[str, Any] | None:
        folder = self.workspace.resolve(self.settings.model)
        if self._gone is not None or not folder.exists():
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
        parts, settings = self.parts(), self.settings
        identity = {
            "engine_version": self.engine_version,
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
        return identity | {
            "chat_template": settings.chat_template is not False,
            **template,
            **settings.decoding(),
        }

    @classmethod
    def as_sent(cls, identity: Identity) -> Identity:
        if "stop" not in identity:
            return identity
        # The cap is in each request's own key, and a cached reply says which stop string ended it.
        same = {"max_tokens": None, "stop": (), "seed": identity["seed"] or None}
        if not identity["temperature"]:
            identity = {name: value for name, value in identity.items() if name != "min_p"}
            return identity | same | {"temperature": 0.0, "top_p": None, "top_k": None, "seed": None}
        return identity | same | {"top_p": None if identity["top_p"] == 1 else identity["top_p"]}

    def former_identities(self, kind: Kind) -> list[Identity]:
        identity, parts = self.identity(kind), vars(self.parts())
        roles = [role for role in ("weights", "tokenizer", "adapter") if identity[role]]
        digests = ((identity[role], *parts[role].former) for role in roles)
        return [identity | dict(zip(roles, chosen, strict=True)) for chosen in product(*digests)]

    @property
    def thinks(self) -> bool:
        variables = self.settings.chat_template_kwargs
        for switch in THINKING_SWITCHES:
            for is_on, setting in switch.items():
                if setting.items() <= variables.items():
                    return is_on
        return self.settings.thinking is True

    def samples(self, request: Request) -> bool:
        return bool(self.settings.temperature_for(request)) and self.settings.top_k != 1

    def needs(self) -> Needs:
        return Needs(replicas=self.settings.replicas)

    def fetch(self, log: Callable[[str], None]) -> list[Path]:
        return fetch(self.parts(), log)

    def parts(self) -> Parts:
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
        return Parts(weights, tokenizer, adapter, self._dtype())

    def _dtype(self) -> str:
        # The checkpoints of one glob share a dtype, so that their curve is comparable.
        entry = self.name.partition("@")[0]
        return self.settings.dtype or str(self.workspace.lock.pin("dtypes", entry, self._usual_dtype))

    def _usual_dtype(self) -> str:
        return "bfloat16" if self.workspace.slurm or gpu_count() else "float32"

    def _locate(self, name: str, revision: str | None, marker: str = "config.json") -> Checkpoint:
        return checkpoints.locate(
            name, revision, self.workspace, marker, runs_code=self.settings.trust_remote_code
        )


def _memento_from_format_1(identity: Identity, settings: CheckpointSettings) -> dict[str, Any]:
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
