"""Putting a project's definitions together."""

import dagster as dg

from korbench_dagster.defs.automation import sensors
from korbench_dagster.defs.cell_assets import cell_assets
from korbench_dagster.defs.draft_assets import DRAFT_JOB, draft_asset, input_assets
from korbench_dagster.defs.overlap_asset import overlap_asset
from korbench_dagster.defs.overview import overview
from korbench_dagster.defs.report_asset import report
from korbench_dagster.defs.resources import ProjectResource
from korbench_dagster.defs.source_assets import curated_asset, models, ratings, raw_asset
from korbench_dagster.defs.staleness import changes_asset, up_to_date_check
from korbench_dagster.defs.table_assets import table_assets
from korbench_dagster.defs.updates import update_job
from korbench_dagster.pipeline.stages import DRAFT_STAGES
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project


def build_definitions(project: Project, work: Work | None = None) -> dg.Definitions:
    """With `work`, all runs share it, and so the loaded model."""
    items = [
        make(benchmark) for benchmark in project.benchmarks.values() for make in (raw_asset, curated_asset)
    ]
    cells = [asset for benchmark in project.benchmarks.values() for asset in cell_assets(project, benchmark)]
    drafts = [draft_asset(draft, stage) for draft in project.drafts.values() for stage in DRAFT_STAGES]
    drafted_from = [source for name in project.drafts for source in input_assets(name)]
    tables = table_assets(project)
    # Each plans a whole benchmark, which `korbench run` would pay for in every run. The sensor reports them.
    checks = [] if work else [up_to_date_check(name) for name in project.benchmarks]
    steps = dg.AssetSelection.assets(*items, *cells) - dg.AssetSelection.checks(*checks)
    evaluate = dg.define_asset_job("evaluate", steps, description="One model at one shot count.")
    prepare = dg.define_asset_job("prepare", items, description="Fetches and checks the benchmarks.")
    publish = dg.define_asset_job("publish", [tables], description="Builds the tables of korbench.duckdb.")
    write_report = dg.define_asset_job("write_report", [report], description="Writes report.html.")
    overlaps = overlap_asset(project)
    scan = dg.define_asset_job("scan_corpus", [overlaps], description="Looks for the items in a corpus.")
    draft = dg.define_asset_job(
        DRAFT_JOB,
        dg.AssetSelection.assets(*drafts),
        description="Writes the drafts, and reads their reviews.",
    )
    launched = [*([evaluate] if items else []), *([draft] if drafts else [])]
    inputs: list[dg.SourceAsset | dg.AssetSpec] = [models, ratings, changes_asset(project), *drafted_from]
    return dg.Definitions(
        assets=[*inputs, *drafts, *items, *cells, tables, overlaps, report, overview],
        asset_checks=checks,
        jobs=[
            publish,
            scan,
            write_report,
            *([prepare] if items else []),
            *launched,
            update_job(project.root),
        ],
        sensors=sensors(project.root, launched) if launched else [],
        resources={"work": work or ProjectResource(root=str(project.root))},
        # One process for a run loads its model once, and a failing benchmark still fails alone.
        executor=dg.in_process_executor,
    )
