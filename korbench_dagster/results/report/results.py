"""The aggregates that the report shows, read once and arranged by benchmark."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.results.marks import marks_of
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
    "option_bias": "",
    "unanswered": "",
    "calibration": "",
    "protocol_agreement": "",
    "likely_label_errors": "",
    "errata": "",
    "rating_agreement": "",
    "checkpoint_curves": "",
    "scaling": "",
    "scaling_trends": "",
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
        return f"{self.shots}-shot · {self.protocol}"

    @property
    def metric(self) -> str:
        return str(self.cells[0]["metric"])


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

    def name(self, cell: Row, note: str = "") -> Entry:
        """A row's heading."""
        link = Link(cell["number"])
        return Entry(cell["model"], note, style="label model", marks=self.own_marks(cell), link=link)


def _common(marks: Iterable[Sequence[str]]) -> list[str]:
    first, *others = marks
    return [mark for mark in first if all(mark in other for other in others)]
