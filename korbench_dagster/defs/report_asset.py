"""report.html as an asset. It has a job of its own, so that a run does not wait for it."""

from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.steps import failing_plainly
from korbench_dagster.defs.table_assets import WAREHOUSE
from korbench_dagster.pipeline.tables import publish
from korbench_dagster.pipeline.work import Work
from korbench_dagster.results.report import FILE_NAME
from korbench_dagster.results.report.results import READS
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.schema import BASE_TABLES


class ReportConfig(dg.Config):
    item_text: bool = True
    """False leaves out prompts, questions, options and responses."""


@dg.asset(
    deps=[WAREHOUSE, *sorted({*READS, "suite_scores"} - set(BASE_TABLES))],
    group_name="results",
    kinds={"html"},
    description=f"{FILE_NAME}: the results as one page that works offline.",
)
def report(work: dg.ResourceParam[Work], config: ReportConfig) -> dg.MaterializeResult[None]:
    from korbench_dagster.results.report.page import write_report
    from korbench_dagster.results.selection import Selection

    project = work.project
    with failing_plainly():
        if not project.store.records_folder.exists():
            raise KorbenchError("There are no results yet. Make some with `korbench run`.")
        with database.reader(publish(project).views, project.store.files_folder) as connection:
            selection = Selection(connection, item_text=config.item_text)
            written = write_report(project, selection, project.root / FILE_NAME)
    metadata: dict[str, Any] = {
        "path": dg.MetadataValue.path(written.path),
        "bytes": written.size,
        "left_out": written.left_out,
    }
    return dg.MaterializeResult(metadata=metadata)
