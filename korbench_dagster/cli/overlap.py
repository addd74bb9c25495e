"""korbench overlap"""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from korbench_dagster.cli.common import ProjectOption, results_in
from korbench_dagster.cli.terminal import complain, note, print_table, say, warn

if TYPE_CHECKING:
    from korbench_dagster.api.overlap import OverlapSummary

_LINE_EVERY_SECONDS = 15
_EXCERPT = 60  # characters


def overlap(
    corpus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="The training corpus's files. Repeatable. Default: the last corpus."
        ),
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(hidden=True)
    ] = None,  # from a glob that the shell expanded
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. Default: one for each core.")] = None,
    project: ProjectOption = None,
) -> None:
    """Find the items that a training corpus holds, and score each model on the others."""
    said_at = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _LINE_EVERY_SECONDS:
            said_at = time.monotonic()
            note(f"Scanned {decimal(done)} of {decimal(total)}.")

    summary = results_in(project).overlap(
        [*(corpus or ()), *(more or ())], workers=workers, progress=progress
    )
    scan = summary.scan
    before = scan.files - scan.scanned - len(scan.unreadable)
    say(
        f"Scanned {scan.scanned:,} of {scan.files:,} files ({decimal(scan.scanned_bytes)})."
        + (f" {before:,} had been scanned before." if before else "")
    )
    if scan.dropped:
        note(f"This corpus replaces the last, which had {scan.dropped:,} other files.")
    _show(summary)
    for name, reason in scan.skipped.items():
        complain(f"{name} was not looked for: {reason}")
    for problem in scan.unreadable:
        complain(problem)
    if scan.unreadable:
        warn("No item counts as clean until every file has been read.")
    if scan.unreadable or scan.skipped:
        raise typer.Exit(1)


def _show(summary: "OverlapSummary") -> None:
    from korbench_dagster.pipeline.overlap_tables import CLEAN, CONTAMINATED, TOO_SHORT
    from korbench_dagster.results.marks import scale_of, shown_score

    say()
    print_table(
        ["benchmark", "items", "contaminated", "too short to tell"],
        [
            [name, facts["n_items"], len(facts["contaminated"]), len(facts["too_short"])]
            for name, facts in summary.benchmarks.items()
        ],
    )
    if any(facts["too_short"] for facts in summary.benchmarks.values()):
        warn(f"Items that are too short to tell count as clean. {TOO_SHORT} in metrics has their score.")
    if summary.copies:
        say()
        print_table(
            ["benchmark", "item", "share", "where", "text there"],
            [
                [
                    *(
                        row["benchmark"],
                        row["item_id"],
                        f"{row['share']:.2f}",
                        f"{row['file']}:{row['line']}",
                    ),
                    row["excerpt"][:_EXCERPT] + "…" * (len(row["excerpt"]) > _EXCERPT),
                ]
                for row in summary.copies
            ],
            "The fullest copies. The table overlaps has all.",
        )
    if summary.scores:
        say()
        print_table(
            ["model", "benchmark", "shots", "metric", "all items", "clean", "contaminated"],
            [
                [
                    *(row[column] for column in ("model", "benchmark", "shots", "metric")),
                    *(
                        part and f"{shown_score(part['value'], scale_of(row, row['metric']))} (n={part['n']})"
                        for part in map(row["parts"].get, ("all", CLEAN, CONTAMINATED))
                    ),
                ]
                for row in summary.scores
            ],
            "Scores. The table metrics has their intervals.",
        )
