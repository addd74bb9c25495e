"""korbench update and korbench gc"""

from typing import Annotated

import typer
from rich.filesize import decimal

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    open_project,
    select_cells,
)
from korbench_dagster.cli.terminal import say


def update(
    model: ModelOption = None, benchmark: BenchmarkOption = None, project: ProjectOption = None
) -> None:
    """Move the commits that korbench.lock pins to the newest on the Hub."""
    from korbench_dagster.pipeline.pins import update_pins

    opened = open_project(project, pin=True)
    cells = select_cells(opened, model, benchmark, None)
    models = {cell.model for cell in cells} if model else set() if benchmark else set(opened.backends)
    moves = update_pins(opened, models, benchmark or ([] if model else list(opened.benchmarks)))
    for name, old, new in moves:
        say(f"{name}: {old[:12]} -> {new[:12]}")
    say("`korbench status` shows what that makes stale." if moves else "Every pin is at the newest commit.")


def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    keep_responses: Annotated[
        bool, typer.Option("--keep-responses", help="Keep the cached responses of removed or changed models.")
    ] = False,
    pruned_checkpoints: Annotated[
        bool, typer.Option("--pruned-checkpoints", help="Also drop the checkpoints whose folders are gone.")
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Also drop the Dagster runs that later ones have superseded.")
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Free what nothing in korbench.yaml refers to."""
    from korbench_dagster.pipeline import cleanup, tables
    from korbench_dagster.project.pruned import checkpoint_key
    from korbench_dagster.warehouse.publication import Publisher

    opened = open_project(project)
    if not opened.store.records_folder.exists():
        say("There is nothing to free.")
        return
    for name in cleanup.gone_checkpoints(opened) if pruned_checkpoints else ():
        say(f"{'Would drop' if dry_run else 'Dropping'} {name}, whose folder is gone.")
        if name in opened.pruned:
            del opened.backends[name]
        if not dry_run and name not in opened.backends:
            opened.store.drop(checkpoint_key(name))
    spared = {} if pruned_checkpoints else cleanup.gone_checkpoints(opened)
    if not dry_run:
        tables.publish_if_possible(opened)
        with opened.store.locked(tables.WAREHOUSE):
            for notice in Publisher(opened.root, opened.store).retire_earlier():
                say(notice)
    with opened.store.locked(tables.WAREHOUSE):
        garbage = cleanup.find_garbage(opened, with_gone_checkpoints=pruned_checkpoints)
        responses = [] if keep_responses else garbage.responses
        sizes = decimal(cleanup.size_of(garbage.results)), decimal(cleanup.size_of(responses))
        if not dry_run:
            cleanup.remove(garbage.results + responses)
    verb = "Would free" if dry_run else "Freed"
    say(
        f"{verb} {sizes[0]} in {len(garbage.results)} files of results that are superseded or no longer "
        "configured."
    )
    if responses:
        say(f"{verb} {sizes[1]} in {len(responses)} caches of models that were removed or changed.")
        say(
            "Bringing such a model back means paying for its calls again. "
            "--keep-responses spares those caches."
        )
    if history:
        from korbench_dagster.defs.trimming import trim_history

        trimmed = trim_history(opened, {*opened.backends, *spared}, dry_run=dry_run)
        dropped = f"{trimmed.runs} superseded runs and {trimmed.events} other events of Dagster's history"
        say(f"Would drop {dropped}." if dry_run else f"Freed {decimal(trimmed.size)} in {dropped}.")
