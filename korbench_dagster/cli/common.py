"""What the commands share. Heavy imports wait inside functions, so that --help is instant."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    import duckdb

    from korbench_dagster.api.results import Results
    from korbench_dagster.project import Cell, Project


def _split(texts: list[str] | None) -> list[str] | None:
    """As `eval` does. A file's name may hold a comma."""
    groups = ([text] if os.path.exists(text) else text.split(",") for text in texts or ())  # noqa: PTH110
    return [part.strip() for group in groups for part in group] or None


ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project", metavar="DIR", help="The project's folder. Default: $KORBENCH_PROJECT, else here."
    ),
]
ModelOption = Annotated[list[str] | None, typer.Option("--model", "-m", help="Only this model. Repeatable.")]
BenchmarkOption = Annotated[
    list[str] | None,
    typer.Option(
        "--benchmark", "-b", callback=_split, help="Only these benchmarks or suites, with commas between."
    ),
]
ShotsOption = Annotated[
    list[int] | None, typer.Option("--shots", "-s", help="Only this shot count. Repeatable.")
]
TextOrJsonOption = Annotated[
    Literal["table", "json"],
    typer.Option("--format", help="With json, nothing else goes to standard output."),
]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Only the results and errors.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Every warning, not a summary.")]
TrackOption = Annotated[
    list[str] | None,
    typer.Option(
        "--track", metavar="NAME", help="Send scores to mlflow, wandb or tensorboard too. Repeatable."
    ),
]


def results_in(folder: Path | None, *, quiet: bool = False) -> "Results":
    from korbench_dagster.api import results
    from korbench_dagster.cli.progress import Display

    return results.open(folder, reporter=Display(quiet=quiet))


def open_project(folder: Path | None, *, pin: bool = False) -> "Project":
    from korbench_dagster.project import Project, find_root

    return Project(find_root(folder), pin=pin)


def open_results(folder: Path | None, *, may_be_empty: bool = False) -> "duckdb.DuckDBPyConnection":
    from korbench_dagster.api.reading import connect, present_views
    from korbench_dagster.cli.progress import Display

    project = open_project(folder)
    return connect(project, present_views(project, Display(), may_be_empty=may_be_empty))


def select_cells(
    project: "Project", models: list[str] | None, benchmarks: list[str] | None, shots: list[int] | None
) -> list["Cell"]:
    from korbench_dagster.project.filters import cells_named

    return cells_named(project, models or (), benchmarks or (), shots or ())
