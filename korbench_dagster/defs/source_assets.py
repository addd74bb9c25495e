"""The assets that cells start from: the models, and each benchmark's files and items."""

from collections.abc import Iterator
from typing import Any, get_args

import dagster as dg

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind
from korbench_dagster.defs.partitions import MODELS
from korbench_dagster.defs.steps import column_schema, failing_plainly, table_metadata
from korbench_dagster.pipeline import inputs, item_checks
from korbench_dagster.pipeline.facts import SourceFacts
from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.pipeline.tables import ratings_version
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Result

_LONGEST_TAG = 63
_SEVERITIES = {"warning": dg.AssetCheckSeverity.WARN, "error": dg.AssetCheckSeverity.ERROR}


def model_version(project: Project, name: str) -> str:
    """It covers both kinds of request, and so cannot tell which cells are stale."""
    return fingerprint([inputs.of_model(project.backends[name], kind) for kind in get_args(Kind)])


@dg.observable_source_asset(
    partitions_def=MODELS,
    group_name="inputs",
    description="One fingerprint for each model: its weights, tokenizer, template, dtype and decoding.",
)
def models(context: dg.OpExecutionContext, work: dg.ResourceParam[Work]) -> dg.DataVersionsByPartition:
    # Only a machine that runs a model may settle its dtype. This one may have no GPU.
    project, versions = Project(work.project.root, pin=False), {}
    for name in project.models:
        try:
            versions[name] = model_version(project, name)
        except KorbenchError as error:
            context.log.warning(f"{name}: {error}")
    return dg.DataVersionsByPartition(versions)


@dg.observable_source_asset(
    group_name="inputs", description="People's ratings: the filled sheets in ratings/."
)
def ratings(work: dg.ResourceParam[Work]) -> dg.DataVersion:
    return dg.DataVersion(ratings_version(work.project))


def raw_code_version(benchmark: AnyBenchmark) -> str:
    return fingerprint(STAGES["raw"].inputs(benchmark))


def raw_metadata(raw: Result[SourceFacts]) -> dict[str, Any]:
    facts = raw.facts
    revision = facts["revision"] or "a local path"
    return {
        "files": len(facts["sha256"]),
        "sha256": facts["sha256"],
        "revision": revision,
        "is_sample": facts["is_sample"],
    }


def raw_asset(benchmark: AnyBenchmark) -> dg.AssetsDefinition:
    name = benchmark.name

    @dg.asset(
        key=["raw", name],
        group_name="raw",
        tags=tags_of(name),
        kinds={"file"},
        description=STAGES["raw"].description.format(title=benchmark.title),
        code_version=raw_code_version(benchmark),
    )
    def raw(work: dg.ResourceParam[Work]) -> dg.MaterializeResult[None]:
        with failing_plainly():
            result = materialize(work, STAGES["raw"], Cell.of_benchmark(name))
        return dg.MaterializeResult(
            data_version=dg.DataVersion(result.version), metadata=raw_metadata(result)
        )

    return raw


def curated_asset(benchmark: AnyBenchmark) -> dg.AssetsDefinition:
    name, key = benchmark.name, dg.AssetKey(["curated", benchmark.name])
    checks = [
        dg.AssetCheckSpec(check, asset=key, description=description, blocking=check in item_checks.BLOCKING)
        for check, description in {**item_checks.BLOCKING, **benchmark.defect_kinds}.items()
    ]

    @dg.asset(
        key=key,
        deps=[["raw", name], *([["reviews", benchmark.draft]] if benchmark.draft else [])],
        group_name="curated",
        tags=tags_of(name),
        kinds={"parquet"},
        description=STAGES["curated"].description.format(title=benchmark.title),
        metadata=column_schema("items"),
        code_version=fingerprint(STAGES["curated"].inputs(benchmark)),
        check_specs=checks,
    )
    def curated(
        work: dg.ResourceParam[Work],
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        store = work.project.store
        with failing_plainly():
            result = materialize(work, STAGES["curated"], Cell.of_benchmark(name))
        facts = {
            fact: result.facts[fact]
            for fact in ("rows", "is_sample", "is_limited", "is_partial", "is_unreviewed")
        }
        metadata = table_metadata(store, result.files["items"]) | facts
        yield dg.MaterializeResult(data_version=dg.DataVersion(result.version), metadata=metadata)
        for check, finding in result.facts["checks"].items():
            yield dg.AssetCheckResult(
                check_name=check,
                passed=not finding["count"],
                severity=_SEVERITIES[finding["severity"]],
                description=finding["message"] or None,
                metadata={"found": finding["count"]},
            )

    return curated


def tags_of(benchmark: str) -> dict[str, str]:
    """They select a benchmark's assets. Its groups name the stages, as the graph's labels do not."""
    return {"benchmark": benchmark[:_LONGEST_TAG]}
