"""From the names that a person types to a project's models and cells."""

import os
from collections.abc import Sequence
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.project import Cell, Project
from korbench_dagster.readers import compose_hangul


def cells_named(
    project: Project, models: Sequence[str] = (), benchmarks: Sequence[str] = (), shots: Sequence[int] = ()
) -> list[Cell]:
    """A glob's own name selects all of its checkpoints, and a suite's name all of its members."""
    models = list(map(compose_hangul, models))
    benchmarks = [benchmark_named(project, name) for name in benchmarks]
    suites = project.config.suites
    members = {member for name in benchmarks for member in suites.get(name, ())}
    named = [name for name in benchmarks if name not in suites]
    benchmarks = named + [member.benchmark for member in members]
    known_models = {
        *project.models,
        *(name.partition("@")[0] for name in project.models),
        *project.empty_globs,
    }
    filters = (("model", models, known_models), ("benchmark", benchmarks, [*project.benchmarks, *suites]))
    for noun, given, known in filters:
        for name in given:
            if name not in known:
                raise KorbenchError(
                    f"korbench.yaml has no {noun} '{name}' to evaluate. {suggest(name, known)}"
                )
    configured = sorted({n for name in benchmarks or project.benchmarks for n in project.config.shots[name]})
    for count in shots:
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


def benchmark_named(project: Project, given: str | os.PathLike[str]) -> str:
    """A benchmark or suite by its name, or by the file that it reads. Any other text is left as it is."""
    text = compose_hangul(os.fspath(given))
    if text in project.benchmarks or text in project.config.suites:
        return text
    found = [
        name
        for name, benchmark in project.benchmarks.items()
        if (path := getattr(benchmark.settings, "path", None))
        and project.workspace.resolve(path).resolve() == Path(given).expanduser().resolve()
    ]
    if len(found) > 1:
        raise KorbenchError(f"'{text}' can mean {', '.join(found[:20])}. Name one of those.")
    return found[0] if found else text


def model_named(project: Project, given: str | os.PathLike[str]) -> str:
    """A model by its name, or by the folder or Hub name that it was evaluated from."""
    text = compose_hangul(os.fspath(given))
    if text in project.models:
        return text
    folder = Path(given).expanduser()
    sources = {name: getattr(project.backends[name].settings, "model", None) for name in project.models}
    found = [
        name
        for name, source in sources.items()
        if isinstance(source, str)
        and (source == text or project.workspace.resolve(source).resolve() == folder.resolve())
    ]
    found = found or [name for name in project.models if name.startswith(f"{text}@")]
    if len(found) == 1 and not found[0].startswith(f"{text}@"):
        return found[0]
    if found:
        raise KorbenchError(f"'{text}' can mean {', '.join(found[:20])}. Name one of those.")
    raise KorbenchError(f"korbench.yaml has no model '{text}'. {suggest(text, project.models)}")
