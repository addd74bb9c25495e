"""A suite's table as Markdown, to paste into a model card."""

from collections.abc import Iterator
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.project import Project
from korbench_dagster.results.card import Card, CardLine, card_of
from korbench_dagster.results.display import markdown_row, markdown_text
from korbench_dagster.results.export.destination import check_destination
from korbench_dagster.results.export.markdown import legend
from korbench_dagster.results.marks import marks_of
from korbench_dagster.results.selection import Row, Selection


def write_card(project: Project, selection: Selection, suite: str, output: Path) -> Card:
    card = card_of(selection, suite)
    if not card.models:
        raise KorbenchError(
            f"No model has a result in {suite} yet. Make some with `korbench run -b {suite}`."
        )
    check_destination(project, output)
    lines = _lines(card, selection.about()["korbench_version"])
    write_atomically(output.absolute(), "\n".join(lines) + "\n")
    return card


def _lines(card: Card, version: str) -> Iterator[str]:
    yield markdown_row(("Benchmark", *map(markdown_text, card.models), "Setting"))
    yield markdown_row(("---", *["--:"] * len(card.models), "---"))
    for line in card.lines:
        scores = (
            _score(row, names_protocol=len(line.settings().get("protocol", ())) > 1) for row in line.results
        )
        yield markdown_row((markdown_text(line.benchmark), *scores, _setting(line)))
    yield markdown_row(("**Mean**", *map(_mean, card.means), "unweighted"))
    yield ""
    yield (
        f"Measured with korbench {version}. Scores are percentages, or points where a judge's scale is "
        "named, with their 95% intervals. An unanswered item scores 0. A mean needs a current result on "
        "every benchmark."
    )
    yield from legend(row for line in card.lines for row in line.results if row)


def _score(row: Row | None, *, names_protocol: bool) -> str:
    if row is None:
        return "–"
    notes = [f"**{markdown_text(mark)}**" for mark in marks_of(row)]
    notes += [f"{row['n_unanswered']:,} of {row['n']:,} unanswered"] if row["n_unanswered"] else []
    notes += [row["protocol"]] if names_protocol else []
    return ", ".join([_figure(row, row["scale_top"]), *notes])


def _mean(row: Row) -> str:
    if row["value"] is None:
        return "–"
    marks = marks_of(row | {"is_stale": False})
    return ", ".join([_figure(row, None), *(f"**{markdown_text(mark)}**" for mark in marks)])


def _figure(row: Row, scale_top: float | None) -> str:
    if row["value"] is None:
        return "no score"
    value, low, high = (
        f"{row[name] * scale_top:.2f}" if scale_top else f"{row[name] * 100:.1f}"
        for name in ("value", "ci_low", "ci_high")
    )
    return f"{value}{f' of {scale_top:g}' if scale_top else ''} ({low} to {high})"


def _setting(line: CardLine) -> str:
    shots, *others = line.described()
    metric = " or ".join(line.settings().get("metric", ()))
    return markdown_text(", ".join(filter(None, [shots, metric, *others])))
