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


def first_stale_assets(root, definitions=None):
    """For each cell that is not fresh, the first such asset of its chain. Both must name the same."""
    project = Project(Path(root), pin=False)
    graph = (definitions or build_definitions(project)).resolve_asset_graph()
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
        plans = Planner(project).cells()
        for plan in plans:  # The score itself must not look current, however far up the change is.
            status = resolver.get_status(
                dg.AssetKey(["metrics", plan.cell.benchmark]), partition_of(plan.cell)
            )
            assert (status == StaleStatus.FRESH) == (plan.outdated is None), (status, plan)
    by_korbench = {plan.cell: plan.outdated.stage for plan in plans if plan.outdated}
    assert by_dagster == by_korbench, f"Dagster: {by_dagster}; korbench: {by_korbench}"
    return by_dagster


def unsynced_tables(root):
    project = Project(Path(root), pin=False)
    graph = build_definitions(project).resolve_asset_graph()
    with open_instance(project) as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        tables = graph.asset_keys_for_group("results")
        return [cause for key in tables for cause in resolver.get_stale_causes(key)]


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
