"""Telling Dagster what has changed outside it. Nothing here launches a run."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.draft_assets import input_key, input_versions
from korbench_dagster.defs.internals import last_evaluation, observed_versions, version_tags, versions_of
from korbench_dagster.defs.partitions import MODELS
from korbench_dagster.defs.source_assets import model_version, models, ratings, raw_code_version, raw_metadata
from korbench_dagster.pipeline import sources
from korbench_dagster.pipeline.stages import DRAFT_STAGES
from korbench_dagster.pipeline.tables import ratings_version
from korbench_dagster.project import DraftCell, Project


def sync_partitions(instance: dg.DagsterInstance, project: Project) -> None:
    name = str(MODELS.name)
    known = set(instance.get_dynamic_partitions(name))
    if new := [model for model in project.models if model not in known]:
        instance.add_dynamic_partitions(name, new)
    for model in known - set(project.models):
        instance.delete_dynamic_partition(name, model)


def observe_models(instance: dg.DagsterInstance, project: Project, names: Iterable[str]) -> None:
    observed = observed_versions(instance, models.key)
    for name in names:
        with suppress(KorbenchError, OSError):  # Its cells say what is wrong.
            if (version := model_version(project, name)) != observed.get(name):
                report_observation(instance, models.key, name, version)


def observe_ratings(instance: dg.DagsterInstance, project: Project) -> None:
    observe(instance, ratings.key, ratings_version(project))


def observe_drafts(instance: dg.DagsterInstance, project: Project) -> None:
    for name in project.drafts:
        for key, version in input_versions(project, name).items():
            observe(instance, key, version)


def knows_draft(instance: dg.DagsterInstance, project: Project, name: str) -> bool:
    """Whether its assets were recorded as they are now. `korbench review` makes them without Dagster."""
    for stage in DRAFT_STAGES:
        stored = project.store.load(stage.key(DraftCell.named(name)))
        made = instance.fetch_materializations(dg.AssetKey([stage.name, name]), limit=1).records
        observed = instance.fetch_observations(input_key(stage, name), limit=1).records
        if not (stored and made and (recorded := made[0].asset_materialization)):
            return False
        now = stored.version, fingerprint(stage.inputs(project.drafts[name]))
        if versions_of(recorded) != now or (observed and observed[0].storage_id > made[0].storage_id):
            return False
    return True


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


def observe(
    instance: dg.DagsterInstance, key: dg.AssetKey, version: str, metadata: dict[str, Any] | None = None
) -> None:
    """Of an unpartitioned asset, unless that version is its last."""
    for record in instance.fetch_observations(key, limit=1).records:
        if record.asset_observation and record.asset_observation.data_version == version:
            return
    report_observation(instance, key, None, version, metadata)


def report_observation(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    partition: str | None,
    version: str | None,
    metadata: dict[str, Any] | None = None,
) -> None:
    tags = version_tags(version) if version else None
    instance.report_runless_asset_event(
        dg.AssetObservation(key, partition=partition, metadata=metadata, tags=tags)
    )


def report_check(instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation) -> None:
    """Unless the UI shows the same. It forgets a check's result when the asset is next materialized."""
    last, evaluated_at = last_evaluation(instance, evaluation.asset_check_key)
    made = instance.get_latest_materialization_event(evaluation.asset_key)
    is_same = last and (last.description, last.metadata) == (evaluation.description, evaluation.metadata)
    if not is_same or (made and made.timestamp >= evaluated_at):
        instance.report_runless_asset_event(evaluation)
