"""Finding the items that a training corpus holds, and what they do to the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from korbench_dagster.defs.launching import open_launcher
from korbench_dagster.pipeline.overlap_scan import Progress, ScanSummary, corpus_files, from_root, scan_corpus
from korbench_dagster.pipeline.overlap_tables import CLEAN, CONTAMINATED, VerdictFacts, verdicts_key
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from korbench_dagster.warehouse import database

_SHOWN_COPIES = 10
_COPIES = f"""
    FROM "overlaps" WHERE is_contaminated
    QUALIFY row_number() OVER (PARTITION BY benchmark, item_id ORDER BY share DESC, file) = 1
    ORDER BY rank() OVER (PARTITION BY benchmark ORDER BY share DESC, item_id), benchmark
    LIMIT {_SHOWN_COPIES}
"""
_SCORES = """
    SELECT
        model, benchmark, shots, metric, scale_top,
        map(list(subset), list({value: value, n: n_items})) AS parts
    FROM metrics JOIN cells USING (model, benchmark, shots)
    WHERE metric = headline_metric AND subset IN ('all', $clean, $contaminated)
    GROUP BY ALL HAVING count(*) > 1
    ORDER BY benchmark, shots, model
"""


@dataclass(frozen=True)
class OverlapSummary:
    scan: ScanSummary
    benchmarks: dict[str, VerdictFacts]
    copies: list[dict[str, Any]]  # the fullest few rows of `overlaps`
    scores: list[dict[str, Any]]  # each cell's headline metric, whose `parts` are by subset


def find_overlaps(
    project: Project,
    corpus: Sequence[str | Path] = (),
    workers: int | None = None,
    progress: Progress = lambda done, total: None,
) -> OverlapSummary:
    """`corpus` has globs, files or folders. With none, the last corpus is looked at again."""
    patterns = [from_root(project.root, str(pattern)) for pattern in corpus]
    if patterns:
        corpus_files(project, patterns)  # A wrong glob is refused before any download.
    with open_launcher(Work(project)) as launcher:
        launcher.prepare(project.benchmarks)
        scan = scan_corpus(project, patterns, workers, progress)
        publication = publish(project)
        launcher.record_scan(scan)
        launcher.record_tables(publication)
    stored = {name: project.store.load(verdicts_key(name)) for name in project.benchmarks}
    views = {name: publication.views[name] for name in ("overlaps", "metrics", "cells")}
    with database.reader(views, project.store.files_folder) as tables:
        subsets = {"clean": CLEAN, "contaminated": CONTAMINATED}
        return OverlapSummary(
            scan,
            {name: own.facts for name, own in stored.items() if own and name not in scan.skipped},
            database.rows_of(tables, _COPIES),
            database.rows_of(tables, _SCORES, subsets),
        )
