"""The warehouse, and one asset for each SQL file. They share a step, since they are published together."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from korbench_dagster.defs import scoreboard
from korbench_dagster.defs.internals import input_tags, materialization_ids, version_tags
from korbench_dagster.defs.observation import report_check
from korbench_dagster.defs.source_assets import ratings
from korbench_dagster.defs.steps import failing_plainly, view_metadata
from korbench_dagster.pipeline import tables
from korbench_dagster.pipeline.tables import Publication
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from korbench_dagster.warehouse.publication import DATABASE_NAME
from korbench_dagster.warehouse.schema import BASE_TABLES
from korbench_dagster.warehouse.sql_assets import SqlAsset, sql_assets, sql_checks

WAREHOUSE = "warehouse"
_SHOWN_WARNINGS = 50


def table_assets(project: Project) -> dg.AssetsDefinition:
    specs, checks = _specs(project), _check_specs()

    @dg.multi_asset(
        name="tables",
        specs=list(specs.values()),
        check_specs=list(checks.values()),
        can_subset=True,
    )
    def publish(
        context: dg.AssetExecutionContext, work: dg.ResourceParam[Work]
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with failing_plainly():
            publication = tables.publish(work.project)
        for notice in publication.notices:
            context.log.warning(notice)
        for name in specs:
            version = published_version(publication, name)
            if version and dg.AssetKey(name) in context.selected_asset_keys:
                # In the result, it would be stored twice: with the step's output too.
                context.add_asset_metadata(_metadata(work.project, publication, name), asset_key=name)
                yield dg.MaterializeResult(asset_key=name, data_version=dg.DataVersion(version))
        for name, found in publication.warnings.items():
            if checks[name].key in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=checks[name].asset_key, check_name=name, **_verdict(found)
                )
        if publication.problems:
            raise dg.Failure("\n".join(publication.problems.values()), allow_retries=False)

    return publish


def report_tables(instance: dg.DagsterInstance, project: Project, publication: Publication) -> None:
    """Records tables that were published by a sensor or at the end of a run, as their own step would."""
    specs, checks = _specs(project), _check_specs()
    versions = {spec.key: v for name, spec in specs.items() if (v := published_version(publication, name))}
    known = versions | {ratings.key: tables.ratings_version(project)}
    known |= {dg.AssetKey(["reviews", n]): own.version for n, own in tables.stored_reviews(project).items()}
    cells = [dg.AssetKey(["metrics", name]) for name in project.benchmarks]
    last = instance.get_latest_materialization_events(versions)
    for name, spec in specs.items():
        if spec.key not in versions:
            continue
        parents = [dep.asset_key for dep in spec.deps]
        tags = version_tags(versions[spec.key], spec.code_version)
        tags |= input_tags({key: known[key] for key in parents if key in known}, {})
        partitioned = [key for key in parents if key in cells]
        tags |= input_tags(
            {}, {key: max(materialization_ids(instance, key).values(), default=0) for key in partitioned}
        )
        event = last.get(spec.key)
        before = event.asset_materialization if event else None
        if not (before and tags.items() <= (before.tags or {}).items()):
            # Dagster wants both a version and an event for each input, and reads only one of them.
            unread = input_tags(dict.fromkeys(parents, "unread"), dict.fromkeys(parents, 0))
            metadata = _metadata(project, publication, name)
            instance.report_runless_asset_event(
                dg.AssetMaterialization(spec.key, metadata=metadata, tags=unread | tags)
            )
    for name, found in publication.warnings.items():
        report_check(instance, dg.AssetCheckEvaluation(checks[name].asset_key, name, **_verdict(found)))


def published_version(publication: Publication, name: str) -> str | None:
    """None for a table that could not be built."""
    if name == WAREHOUSE:
        return publication.version
    return publication.version_of(name) if name in publication.views else None


def _specs(project: Project) -> dict[str, dg.AssetSpec]:
    """Each after those that it reads."""
    warehouse = dg.AssetSpec(
        WAREHOUSE,
        deps=[
            *(dg.AssetKey(["metrics", name]) for name in project.benchmarks),
            *(dg.AssetKey(["reviews", name]) for name in project.drafts),
            ratings.key,
        ],
        group_name="results",
        kinds={"duckdb"},
        description=f"{DATABASE_NAME}, with the base tables: {', '.join(BASE_TABLES)}.",
        code_version="1",
        skippable=True,
    )
    return {WAREHOUSE: warehouse} | {name: _spec(asset) for name, asset in sql_assets(project.root).items()}


def _spec(asset: SqlAsset) -> dg.AssetSpec:
    return dg.AssetSpec(
        asset.name,
        deps=sorted({WAREHOUSE if read in BASE_TABLES else read for read in asset.reads}),
        group_name="results" if asset.is_built_in else "project_sql",
        kinds={"sql", "duckdb"},
        description=asset.problem or asset.description or f"From sql/{asset.path.name}.",
        code_version=asset.code_version,
        metadata={"sql": dg.MetadataValue.md(f"````sql\n{asset.text}\n````")},
        skippable=True,
    )


def _check_specs() -> dict[str, dg.AssetCheckSpec]:
    return {check.name: _check_spec(check) for check in sql_checks()}


def _verdict(found: list[str]) -> dict[str, Any]:
    metadata = {"found": len(found), "warnings": found[:_SHOWN_WARNINGS]}
    return {"passed": not found, "severity": dg.AssetCheckSeverity.WARN, "metadata": metadata}


def _check_spec(check: SqlAsset) -> dg.AssetCheckSpec:
    table = check.annotations["asset"]
    return dg.AssetCheckSpec(
        check.name, asset=WAREHOUSE if table in BASE_TABLES else table, description=check.description
    )


def _metadata(project: Project, publication: Publication, name: str) -> Mapping[str, Any]:
    # The warehouse is described by its cells.
    metadata = view_metadata(project.store, publication.views, "cells" if name == WAREHOUSE else name)
    if name == "leaderboard" and (ranked := scoreboard.rankings(project.store, publication)):
        leaders = [
            {"benchmark": title, "leader": scoreboard.leader_of(rows)} for title, rows in ranked.items()
        ]
        return metadata | {"preview": scoreboard.table(leaders)} | scoreboard.ranked_tables(ranked)
    return metadata
