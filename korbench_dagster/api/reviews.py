"""Handing a draft to its reviewers, and exporting what they have accepted."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.files import write_atomically
from korbench_dagster.drafts.data_card import data_card
from korbench_dagster.drafts.further_files import bytes_of
from korbench_dagster.drafts.review import Standing
from korbench_dagster.drafts.sheets import write_sheet
from korbench_dagster.drafts.verdicts import read_sheets, tidy
from korbench_dagster.pipeline import reviewing
from korbench_dagster.pipeline.facts import DraftFacts
from korbench_dagster.pipeline.materialization import draft_for_free
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.pipeline.tables import publish_if_possible
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from korbench_dagster.warehouse.store import Result


@dataclass(frozen=True)
class Review:
    """A draft's items as they stand, with every filled sheet read."""

    project: Project
    name: str
    drafts: Result[DraftFacts]
    standings: list[Standing]

    @property
    def lapsed_verdicts(self) -> int:
        """Those on a text that has changed since. They count again if it returns."""
        store, heard = self.project.store, {code for own in self.standings for code in own.codes_heard}
        records = [store.load(key) for key in store.keys("drafted", "*", "drafts") if key[1] != self.name]
        elsewhere = {origin for record in records if record for origin in record.facts["origins"]}
        sheets = read_sheets(self.project.root, self.project.hashes.of)
        verdicts = [own for sheet in sheets for own in sheet.verdicts if own.decision]
        return sum(own.code not in heard and own.origin not in elsewhere for own in verdicts)

    def write_sheets(self, reviewers: Sequence[str] = ()) -> list[Path]:
        """One for each reviewer, of the items that await a verdict. None where no item does."""
        names = list(dict.fromkeys(map(tidy, reviewers)))
        for name in names:
            if not re.fullmatch(r"\w[\w .@-]{0,49}", name):
                raise KorbenchError(
                    f"{name!r} cannot be part of a file's name. Use letters, digits and _ - . @"
                )
        due, draft = [own for own in self.standings if own.awaits_review], self.project.drafts[self.name]
        return [write_sheet(self.project.root, draft, due, name) for name in names or [""] if due]

    def export(self, folder: Path) -> list[Path]:
        """The items that a benchmark takes, their data card and the draft's further files."""
        draft, feeds = self.project.drafts[self.name], self.drafts.facts["feeds"]
        items = reviewing.finished_items(draft, self.standings)
        if not items:
            raise KorbenchError(f"No item of {self.name} is accepted yet, so there is nothing to export.")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise KorbenchError(f"{folder} is not an empty folder. Name a new one.")
        provenance = {own.item.item_id: reviewing.provenance_of(own) for own in self.standings}
        rows = [
            {**row, **provenance.get(str(row.get("draft_item", row.get("id", row.get("key")))), {})}
            for row in draft.rows(items)
        ]
        sources = {
            name: self.project.hashes.of(path)
            for setting in draft.file_settings()
            for name, path in draft.source_files(setting).items()
        }
        table = "questions.jsonl" if feeds == "survey" else f"{self.name}.jsonl"
        files = {
            table: "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows),
            "README.md": data_card(draft, self.standings, feeds, table, sources),
            **draft.files(items),
        }
        for name, content in files.items():
            write_atomically(folder / name, bytes_of(name, content))
        return [folder / name for name in files]


def open_review(project: Project, name: str) -> Review:
    """It calls no model."""
    if name not in project.drafts:
        raise KorbenchError(f"korbench.yaml has no draft '{name}'. {suggest(name, project.drafts)}")
    with closing(Work(project)) as work:
        draft_for_free(work, name)
    plan = Planner(project).draft(name)
    if plan.outdated and not plan.outdated.is_retry:
        if plan.outdated.is_error:
            raise KorbenchError(plan.reason)
        state = f"is out of date ({plan.reason})" if plan.reason else "has not been made"
        raise KorbenchError(f"The draft {name} {state}. Run `korbench run` first.")
    drafts = project.store.load(plan.cell.key("drafts"))
    assert drafts is not None
    publish_if_possible(project)
    return Review(project, name, drafts, reviewing.standings_now(project, project.drafts[name], drafts))
