"""metrics/<benchmark>: a cell's aggregates, from assets_sql/metrics.sql.

Its record names all of the cell's files, so the warehouse always shows one consistent state of the cell.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import sql_text
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.facts import AskingFacts, Headline, MetricFacts
from korbench_dagster.warehouse.schema import BASE_TABLES, build_table
from korbench_dagster.warehouse.store import Result

if TYPE_CHECKING:
    import pyarrow as pa

    from korbench_dagster.pipeline.work import Step, Work

_VERSION_OF = "the version of "


def aggregate(work: "Work", step: "Step") -> Result[MetricFacts]:
    store, cell, wanted = work.project.store, step.cell, _headline_of(step)
    sources = {"items": step.curated.files["items"], **step.scores.files}
    rows = metric_rows(step.benchmark, {name: store.get(file) for name, file in sources.items()})
    found = next((row for row in rows if (row["subset"], row["metric"]) == wanted), None)
    if found is None:
        raise KorbenchError(
            f"{cell.benchmark} gave no value for its headline metric '{wanted[1]}'. Check its labels."
        )
    row = _cell_row(step)
    table = build_table(
        "metrics", rows, **cell._asdict(), protocol=row["protocol"], is_sample=row["is_sample"]
    )
    made = (step.predictions, step.judgements, step.scores)
    files = {
        name: file for result in made if result for name, file in result.files.items() if name in BASE_TABLES
    }
    files["metrics"] = store.put(table)
    headline = Headline(
        value=found["value"],
        ci_low=found["ci_low"],
        ci_high=found["ci_high"],
        n=float(found["n"]),
        n_unanswered=float(found["n_unanswered"]),
    )
    facts = MetricFacts(cell=row, headline=headline)
    return Result(step.inputs, fingerprint([files, step.scores.version]), files, facts)


def metric_rows(benchmark: AnyBenchmark, tables: Mapping[str, "pa.Table"]) -> list[dict[str, Any]]:
    """From a cell's items, scores and any instruction checks."""
    from korbench_dagster.warehouse.database import run_step

    tables = {"instruction_checks": build_table("instruction_checks", []), **tables}
    found = run_step(sql_text("metrics"), tables, {"reports_macro_f1": benchmark.reports_macro_f1})
    return list(found.to_pylist())


def _headline_of(step: "Step") -> tuple[str, str]:
    return step.benchmark.headline_subset, step.scores.facts["headline_metric"]


def _cell_row(step: "Step") -> dict[str, Any]:
    benchmark, predictions = step.benchmark, step.predictions.facts
    asking: list[AskingFacts] = [result.facts for result in (step.predictions, step.judgements) if result]
    judges = (
        step.judgements.facts["judges"] if step.judgements and "judgements" in step.judgements.files else {}
    )
    settings = {
        name: value
        for name, value in asdict(benchmark.settings).items()
        if value is not None and name != "shots"
    }
    used = step.inputs | step.scores.inputs
    libraries = {
        name.removeprefix(_VERSION_OF): value for name, value in used.items() if name.startswith(_VERSION_OF)
    }
    inherited = {**step.curated.facts, **predictions}
    return {name: value for name, value in inherited.items() if name in BASE_TABLES["cells"].columns} | {
        "benchmark_type": benchmark.settings.type,
        "benchmark_settings": settings,
        "headline_metric": step.scores.facts["headline_metric"],
        "headline_subset": benchmark.headline_subset,
        "prompt_name": benchmark.prompt_name,
        "repeats": benchmark.settings.n_repeats,
        "judged_by": list(judges),
        "judge_identities": judges,
        "scale_top": benchmark.scale_top,
        "n_failed": sum(facts["n_failed"] for facts in asking),
        "cost": sum(facts["cost"] for facts in asking),
        "caveats": list(dict.fromkeys(caveat for facts in asking for caveat in facts["caveats"])),
        "n_imported": sum(sum(facts.get("imported", {}).values()) for facts in asking),
        "origins": sorted({origin for facts in asking for origin in facts.get("imported", {})}),
        "versions": predictions["versions"] | libraries,
    }
