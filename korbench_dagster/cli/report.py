"""korbench report"""

from pathlib import Path
from typing import Annotated

import typer

from korbench_dagster.cli.common import BenchmarkOption, ModelOption, ProjectOption, ShotsOption, open_project
from korbench_dagster.cli.export import NoItemTextOption, open_selection
from korbench_dagster.cli.terminal import note, say
from korbench_dagster.results.report import DEFAULT_MAX_MB, FILE_NAME


def report(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"The file. Default: the project's {FILE_NAME}.")
    ] = None,
    no_item_text: NoItemTextOption = False,
    title: Annotated[str | None, typer.Option(help="The report's heading.")] = None,
    max_mb: Annotated[
        float, typer.Option(min=0.2, max=200, help="The file's largest size, in megabytes.")
    ] = DEFAULT_MAX_MB,
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    project: ProjectOption = None,
) -> None:
    """Write the results as one HTML file that works offline."""
    from korbench_dagster.results.report.page import write_report

    opened = open_project(project)
    path = (output or opened.root).expanduser()
    with open_selection(opened, model, benchmark, shots, no_item_text) as selection:
        written = write_report(opened, selection, path / FILE_NAME if path.is_dir() else path, title, max_mb)
    say(f"Wrote {written.path} ({written.size / 1e6:.1f} MB)")
    for line in written.left_out:
        note(f"Left out: {line}")
