"""Opening a project's tables."""

from collections.abc import Collection, Mapping, Sequence

import duckdb

from korbench_dagster.api.reporter import Reporter
from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.project import Cell, Project
from korbench_dagster.results.board import Leaderboard
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.publication import Publisher

Views = Mapping[str, database.View]


def present_views(project: Project, reporter: Reporter, *, may_be_empty: bool = False) -> Views:
    """Every table, with staleness as of now."""
    if not any((project.store.records_folder / made).exists() for made in ("curated", "drafted")):
        nothing = f"There are no results in {project.root} yet. Make some with `korbench run`."
        if not may_be_empty:
            raise KorbenchError(nothing)
        reporter.log(nothing)
    try:
        publication = publish(project)
    except (OSError, duckdb.IOException) as error:
        views = Publisher(project.root, project.store).published_views()
        if views is None:
            raise
        reporter.warn(
            f"These are the last published results, and is_stale may be out of date. {explain(error)}"
        )
        return views
    for notice in publication.notices:
        reporter.log(notice)
    for problem in publication.problems.values():
        reporter.warn(problem)
    return publication.views


def connect(project: Project, views: Views, only: Collection[str] = ()) -> duckdb.DuckDBPyConnection:
    """It leaves korbench.duckdb alone, which may be locked. `only` saves making the other views."""
    wanted = database.only(views, *(name for name in only if name in views)) if only else views
    return database.reader(wanted, project.store.files_folder)


def leaderboard_of(
    project: Project, views: Views, cells: Sequence[Cell], *, in_detail: bool = False
) -> Leaderboard:
    if "leaderboard" not in views:
        return Leaderboard([], [], [])
    query, wanted = "FROM leaderboard ORDER BY benchmark, shots, protocol, rank NULLS LAST, model", set(cells)
    with connect(project, views, only=["leaderboard"]) as connection:
        rows = database.rows_of(connection, query)
        columns = [column[0] for column in connection.description]
    rows = [row for row in rows if (row["model"], row["benchmark"], row["shots"]) in wanted]
    return Leaderboard(columns, rows, project.models, in_detail=in_detail)
