"""The settings of the experiment trackers that scores are sent to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.settings import Settings, require
from korbench_dagster.project.documents import validate


@dataclass(frozen=True, kw_only=True)
class TrackerSettings(Settings):
    timeout: float = 120.0  # the most seconds that a run waits for it

    def __post_init__(self) -> None:
        require(self.timeout > 0, "timeout must be above 0")


@dataclass(frozen=True, kw_only=True)
class MlflowSettings(TrackerSettings):
    uri: str | None = None  # $MLFLOW_TRACKING_URI, else mlflow.db in the project
    experiment: str | None = None  # $MLFLOW_EXPERIMENT_NAME, else korbench


@dataclass(frozen=True, kw_only=True)
class WandbSettings(TrackerSettings):
    project: str | None = None  # $WANDB_PROJECT, else korbench
    entity: str | None = None
    mode: Literal["online", "offline"] | None = None


@dataclass(frozen=True, kw_only=True)
class TensorboardSettings(TrackerSettings):
    path: str = "tensorboard"


_TRACKERS = {"mlflow": MlflowSettings, "wandb": WandbSettings, "tensorboard": TensorboardSettings}


def read_trackers(entries: Mapping[str, Any]) -> dict[str, TrackerSettings]:
    for name, entry in entries.items():
        if name not in _TRACKERS:
            raise KorbenchError(f"trackers: there is no tracker '{name}'. {suggest(name, _TRACKERS)}")
        if not isinstance(entry, dict | None):
            raise KorbenchError(f"trackers.{name} must be a mapping of its settings, or {{}}.")
    return {
        name: validate(_TRACKERS[name], entry or {}, f"trackers.{name}") for name, entry in entries.items()
    }
