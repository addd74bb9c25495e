"""The warehouse: the cells' files become the base tables, SQL derives the rest, and all are published."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import duckdb

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import SQL_FOLDER
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.facts import ItemFacts, ReviewFacts, WarehouseFacts
from korbench_dagster.pipeline.overlap_tables import with_overlaps
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import DraftCell, Project
from korbench_dagster.warehouse.database import MODEL_SCHEMA, View, as_constants
from korbench_dagster.warehouse.parts import Parts, Source, put_in_parts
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

if TYPE_CHECKING:
    from korbench_dagster.warehouse.pair_parts import StoredCell

WAREHOUSE = ("warehouse",)
_UNDIVIDED = ""  # in place of a benchmark, for a table whose rows belong to none


@dataclass(frozen=True)
class Publication:
    version: str  # of the base tables
    views: dict[str, View]
    problems: dict[str, str]  # table -> why it could not be built
    warnings: dict[str, list[str]]  # SQL check -> its messages
    notices: list[str]  # about the user's own tables

    def version_of(self, table: str) -> str:
        return self.views[table].version or fingerprint(self.views[table].files)


def publish(project: Project) -> Publication:
    """Brings korbench.duckdb up to date with the store and the config. It is quick when it already is."""
    store = project.store
    with store.locked(WAREHOUSE):
        # Planned under the lock, so that the last publication is of the newest state.
        project = project.reloaded()
        planner = Planner(project)
        plans, overlaps, withheld = with_overlaps(planner, [plan for plan in planner.cells() if plan.result])
        curated = {name: found for name in project.benchmarks if (found := store.load(("curated", name)))}
        files = _stored_files(project, curated, plans) | {"overlaps": overlaps}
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
        notices = Publisher(project.root, store).publish(views) + withheld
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
) -> dict[str, Parts]:
    files: dict[str, Parts] = defaultdict(lambda: defaultdict(list))
    results = [*curated.items(), *((plan.cell.benchmark, plan.result) for plan in plans if plan.result)]
    for benchmark, result in results:
        for table, file in result.files.items():
            if table in BASE_TABLES:
                files[table][benchmark].append(file)
    for reviews in stored_reviews(project).values():
        files["draft_items"][_UNDIVIDED].append(reviews.files["draft_items"])
    return files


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
    files: dict[str, Parts],
    rows: dict[str, Any],
    now: dict[str, str],
) -> Result[WarehouseFacts]:
    from korbench_dagster.warehouse.derivation import Derivation
    from korbench_dagster.warehouse.pair_parts import StoredCell

    store, problems = project.store, {}
    # The schema is part of every stage's code, so a fresh cell has the present columns.
    fresh = {
        file for plan in plans if plan.result and plan.state == "fresh" for file in plan.result.files.values()
    }
    widened = {
        file: wide
        for name, parts in files.items()
        for file in chain(*parts.values())
        if file not in fresh and (wide := _widened(store, name, file))
    }
    cells = [
        StoredCell(row, {table: widened.get(file, file) for table, file in plan.result.files.items()})
        for plan, row in zip(plans, rows["cells"], strict=True)
        if plan.result
    ]
    parts = {
        name: {benchmark: [widened.get(file, file) for file in own] for benchmark, own in stored.items()}
        for name, stored in files.items()
    }
    parts["cells"] = put_in_parts(store, build_table("cells", rows["cells"]))
    try:
        parts["ratings"] = put_in_parts(store, read_ratings(project.root))
    except KorbenchError as error:
        problems["ratings"] = str(error)
    marks = {
        file: marked for cell in cells for marked in [_marks_of(cell.row)] for file in cell.files.values()
    }
    sources = {}
    for name, table in BASE_TABLES.items():
        own = list(chain(*parts.get(name, {}).values())) or [store.put(build_table(name, rows.get(name, [])))]
        is_whole = _UNDIVIDED in parts[name] if name in parts else bool(rows.get(name))
        sources[name] = Source(
            _base_view(name, table.comment, own, marks), None if is_whole else parts.get(name, {})
        )
    sources["models"] = replace(sources["models"], versions=_models_on_each_benchmark(rows))
    version = fingerprint({name: source.view.files for name, source in sources.items()})
    sources |= {name: Source(view) for name, view in _model_views(project, cells).items()}
    earlier = store.record(WAREHOUSE)
    kept = earlier.facts.get("derived", {}) if earlier and earlier.inputs.get("code") == now["code"] else {}
    with Derivation(project.root, store, sources, cells, kept) as derivation:
        derivation.build_tables()
        warnings = derivation.run_checks()
    views = {name: source.view for name, source in derivation.sources.items()}
    facts = WarehouseFacts(
        views={name: vars(view) for name, view in views.items()},
        problems=problems | derivation.problems,
        warnings=warnings,
        reads_files=derivation.reads_files,
        derived=derivation.made,
    )
    used = {*derivation.files, *(file for view in views.values() for file in view.files)}
    return Result(now, version, {file: file for file in sorted(used - fresh)}, facts)


def _models_on_each_benchmark(rows: Mapping[str, Any]) -> dict[str, str]:
    """A new model changes nothing on a benchmark where it has no result."""
    models, present = {row["model"]: row for row in rows["models"]}, defaultdict(list)
    for cell in rows["cells"]:
        present[cell["benchmark"]].append(models[cell["model"]])
    return {benchmark: fingerprint(own) for benchmark, own in present.items()}


def _model_views(project: Project, cells: Sequence["StoredCell"]) -> dict[str, View]:
    files: dict[str, list[str]] = {model: [] for model in project.models}
    for cell in cells:
        files[cell.row["model"]].append(cell.files["predictions"])
    empty = [] if all(files.values()) else [project.store.put(build_table("predictions", []))]
    return {
        f"{MODEL_SCHEMA}.{model}": _base_view("predictions", f"The predictions of {model}.", own or empty, {})
        for model, own in files.items()
    }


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
