"""korbench import"""

from pathlib import Path
from typing import Annotated

import typer

from korbench_dagster.cli.common import ProjectOption, results_in
from korbench_dagster.cli.terminal import say

_LISTED_CELLS = 10


def import_(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="PROJECT_OR_BUNDLE", help="A project's folder, or a file from `export --format bundle`."
        ),
    ],
    project: ProjectOption = None,
) -> None:
    """Take in responses made in another project, where the model and the request are the same."""
    summary = results_in(project).import_responses(source)
    say(f"Took {_responses(sum(summary.taken.values()))} from {summary.origin}.")
    for models, count in summary.taken.items():
        say(f"  {models}: {count:,}")
    if summary.left:
        say(f"Left {_responses(sum(left.responses for left in summary.left))}.")
    for left in summary.left:
        say(f"  {left.models}: {left.responses:,}, since {left.reason}.")
    for what, value in summary.pins.items():
        say(f"Pinned {what} in korbench.lock at {value}, as it is there.")
    if summary.absent:
        say(
            f"The weights of {', '.join(summary.absent)} are not on this machine. Until they are, "
            "each stands for those that the other project had at the same path."
        )
    free = [cell for cell, calls in summary.calls.items() if calls == 0]
    due = {cell: calls for cell, calls in summary.calls.items() if calls}
    if free:
        say(f"`korbench run` now makes {len(free)} cell{'s' * (len(free) > 1)} with no model call.")
    for cell in list(due)[:_LISTED_CELLS]:
        say(
            f"{cell} still needs {due[cell]:,} call{'s' * (due[cell] > 1)}, for requests that were not there."
        )
    if len(due) > _LISTED_CELLS or None in summary.calls.values():
        say("`korbench status` says what the other cells need.")


def _responses(count: int) -> str:
    return f"{count:,} response{'s' * (count != 1)}"
