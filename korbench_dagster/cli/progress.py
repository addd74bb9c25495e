"""Showing a run as it goes: bars on a terminal, and a line now and then in a log file."""

import sys

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from korbench_dagster.api.reporter import LineReporter
from korbench_dagster.cli.terminal import complain, messages, note, warn
from korbench_dagster.pipeline.executor import CellOutcome
from korbench_dagster.project import Cell


class Display(LineReporter):
    def __init__(self, *, quiet: bool = False, verbose: bool = False) -> None:
        super().__init__(quiet=quiet)
        self.verbose = verbose
        self.standard_output = sys.stdout
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        self._has_bars = messages.is_terminal and not quiet
        self._bars = Progress(*columns, console=messages, transient=True, disable=not self._has_bars)
        self._overall = self._bars.add_task("cells")
        self._tasks: dict[Cell, TaskID] = {}

    def starting(self, cells: int) -> None:
        self._bars.reset(self._overall, total=cells)
        self._bars.start()

    def close(self) -> None:
        if self._has_bars:
            self._bars.stop()

    def write(self, label: str, message: str) -> None:
        {"": note, "Warning": warn, "Error": complain}[label](message)

    def progress(self, cell: Cell, done: int, total: int) -> None:
        if not self._has_bars:
            super().progress(cell, done, total)
        elif done == total:
            self._drop_bar(cell)
        elif cell in self._tasks:
            self._bars.update(self._tasks[cell], completed=done)
        else:
            self._tasks[cell] = self._bars.add_task(str(cell), total=total, completed=done)

    def finished(self, outcome: CellOutcome) -> None:
        self._drop_bar(outcome.cell)
        self._bars.advance(self._overall)
        super().finished(outcome)

    def _drop_bar(self, cell: Cell) -> None:
        if cell in self._tasks:
            self._bars.remove_task(self._tasks.pop(cell))
