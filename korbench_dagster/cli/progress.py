"""Showing a run as it goes: bars on a terminal, and a line now and then in a log file."""

import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from korbench_dagster.api.running import Reporter
from korbench_dagster.cli.terminal import complain, messages, note, warn
from korbench_dagster.pipeline.executor import CellOutcome
from korbench_dagster.project import Cell
from korbench_dagster.results.marks import shown_score

_LINE_EVERY_SECONDS = 30


class Display(Reporter):
    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        self._bars = Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal)
        self._overall = self._bars.add_task("cells")
        self._tasks: dict[Cell, TaskID] = {}
        self._line_at = time.monotonic()
        self._said: set[str] = set()

    def starting(self, cells: int) -> None:
        self._bars.update(self._overall, total=cells)
        self._bars.start()

    def close(self) -> None:
        self._bars.stop()

    def warn(self, message: str) -> None:
        warn(message)

    def complain(self, message: str) -> None:
        complain(message)

    def log(self, message: str) -> None:
        note(message)

    def progress(self, cell: Cell, done: int, total: int) -> None:
        if not messages.is_terminal:
            if time.monotonic() - self._line_at > _LINE_EVERY_SECONDS:
                self._line_at = time.monotonic()
                note(f"{cell}: {done} of {total} requests")
        elif done == total:
            self._drop_bar(cell)
        elif cell in self._tasks:
            self._bars.update(self._tasks[cell], completed=done)
        else:
            self._tasks[cell] = self._bars.add_task(str(cell), total=total, completed=done)

    def finished(self, outcome: CellOutcome) -> None:
        self._drop_bar(outcome.cell)
        self._bars.advance(self._overall)
        if outcome.failure:
            complain(f"{outcome.cell}: {'as above.' if outcome.failure in self._said else outcome.failure}")
            self._said = {outcome.failure}
        elif outcome.result:
            ledger, cell, value = outcome.ledger, outcome.result["cell"], outcome.result["headline"]["value"]
            work = f"{ledger.model_calls:,} model calls"
            work += f", {ledger.cache_hits:,} cached" if ledger.cache_hits else ""
            work += f", {ledger.tokens_per_second:,.0f} tokens/s" if ledger.tokens else ""
            sample = ", sample data" if cell["is_sample"] else ""
            score = shown_score(value, cell["scale_top"])
            note(f"{outcome.cell}: {cell['headline_metric']} {score} ({work}{sample})")

    def _drop_bar(self, cell: Cell) -> None:
        if cell in self._tasks:
            self._bars.remove_task(self._tasks.pop(cell))
