"""Where a local model runs: what it needs, and how to ask Slurm for that. None of it is in its identity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from korbench_dagster.core.settings import Settings, require

_OWN_OPTIONS = ("array", "clusters", "error", "job-name", "nodes", "ntasks", "output", "wait", "wrap")


class Needs(NamedTuple):
    gpus: int | None = 1  # for each copy; None for all of a machine's
    replicas: int = 1


@dataclass(frozen=True, kw_only=True)
class JobSettings(Settings):
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    gpu_type: str | None = None
    hours: float = 4
    cpus: int = 4  # for each GPU, as is the memory
    memory_gb: float | None = None
    setup: tuple[str, ...] = ()  # shell lines
    options: dict[str, Any] = field(default_factory=dict)  # sbatch's long ones
    offline: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("hours", "cpus", "memory_gb"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be above 0")
        require(self.hours < 10_000, "hours must be a number of hours, such as 4 or 0.5")
        for name, value in self.options.items():
            require(
                re.fullmatch(r"[a-z][a-z_-]*", name) is not None and not isinstance(value, list | dict),
                f"options must map sbatch's long options to values, as in {{exclude: node7}}, not '{name}'",
            )
            require(name.replace("_", "-") not in _OWN_OPTIONS, f"options cannot set {name}. Remove it")
        words = (self.partition, self.account, self.qos, self.gpu_type, *self.options.values())
        require(all(str(word).isprintable() for word in words), "a value must be a single line")


@dataclass(frozen=True, kw_only=True)
class SlurmSettings(JobSettings):
    jobs: int = 8  # how many models are submitted at once
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # by entry: its own JobSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.jobs > 0, "jobs must be at least 1")

    def for_model(self, name: str) -> JobSettings:
        own: Mapping[str, Any] = self.models.get(name.partition("@")[0], {})
        common = JobSettings(**{part.name: getattr(self, part.name) for part in fields(JobSettings)})
        return replace(common, **{**own, "options": {**self.options, **own.get("options", {})}})
