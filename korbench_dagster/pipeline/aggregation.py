"""metrics/<benchmark>: a cell's aggregates, from assets_sql/metrics.sql.

Its record names all of the cell's files, so the warehouse always shows one consistent state of the cell.
"""

from dataclasses import asdict

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline import inputs, scoring
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Result


def aggregation_inputs(scores: Result) -> inputs.Inputs:
    return {"the scores": scores.version, **inputs.of_aggregating()}


def aggregate(session: Session, cell: Cell) -> Result:
    from korbench_dagster.warehouse.database import run_step
    from korbench_dagster.warehouse.sql_assets import built_in

    project, key = session.project, cell.key("metrics")
    benchmark, store = project.benchmarks[cell.benchmark], project.store
    with session.locked(key, cell):
        curated, predictions, scores = scoring.score(session, cell, may_call=False)
        now, stored = aggregation_inputs(scores), store.load(key)
        if stored and stored.inputs == now:
            return stored
        tables = {
            "instruction_checks": build_table("instruction_checks", []),
            "items": store.get(curated.files["items"]),
        }
        tables |= {name: store.get(file) for name, file in scores.files.items()}
        rows = run_step(
            built_in("metrics").text, tables, {"reports_macro_f1": benchmark.reports_macro_f1}
        ).to_pylist()
        wanted = ("all", scores.facts["headline_metric"])
        headline = next((row for row in rows if (row["subset"], row["metric"]) == wanted), None)
        if headline is None:
            raise KorbenchError(
                f"{cell.benchmark} gave no value for its headline metric '{wanted[1]}'. Check its labels."
            )
        table = build_table(
            "metrics",
            rows,
            **cell._asdict(),
            protocol=predictions.facts["protocol"],
            is_sample=curated.facts["is_sample"],
        )
        files = predictions.files | scores.files | {"metrics": store.put(table)}
        facts = {name: value for name, value in curated.facts.items() if name not in ("checks", "rows")}
        facts |= predictions.facts | {
            "benchmark_type": benchmark.settings.type,
            "benchmark_settings": {
                k: v for k, v in asdict(benchmark.settings).items() if v is not None and k != "shots"
            },
            "headline_metric": wanted[1],
            "headline": {
                name: float(headline[name]) for name in ("value", "ci_low", "ci_high", "n", "n_unanswered")
            },
            "n_failed": predictions.facts["n_failed"] + scores.facts["n_failed"],
            "failure": predictions.facts["failure"] or scores.facts.get("failure"),
            "cost": predictions.facts["cost"] + scores.facts.get("cost", 0.0),
            "versions": predictions.facts["versions"]
            | {name: inputs.installed_version(name) for name in ("duckdb", *benchmark.scoring_libraries)},
        }
        return store.save(key, Result(now, fingerprint([files, scores.version]), files, facts))
