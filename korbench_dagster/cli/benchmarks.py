"""korbench benchmarks"""

from typing import Any

from korbench_dagster.cli.common import ProjectOption
from korbench_dagster.cli.sql import FormatOption, print_rows
from korbench_dagster.cli.terminal import warn
from korbench_dagster.core.errors import KorbenchError

_COLUMNS = ("name", "title", "size", "licence", "protocol", "source", "origin")


def benchmarks(project: ProjectOption = None, output_format: FormatOption = "table") -> None:
    """List the benchmark types: built in, from plug-ins, and declared in the project."""
    from korbench_dagster.project import find_root
    from korbench_dagster.project.config import declarations_named_in
    from korbench_dagster.project.registry import benchmark_class, benchmark_types

    root, rows = find_root(project), []
    for name, origin in (
        benchmark_types(root) | dict.fromkeys(declarations_named_in(root), "project")
    ).items():
        try:
            rows.append([name, *_facts_of(benchmark_class(name, root)), origin])
        except KorbenchError as error:  # One broken type must not hide the others.
            warn(f"{name} is left out: {error}")
    print_rows(_COLUMNS, rows, output_format)


def _facts_of(kind: Any) -> list[Any]:
    source = kind.source
    return [
        getattr(kind, "title", None),
        sum(kind.published_rows.values()) or kind.published_total or kind.usual_size,
        kind.licence,
        _usual_protocol(kind),
        getattr(source, "repo", None)
        or ("/".join(source.base_url.split("/")[2:5]) if source else "your files"),
    ]


def _usual_protocol(kind: Any) -> str | None:
    """Asked of a bare instance, since a type may need settings that only a project can give."""
    bare = object.__new__(kind)
    try:
        bare.settings = kind.settings_type(type="", path="-")
    except (TypeError, ValueError):
        bare.settings = None
    try:
        return str(bare.usual_protocols()[0])
    except AttributeError:
        return None
