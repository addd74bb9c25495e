"""Dagster's own view of what is stale, to hold against `korbench status`."""

import json
import sys
from pathlib import Path

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from korbench_dagster.defs.automation import sync
from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.defs.instance import open_instance
from korbench_dagster.defs.partitions import partition_of
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.pipeline.stages import stages_of
from korbench_dagster.project import Project


def first_stale_assets(root):
    """For each cell that is not fresh, the first such asset of its chain. Both must name the same."""
    project = Project(Path(root), pin=False)
    graph = build_definitions(project).resolve_asset_graph()
    with open_instance(project) as instance:
        sync(instance, project)  # what the always-on sensor does
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        by_dagster = {}
        for cell in project.cells():
            for stage in stages_of(project.benchmarks[cell.benchmark]):
                partition = partition_of(cell) if stage.per_cell else None
                if (
                    resolver.get_status(dg.AssetKey([stage.name, cell.benchmark]), partition)
                    != StaleStatus.FRESH
                ):
                    by_dagster[cell] = stage.name
                    break
    by_korbench = {plan.cell: plan.outdated.stage for plan in Planner(project).cells() if plan.outdated}
    assert by_dagster == by_korbench, f"Dagster: {by_dagster}; korbench: {by_korbench}"
    return by_dagster


def materialized(root):
    """Every materialization so far, as (asset, partition)."""
    with open_instance(Project(Path(root), pin=False)) as instance:
        records = [
            record
            for key in instance.get_asset_keys()
            for record in instance.fetch_materializations(key, limit=10_000).records
        ]
    records.sort(key=lambda record: record.storage_id)
    return [(record.asset_key.to_user_string(), record.partition_key) for record in records]


if __name__ == "__main__":
    print(json.dumps(sorted(set(first_stale_assets(sys.argv[1]).values()))))
