"""What the commands share. Heavy imports wait inside functions, so that --help is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from korbench_dagster.cli.terminal import note, warn
from korbench_dagster.core.errors import KorbenchError, explain, suggest

if TYPE_CHECKING:
    import duckdb

    from korbench_dagster.project import Cell, Project

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project", metavar="DIR", help="The project's folder. Default: $KORBENCH_PROJECT, else here."
    ),
]
ModelOption = Annotated[list[str] | None, typer.Option("--model", "-m", help="Only this model. Repeatable.")]
BenchmarkOption = Annotated[
    list[str] | None, typer.Option("--benchmark", "-b", help="Only this benchmark or suite. Repeatable.")
]
ShotsOption = Annotated[
    list[int] | None, typer.Option("--shots", "-s", help="Only this shot count. Repeatable.")
]


def open_project(folder: Path | None, *, pin: bool = False) -> "Project":
    from korbench_dagster.project import Project, find_root

    return Project(find_root(folder), pin=pin)


def open_results(folder: Path | None, *, may_be_empty: bool = False) -> "duckdb.DuckDBPyConnection":
    """Every table, with staleness as of now. It leaves korbench.duckdb alone, which may be locked."""
    import duckdb

    from korbench_dagster.pipeline.tables import publish
    from korbench_dagster.warehouse import database
    from korbench_dagster.warehouse.publication import Publisher

    project = open_project(folder)
    if not any((project.store.records_folder / made).exists() for made in ("curated", "drafted")):
        nothing = f"There are no results in {project.root} yet. Make some with `korbench run`."
        if not may_be_empty:
            raise KorbenchError(nothing)
        note(nothing)
    try:
        publication = publish(project)
    except (OSError, duckdb.IOException) as error:
        views = Publisher(project.root, project.store).published_views()
        if views is None:
            raise
        warn(f"These are the last published results, and is_stale may be out of date. {explain(error)}")
    else:
        views = publication.views
        for notice in publication.notices:
            note(notice)
        for problem in publication.problems.values():
            warn(problem)
    return database.reader(views, project.store.files_folder)


def select_cells(
    project: "Project", models: list[str] | None, benchmarks: list[str] | None, shots: list[int] | None
) -> list["Cell"]:
    """A glob's own name selects all of its checkpoints, and a suite's name all of its members."""
    from korbench_dagster.readers import compose_hangul

    models = [compose_hangul(name) for name in models or ()]
    suites = project.config.suites
    members = {member for name in benchmarks or () for member in suites.get(compose_hangul(name), ())}
    named = [name for name in benchmarks or () if compose_hangul(name) not in suites]
    benchmarks = named + [member.benchmark for member in members]
    known_models = {
        *project.models,
        *(name.partition("@")[0] for name in project.models),
        *project.empty_globs,
    }
    filters = (("model", models, known_models), ("benchmark", benchmarks, [*project.benchmarks, *suites]))
    for noun, given, known in filters:
        for name in given or ():
            if name not in known:
                raise KorbenchError(
                    f"korbench.yaml has no {noun} '{name}' to evaluate. {suggest(name, known)}"
                )
    configured = sorted({n for name in benchmarks or project.benchmarks for n in project.config.shots[name]})
    for count in shots or ():
        if count not in configured:
            raise KorbenchError(
                f"{count} shots are not configured. Add them to `shots`, or use one of {configured}."
            )
    return [
        cell
        for cell in project.cells()
        if (not models or {cell.model, cell.model.partition("@")[0]} & set(models))
        and (not benchmarks or cell.benchmark in named or (cell.benchmark, cell.shots) in members)
        and (not shots or cell.shots in shots)
    ]
