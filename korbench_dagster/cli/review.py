"""korbench review"""

from pathlib import Path
from typing import Annotated

import typer

from korbench_dagster.cli.common import ProjectOption, open_project
from korbench_dagster.cli.terminal import say
from korbench_dagster.core.errors import KorbenchError

_MOST_SHOWN = 20


def review(
    draft: Annotated[str, typer.Argument(help="Its name in korbench.yaml.")],
    reviewer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Write a sheet for this person. Repeatable.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the accepted items and a data card instead.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Write a sheet of a draft's items that await review, or export the accepted ones."""
    from korbench_dagster.api.reviews import open_review
    from korbench_dagster.pipeline.reviewing import summary_of

    if export and reviewer:
        raise KorbenchError("--reviewer names a sheet, and --export writes none. Use one of them.")
    opened = open_review(open_project(project), draft)
    say(f"{draft}: {summary_of(opened.standings)}")
    remarks = [f"  {own.item.item_id}: {remark}" for own in opened.standings for remark in own.remarks]
    for remark in remarks[:_MOST_SHOWN]:
        say(remark)
    if len(remarks) > _MOST_SHOWN:
        say("  The table draft_items has the others.")
    if lapsed := opened.lapsed_verdicts:
        say(f"Verdicts that no longer count, since their texts have changed: {lapsed}.")
    written = opened.export(export.expanduser()) if export else opened.write_sheets(reviewer or ())
    for path in written:
        say(f"Wrote {path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}")
    if not export:
        say(
            "Fill in the verdicts, keep it in reviews/, and run `korbench run`."
            if written
            else "No item awaits review."
        )
