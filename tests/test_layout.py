"""Imports point one way, and those that were released keep working."""

import ast
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import korbench_dagster
from korbench_dagster.core.moved import MOVED

PACKAGE = Path(korbench_dagster.__file__).parent
# A package may import those on earlier lines, and none on its own.
LAYERS = (
    ("core",),
    ("korean", "readers", "overlap", "demo"),
    ("backends", "scorers", "warehouse"),
    ("models", "benchmarks"),
    ("drafts",),
    ("project",),
    ("pipeline",),
    ("results", "sharing"),
    ("defs",),
    ("api", "definitions"),
    ("cli",),
    ("__main__", "__init__"),
)
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def modules():
    for path in PACKAGE.rglob("*.py"):
        yield path.relative_to(PACKAGE).with_suffix("").parts, ast.parse(path.read_bytes())


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for own, tree in modules():
        for library, package, *_ in ([*names, ""] for names in imported_by(tree)):
            is_upwards = (
                library == "korbench_dagster" and package != own[0] and LEVELS[package] >= LEVELS[own[0]]
            )
            if is_upwards or (library == "dagster" and own[0] not in ("defs", "definitions")):
                wrong.append(f"{'.'.join(own)} imports {library}.{package}")
    assert wrong == []


def test_the_root_holds_only_entry_points():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "definitions"}


def test_a_word_has_one_meaning():
    places = defaultdict(list)
    for own, tree in modules():
        for node in tree.body:
            name = getattr(node, "name", None) or (
                isinstance(node, ast.Assign) and ast.unparse(node.targets[0])
            )
            places[name].append(own)
    assert [word for word in ("Store", "Budget", "Key", "Cell", "cache_name") if len(places[word]) > 1] == []


@pytest.mark.parametrize("old", MOVED)
def test_a_released_import_path_gives_the_same_module(old):
    assert import_module(f"korbench_dagster.{old}") is import_module(f"korbench_dagster.{MOVED[old]}")


def test_so_does_a_module_of_a_moved_package():
    from korbench_dagster.report.page import write_report

    assert write_report.__module__ == "korbench_dagster.results.report.page"
