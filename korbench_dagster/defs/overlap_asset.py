"""The scan of a training corpus as an asset. It has a job of its own, since it may take hours."""

from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.steps import column_schema, failing_plainly
from korbench_dagster.defs.table_assets import report_tables
from korbench_dagster.pipeline.overlap_scan import SCAN, ScanSummary, scan_corpus
from korbench_dagster.pipeline.overlap_tables import verdicts_key
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project

OVERLAPS = dg.AssetKey("overlaps")


class OverlapConfig(dg.Config):
    corpus: list[str] = []  # noqa: RUF012
    """Globs of files, from the project's folder. None means the last corpus again."""


def overlap_asset(project: Project) -> dg.AssetsDefinition:
    @dg.asset(
        key=OVERLAPS,
        deps=[dg.AssetKey(["curated", name]) for name in project.benchmarks],
        group_name="results",
        kinds={"parquet"},
        description="Which items a training corpus holds. It adds the subset overlap:clean to the metrics.",
        metadata=column_schema("overlaps"),
    )
    def overlaps(
        context: dg.AssetExecutionContext, work: dg.ResourceParam[Work], config: OverlapConfig
    ) -> dg.MaterializeResult[None]:
        if not (config.corpus or work.project.store.record_path(SCAN).exists()):
            # Were it skipped, Dagster would fail every backfill of all assets.
            status = "Nothing has been scanned. Set `corpus` in this asset's config."
            return dg.MaterializeResult(metadata={"status": status, "files": 0})
        with failing_plainly():
            summary = scan_corpus(work.project, config.corpus)
            report_tables(context.instance, work.project, publish(work.project))
            for name, reason in summary.skipped.items():
                context.log.warning(f"{name} was not looked for: {reason}")
            if summary.unreadable:
                raise KorbenchError("\n".join(summary.unreadable))
        return dg.MaterializeResult(metadata=scan_metadata(work.project, summary))

    return overlaps


def scan_metadata(project: Project, summary: ScanSummary) -> dict[str, Any]:
    verdicts = {name: project.store.load(verdicts_key(name)) for name in project.benchmarks}
    found = {name: len(own.facts["contaminated"]) for name, own in verdicts.items() if own}
    return {"files": summary.files, "scanned_now": summary.scanned, "contaminated_items": found}
