"""Telling Dagster what has changed outside it. Nothing here launches a run."""

from collections.abc import Iterable
from contextlib import suppress

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.internals import version_tags, versions_of
from korbench_dagster.defs.partitions import MODELS
from korbench_dagster.defs.source_assets import model_version, raw_code_version, raw_metadata
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.tables import ratings_version
from korbench_dagster.project import Project


def sync_partitions(instance: dg.DagsterInstance, project: Project) -> None:
    name = str(MODELS.name)
    known = set(instance.get_dynamic_partitions(name))
    if new := [model for model in project.models if model not in known]:
        instance.add_dynamic_partitions(name, new)
    for model in known - set(project.models):
        instance.delete_dynamic_partition(name, model)


def observe_models(instance: dg.DagsterInstance, project: Project, names: Iterable[str]) -> None:
    for name in names:
        with suppress(KorbenchError, OSError):  # Its cells say what is wrong.
            _observe(instance, "models", name, model_version(project, name))


def observe_ratings(instance: dg.DagsterInstance, project: Project) -> None:
    _observe(instance, "ratings", None, ratings_version(project))


def observe_sources(instance: dg.DagsterInstance, project: Project) -> None:
    """Edited files are a new version of raw/<benchmark>, which makes its items stale."""
    for name, benchmark in project.benchmarks.items():
        key = dg.AssetKey(["raw", name])
        with suppress(KorbenchError, OSError):
            raw, reported = sources.observe(project, name), last_reported(instance, [key]).get(key)
            if raw and reported and reported[0] != raw.version:
                tags = version_tags(raw.version, raw_code_version(benchmark))
                instance.report_runless_asset_event(
                    dg.AssetMaterialization(key, metadata=raw_metadata(raw), tags=tags)
                )


def last_reported(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> dict[dg.AssetKey, tuple[str, str]]:
    """The data version and the code version of each unpartitioned asset's last materialization."""
    events = instance.get_latest_materialization_events(keys)
    return {
        k: versions_of(e.asset_materialization) for k, e in events.items() if e and e.asset_materialization
    }


def _observe(instance: dg.DagsterInstance, asset: str, partition: str | None, version: str) -> None:
    wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[partition] if partition else None)
    for record in instance.fetch_observations(wanted, limit=1).records:
        if record.asset_observation and record.asset_observation.data_version == version:
            return
    instance.report_runless_asset_event(
        dg.AssetObservation(asset, partition=partition, tags=version_tags(version))
    )
