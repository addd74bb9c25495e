"""korbench compare and korbench gate: two named models on the same items."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ProjectOption,
    QuietOption,
    ShotsOption,
    TextOrJsonOption,
    results_in,
)
from korbench_dagster.cli.terminal import complain, print_json, print_panels
from korbench_dagster.core.errors import explain
from korbench_dagster.core.files import write_atomically

_MODEL_HELP = "A model's name in the project, or the folder that it was evaluated from."
ItemsOption = Annotated[int, typer.Option(min=0, help="The most items to list on each side.")]


def compare(
    model_a: Annotated[str, typer.Argument(metavar="A", help=_MODEL_HELP)],
    model_b: Annotated[str, typer.Argument(metavar="B", help="The model to set against it.")],
    project: ProjectOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    metric: Annotated[
        str | None, typer.Option(help="Detail this metric instead of the headline one.")
    ] = None,
    items: ItemsOption = 20,
    everything: Annotated[
        bool, typer.Option("--all", help="Every metric, grouping and flipped item.")
    ] = False,
    output_format: TextOrJsonOption = "table",
    quiet: QuietOption = False,
) -> None:
    """Test the difference between two models on the same items, and list the items that flipped."""
    found = results_in(project, quiet=quiet).compare(
        model_a, model_b, benchmark or (), shots or (), metric=metric, items=None if everything else items
    )
    print_json(found.to_dict()) if output_format == "json" else print_panels(found)


def gate(
    new: Annotated[str, typer.Argument(metavar="NEW", help=_MODEL_HELP)],
    against: Annotated[str, typer.Option(metavar="OLD", help="The model that it must not be worse than.")],
    margin: Annotated[float, typer.Option(help="The loss that is tolerated, as a fraction.")] = 0.0,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    items: ItemsOption = 20,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also write Markdown for a pull request to this file."),
    ] = None,
    output_format: Annotated[Literal["table", "json", "markdown"], typer.Option("--format")] = "table",
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Exit with 1 if NEW is significantly worse on a benchmark, with 2 if a result is missing, stale or
    incomplete, and else with 0.
    """
    from korbench_dagster.results.gate import Gate

    try:
        found = results_in(project, quiet=quiet).gate(
            new, against, benchmark or (), shots or (), margin=margin, items=items
        )
    except Exception as error:  # Exit code 1 is kept for a model that got worse, and no old file may stand.
        found = Gate(new, against, margin, [], [explain(error)])
    if output:
        try:
            write_atomically(output.expanduser(), found.to_markdown())
        except OSError as error:
            complain(explain(error))
            raise typer.Exit(2) from None
    if output_format == "json":
        print_json(found.to_dict())
    elif output_format == "markdown":
        print(found.to_markdown(), end="")
    else:
        print_panels(found)
    raise typer.Exit(found.exit_code)
