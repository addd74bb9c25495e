"""korbench run"""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    QuietOption,
    ShotsOption,
    TextOrJsonOption,
    TrackOption,
    VerboseOption,
)
from korbench_dagster.cli.terminal import complain, note, print_json, print_panels, say

if TYPE_CHECKING:
    from korbench_dagster.api.running import RunSummary
    from korbench_dagster.cli.progress import Display

_MOST_MODELS_SHOWN = 40


def run(
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep evaluating new checkpoints, and what goes stale.")
    ] = False,
    interval: Annotated[float, typer.Option(min=0.1, help="The seconds between two looks of --watch.")] = 10,
    track: TrackOption = None,
    output_format: TextOrJsonOption = "table",
    quiet: QuietOption = False,
    verbose: VerboseOption = False,
    project: ProjectOption = None,
) -> None:
    """Evaluate what is missing or stale. Exits with 1 if a cell or a request failed."""
    from korbench_dagster.api import results

    filters = model or (), benchmark or (), shots or ()
    with running(quiet=quiet, verbose=verbose) as display:
        opened = results.open(project, reporter=display)
        if not watch:
            with suppress(results.EvaluationError):
                opened.run(*filters, track=track or ())
        for summary in opened.watch(*filters, interval=interval, track=track or ()) if watch else ():
            display.close()
            with redirect_stdout(display.standard_output):
                show_run(summary, output_format, quiet=quiet)
    assert opened.last_run is not None
    show_run(opened.last_run, output_format, quiet=quiet)
    if not opened.last_run.succeeded:
        raise typer.Exit(1)


@contextmanager
def running(*, quiet: bool, verbose: bool) -> Iterator["Display"]:
    """Whatever a model's code or a library prints meanwhile stays out of standard output."""
    from korbench_dagster.cli.progress import Display

    # Dagster gives SIGTERM the handler of SIGINT, which a job in the background starts by ignoring.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with (
            _standard_output_set_aside(),
            closing(Display(quiet=quiet, verbose=verbose)) as display,
            redirect_stdout(sys.stderr),
        ):
            yield display
    except KeyboardInterrupt:
        note("Interrupted. Finished work is kept, and the same command resumes.")
        raise typer.Exit(130) from None


@contextmanager
def _standard_output_set_aside() -> Iterator[None]:
    """`sys.stdout` still leads there. Compiled code and child processes write to standard error instead."""
    original = sys.__stdout__
    if original is None or sys.stderr is None or sys.stdout is not original:
        yield
        return
    original.flush()
    with os.fdopen(os.dup(1), "w", buffering=1, encoding=original.encoding, errors=original.errors) as aside:
        os.dup2(2, 1)
        try:
            with redirect_stdout(aside):
                yield
        finally:
            original.flush()
            ctypes.CDLL(None).fflush(None)  # C's own buffer would be written at the exit.
            os.dup2(aside.fileno(), 1)


def show_run(summary: "RunSummary", output_format: str, *, quiet: bool) -> None:
    for problem in summary.publication.problems.values():
        complain(problem)
    if output_format == "json":
        print_json(summary.to_dict())
        return
    board = summary.leaderboard
    if len({row["model"] for row in board}) > _MOST_MODELS_SHOWN:
        say(f"`korbench leaderboard` shows the {len(board)} results.")
    elif board:
        print_panels(board)
    if quiet:
        return
    for notice in summary.publication.notices:
        say(notice)
    evaluated, failed, ledger = len(summary.evaluated), len(summary.failures), summary.ledger
    counts = (
        f"{evaluated} {'cell' if evaluated == 1 else 'cells'} evaluated, {len(summary.fresh)} already fresh"
    )
    counts += f", {failed} failed" if failed else ""
    counts += f", {len(summary.waiting)} waiting" if summary.waiting else ""
    spent = f", costing {ledger.spent:.4g}" if ledger.spent else ""
    if evaluated or summary.drafted or summary.waiting or not summary.succeeded:
        say(f"\n{counts}. {ledger.model_calls:,} model calls{spent}.")
    else:
        say("\nEverything is up to date.")
