"""The grid that every benchmark shares: model x shots."""

import dagster as dg

from korbench_dagster.project import Cell, Project

PARTITION_TAG = "dagster/partition"
# Dynamic, since checkpoints appear while the UI is running.
MODELS = dg.DynamicPartitionsDefinition(name="korbench_models")


def grid_of(project: Project) -> dg.MultiPartitionsDefinition:
    shots = dg.StaticPartitionsDefinition([str(count) for count in project.shots])
    return dg.MultiPartitionsDefinition({"model": MODELS, "shots": shots})


def partition_of(cell: Cell) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"model": cell.model, "shots": str(cell.shots)})


def model_of(run: dg.DagsterRun) -> str | None:
    """None for a run that evaluates no cell."""
    model, is_cell, _ = run.tags.get(PARTITION_TAG, "").partition("|")
    return model if is_cell else None


def cell_of(context: dg.AssetExecutionContext, benchmark: str) -> Cell:
    model, _, shots = context.partition_key.partition("|")
    return Cell(model, benchmark, int(shots))
