"""korbench ratings: a blind sheet for people to fill in, and their agreement with the automatic verdicts."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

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
from korbench_dagster.cli.terminal import print_table, say
from korbench_dagster.core.errors import KorbenchError

_AGREEMENT = """
    SELECT
        benchmark, metric, coalesce(rater, '(all)') AS rater, n, n_superseded,
        round(COLUMNS('pearson|spearman|agreement|kappa'), 3)
    FROM rating_agreement
"""
_CORRECTED = """
    SELECT
        benchmark, model, n_rated,
        round(COLUMNS('^(judge_value|value|ci_low|ci_high)$') * coalesce(scale_top, 1), 2)
    FROM corrected_scores
"""


class Action(StrEnum):
    EXPORT = "export"
    AGREEMENT = "agreement"


def ratings(
    action: Annotated[
        Action, typer.Argument(help="Write a new sheet, or read the filled ones.")
    ] = Action.AGREEMENT,
    project: ProjectOption = None,
    model: ModelOption = None,
    benchmark: BenchmarkOption = None,
    shots: ShotsOption = None,
    size: Annotated[int, typer.Option(min=1, max=100_000, help="Responses on the new sheet.")] = 100,
    seed: Annotated[int, typer.Option(help="Another seed draws other responses.")] = 0,
    name: Annotated[
        str | None, typer.Option(help="The new sheet's name. Default: sheet-1, sheet-2, ...")
    ] = None,
) -> None:
    """Export a blind sheet of responses to rate, or show how people agree with the automatic verdicts."""
    from korbench_dagster.warehouse.ratings import FOLDER

    if action is Action.AGREEMENT:
        if model or benchmark or shots or name:
            raise KorbenchError(
                "--model, --benchmark, --shots and --name choose a sheet. Use `korbench ratings export`."
            )
        _show_agreement(project)
        return

    from korbench_dagster.benchmarks.judged.base import Conversations
    from korbench_dagster.warehouse.rating_sheet import sample_responses, write_sheet

    opened = open_project(project)
    cells = select_cells(opened, model, benchmark, shots)
    if not model:  # A baseline's replies are not worth a person's time.
        cells = [cell for cell in cells if opened.backends[cell.model].settings.backend != "baseline"]
    with open_results(project) as results:
        sample = sample_responses(results, cells, size, seed)
    if not sample:
        raise KorbenchError(
            "There is no response to rate. It takes a current result under the protocol generate, on a "
            "benchmark other than a survey or a win rate. See `korbench status`."
        )
    sampled = {row["benchmark"]: opened.benchmarks[row["benchmark"]] for row in sample}
    judged = {own: entry for own, entry in sampled.items() if isinstance(entry, Conversations)}
    scales = {own: scale for own, entry in judged.items() if (scale := getattr(entry.scorer, "scale", None))}
    rubrics = {own: entry.rubric() or "" for own, entry in judged.items()}
    sheet, key = write_sheet(opened.root, name, sample, scales, rubrics)
    say(f"Wrote {len(sample)} responses to {sheet}")
    say(f"Give each rater a copy. Put the filled ones in {FOLDER}/, and run `korbench ratings`.")
    say(f"Keep {key}, and do not show it to them: it names the models.")


def _show_agreement(project: Path | None) -> None:
    from korbench_dagster.warehouse.ratings import FOLDER, read_ratings

    # Read here too, so that a bad sheet is an error, and not a warning above an empty table.
    if not read_ratings(open_project(project).root).num_rows:
        say(f"No sheet in {FOLDER}/ holds a rating yet. `korbench ratings export` writes one to fill in.")
        return
    with open_results(project) as results:
        cursor = results.execute(_AGREEMENT)
        print_table([column[0] for column in cursor.description], cursor.fetchall())
        cursor = results.execute(_CORRECTED)
        if rows := cursor.fetchall():
            say("\nWhat people would score, from their ratings and the judge's verdicts together:")
            print_table([column[0] for column in cursor.description], rows)
