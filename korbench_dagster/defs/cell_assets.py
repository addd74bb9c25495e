"""A benchmark's partitioned assets: one for each of its stages that works on a cell."""

from typing import Any

import dagster as dg

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.internals import stale_while_versioned
from korbench_dagster.defs.partitions import cell_of, grid_of
from korbench_dagster.defs.scoreboard import headline_figures, result_line
from korbench_dagster.defs.source_assets import models, tags_of
from korbench_dagster.defs.staleness import CHANGES, dep_on_changes
from korbench_dagster.defs.steps import column_schema, failing_plainly, logged, table_metadata
from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.plan import describe_failed_requests
from korbench_dagster.pipeline.stages import Stage, stages_of
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, NotApplicableError, Project
from korbench_dagster.warehouse.store import Result

# Dagster colours a partition's dot by its last run alone.
_DOTS = (
    "A green dot means that a cell has run, **not that it is current**. Open a stale one and it says "
    "Unsynced; [the overview](/assets/project/overview) lists them all."
)
_SHOWN = (
    *("protocol", "headline_metric", "prompt_name", "n_requests", "n_shortened", "n_verdicts", "n_matched"),
    *("input_tokens", "output_tokens", "cost", "engine", "is_limited", "is_partial", "is_unreviewed"),
)


def cell_assets(project: Project, benchmark: AnyBenchmark) -> list[dg.AssetsDefinition]:
    chain = stages_of(benchmark)
    return [_asset(project, benchmark, stage, chain) for stage in chain if stage.per_cell]


def _asset(
    project: Project, benchmark: AnyBenchmark, stage: Stage, chain: list[Stage]
) -> dg.AssetsDefinition:
    name, key = benchmark.name, dg.AssetKey([stage.name, benchmark.name])
    deps = [dg.AssetDep([above.name, name]) for above in chain if above.name in stage.parents]
    if stage.name == "predictions":
        deps.append(dg.AssetDep(models, partition_mapping=dg.MultiToSingleDimensionPartitionMapping("model")))
    # Dagster's own comparison of partitions is too coarse for a model, and errs where runs end side by side.
    partitioned = [dep.asset_key for dep in deps if dep.asset_key.path[0] != "curated"]
    tags = stale_while_versioned(CHANGES, ignored=partitioned)
    deps.append(dep_on_changes(project, key))

    @dg.asset(
        key=key,
        deps=deps,
        description=f"{stage.description.format(title=benchmark.title)}\n\n{_DOTS}",
        code_version=_code_version(stage, benchmark),
        partitions_def=grid_of(project),
        group_name=stage.name,
        tags=tags_of(name),
        kinds={"sql" if stage.name == "metrics" else "parquet"},
        metadata=column_schema(stage.table or stage.name),
        # The candidate answers every benchmark of a run before a judge takes its place.
        op_tags={"dagster/priority": "-1"} if stage.name == "judgements" else None,
    )
    def step(context: dg.AssetExecutionContext, work: dg.ResourceParam[Work]) -> dg.MaterializeResult[None]:
        cell = cell_of(context, name)
        with failing_plainly(), logged(context, work):
            try:
                result = materialize(work, stage, cell)
            except NotApplicableError as reason:
                context.log.info(f"Nothing to evaluate: {reason}.")
                nothing: dict[str, Any] = {"dagster/row_count": 0, "not_applicable": str(reason)}
                return dg.MaterializeResult(
                    data_version=dg.DataVersion("not applicable"), metadata=nothing, tags=tags
                )
            metadata = _metadata(work, cell, result)
            if result.facts.get("n_failed"):
                # Dagster skips what lies below a failed step, yet what did arrive is to be shown, and marked.
                selected = context.run.asset_selection
                for below in chain[chain.index(stage) + 1 :]:
                    if selected and dg.AssetKey([below.name, name]) not in selected:
                        break
                    materialize(work, below, cell)
                raise dg.Failure(describe_failed_requests(result), metadata, allow_retries=False)
        file = result.files.get(stage.name) or next(iter(result.files.values()))
        metadata |= table_metadata(work.project.store, file)
        return dg.MaterializeResult(data_version=dg.DataVersion(result.version), metadata=metadata, tags=tags)

    return step


def _code_version(stage: Stage, benchmark: AnyBenchmark) -> str:
    """Without settings and their files, which may be edited while the definitions stay loaded."""
    own = stage.inputs(benchmark)
    return fingerprint({name: own[name] for name in own if not name.startswith(("the setting", "the file"))})


def _metadata(work: Work, cell: Cell, result: Result[Any]) -> dict[str, Any]:
    facts, curated = (
        result.facts.get("cell", result.facts),
        work.project.store.load(("curated", cell.benchmark)),
    )
    metadata: dict[str, Any] = {}
    if "headline" in result.facts:
        metadata = {"result": result_line(result.facts), **headline_figures(result.facts)}
    metadata |= {name: facts[name] for name in _SHOWN if name in facts}
    metadata |= {f"n_{outcome}": count for outcome, count in facts.get("outcomes", {}).items()}
    metadata["is_sample"] = bool(curated and curated.facts["is_sample"])
    if "cost" in facts:  # What this run did, as against what its result holds.
        ledger = work.ledgers[cell]
        is_idle = not (ledger.model_calls or ledger.cache_hits)
        metadata |= {
            "model_calls": ledger.model_calls,
            "cache_hits": facts.get("n_requests", 0) if is_idle else ledger.cache_hits,
            "tokens_per_second": ledger.tokens_per_second,
            "spent": round(ledger.spent, 6),
            "cost": round(facts["cost"], 6),
        }
    return metadata
