"""Two named models side by side: which of their cells compare, and on which items they differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from korbench_dagster.pipeline.plan import CellPlan
from korbench_dagster.results.selection import Row
from korbench_dagster.warehouse.database import rows_of

FLIP_TABLES = ("scores", "items")
_FLIPS = """
    WITH questions AS (
        SELECT
            model, item_id, round(sum(value * weight) / sum(weight), 10) AS value,
            string_agg(DISTINCT said, ' | ' ORDER BY said) AS answers
        FROM (
            SELECT *, if(outcome = 'answered', coalesce(answer_text, ''), '(' || outcome || ')') AS said
            FROM scores
        )
        WHERE benchmark = $benchmark AND shots = $shots AND metric = $metric AND model IN ($a, $b)
        GROUP BY model, item_id
    )
    SELECT item_id, a.value AS a, b.value AS b, a.answers AS answers_a, b.answers AS answers_b, question
    FROM questions a JOIN questions b USING (item_id) JOIN items USING (item_id)
    WHERE a.model = $a AND b.model = $b AND benchmark = $benchmark AND a.value <> b.value
    ORDER BY abs(a.value - b.value) DESC, subset, length(item_id), item_id
"""


@dataclass(frozen=True)
class Flips:
    """Each item has item_id, question, the two scores a and b, and answers_a and answers_b."""

    a_better: list[Row]
    b_better: list[Row]


def obstacle(a: CellPlan, b: CellPlan) -> str | None:
    """Why the two cells cannot be tested against each other."""
    protocols = {}
    for plan in (a, b):
        name = plan.cell.model
        if plan.result is None:
            return f"{name} has no result" + (f" ({plan.reason.rstrip('.')})" if plan.reason else "")
        if plan.stale_reason:
            return f"the result of {name} is stale ({plan.stale_reason.rstrip('.')})"
        if plan.state != "fresh":
            return f"the result of {name} is incomplete"
        if plan.result.facts["headline"]["value"] is None:
            return "it has no `judge`, and so no scores"
        protocols[plan.result.facts["cell"]["protocol"]] = name
    if len(protocols) > 1:
        used = " and ".join(f"{name} under {protocol}" for protocol, name in protocols.items())
        return f"nothing is tested across protocols, and it has {used}. Set the benchmark's `protocol`"
    return None


def flips_between(connection: duckdb.DuckDBPyConnection, a: CellPlan, b: CellPlan, metric: str) -> Flips:
    keys = {"a": a.cell.model, "b": b.cell.model, "benchmark": a.cell.benchmark, "shots": a.cell.shots}
    found = rows_of(connection, _FLIPS, keys | {"metric": metric})
    return Flips([row for row in found if row["a"] > row["b"]], [row for row in found if row["a"] < row["b"]])


def flip_lines(flips: Sequence[Row], top: float) -> list[list[Any]]:
    """An item, then each side's score and answer, then its question."""

    def side(flip: Row, name: str) -> tuple[float, str]:
        return round(flip[name] * top, 3), _excerpt(flip[f"answers_{name}"], 14)

    return [
        [flip["item_id"], *side(flip, "a"), *side(flip, "b"), _excerpt(flip["question"], 40)]
        for flip in flips
    ]


def shown_value(value: float | None, top: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value * top:{sign}.2f}" if top else f"{value:{sign}.4f}"


def _excerpt(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"
