"""A project's results, for programs and notebooks. The commands print what these methods return."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import duckdb

from korbench_dagster.api.process_state import left_as_it_was
from korbench_dagster.api.reading import Views, connect, leaderboard_of, present_views
from korbench_dagster.api.reporter import LineReporter, Reporter
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import Cell, Project, find_root
from korbench_dagster.project.config import require_project
from korbench_dagster.project.filters import benchmark_named, cells_named, model_named
from korbench_dagster.results import comparison, gate
from korbench_dagster.results.board import Leaderboard
from korbench_dagster.results.display import Panel, Shown
from korbench_dagster.results.pairs import FLIP_TABLES
from korbench_dagster.warehouse.database import users_query, with_overlaps_quoted

if TYPE_CHECKING:
    from korbench_dagster.api.overlap import OverlapSummary
    from korbench_dagster.api.running import RunSummary
    from korbench_dagster.sharing.importing import ImportSummary

Names = str | Sequence[str]
Counts = int | Sequence[int]
Model = str | os.PathLike[str]


class EvaluationError(KorbenchError):
    """Some cell failed. `results` has those that did not."""

    def __init__(self, message: str, results: "Results") -> None:
        super().__init__(message)
        self.results = results


class Results(Shown):
    """Each method looks at the project afresh, so a result that has gone stale is shown as stale.

    It locks nothing, so runs, the UI and other programs may use the project meanwhile.
    """

    def __init__(
        self, root: Path, cells: Sequence[Cell] | None = None, reporter: Reporter | None = None
    ) -> None:
        self.root = root
        self._cells = cells and set(cells)  # those that were evaluated; None stands for the whole project
        self.last_run: RunSummary | None = None
        self._reporter = reporter or LineReporter()
        self._open: tuple[Views, duckdb.DuckDBPyConnection] | None = None

    def sql(self, query: str, params: Any = None) -> duckdb.DuckDBPyRelation:
        """A DuckDB relation over all of the project's tables. Try `SHOW TABLES`."""
        project = self._project()
        views = present_views(project, self._reporter, may_be_empty=True)
        if self._open is None or self._open[0] != views:
            self._open = views, connect(project, views)
        connection = self._open[1]
        try:
            return users_query(
                connection, partial(connection.sql, with_overlaps_quoted(query), params=params)
            )
        except duckdb.Error as error:
            raise KorbenchError(f"The query failed. {error}") from None

    def leaderboard(
        self, models: Names = (), benchmarks: Names = (), shots: Counts = (), *, in_detail: bool = False
    ) -> Leaderboard:
        """Each cell's headline score, with its interval and marks. `in_detail` shows a ranking for each."""
        project = self._project()
        cells = self._selected(project, models, benchmarks, shots)
        views = present_views(project, self._reporter, may_be_empty=True)
        return leaderboard_of(project, views, cells, in_detail=in_detail)

    def compare(
        self,
        a: Model,
        b: Model,
        benchmarks: Names = (),
        shots: Counts = (),
        *,
        metric: str | None = None,
        items: int | None = 20,
    ) -> comparison.Comparison:
        """Tests `a` minus `b` on the same items. It shows `items` that differ, or with None everything."""
        planner = Planner(self._project())
        names, pairs = _pairs(planner, a, b, benchmarks, shots)
        views = present_views(planner.project, self._reporter)
        with closing(connect(planner.project, views, ("cells", "comparisons", *FLIP_TABLES))) as connection:
            return comparison.compare(connection, names, pairs, metric, items, self._reporter.warn)

    def gate(
        self,
        new: Model,
        against: Model,
        benchmarks: Names = (),
        shots: Counts = (),
        *,
        margin: float = 0.0,
        items: int | None = 20,
    ) -> gate.Gate:
        """Whether `new` is significantly worse, by more than `margin`, on any benchmark that either has."""
        if not 0 <= margin < 1:
            raise KorbenchError("The margin is a fraction from 0 up to 1. For one point, give 0.01.")
        planner = Planner(self._project())
        names, pairs = _pairs(planner, new, against, benchmarks, shots)
        views = present_views(planner.project, self._reporter, may_be_empty=True)
        with closing(connect(planner.project, views, ("cells", *FLIP_TABLES))) as connection:
            return gate.decide(planner, connection, names, pairs, margin, items)

    def run(
        self, models: Names = (), benchmarks: Names = (), shots: Counts = (), *, track: Names = ()
    ) -> "RunSummary":
        """Evaluates what is missing or stale. Raises EvaluationError if a cell fails."""
        from korbench_dagster.api import running

        with left_as_it_was():
            project = Project(self.root)
            cells = self._selected(project, models, benchmarks, shots)
            is_all = shots == () and not (self._cells or models or benchmarks)
            summary = running.run(project, cells, self._reporter, every_draft=is_all, track=listed(track))
            self.last_run = summary
        if not summary.succeeded:
            problems = [f"{cell}: {why}" for cell, why in summary.failures.items()]
            first, *others = [*problems, *summary.publication.problems.values()]
            raise EvaluationError(first + f" {len(others)} more failed too." * bool(others), self)
        return summary

    def watch(
        self,
        models: Names = (),
        benchmarks: Names = (),
        shots: Counts = (),
        *,
        interval: float = 10,
        track: Names = (),
    ) -> Iterator["RunSummary"]:
        """Runs whenever a checkpoint appears or a result goes stale, and yields after each run, for ever."""
        from korbench_dagster.api.watching import watch

        select = partial(self._selected, models=models, benchmarks=benchmarks, shots=shots)
        return watch(self.root, select, self._reporter, interval, listed(track))

    def import_responses(self, source: str | os.PathLike[str]) -> "ImportSummary":
        """Takes in a project's or a bundle's responses, where the model and the request are the same."""
        from korbench_dagster.sharing.importing import import_responses

        with left_as_it_was():
            return import_responses(self._project(), Path(source))

    def overlap(
        self,
        corpus: Model | Sequence[Model] = (),
        *,
        workers: int | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> "OverlapSummary":
        """Finds the items that a training corpus holds, and fills the table `overlaps`.

        `corpus` has globs, files or folders, and is by default the last one. `progress` is told bytes.
        """
        from korbench_dagster.api.overlap import find_overlaps

        with left_as_it_was():
            return find_overlaps(Project(self.root), listed(corpus), workers, progress)

    def panels(self) -> Iterator[Panel]:
        return self.leaderboard().panels()

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _project(self) -> Project:
        return Project(self.root, pin=False)

    def _selected(self, project: Project, models: Names, benchmarks: Names, shots: Counts) -> list[Cell]:
        filters = listed(models), listed(benchmarks), listed(shots)
        cells = cells_named(project, *filters)
        return cells if not self._cells or any(filters) else [cell for cell in cells if cell in self._cells]


def open(
    project: str | os.PathLike[str] | None = None, *, quiet: bool = False, reporter: Reporter | None = None
) -> Results:
    """Opens a project's folder. By default that is `$KORBENCH_PROJECT`, else the current folder or its
    `korbench-results`. With `quiet`, only errors are written to standard error.
    """
    root = find_root(None if project is None else Path(project))
    require_project(root)
    return Results(root, reporter=reporter or LineReporter(quiet=quiet))


def listed(given: Any) -> list[Any]:
    """None, one or several."""
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        return list(given)
    return [] if given is None else [given]


def _pairs(
    planner: Planner, a: Model, b: Model, benchmarks: Names, shots: Counts
) -> tuple[tuple[str, str], list[tuple[CellPlan, CellPlan]]]:
    """The two models' names, and their plans wherever either is to be evaluated."""
    project = planner.project
    names = model_named(project, a), model_named(project, b)
    if names[0] == names[1]:
        raise KorbenchError(
            "Name two different models. The table shot_effects compares a model's shot counts."
        )
    named, counts = [benchmark_named(project, name) for name in listed(benchmarks)], listed(shots)
    cells = cells_named(project, names, named, counts)
    places = {cell[1:] for cell in cells}
    if not named:
        shared = {at for at in places if all((name, *at) in cells for name in names)}
        places -= {at for at in places - shared if any(_is_trial_of(project, at, whole) for whole in shared)}
    # What is asked for by name must be there, whether or not some other model has it.
    for name in named:
        if name in project.config.suites:
            places |= {
                member for member in project.config.suites[name] if not counts or member.shots in counts
            }
        elif all(benchmark != name for benchmark, _ in places):
            places.add((name, (counts or project.config.shots[name])[0]))
    for count in set(counts) - {count for _, count in places}:
        places |= {(benchmark, count) for benchmark, _ in places}
    plans = [(planner.cell(Cell(names[0], *at)), planner.cell(Cell(names[1], *at))) for at in sorted(places)]
    return names, plans


def _is_trial_of(project: Project, trial: tuple[str, int], whole: tuple[str, int]) -> bool:
    """Whether it is only the first items of the other, whose test then covers it."""
    few, more = (project.benchmarks[name] for name, _ in (trial, whole))
    return (
        trial[1] == whole[1]
        and type(few) is type(more)
        and few.settings.limit is not None
        and (more.settings.limit is None or more.settings.limit > few.settings.limit)
        and replace(few.settings, limit=more.settings.limit) == more.settings
    )
