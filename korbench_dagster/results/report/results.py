"""The aggregates that the report shows, read once and arranged by benchmark.

Whatever shows a result goes through `Results.name` or `Results.score`, and so gets its marks.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.results.marks import marks_of, scale_of, setting_of
from korbench_dagster.results.names import stems_of
from korbench_dagster.results.report import parts
from korbench_dagster.results.report.parts import Entry, Link
from korbench_dagster.results.selection import Row, Selection

_OF_HEADLINE = "WHERE (benchmark, subset) IN (SELECT benchmark, subset FROM leaderboard)"
# Each table that the summary reads, with the rows that it needs.
READS = {
    "leaderboard": "",
    "metrics": "",
    "comparisons": _OF_HEADLINE,
    "shot_effects": _OF_HEADLINE,
    "chance_levels": "WHERE subset = 'all'",
    "rotation_consistency": "WHERE subset = 'all'",
    "kornat_summary": "WHERE subset = 'all'",
    "survey_departures": "WHERE rank <= 3",
    "repeat_spread": "",
    "option_bias": "",
    "unanswered": "",
    "calibration": "",
    "protocol_agreement": "",
    "likely_label_errors": "",
    "errata": "",
    "rating_agreement": "",
    "judge_agreement": "",
    "judge_bias": "",
    "corrected_scores": "",
    "checkpoint_curves": "",
    "scaling": "",
    "scaling_trends": "",
    "size_against_tokens": "",
    "korean_focus": "",
    "beside_published": "",
}


@dataclass(frozen=True)
class Board:
    """The cells that may be ranked together: one benchmark, shot count and protocol."""

    benchmark: str
    shots: int
    protocol: str
    cells: Sequence[Row]  # from the leaderboard, each with its `number` and `marks`

    @property
    def title(self) -> str:
        return " · ".join([f"{self.shots}-shot", self.protocol, *setting_of(self.cells[0])])

    @property
    def metric(self) -> str:
        return str(self.cells[0]["metric"])

    @property
    def top(self) -> float | None:
        """Of the judge's scale, if the headline is on one."""
        return scale_of(self.cells[0], self.metric)

    @property
    def measure(self) -> str:
        mean = "macro " * (self.cells[0]["subset"] == "macro")
        return f"{mean}{parts.metric_name(self.metric)} {parts.unit(self.top)}"


class Results:
    def __init__(self, selection: Selection) -> None:
        if absent := sorted(set(READS) - set(selection.tables)):
            raise KorbenchError(f"The report needs the table {absent[0]}, which could not be built.")
        self.has_item_text = selection.item_text
        self._rows: dict[tuple[object, ...], list[Row]] = defaultdict(list)
        for table, condition in READS.items():
            for row in selection.rows(f"FROM {table} {condition}"):
                benchmark = row.get("benchmark") or row["benchmark_a"]
                self._rows[table, benchmark].append(row)
                self._rows[table, benchmark, row.get("shots"), row.get("model")].append(row)
        self.cells = selection.rows("FROM leaderboard")
        for number, cell in enumerate(self.cells):
            cell |= {"number": number, "marks": marks_of(cell)}
        self._by_key = {(cell["model"], cell["benchmark"], cell["shots"]): cell for cell in self.cells}
        self._models = {row["model"]: row for row in selection.rows("FROM models")}
        self._stems = stems_of({cell["model"] for cell in self.cells})
        self.boards = [
            Board(benchmark, shots, protocol, list(cells))
            for (benchmark, shots, protocol), cells in groupby(
                self.cells, itemgetter("benchmark", "shots", "protocol")
            )
        ]
        self._shared_marks = {
            benchmark: _common(cell["marks"] for cell in cells)
            for benchmark, cells in groupby(self.cells, itemgetter("benchmark"))
        }
        # Of every model, since a narrowed report keeps the ranks of the whole project.
        self.ranks: dict[tuple[str, int, str], dict[str, int]] = defaultdict(dict)
        for row in selection.rows("FROM main.leaderboard WHERE rank IS NOT NULL"):
            self.ranks[row["benchmark"], row["shots"], row["protocol"]][row["model"]] = row["rank"]

    def of_benchmark(self, table: str, benchmark: str) -> list[Row]:
        return self._rows.get((table, benchmark), [])

    def of_cell(self, table: str, cell: Row) -> list[Row]:
        return self._rows.get((table, cell["benchmark"], cell["shots"], cell["model"]), [])

    def of_board(self, table: str, board: Board) -> list[Row]:
        """For a table whose rows are not of one model."""
        rows = self._rows.get((table, board.benchmark, board.shots, None), [])
        return [row for row in rows if row["protocol"] == board.protocol]

    def shared_marks(self, benchmark: str) -> list[str]:
        """The marks that all of a benchmark's results carry. They head each of its tables."""
        return self._shared_marks[benchmark]

    def own_marks(self, cell: Row) -> list[str]:
        return [mark for mark in cell["marks"] if mark not in self.shared_marks(cell["benchmark"])]

    def cell(self, row: Row, **other: Any) -> Row:
        """The result that a table's row is about. `other` replaces its model, benchmark or shots."""
        return self._by_key[itemgetter("model", "benchmark", "shots")(row | other)]

    def in_order(self, model: str) -> list[Any]:
        """A sort key: by name, with a family's checkpoints together and by step."""
        facts = self._models.get(model, {})
        family = model if facts.get("step") is None else facts["family"] or ""
        return [parts.in_natural_order(family), facts.get("step") or 0, parts.in_natural_order(model)]

    def model(self, name: str) -> Entry:
        """The heading of a row whose scores are of several results, and carry their own marks."""
        stem = self._stems.get(name, 0)
        return Entry(name, title=name * bool(stem), style="label model", stem=stem)

    def name(self, cell: Row, note: str = "") -> Entry:
        """The heading of a row about one result."""
        link = Link(cell["number"])
        return replace(self.model(cell["model"]), note=note, marks=self.own_marks(cell), link=link)

    def score(self, cell: Row | None) -> Entry:
        """A result's headline, in a heat map."""
        return replace(heat_entry(cell, cell), marks=self.own_marks(cell)) if cell else Entry("–")


def heat_entry(cell: Row, row: Row) -> Entry:
    """One of the cell's rows in `metrics`, for a table that shows the cell's marks elsewhere."""
    top = scale_of(cell, row["metric"])
    return Entry(
        parts.percent(row["value"], top),
        parts.span(row, top),
        f"n = {row['n']:,}; {row['n_unanswered']:,} unanswered",
        "unranked" if cell["rank"] is None or row["value"] is None else parts.heat(row["value"]),
        # The list of responses does not know which items a corpus holds, and would show none.
        link=None
        if row["subset"].startswith("overlap:")
        else Link(
            cell["number"],
            None if row["subset"] in ("all", "macro") else row["subset"],
            metric=None if row["metric"] == cell["metric"] else row["metric"],
        ),
    )


def _common(marks: Iterable[Sequence[str]]) -> list[str]:
    first, *others = marks
    return [mark for mark in first if all(mark in other for other in others)]
