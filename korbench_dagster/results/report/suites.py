"""Each suite's model-card table. Models go down, as in the other tables, since there may be dozens."""

from collections.abc import Iterator
from dataclasses import replace

from korbench_dagster.results.card import Card, CardLine, card_of, suites_in
from korbench_dagster.results.marks import marks_of, scale_of
from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Entry, Limits, Table
from korbench_dagster.results.report.results import Results
from korbench_dagster.results.selection import Row, Selection

_NOTE = (
    "The mean is unweighted, counts a judge's score as a share of its scale, and needs a current result on "
    "every benchmark. Means are not tested against each other."
)


def model_cards(selection: Selection, results: Results, limits: Limits) -> Iterator[Table]:
    for suite in suites_in(selection):
        if (card := card_of(selection, suite)).models:
            yield _table(card, results, limits)


def _table(card: Card, results: Results, limits: Limits) -> Table:
    lines = card.lines[: limits.count("columns of suites", len(card.lines), limits.columns)]
    places = sorted(range(len(card.models)), key=lambda place: results.in_order(card.models[place]))
    rows = [
        [
            results.model(card.models[place]),
            _mean(card.means[place]),
            *(_score(results, line, line.results[place]) for line in lines),
        ]
        for place in places[: limits.count("rows of suites", len(places))]
    ]
    marks = {
        place: results.shared_marks(line.benchmark)
        for place, line in enumerate(lines, 2)
        if any(line.results)
    }
    columns = ["Model", "Mean\n%", *map(_heading, lines)]
    return Table(f"Model card · {card.suite}", columns, rows, _NOTE, style="matrix", column_marks=marks)


def _heading(line: CardLine) -> str:
    measures = (
        f"{parts.metric_name(row['metric'])} {parts.unit(scale_of(row, row['metric']))}"
        for row in filter(None, line.results)
    )
    return "\n".join([line.benchmark, " · ".join(line.described()), " or ".join(dict.fromkeys(measures))])


def _score(results: Results, line: CardLine, row: Row | None) -> Entry:
    entry = results.score(row and results.cell(row))
    if row and len(line.settings()["protocol"]) > 1:
        return replace(entry, note=f"{row['protocol']} · {entry.note}")
    return entry


def _mean(row: Row) -> Entry:
    if row["value"] is None:
        return Entry("–", f"lacks {len(row['lacking'])}", f"No current result on {', '.join(row['lacking'])}")
    marks = marks_of(row | {"is_stale": False})
    return Entry(parts.percent(row["value"]), parts.span(row), style=parts.heat(row["value"]), marks=marks)
