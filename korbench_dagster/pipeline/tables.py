"""The warehouse: the cells' files become the base tables, SQL derives the rest, and all are published."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import duckdb

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import SQL_FOLDER
from korbench_dagster.core.hashing import code_fingerprint, fingerprint
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import Project
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View
from korbench_dagster.warehouse.publication import Publisher
from korbench_dagster.warehouse.ratings import rating_files, read_ratings
from korbench_dagster.warehouse.schema import BASE_TABLES, build_table
from korbench_dagster.warehouse.store import Result

WAREHOUSE = ("warehouse",)


@dataclass(frozen=True)
class Publication:
    version: str  # of the base tables
    views: dict[str, View]
    problems: dict[str, str]  # table -> why it could not be built
    warnings: dict[str, list[str]]  # SQL check -> its messages
    notices: list[str]  # about the user's own tables

    def version_of(self, table: str) -> str:
        return fingerprint(self.views[table].files)


def publish(project: Project) -> Publication:
    """Brings korbench.duckdb up to date with the store and the config. It is quick when it already is."""
    store = project.store
    with store.locked(WAREHOUSE):
        # Planned under the lock, so that the last publication is of the newest state.
        project = project.reloaded()
        plans = [plan for plan in Planner(project).cells() if plan.result]
        curated = {name: found for name in project.benchmarks if (found := store.load(("curated", name)))}
        files = _stored_files(project, curated, plans)
        rows = {"cells": [_cell_row(plan, curated) for plan in plans], "models": _model_rows(project)}
        sql = [
            *sorted(SQL_FOLDER.rglob("*.sql")),
            *sorted(project.root.glob("sql/[!.]*.sql")),
        ]
        now = {
            "results": fingerprint([files, rows]),
            "ratings": ratings_version(project),
            "sql": fingerprint([(path.name, project.hashes.of(path)) for path in sql]),
            "code": code_fingerprint("korbench_dagster.warehouse", __name__),
        }
        record = store.load(WAREHOUSE)
        if record is None or record.inputs != now or record.facts["problems"]:
            record = store.save(WAREHOUSE, _build(project, files, rows, now))
        views = {name: View(**view) for name, view in record.facts["views"].items()}
        notices = Publisher(project.root, store).publish(views)
    return Publication(record.version, views, record.facts["problems"], record.facts["warnings"], notices)


def publish_if_possible(project: Project) -> None:
    """For commands that only look, and so must work on a full or read-only disk."""
    with suppress(OSError, duckdb.IOException):
        publish(project)


def ratings_version(project: Project) -> str:
    return fingerprint([(path.name, project.hashes.of(path)) for path in rating_files(project.root)])


def _stored_files(
    project: Project, curated: Mapping[str, Result], plans: Sequence[CellPlan]
) -> dict[str, list[str]]:
    files: dict[str, list[str]] = defaultdict(list)
    files |= {table: [result.files[table] for result in curated.values()] for table in ("items", "errata")}
    files |= {f"{MODEL_SCHEMA}.{model}": [] for model in project.models}
    for plan in plans:
        for table, file in plan.result.files.items() if plan.result else ():
            files[table].append(file)
            if table == "predictions":
                files[f"{MODEL_SCHEMA}.{plan.cell.model}"].append(file)
    return dict(files)


def _cell_row(plan: CellPlan, curated: Mapping[str, Result]) -> dict[str, Any]:
    assert plan.result is not None
    facts, source = plan.result.facts, curated.get(plan.cell.benchmark)
    if source and plan.stale_reason is None:  # Other bytes may have given the same items since.
        facts = facts | {name: source.facts[name] for name in ("data_revision", "data_hashes")}
    as_json = ("model_identity", "benchmark_settings", "data_hashes", "versions")
    return {
        **{name: facts.get(name) for name in BASE_TABLES["cells"].columns},
        **plan.cell._asdict(),
        **{name: json.dumps(facts[name], ensure_ascii=False, sort_keys=True) for name in as_json},
        "model_fingerprint": fingerprint(facts["model_identity"]),
        "is_complete": not facts["n_failed"],
        "is_stale": plan.stale_reason is not None,
        "stale_reason": plan.stale_reason,
        "finished_at": plan.result.made_at,
    }


def _model_rows(project: Project) -> list[dict[str, Any]]:
    settings = {name: project.backends[name].settings for name in project.models}
    return [{"model": name, "backend": own.backend, **asdict(own.metadata)} for name, own in settings.items()]


def _build(
    project: Project, files: dict[str, list[str]], rows: dict[str, Any], now: dict[str, str]
) -> Result:
    from korbench_dagster.warehouse.derivation import Derivation

    store, problems = project.store, {}
    made = {
        name: store.put(build_table(name, rows.get(name, []))) for name in BASE_TABLES if not files.get(name)
    }
    try:
        made["ratings"] = store.put(read_ratings(project.root))
    except KorbenchError as error:
        problems["ratings"] = str(error)
    if not all(files.values()):
        made["predictions"] = store.put(build_table("predictions", []))
    views = {
        name: _base_view(name, table.comment, files.get(name) or [made[name]])
        for name, table in BASE_TABLES.items()
    }
    for model in project.models:
        name = f"{MODEL_SCHEMA}.{model}"
        views[name] = _base_view(
            "predictions", f"The predictions of {model}.", files[name] or [made["predictions"]]
        )
    version = fingerprint({name: view.files for name, view in views.items()})
    with Derivation(project.root, store, views) as derivation:
        derived = derivation.build_tables()
        warnings = derivation.run_checks()
    facts = {
        "views": {name: asdict(view) for name, view in (views | derived).items()},
        "problems": problems | derivation.problems,
        "warnings": warnings,
    }
    return Result(now, version, made | {name: view.files[0] for name, view in derived.items()}, facts)


def _base_view(table: str, comment: str, files: list[str]) -> View:
    return View(files, comment, {name: text for name, (_, text) in BASE_TABLES[table].columns.items()})
