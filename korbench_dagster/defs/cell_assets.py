"""The partitioned chain of a benchmark: predictions -> scores -> metrics."""

import time
from collections.abc import Callable
from typing import Any

import dagster as dg

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.defs.partitions import cell_of, grid_of
from korbench_dagster.defs.source_assets import group_of
from korbench_dagster.defs.steps import column_schema, failing_plainly, table_metadata
from korbench_dagster.pipeline import aggregation, inputs, prediction, scoring
from korbench_dagster.pipeline.failures import remembering_failure
from korbench_dagster.pipeline.plan import describe_failed_requests
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell, NotApplicableError, Project
from korbench_dagster.warehouse.store import Result

Stage = Callable[[Session, Cell], tuple[Result, dict[str, Any]]]
_LOG_EVERY_SECONDS = 15


def cell_assets(project: Project, name: str) -> list[dg.AssetsDefinition]:
    benchmark = project.benchmarks[name]
    curated, predictions, scores = (
        dg.AssetKey([stage, name]) for stage in ("curated", "predictions", "scores")
    )
    own_model = dg.AssetDep("models", partition_mapping=dg.MultiToSingleDimensionPartitionMapping("model"))
    # The graph labels an asset by its benchmark alone, so a kind names the stage.
    shared = {"partitions_def": grid_of(project), "group_name": group_of(name)}
    return [
        _asset(
            "predictions",
            name,
            _predictions,
            deps=[curated, own_model],
            description=f"Predictions: what each model returned for {benchmark.title}, unjudged. "
            "Cached requests cost nothing.",
            code_version=fingerprint(inputs.of_prompting(benchmark)),
            kinds={"predictions", "parquet"},
            **shared,
        ),
        _asset(
            "scores",
            name,
            _scores,
            deps=[curated, predictions],
            description="Scores: the answer and value of each prediction.",
            code_version=fingerprint(inputs.of_scoring(benchmark)),
            kinds={"scores", "parquet"},
            **shared,
        ),
        _asset(
            "metrics",
            name,
            _metrics,
            deps=[scores],
            description="Metrics: by subset, each with a 95% interval.",
            code_version=fingerprint(inputs.of_aggregating()),
            kinds={"metrics", "sql"},
            **shared,
        ),
    ]


def _asset(stage: str, benchmark: str, compute: Stage, **options: Any) -> dg.AssetsDefinition:
    def materialize(
        context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
    ) -> dg.MaterializeResult[None]:
        cell, store = cell_of(context, benchmark), session.project.store
        with failing_plainly():
            try:
                with (
                    remembering_failure(store, cell),
                    session.also_reporting_to(context.log.info, _progress_log(context)),
                ):
                    result, metadata = compute(session, cell)
                    is_incomplete = result.facts["n_failed"] and stage != "metrics"
                    if is_incomplete:  # What did arrive is shown, and marked.
                        if stage == "predictions":
                            scoring.score(session, cell)
                        aggregation.aggregate(session, cell)
            except NotApplicableError as reason:
                context.log.info(f"Nothing to evaluate: {reason}.")
                nothing: dict[str, Any] = {"dagster/row_count": 0, "not_applicable": str(reason)}
                return dg.MaterializeResult(data_version=dg.DataVersion("not applicable"), metadata=nothing)
        if is_incomplete:
            raise dg.Failure(describe_failed_requests(result), metadata, allow_retries=False)
        metadata |= table_metadata(store, result.files[stage])
        return dg.MaterializeResult(data_version=dg.DataVersion(result.version), metadata=metadata)

    asset: dg.AssetsDefinition = dg.asset(key=[stage, benchmark], metadata=column_schema(stage), **options)(
        materialize
    )
    return asset


def _predictions(session: Session, cell: Cell) -> tuple[Result, dict[str, Any]]:
    curated, result, activity = prediction.predict(session, cell)
    session.activity[cell] = activity
    shown = ("protocol", "n_requests", "n_shortened", "input_tokens", "output_tokens", "cost", "engine")
    return result, activity | {name: result.facts[name] for name in shown} | {
        "is_sample": curated.facts["is_sample"]
    }


def _scores(session: Session, cell: Cell) -> tuple[Result, dict[str, Any]]:
    curated, _, result = scoring.score(session, cell)
    counts = {f"n_{outcome}": count for outcome, count in result.facts["outcomes"].items()}
    return result, counts | {
        "n_matched": result.facts.get("n_matched", 0),
        "is_sample": curated.facts["is_sample"],
    }


def _metrics(session: Session, cell: Cell) -> tuple[Result, dict[str, Any]]:
    result = aggregation.aggregate(session, cell)
    activity = session.activity.pop(cell, prediction.idle_activity(result))
    headline = dict(result.facts["headline"])
    shown = ("headline_metric", "protocol", "cost", "is_sample", "is_limited", "is_partial")
    return result, {
        "score": headline.pop("value"),
        **headline,
        **{name: result.facts[name] for name in shown},
        **activity,
    }


def _progress_log(context: dg.AssetExecutionContext) -> Callable[[Cell, int, int], None]:
    logged_at = time.monotonic()

    def log(cell: Cell, done: int, total: int) -> None:
        nonlocal logged_at
        if done == 0 or time.monotonic() - logged_at > _LOG_EVERY_SECONDS:
            logged_at = time.monotonic()
            context.log.info(f"{cell}: {done} of {total} requests answered.")

    return log
