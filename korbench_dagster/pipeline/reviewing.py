"""reviews/<draft>: the checks and the filled sheets decide which items a benchmark takes."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError, WaitingError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.drafts import further_files
from korbench_dagster.drafts.base import AnyDraft, DraftItem, Record
from korbench_dagster.drafts.review import Standing, standings_of
from korbench_dagster.drafts.verdicts import Sheet, Verdict, read_sheets
from korbench_dagster.pipeline.drafting import load_drafts
from korbench_dagster.pipeline.facts import DraftFacts, ReviewFacts
from korbench_dagster.pipeline.inputs import Inputs
from korbench_dagster.project import DraftCell, Project
from korbench_dagster.readers import as_text
from korbench_dagster.warehouse.schema import as_stored, build_table
from korbench_dagster.warehouse.store import Result

if TYPE_CHECKING:
    import pyarrow as pa

    from korbench_dagster.pipeline.work import Step, Work

_DELETED = f"its files in {further_files.FOLDER}/"


def verdicts_on(project: Project, drafts: Result[DraftFacts]) -> list[Verdict]:
    origins, sheets = set(drafts.facts["origins"]), read_sheets(project.root, project.hashes.of)
    for sheet in sheets:
        if sheet.fault and not _is_about_others(project, sheet, origins):
            raise KorbenchError(sheet.fault)
    return [own for sheet in sheets for own in sheet.verdicts if own.origin in origins]


def _is_about_others(project: Project, sheet: Sheet, origins: set[str]) -> bool:
    """By its codes or, with none, by its name. Drafts with a text in common share their sheets."""
    theirs: set[str] = set()
    for name in project.drafts:
        if drafts := project.store.load(DraftCell.named(name).key("drafts")):
            is_named = not sheet.origins and re.match(rf"{re.escape(name)}-\d+\b", sheet.stem)
            if is_named or not sheet.origins.isdisjoint(drafts.facts["origins"]):
                theirs.update(drafts.facts["origins"])
    return bool(theirs) and theirs.isdisjoint(origins)


def review_versions(project: Project, name: str) -> Inputs:
    """A sheet that is blank, saved again or about another draft changes nothing."""
    drafts, reviews = (project.store.load(DraftCell.named(name).key(s)) for s in ("drafts", "reviews"))
    versions = {"the verdicts": fingerprint(verdicts_on(project, drafts) if drafts else [])}
    written = reviews.facts["written"] if reviews else ()
    if not all((folder_of(project, name) / file).exists() for file in written):
        versions[_DELETED] = "deleted"
    return versions


def folder_of(project: Project, name: str) -> Path:
    return project.root / further_files.FOLDER / name


def standings_now(project: Project, draft: AnyDraft, drafts: Result[DraftFacts]) -> list[Standing]:
    return standings_of(draft, load_drafts(project.store, drafts), verdicts_on(project, drafts))


def finished_items(draft: AnyDraft, standings: Sequence[Standing]) -> Sequence[DraftItem]:
    taken = [standing.item for standing in standings if standing.is_taken]
    return draft.finish(taken) if taken else ()


def rows_table(rows: Sequence[Record]) -> "pa.Table":
    """As text, which every benchmark reads as it would a CSV file."""
    import pyarrow as pa

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [as_stored(as_text(row.get(name))) for row in rows] for name in names})


def review(work: "Work", step: "Step") -> Result[ReviewFacts]:
    project, draft, store = work.project, step.draft, work.project.store
    standings = standings_now(project, draft, step.upstream["drafts"])
    items = finished_items(draft, standings)
    files = {"draft_items": store.put(build_table("draft_items", map(_row, standings), draft=draft.name))}
    if items:
        files["rows"] = store.put(rows_table(draft.rows(items)))
    facts = ReviewFacts(
        summary=summary_of(standings),
        n_taken=len(items),
        n_awaiting=sum(standing.awaits_review for standing in standings),
        is_unreviewed=draft.settings.reviews == 0,
        feeds=step.upstream["drafts"].facts["feeds"],
        written=further_files.write_files(
            folder_of(project, draft.name),
            draft.files(items) if items else {},
            step.previous.facts["written"] if step.previous else {},
        ),
    )
    # Only what a benchmark takes, so that a verdict on another item stales none.
    version = fingerprint([files.get("rows"), facts["is_unreviewed"], facts["feeds"]])
    return Result({name: own for name, own in step.inputs.items() if name != _DELETED}, version, files, facts)


def refuse_unless_ready(benchmark: AnyBenchmark, reviews: Result[ReviewFacts]) -> None:
    name, facts = benchmark.draft, reviews.facts
    if facts["feeds"] != benchmark.reads_drafts_as:
        raise KorbenchError(
            f"The draft {name} makes items for the type {facts['feeds']}. Make that the `type` of "
            f"benchmarks.{benchmark.name}."
        )
    if not facts["n_taken"]:
        fix = (
            f"`korbench review {name}` writes a sheet" if facts["n_awaiting"] else "See the table draft_items"
        )
        lack = "passes its checks" if facts["is_unreviewed"] else "is accepted yet"
        raise WaitingError(f"No item of the draft {name} {lack}. {fix}.")


def summary_of(standings: Sequence[Standing]) -> str:
    statuses = Counter(standing.status for standing in standings)
    counts = [f"{statuses[s]} {s}" for s in ("accepted", "drafted", "flagged", "rejected") if s in statuses]
    remarks = {
        "Reviewers disagree on {}.": sum(own.is_disputed for own in standings),
        "Edited with no verdict, and so not read: {}.": sum(bool(own.unread_edits) for own in standings),
        "Accepted before a flag arose: {}.": sum(own.has_unseen_flag for own in standings),
    }
    return " ".join([f"{', '.join(counts)}.", *(text.format(n) for text, n in remarks.items() if n)])


def stored_summary(project: Project, name: str) -> str:
    reviews = project.store.load(DraftCell.named(name).key("reviews"))
    return reviews.facts.get("summary", "") if reviews else ""


def provenance_of(standing: Standing) -> dict[str, Any]:
    drafted = standing.drafted
    return {
        "is_model_written": drafted.model_id is not None,
        "written_by": drafted.written_by,
        "model_id": drafted.model_id,
        "reviewed_by": standing.reviewers,
        "rounds_passed": standing.rounds_passed,
        "is_edited": standing.is_edited,
    }


def _row(standing: Standing) -> dict[str, Any]:
    item = standing.item
    return provenance_of(standing) | {
        "item_id": item.item_id,
        "source": item.source.text,
        "prompt": next(iter(item.fields.values())),
        "status": standing.status,
        "reason": " ".join(standing.reasons) or None,
        "fields": json.dumps(item.fields, ensure_ascii=False),
        "response": standing.drafted.response,
        "is_disputed": standing.is_disputed,
        "verdicts": standing.history,
    }
