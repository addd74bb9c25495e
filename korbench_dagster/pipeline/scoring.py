"""scores/<benchmark>: judging each prediction. No model runs here, except an `answer_matcher`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Item, Request, Response, Score
from korbench_dagster.pipeline import answering, inputs, prediction
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.schema import arrow_schema, build_table
from korbench_dagster.warehouse.store import Result

_Case = tuple[Item, Request, Response]


def scoring_inputs(project: Project, cell: Cell, curated: Result, predictions: Result) -> inputs.Inputs:
    own = inputs.of_scoring(project.benchmarks[cell.benchmark])
    found = {"the items": curated.version, "the predictions": predictions.version, **own}
    if matcher := _matcher_of(project, cell, predictions):
        found["the answer matcher"] = answering.cache_name(project.backends[matcher], "generate")
    return found


def score(session: Session, cell: Cell, *, may_call: bool = True) -> tuple[Result, Result, Result]:
    """The current items, predictions and scores. `may_call` is for the matcher alone."""
    project, key = session.project, cell.key("scores")
    benchmark, store = project.benchmarks[cell.benchmark], project.store
    curated, predictions, _ = prediction.predict(session, cell, may_call=False)
    with session.locked(key, cell):
        now, stored = scoring_inputs(project, cell, curated, predictions), store.load(key)
        if stored and stored.inputs == now and not (stored.facts["n_failed"] and may_call):
            return curated, predictions, stored
        protocol, items = predictions.facts["protocol"], session.items(cell.benchmark, curated).scored
        by_id = {item.item_id: item for item in items}
        requests = session.prompts(cell, curated, protocol).requests
        responses = prediction.load_responses(project, predictions)
        cases = [(by_id[r.item_id], r, response) for r, response in zip(requests, responses, strict=True)]
        scores = [benchmark.score(*case, protocol) for case in cases]
        matched, facts = _match_leftovers(session, cell, curated, predictions, cases, scores, may_call)
        matcher = _matcher_of(project, cell, predictions)
        rows, checks = [], []
        for index, (item, request, _) in enumerate(cases):
            judged = scores[index] = matched.get(index, scores[index])
            rows += _rows(item, request, judged, matcher if index in matched else None)
            checks += [vars(check) | {"item_id": item.item_id} for check in judged.checks]
        constants = {**cell._asdict(), "protocol": protocol, "is_sample": curated.facts["is_sample"]}
        table = build_table("scores", rows, **constants, **({"value": None} if benchmark.scoring_sql else {}))
        if benchmark.scoring_sql:
            table = _values_from_sql(benchmark.scoring_sql, table, store.get(curated.files["items"]))
        files = {"scores": store.put(table)}
        if checks:
            files["instruction_checks"] = store.put(build_table("instruction_checks", checks, **constants))
        facts |= {
            "outcomes": dict(Counter(judged.outcome for judged in scores)),
            "headline_metric": benchmark.headline_metric(items, protocol),
        }
        version = fingerprint(
            [files, facts["n_failed"], facts["headline_metric"], predictions.version, curated.version]
        )
        return curated, predictions, store.save(key, Result(now, version, files, facts))


def _rows(item: Item, request: Request, judged: Score, matched_by: str | None) -> list[dict[str, Any]]:
    shared = {
        "item_id": item.item_id,
        "subset": item.subset,
        "variant": request.variant,
        "wording": request.wording,
        "rotation": request.rotation,
        "matched_by": matched_by,
        **vars(judged),
    }
    return [
        shared | {"metric": metric, "value": value, "weight": judged.weights.get(metric, 1)}
        for metric, value in judged.values.items()
    ]


def _values_from_sql(name: str, answers: Any, items: Any) -> Any:
    from korbench_dagster.warehouse.database import run_step
    from korbench_dagster.warehouse.sql_assets import built_in

    schema = arrow_schema("scores")
    table = run_step(built_in(f"steps/{name}").text, {"answers": answers, "items": items})
    # A fixed order keeps the file, and so the version, the same for the same values.
    return (
        table.select(schema.names)
        .cast(schema)
        .sort_by([(c, "ascending") for c in ("item_id", "variant", "metric")])
    )


def _matcher_of(project: Project, cell: Cell, predictions: Result) -> str | None:
    settings = project.benchmarks[cell.benchmark].settings
    return getattr(settings, "answer_matcher", None) if predictions.facts["protocol"] == "generate" else None


def _match_leftovers(
    session: Session,
    cell: Cell,
    curated: Result,
    predictions: Result,
    cases: Sequence[_Case],
    scores: Sequence[Score],
    may_call: bool,
) -> tuple[dict[int, Score], dict[str, Any]]:
    """The scores of the unreadable replies that the matcher could place, by index."""
    benchmark, matcher = (
        session.project.benchmarks[cell.benchmark],
        _matcher_of(session.project, cell, predictions),
    )
    leftovers = [index for index, judged in enumerate(scores) if matcher and judged.outcome == "invalid"]
    asked = {index: request for index in leftovers if (request := benchmark.matcher_request(*cases[index]))}
    if not matcher or not asked:
        return {}, {"n_failed": 0}
    answers = answering.answer(
        session, cell._replace(model=matcher), curated, "generate", list(asked.values()), may_call=may_call
    )
    rescored = {
        index: benchmark.score(cases[index][0], cases[index][1], response, "generate")
        for index, response in zip(asked, answers.responses, strict=True)
    }
    matched = {index: judged for index, judged in rescored.items() if judged.outcome == "answered"}
    failed = [response for response in answers.responses if response.status == "failed"]
    return matched, {
        "n_failed": len(failed),
        "failure": f"the answer matcher {matcher}: {failed[0].detail}" if failed else None,
        "cache": answering.cache_name(session.project.backends[matcher], "generate"),
        "n_matched": len(matched),
        "cost": sum(response.cost for response in answers.responses),
    }
