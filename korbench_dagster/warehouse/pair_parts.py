"""Which pairs of cells are still to be tested. A pair is tested once, and its file is never rewritten.

Each version of a cell gets a serial number, which the rows of its pairs carry. When the cell is redone or
removed, the view hides that number. A file goes once all the cells that it was made for have gone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from korbench_dagster.core.hashing import fingerprint

SERIALS = ("serial_a", "serial_b")
OF_A_CELL = ("scores", "instruction_checks")  # the tables that a test reads of its two cells
# What one query may read and give, which bounds its memory.
_MOST_REQUESTS, _MOST_ROWS = 600_000, 200_000
_PAIRED_BY = (
    "model",
    "benchmark",
    "shots",
    "protocol",
    "is_sample",
    "is_limited",
    "is_partial",
    "is_unreviewed",
)
T = TypeVar("T")


class StoredCell(NamedTuple):
    row: Mapping[str, Any]  # in `cells`
    files: Mapping[str, str]  # by table

    @property
    def facts(self) -> dict[str, Any]:
        return {name: self.row[name] for name in _PAIRED_BY}

    @property
    def version(self) -> str:
        return fingerprint([self.facts, *map(self.files.get, OF_A_CELL)])


@dataclass(frozen=True)
class Tile:
    """The pairs of a new cell and a rival, on one benchmark. A cell may be both."""

    benchmark: str
    new: Mapping[int, StoredCell]  # by serial
    rivals: Mapping[int, StoredCell]
    load: float  # as a share of what one query may take on


@dataclass
class Roster:
    """One benchmark's pairs. Every two of its members have been tested."""

    inputs: str
    members: dict[str, int] = field(default_factory=dict)  # a cell's version -> its serial
    files: dict[str, list[int]] = field(default_factory=dict)  # file -> the new cells that it was made for
    gone: list[int] = field(default_factory=list)

    def keep_only(self, cells: Sequence[StoredCell]) -> None:
        """A stale cell stays a member, so that it costs nothing when the change is undone."""
        versions = {cell.version for cell in cells}
        gone = {*self.gone, *(serial for version, serial in self.members.items() if version not in versions)}
        self.members = {version: serial for version, serial in self.members.items() if serial not in gone}
        self.files = {file: owners for file, owners in self.files.items() if not gone.issuperset(owners)}
        self.gone = sorted(gone) if self.files else []

    def admit(
        self, cells: Sequence[StoredCell], current: Sequence[StoredCell], serials: Iterator[int], rows: int
    ) -> Iterator[Tile]:
        """Makes members of the current cells. `rows` is about how many rows a pair gives."""
        members = {self.members[cell.version]: cell for cell in cells if cell.version in self.members}
        joining = [cell for cell in current if cell.version not in self.members]
        requests = max(cell.row["n_requests"] or 1 for cell in cells)
        width = max(1, min(_MOST_REQUESTS // requests, _MOST_ROWS // rows, len(cells)))
        for group in _batched(joining, max(1, min(width, _MOST_ROWS // rows // width))):
            new = {next(serials): cell for cell in group}
            shots, models = ({cell.row[name] for cell in group} for name in ("shots", "model"))
            earlier = [
                (s, c) for s, c in members.items() if c.row["shots"] in shots or c.row["model"] in models
            ]
            first, *others = map(dict, _batched(earlier, width) or [[]])
            for rivals in (first | new, *others) if earlier or len(new) > 1 else ():
                load = len(rivals) * max(requests / _MOST_REQUESTS, len(new) * rows / _MOST_ROWS)
                yield Tile(group[0].row["benchmark"], new, rivals, load)
            self.members |= {cell.version: serial for serial, cell in new.items()}
            members |= new

    def hidden(self, current: Sequence[StoredCell]) -> list[int]:
        shown = {cell.version for cell in current}
        return sorted(
            [*self.gone, *(serial for version, serial in self.members.items() if version not in shown)]
        )


def packed(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """Small tiles of different benchmarks share a query, since planning it takes longer than they do."""
    queries: list[list[Tile]] = []
    for tile in tiles:
        last = queries[-1] if queries else []
        if (
            last
            and all(t.benchmark != tile.benchmark for t in last)
            and sum(t.load for t in last) + tile.load <= 1
        ):
            last.append(tile)
        else:
            queries.append([tile])
    return queries


def with_serials(tests: str) -> str:
    """The query of the tests, over `current_cells` with a column `serial`."""
    sides = "".join(
        f" JOIN (SELECT benchmark, model AS model_{side}, shots AS shots_{side}, serial AS serial_{side}"
        f" FROM current_cells) USING (benchmark, model_{side}, shots_{side})"
        for side in "ab"
    )
    return f"FROM ({tests}\n){sides} ORDER BY metric, subset, {', '.join(SERIALS)}"


def view_without(hidden: Sequence[int], columns: Sequence[str]) -> str:
    listed = ", ".join(map(str, hidden))
    where = f" WHERE {' AND '.join(f'{name} NOT IN ({listed})' for name in SERIALS)}" if hidden else ""
    return f"SELECT {', '.join(columns)} FROM {{files}}{where}"


def _batched(values: list[T], size: int) -> list[list[T]]:
    return [values[start : start + size] for start in range(0, len(values), size)]
