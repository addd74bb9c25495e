"""scores/<benchmark>: the value of each prediction. No model runs here."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Score
from korbench_dagster.pipeline.facts import ScoreFacts
from korbench_dagster.pipeline.judging import load_verdicts
from korbench_dagster.pipeline.prediction import address_of, load_cases
from korbench_dagster.scorers.base import Case
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Result

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work


def score(work: "Work", step: "Step") -> Result[ScoreFacts]:
    benchmark, store, cases = step.benchmark, work.project.store, load_cases(work, step)
    protocol, items = step.predictions.facts["protocol"], work.materials.items(benchmark.name, step.curated)
    if step.judgements and (judging := benchmark.judging):
        scores = list(map(judging.score_with, cases, load_verdicts(store, step.judgements, cases)))
    else:
        scores = [benchmark.score(case.item, case.request, case.response, protocol) for case in cases]
    rows, checks = [], []
    for case, judged in zip(cases, scores, strict=True):
        rows += _rows(case, judged)
        checks += [vars(check) | address_of(case.request) for check in judged.checks]
    constants = {**step.cell._asdict(), "protocol": protocol, "is_sample": step.curated.facts["is_sample"]}
    table = build_table("scores", rows, **constants)
    if benchmark.scoring_sql:
        table = benchmark.values_from_sql(table, store.get(step.curated.files["items"]))
    files = {"scores": store.put(table)}
    if checks:
        files["instruction_checks"] = store.put(build_table("instruction_checks", checks, **constants))
    facts = ScoreFacts(
        outcomes=dict(Counter(judged.outcome for judged in scores)),
        headline_metric=benchmark.headline_metric(items.scored, protocol),
        n_matched=sum(judged.matched_by is not None for judged in scores),
    )
    # The metrics' record describes the whole cell, so it must be made again when any parent is.
    parents = [result.version for stage, result in step.upstream.items() if stage != "raw"]
    return Result(step.inputs, fingerprint([files, facts, parents]), files, facts)


def _rows(case: Case, judged: Score) -> list[dict[str, Any]]:
    shared = {"subset": case.item.subset, **address_of(case.request), **vars(judged)}
    return [
        shared
        | {"metric": metric, "value": value, "weight": judged.weights.get(metric, 1)}
        | {"points": judged.points.get(metric, 1)}
        for metric, value in judged.values.items()
    ]
