"""The warehouse, and one asset for each SQL file. They share a step, since they are published together."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from korbench_dagster.defs.steps import failing_plainly, table_metadata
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
    derived = sql_assets(project.root)
    checks = {check.name: _check_spec(check) for check in sql_checks()}
    warehouse = dg.AssetSpec(
        WAREHOUSE,
        deps=[*(dg.AssetKey(["metrics", name]) for name in project.benchmarks), "ratings"],
        group_name="results",
        kinds={"duckdb"},
        description=f"{DATABASE_NAME}, with the base tables: {', '.join(BASE_TABLES)}.",
        code_version="1",
        skippable=True,
    )

    @dg.multi_asset(
        name="tables",
        specs=[warehouse, *map(_spec, derived.values())],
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
        for name in (WAREHOUSE, *derived):
            version = published_version(publication, name)
            if version and dg.AssetKey(name) in context.selected_asset_keys:
                metadata = _metadata(work.project, publication, name)
                yield dg.MaterializeResult(
                    asset_key=name, data_version=dg.DataVersion(version), metadata=metadata
                )
        for name, found in publication.warnings.items():
            if checks[name].key in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=checks[name].asset_key,
                    check_name=name,
                    passed=not found,
                    severity=dg.AssetCheckSeverity.WARN,
                    metadata={"found": len(found), "warnings": found[:_SHOWN_WARNINGS]},
                )
        if publication.problems:
            raise dg.Failure("\n".join(publication.problems.values()), allow_retries=False)

    return publish


def published_version(publication: Publication, name: str) -> str | None:
    """None for a table that could not be built."""
    if name == WAREHOUSE:
        return publication.version
    return publication.version_of(name) if name in publication.views else None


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


def _check_spec(check: SqlAsset) -> dg.AssetCheckSpec:
    table = check.annotations["asset"]
    return dg.AssetCheckSpec(
        check.name, asset=WAREHOUSE if table in BASE_TABLES else table, description=check.description
    )


def _metadata(project: Project, publication: Publication, name: str) -> Mapping[str, Any]:
    # The warehouse is described by its cells.
    view = publication.views["cells" if name == WAREHOUSE else name]
    return table_metadata(project.store, view.files[0], view.columns)
