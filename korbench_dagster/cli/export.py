"""korbench export"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from korbench_dagster.cli.common import (
    BenchmarkOption,
    ModelOption,
    ProjectOption,
    ShotsOption,
    open_project,
    open_results,
    select_cells,
)
from korbench_dagster.cli.terminal import note, say, warn
from korbench_dagster.core.errors import KorbenchError, suggest

if TYPE_CHECKING:
    from korbench_dagster.project import Cell, Project
    from korbench_dagster.results.selection import Selection

NoItemTextOption = Annotated[
    bool,
    typer.Option(
        "--no-item-text",
        help="Leave out item text (prompts, questions, options and responses), as licences may require.",
    ),
]
_EXCEL_ROWS = 1_048_575


def export(
    output_format: Annotated[
        Literal["csv", "parquet", "json", "markdown", "duckdb", "bundle"] | None,
        typer.Option(
            "--format", help="Default: as --output is named, else csv. A bundle is for `korbench import`."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder or a file. Default: the project's exports/."),
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(
            "--table",
            "-t",
            help="Only this table. Repeatable. Default: all, or for a single CSV or "
            "Parquet file the leaderboard.",
        ),
    ] = None,
    suite: Annotated[
        str | None,
        typer.Option(help="Only this suite. As Markdown, the default, it is a model card's table."),
    ] = None,
    no_item_text: NoItemTextOption = False,
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    project: ProjectOption = None,
) -> None:
    """Write the results to files, with what is needed to repeat them."""
    from korbench_dagster.readers import compose_hangul
    from korbench_dagster.results.export import writing

    output = output and output.expanduser()
    name = writing.format_of(output_format, output, "markdown" if suite else "csv")
    opened = open_project(project)
    if suite is not None:
        suite = compose_hangul(suite)
        if suite not in opened.config.suites:
            raise KorbenchError(
                f"korbench.yaml has no suite '{suite}'. {suggest(suite, opened.config.suites)}"
            )
        if benchmark or shots:
            raise KorbenchError(
                "A suite names its own benchmarks and shots. Leave out --benchmark and --shots."
            )
        benchmark = [suite]
        if name == "markdown" and not table:
            _export_card(opened, suite, model, output or opened.root / writing.FOLDER)
            return
    if name == writing.BUNDLE:
        if table or no_item_text:
            raise KorbenchError(
                "A bundle holds prompts and responses, and no tables. Leave out --table and --no-item-text."
            )
        cells = select_cells(opened, model, benchmark, shots) if model or benchmark or shots else None
        _export_bundle(opened, cells, output or opened.root / writing.FOLDER)
        return
    with open_selection(opened, model, benchmark, shots, no_item_text) as selection:
        written = writing.export(opened, selection, name, output, table or [])
        for path in written if name == "csv" else ():
            held = path.stem if len(written) > 1 else (table or ["leaderboard"])[0]
            if selection.rows(f'SELECT 1 FROM "{held}" OFFSET {_EXCEL_ROWS} LIMIT 1'):
                warn(f"{path} has more rows than Excel shows. Narrow it with --model or --benchmark.")
    folder = written[0].parent
    say(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} tables to {folder}")
    if len(written) > 1:
        say(", ".join(path.name for path in written))
    if selection.withheld and not table and name != "markdown":
        note(f"Left out the project's own tables, which may hold item text: {', '.join(selection.withheld)}.")
    if no_item_text and folder == (output or opened.root / writing.FOLDER):
        others = [path.name for path in writing.other_exports(written)]
        if others:
            listed = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
            warn(f"{folder} also holds {listed}, which this export did not write. They may hold item text.")


def _export_bundle(project: "Project", cells: "list[Cell] | None", output: Path) -> None:
    from korbench_dagster.results.export.destination import check_destination
    from korbench_dagster.sharing.bundle import FILE_NAME
    from korbench_dagster.sharing.exporting import write_bundle

    path = output if output.suffix and not output.is_dir() else output / FILE_NAME
    check_destination(project, path)
    written = write_bundle(project, path, cells)
    say(f"Wrote {path}, with {written.responses:,} responses of {', '.join(written.models)}.")
    for reason in written.left_out:
        warn(f"Left out {reason}")


def _export_card(project: "Project", suite: str, models: list[str] | None, output: Path) -> None:
    from korbench_dagster.results.export.model_card import write_card

    path = output if output.suffix and not output.is_dir() else output / f"{suite}.md"
    with open_selection(project, models, [suite], None, no_item_text=False) as selection:
        card = write_card(project, selection, suite, path)
    say(f"Wrote {path}")
    for mean in (mean for mean in card.means if mean["lacking"]):
        warn(f"{mean['model']} has no mean, since it has no current result on {', '.join(mean['lacking'])}.")


@contextmanager
def open_selection(
    project: "Project",
    models: list[str] | None,
    benchmarks: list[str] | None,
    shots: list[int] | None,
    no_item_text: bool,
) -> Iterator["Selection"]:
    from korbench_dagster.results.selection import Selection

    cells = select_cells(project, models, benchmarks, shots) if models or benchmarks or shots else None
    with open_results(project.root) as connection:
        yield Selection(connection, cells, item_text=not no_item_text)
