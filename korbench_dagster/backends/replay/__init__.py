"""The `replay` back end: replies and log-probabilities that were made elsewhere."""

from korbench_dagster.backends.replay.backend import ReplayBackend, ReplaySettings

__all__ = ["ReplayBackend", "ReplaySettings"]
