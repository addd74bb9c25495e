"""Telling a person how a run goes."""

import sys
import time

from korbench_dagster.pipeline.executor import CellOutcome, RunListener
from korbench_dagster.project import Cell
from korbench_dagster.results.marks import shown_score

_LINE_EVERY_SECONDS = 30


class Reporter(RunListener):
    """Hears all that a person watching a run is told. This one ignores it."""

    verbose = False  # It wants every warning, and not a summary.

    def warn(self, message: str) -> None: ...

    def complain(self, message: str) -> None: ...

    def starting(self, cells: int) -> None: ...


class LineReporter(Reporter):
    """Writes lines to standard error. With `quiet` it writes only errors."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet
        self._line_at = time.monotonic()
        self._last_failure: str | None = None

    def write(self, label: str, message: str) -> None:
        print(f"{label}: {message}" if label else message, file=sys.stderr, flush=True)

    def log(self, message: str) -> None:
        if not self.quiet:
            self.write("", message)

    def warn(self, message: str) -> None:
        if not self.quiet:
            self.write("Warning", message)

    def complain(self, message: str) -> None:
        self.write("Error", message)

    def progress(self, cell: Cell, done: int, total: int) -> None:
        if time.monotonic() - self._line_at > _LINE_EVERY_SECONDS:
            self._line_at = time.monotonic()
            self.log(f"{cell}: {done} of {total} requests")

    def finished(self, outcome: CellOutcome) -> None:
        if outcome.failure:
            is_repeated, self._last_failure = outcome.failure == self._last_failure, outcome.failure
            self.complain(f"{outcome.cell}: {'as above.' if is_repeated else outcome.failure}")
        elif outcome.result:
            ledger, cell, value = outcome.ledger, outcome.result["cell"], outcome.result["headline"]["value"]
            work = f"{ledger.model_calls:,} model calls"
            work += f", {ledger.cache_hits:,} cached" if ledger.cache_hits else ""
            work += f", {ledger.tokens_per_second:,.0f} tokens/s" if ledger.tokens else ""
            sample = ", sample data" if cell["is_sample"] else ""
            score = shown_score(value, cell["scale_top"])
            self.log(f"{outcome.cell}: {cell['headline_metric']} {score} ({work}{sample})")
