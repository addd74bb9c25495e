"""Trimming Dagster's history to what shows the present state. The store knows nothing of it."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs import internals
from korbench_dagster.defs.instance import fail_dead_runs, open_instance
from korbench_dagster.defs.internals import AssetEvent
from korbench_dagster.defs.one_machine import only_machine_of
from korbench_dagster.project import Project

_BACKFILL_TAG = "dagster/backfill"
_TICKS_KEPT_SECONDS = 3600


@dataclass(frozen=True)
class Trimmed:
    runs: int
    events: int  # those outside any run, such as a sensor's
    size: int  # in bytes; 0 in a dry run


def trim_history(project: Project, models: Collection[str], *, dry_run: bool = False) -> Trimmed:
    """Keeps each run that is unfinished, or has the last word on an asset, a check or a cell of `models`."""
    home = project.store.folder / "dagster"
    before = _size_of(home)
    with only_machine_of(project), open_instance(project) as instance:
        if not (
            internals.has_own_storage(instance) and Path(instance.root_directory).resolve() == home.resolve()
        ):
            raise KorbenchError(
                "Dagster's history is in a place that DAGSTER_HOME or dagster.yaml names, where others may "
                "share it, so it was not trimmed. Delete runs in the UI, or with `dagster run delete`."
            )
        if not dry_run:
            fail_dead_runs(instance)
        # Listed first, so that nothing that is written from now on is among them.
        runs = {run.run_id: run for run in instance.get_runs()}
        unneeded = {run_id for run_id, run in runs.items() if _has_ended(instance, run)}
        events = internals.asset_events(instance)
        needed = _present_state(instance, events, models)
        unneeded -= {event.run_id for event in events if event.id in needed}
        for run in [run for run_id, run in runs.items() if run_id not in unneeded]:
            unneeded -= {run.parent_run_id, run.root_run_id}  # Its page shows what it re-executed.
        loose = sorted({event.id for event in events if not event.run_id} - needed)
        if dry_run:
            return Trimmed(len(unneeded), len(loose), 0)
        for run_id in unneeded:
            instance.delete_run(run_id)
        internals.purge_ticks(instance, time.time() - _TICKS_KEPT_SECONDS)
        internals.delete_events_and_shrink(instance, loose)
    return Trimmed(len(unneeded), len(loose), max(0, before - _size_of(home)))


def _has_ended(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    backfill = run.tags.get(_BACKFILL_TAG)
    return run.is_finished and not (backfill and internals.is_backfill_going(instance, backfill))


def _present_state(
    instance: dg.DagsterInstance, events: list[AssetEvent], models: Collection[str]
) -> set[int]:
    present = [event for event in events if not event.model or event.model in models]
    needed = _last(present) | _last(event._replace(partition=None) for event in events)
    # A table is unsynced if a partition's version is not the one that it had when the table was made.
    for asset, position in internals.input_positions(instance):
        needed |= _last(event for event in present if event.asset == asset and event.id <= position)
    return needed


def _last(events: Iterable[AssetEvent]) -> set[int]:
    return set({(event.asset, event.partition, event.kind): event.id for event in events}.values())


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*.db*"))
