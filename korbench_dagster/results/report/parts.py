"""What the template draws: tables, interval plots and small charts. They hold text, never markup."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Link:
    """A view of the responses."""

    cell: int | None = None
    subset: str | None = None
    benchmark: str | None = None
    item: str | None = None
    verdict: str | None = None
    metric: str | None = None
    rival: int | None = None  # a cell to set beside `cell`
    better: str | None = None  # "first" or "second": only the items on which that one scores higher


@dataclass(frozen=True)
class Interval:
    """A value and its interval, as positions on an axis from 0 to 100."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Entry:
    """One cell of a table."""

    text: str = ""
    note: str = ""  # a smaller second line
    title: str = ""  # shown on hover
    style: str = ""  # CSS classes
    marks: Sequence[str] = ()
    link: Link | None = None
    section: str | None = None  # the benchmark whose section it leads to
    stem: int = 0  # how many of its first characters other names share
    interval: Interval | None = None
    bars: Sequence[tuple[float, bool]] = ()  # a height from 0 to 1, and whether it stands out


@dataclass(frozen=True)
class Axis:
    """A table's column of intervals."""

    ticks: Sequence[tuple[float, str]]
    guides: Sequence[tuple[float, str]] = ()  # reference lines, each with its legend


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    note: str = ""
    lead: str = ""  # what the table says, in a sentence
    style: str = ""
    axis: Axis | None = None
    column_marks: Mapping[int, Sequence[str]] = field(default_factory=dict)
    is_folded: bool = False


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float
    high: float
    title: str
    label: str
    style: str  # CSS classes
    is_joined: bool  # to the line


@dataclass(frozen=True)
class Panel:
    """One chart. Positions are percentages of the plot, from its top left."""

    title: str
    points: Sequence[Point]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    x_label: str
    marked: Mapping[str, str]  # for each mark, the points that carry it
    notes: Sequence[Entry]
    stem: int


@dataclass(frozen=True)
class Charts:
    kind: ClassVar[str] = "charts"
    title: str
    panels: Sequence[Panel]
    note: str = ""
    is_folded: bool = False


@dataclass(frozen=True)
class Group:
    """Blocks that unfold together."""

    kind: ClassVar[str] = "group"
    title: str
    blocks: Sequence[Table | Charts]
    note: str = ""
    is_folded: bool = True


Block = Table | Charts | Group


@dataclass
class Limits:
    """How much of each list is shown, and a record of what that cut off."""

    rows: int = 60
    columns: int = 64
    cut: dict[str, int] = field(default_factory=dict)

    def count(self, what: str, total: int, most: int | None = None) -> int:
        """How many of `total` to show."""
        shown = min(total, self.rows if most is None else most)
        if shown < total:
            self.cut[what] = self.cut.get(what, 0) + total - shown
        return shown


def percent(value: float | None, top: float | None = None) -> str:
    """Or the points of a judge's scale, given its top."""
    return "–" if value is None else f"{top * value:.2f}" if top else f"{100 * value:.1f}"


def signed(value: float | None, top: float | None = None) -> str:
    return "–" if value is None else "−+"[value >= 0] + percent(abs(value), top)


def span(row: Mapping[str, Any], top: float | None = None, *, is_signed: bool = False) -> str:
    """A row's interval."""
    low, high = row["ci_low"], row["ci_high"]
    if low is None or high is None:
        return "–"
    if is_signed:
        return f"{signed(low, top)} to {signed(high, top)}"
    return f"{percent(low, top)}–{percent(high, top)}"


def unit(top: float | None) -> str:
    return f"of {top:g}" if top else "%"


def p_value(value: float | None) -> str:
    return "–" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def decimal(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def prose(text: str | None) -> Entry:
    text = text or ""
    return Entry(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…", style="prose")


def label(text: object) -> Entry:
    return Entry(str(text), style="label")


def heat(value: float) -> str:
    """One scale for the whole report, so that a colour always means the same score."""
    return f"heat h{min(max(int(round(value, 3) * 10), 0), 9)}"


def metric_name(metric: str) -> str:
    names = {"sva": "SVA", "a_sva": "A-SVA", "n_sva": "N-SVA", "macro_f1": "macro F1"}
    names |= {"majority": "majority vote"}
    return names.get(metric, metric.replace("pass_at_", "pass@").replace("_", " "))


def in_natural_order(text: str) -> list[Any]:
    """A sort key that puts step-200 before step-1000."""
    pieces = re.split(r"([0-9]{1,30})", text.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
