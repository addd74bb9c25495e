"""A draft's assets, and the two inputs by which Dagster sees that they are stale."""

from contextlib import suppress
from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.steps import column_schema, failing_plainly, logged, table_metadata
from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.drafts.verdicts import read_sheets
from korbench_dagster.pipeline.drafting import source_versions
from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.plan import describe_failed_requests
from korbench_dagster.pipeline.reviewing import stored_summary
from korbench_dagster.pipeline.stages import DRAFT_STAGES, STAGES, Stage
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import DraftCell, Project

DRAFT_JOB = "draft"
_INPUTS = {"drafts": "sources", "reviews": "sheets"}


def draft_keys(name: str) -> list[dg.AssetKey]:
    return [dg.AssetKey([stage.name, name]) for stage in DRAFT_STAGES]


def input_key(stage: Stage, name: str) -> dg.AssetKey:
    return dg.AssetKey([_INPUTS[stage.name], name])


def input_assets(name: str) -> list[dg.SourceAsset]:
    def observed(prefix: str, description: str) -> dg.SourceAsset:
        @dg.observable_source_asset(key=[prefix, name], group_name="inputs", description=description)
        def observe(work: dg.ResourceParam[Work]) -> dg.DataVersion:
            with failing_plainly():
                return dg.DataVersion(_input_version(work.project, prefix, name))

        return observe

    return [
        observed("sources", "The files that the draft is made from."),
        observed("sheets", "The verdicts in the filled sheets of reviews/."),
    ]


def input_versions(project: Project, name: str) -> dict[dg.AssetKey, str]:
    versions = {}
    for prefix in _INPUTS.values():
        with suppress(KorbenchError, OSError):  # The step that reads it will say what is wrong.
            versions[dg.AssetKey([prefix, name])] = _input_version(project, prefix, name)
    return versions


def _input_version(project: Project, prefix: str, name: str) -> str:
    if prefix == "sources":
        return fingerprint(source_versions(project, project.drafts[name]))
    sheets = read_sheets(project.root, project.hashes.of)
    return fingerprint(
        [own for sheet in sheets for own in ([sheet.fault] if sheet.fault else sheet.verdicts)]
    )


def draft_asset(draft: AnyDraft, stage: Stage) -> dg.AssetsDefinition:
    name, cell = draft.name, DraftCell.named(draft.name)

    @dg.asset(
        key=[stage.name, name],
        deps=[input_key(stage, name), *(dg.AssetKey([above, name]) for above in stage.parents)],
        group_name=stage.name,
        kinds={"parquet"},
        description=stage.description.format(title=draft.title),
        metadata=column_schema(stage.table) if stage.table else None,
        code_version=fingerprint(stage.inputs(draft)),
    )
    def step(context: dg.AssetExecutionContext, work: dg.ResourceParam[Work]) -> dg.MaterializeResult[None]:
        with failing_plainly(), logged(context, work):
            result = materialize(work, stage, cell)
            if result.facts.get("n_failed"):
                materialize(work, STAGES["reviews"], cell)  # What did arrive can be seen and reviewed.
                raise dg.Failure(describe_failed_requests(result), allow_retries=False)
        metadata: dict[str, Any]
        if stage.table:
            metadata = {"items": stored_summary(work.project, name)}
            metadata |= table_metadata(work.project.store, result.files[stage.table])
        else:
            metadata = {"dagster/row_count": len(result.facts["origins"]), "cost": result.facts["cost"]}
            metadata |= {"model_calls": work.ledgers[cell].model_calls, "spent": work.ledgers[cell].spent}
        return dg.MaterializeResult(data_version=dg.DataVersion(result.version), metadata=metadata)

    return step
