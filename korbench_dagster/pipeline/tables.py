"""The warehouse: the cells' files become the base tables, SQL derives the rest, and all are published."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import duckdb

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import SQL_FOLDER
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.facts import ItemFacts, ReviewFacts, WarehouseFacts
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import DraftCell, Project
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View, as_constants
from korbench_dagster.warehouse.publication import Publisher
from korbench_dagster.warehouse.ratings import rating_files, read_ratings
from korbench_dagster.warehouse.schema import (
    BASE_TABLES,
    DEFAULTS,
    MARKED_TABLES,
    MARKS,
    as_stored,
    build_table,
    with_present_columns,
)
from korbench_dagster.warehouse.store import Result, Store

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
        rows["suite_members"] = [
            {"suite": suite, "place": place, **member._asdict()}
            for suite, members in project.config.suites.items()
            for place, member in enumerate(members)
        ]
        sql = [
            *sorted(SQL_FOLDER.rglob("*.sql")),
            *sorted(project.root.glob("sql/[!.]*.sql")),
        ]
        now = {
            "results": fingerprint([files, rows]),
            "ratings": ratings_version(project),
            "sql": fingerprint([(path.name, project.hashes.of(path)) for path in sql]),
            "code": fingerprint(code_version(_build)),
        }
        record: Result[WarehouseFacts] | None = store.load(WAREHOUSE)
        if record is None or record.inputs != now or record.facts["problems"] or record.facts["reads_files"]:
            record = store.save(WAREHOUSE, _build(project, plans, files, rows, now))
        views = {name: View(**view) for name, view in record.facts["views"].items()}
        notices = Publisher(project.root, store).publish(views)
    return Publication(record.version, views, record.facts["problems"], record.facts["warnings"], notices)


def publish_if_possible(project: Project) -> None:
    """For commands that only look, and so must work on a full or read-only disk."""
    with suppress(OSError, duckdb.IOException):
        publish(project)


def ratings_version(project: Project) -> str:
    return fingerprint([(path.name, project.hashes.of(path)) for path in rating_files(project.root)])


def stored_reviews(project: Project) -> dict[str, Result[ReviewFacts]]:
    found = {name: project.store.load(DraftCell.named(name).key("reviews")) for name in project.drafts}
    return {name: reviews for name, reviews in found.items() if reviews}


def _stored_files(
    project: Project, curated: Mapping[str, Result[ItemFacts]], plans: Sequence[CellPlan]
) -> dict[str, list[str]]:
    files: dict[str, list[str]] = defaultdict(list)
    files |= {table: [result.files[table] for result in curated.values()] for table in ("items", "errata")}
    files["draft_items"] = [reviews.files["draft_items"] for reviews in stored_reviews(project).values()]
    files |= {f"{MODEL_SCHEMA}.{model}": [] for model in project.models}
    for plan in plans:
        for table, file in plan.result.files.items() if plan.result else ():
            files[table].append(file)
            if table == "predictions":
                files[f"{MODEL_SCHEMA}.{plan.cell.model}"].append(file)
    return dict(files)


def _cell_row(plan: CellPlan, curated: Mapping[str, Result[ItemFacts]]) -> dict[str, Any]:
    assert plan.result is not None
    row, source = DEFAULTS | plan.result.facts["cell"], curated.get(plan.cell.benchmark)
    if source and plan.stale_reason is None:  # Other bytes may have given the same items since.
        row |= {"data_revision": source.facts["data_revision"], "data_hashes": source.facts["data_hashes"]}
    as_json = ("model_identity", "judge_identities", "benchmark_settings", "data_hashes", "versions")
    return {
        **{name: row.get(name) for name in BASE_TABLES["cells"].columns},
        **plan.cell._asdict(),
        **{name: json.dumps(row.get(name, {}), ensure_ascii=False, sort_keys=True) for name in as_json},
        "model_fingerprint": fingerprint(row["model_identity"]),
        "is_complete": not row["n_failed"],
        "is_stale": plan.stale_reason is not None,
        "stale_reason": as_stored(plan.stale_reason),
        "finished_at": plan.result.made_at,
    }


def _model_rows(project: Project) -> list[dict[str, Any]]:
    settings = {name: project.backends[name].settings for name in project.models}
    return [{"model": name, "backend": own.backend, **asdict(own.metadata)} for name, own in settings.items()]


def _build(
    project: Project,
    plans: Sequence[CellPlan],
    files: dict[str, list[str]],
    rows: dict[str, Any],
    now: dict[str, str],
) -> Result[WarehouseFacts]:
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
    # The schema is part of every stage's code, so a fresh cell has the present columns.
    fresh = {
        file for plan in plans if plan.result and plan.state == "fresh" for file in plan.result.files.values()
    }
    widened = {
        file: wide
        for name in BASE_TABLES
        for file in files.get(name, ())
        if file not in fresh and (wide := _widened(store, name, file))
    }
    marks = {
        widened.get(file, file): _marks_of(row)
        for plan, row in zip(plans, rows["cells"], strict=True)
        for file in (plan.result.files.values() if plan.result else ())
    }
    comments = {name: table.comment for name, table in BASE_TABLES.items()}
    comments |= {f"{MODEL_SCHEMA}.{model}": f"The predictions of {model}." for model in project.models}
    views = {}
    for name, comment in comments.items():
        table = name if name in BASE_TABLES else "predictions"
        own = [widened.get(file, file) for file in files.get(name) or [made[table]]]
        views[name] = _base_view(table, comment, own, marks)
    version = fingerprint({name: view.files for name, view in views.items()})
    with Derivation(project.root, store, views) as derivation:
        derived = derivation.build_tables()
        warnings = derivation.run_checks()
    facts = WarehouseFacts(
        views={name: asdict(view) for name, view in (views | derived).items()},
        problems=problems | derivation.problems,
        warnings=warnings,
        reads_files=derivation.reads_files,
    )
    return Result(
        now, version, made | widened | {name: view.files[0] for name, view in derived.items()}, facts
    )


def _widened(store: Store, table: str, file: str) -> str | None:
    """A copy of a file that lacks some of the table's columns."""
    import pyarrow.parquet as pq

    if pq.ParquetFile(store.path(file)).schema_arrow.names == list(BASE_TABLES[table].columns):
        return None
    return store.put(with_present_columns(table, store.get(file)))


def _marks_of(cell: Mapping[str, Any]) -> str:
    return as_constants(cell, {name: BASE_TABLES["cells"].columns[name][0] for name in MARKS})


def _base_view(table: str, comment: str, files: list[str], marks: Mapping[str, str]) -> View:
    columns, marked = dict(BASE_TABLES[table].columns), defaultdict(list)
    if table in MARKED_TABLES:
        columns |= {name: BASE_TABLES["cells"].columns[name] for name in MARKS}
        for file in files:
            marked[marks.get(file) or _marks_of({})].append(file)
    return View(files, comment, {name: text for name, (_, text) in columns.items()}, dict(marked))
