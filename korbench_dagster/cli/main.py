"""The `korbench` command."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from korbench_dagster.cli import (
    benchmarks,
    compare,
    evaluate,
    export,
    importing,
    init,
    leaderboard,
    maintenance,
    overlap,
    ratings,
    report,
    review,
    run,
    sql,
    status,
    ui,
)
from korbench_dagster.cli.terminal import complain, note
from korbench_dagster.core.errors import KorbenchError, explain

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("eval", cls=evaluate.EvalCommand)(evaluate.evaluate)
for command in (
    init.init,
    benchmarks.benchmarks,
    run.run,
    status.status,
    leaderboard.leaderboard,
    compare.compare,
    compare.gate,
    sql.sql,
    report.report,
    export.export,
    ratings.ratings,
    review.review,
    overlap.overlap,
    ui.ui,
    maintenance.update,
    maintenance.gc,
):
    app.command()(command)
app.command("import")(importing.import_)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"korbench {version('korbench')}")
        raise typer.Exit


@app.callback()
def _options(
    project: Annotated[str | None, typer.Option(metavar="DIR", help="The project's folder.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Evaluate language models on Korean benchmarks."""
    if project:
        os.environ["KORBENCH_PROJECT"] = project


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":  # No Hangul path could be opened.
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Hangul must get through whatever the locale.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Collecting among the libraries' millions of lasting objects is slow, and at the exit it is of no use.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        if os.environ.get("KORBENCH_DEBUG"):
            raise
        message = explain(error)
        complain(message)
        if not isinstance(error, KorbenchError) and message.startswith("Unexpected"):
            note("This may be a bug in korbench. Set KORBENCH_DEBUG=1 to see where it happened.")
        sys.exit(1)
