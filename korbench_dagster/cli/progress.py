"""Showing a run as it goes: bars on a terminal, and a line now and then in a log file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from korbench_dagster.cli.terminal import complain, messages, note

if TYPE_CHECKING:
    from korbench_dagster.defs.launching import CellOutcome
    from korbench_dagster.project import Cell

_LINE_EVERY_SECONDS = 30


class Display:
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
        self.failed = 0
        self.model_calls = 0
        self.spent = 0.0

    @contextmanager
    def showing(self, cells: int) -> Iterator[None]:
        self._bars.update(self._overall, total=cells)
        with self._bars:
            yield

    def log(self, message: str) -> None:
        note(message)

    def progress(self, cell: "Cell", done: int, total: int) -> None:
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

    def finished(self, outcome: "CellOutcome") -> None:
        self._drop_bar(outcome.cell)
        self._bars.advance(self._overall)
        facts = outcome.facts
        self.model_calls += facts.get("model_calls", 0)
        self.spent += facts.get("spent", 0.0)
        if outcome.failure:
            self.failed += 1
            complain(f"{outcome.cell}: {'as above.' if outcome.failure in self._said else outcome.failure}")
            self._said = {outcome.failure}
        elif "score" in facts:
            work = f"{facts.get('model_calls', 0):,} model calls"
            work += f", {facts['cache_hits']:,} cached" if facts.get("cache_hits") else ""
            work += f", {facts['tokens_per_second']:,.0f} tokens/s" if facts.get("tokens_per_second") else ""
            sample = ", sample data" if facts["is_sample"] else ""
            note(f"{outcome.cell}: {facts['headline_metric']} {facts['score']:.4f} ({work}{sample})")

    def _drop_bar(self, cell: "Cell") -> None:
        if cell in self._tasks:
            self._bars.remove_task(self._tasks.pop(cell))
