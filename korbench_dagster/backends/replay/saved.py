"""One saved answer, whichever kind of file it came from."""

import math
from dataclasses import dataclass
from typing import Any

from korbench_dagster.core.records import Protocol, Status
from korbench_dagster.readers import Row


@dataclass(frozen=True, kw_only=True)
class Saved:
    row: Row
    place: str  # its file and line, for a message about another row
    item_id: str
    variant: int | None = None  # None answers every variant
    repeat: int | None = None
    turn: int | None = None
    protocol: Protocol | None = None  # None serves every protocol
    text: str | None = None
    logprobs: tuple[float, ...] | None = None
    prompt: str | None = None
    labels: tuple[str, ...] | None = None  # what that prompt called the options
    reasoning: str | None = None
    status: Status = "ok"
    shots_dropped: int = 0
    is_export: bool = False  # korbench wrote it
    task: str | None = None  # of an lm-evaluation-harness log, which shows the options in source order

    def serves(self, protocol: Protocol) -> bool:
        if self.protocol is not None:
            return self.protocol == protocol
        if protocol == "generate":
            return self.text is not None or self.logprobs is None
        return self.logprobs is not None


def finite_numbers(values: list[Any], row: Row, column: str) -> tuple[float, ...]:
    numbers = []
    for value in values:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            shown = "NaN or null" if value is None else repr(value)[:40]
            raise row.error(f"'{column}' holds {shown}. Every option needs a finite log-probability.")
        numbers.append(number)
    return tuple(numbers)


def whole_number(row: Row, column: str) -> int | None:
    """None where the cell is empty. Spreadsheets and pandas write 3 as 3.0."""
    text = row.text(column).strip()
    whole, _, fraction = text.partition(".")
    if not text:
        return None
    if not (whole.isdecimal() and len(whole) < 10) or fraction.strip("0"):
        raise row.error(f"'{column}' is {text[:40]!r}, but must be a whole number from 0.")
    return int(whole)
