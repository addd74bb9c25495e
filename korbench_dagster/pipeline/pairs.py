"""The paired tests of two named cells. Only their own files are read, so no other model has a say."""

from typing import Any, TypedDict, cast

from korbench_dagster.core.files import sql_text
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Result


class PairTest(TypedDict):
    """As in `comparisons`, with the first cell as a."""

    subset: str
    metric: str
    value_a: float
    value_b: float
    difference: float
    std_error: float
    ci_low: float
    ci_high: float
    test: str
    p_value: float
    n_items: int
    n_a_better: int | None
    n_b_better: int | None


def own_tests(planner: Planner, a: CellPlan, b: CellPlan) -> list[PairTest]:
    """One for each subset and metric. None unless both cells are fresh, with one benchmark and protocol."""
    import pyarrow as pa

    from korbench_dagster.warehouse.database import run_step

    store, curated = planner.project.store, planner.benchmark(a.cell.benchmark)
    if not (a.state == b.state == "fresh" and a.result and b.result and isinstance(curated, Result)):
        return []
    cells: list[dict[str, Any]] = []
    parts = {name: [build_table(name, [])] for name in ("scores", "instruction_checks")}
    for side, benchmark, result in (("a", a.cell.benchmark, a.result), ("b", b.cell.benchmark, b.result)):
        # The query orders a pair by name.
        cells.append(result.facts["cell"] | {"model": side, "benchmark": benchmark, "shots": 0})
        for name in parts.keys() & result.files.keys():
            table = store.get(result.files[name])
            table = table.set_column(0, "model", pa.repeat(side, len(table)))
            parts[name].append(table.set_column(2, "shots", pa.repeat(pa.scalar(0, pa.int32()), len(table))))
    keys = ("model", "benchmark", "shots", "protocol", "is_sample", "is_limited", "is_partial")
    tables = {name: pa.concat_tables(own) for name, own in parts.items()} | {
        "items": store.get(curated.files["items"]),
        "current_cells": build_table("cells", [{key: cell[key] for key in keys} for cell in cells]),
    }
    rows = run_step(sql_text("unadjusted_tests"), tables).select(list(PairTest.__annotations__))
    return cast(list[PairTest], rows.sort_by([("metric", "ascending"), ("subset", "ascending")]).to_pylist())
