"""Is the difference between two models real, and which items make it?"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.pipeline.plan import CellPlan
from korbench_dagster.results.display import Panel, Shown
from korbench_dagster.results.marks import notes_of, scale_of, setting_of
from korbench_dagster.results.pairs import Flips, flip_lines, flips_between, obstacle, shown_value
from korbench_dagster.results.selection import Row
from korbench_dagster.warehouse.database import rows_of

# The table holds each pair once, so it is turned round where B comes first.
_TESTS = """
    SELECT
        subset, metric, n_items, test, p_value, is_significant_alone, p_adjusted, is_significant,
        if(model_a = $a, value_a, value_b) AS value_a,
        if(model_a = $a, value_b, value_a) AS value_b,
        if(model_a = $a, own.difference, 0 - own.difference) AS difference,
        if(model_a = $a, own.ci_low, -own.ci_high) AS ci_low,
        if(model_a = $a, own.ci_high, -own.ci_low) AS ci_high
    FROM comparisons own
    WHERE benchmark = $benchmark AND shots = $shots
        AND model_a = least($a, $b) AND model_b = greatest($a, $b)
    ORDER BY metric <> $metric, metric, subset <> $subset, subset <> 'all',
        subset <> 'macro', contains(subset, ':'), subset
"""
_COLUMNS = ("difference", "95% interval", "p", "Holm p", "test")


@dataclass(frozen=True)
class BenchmarkComparison:
    cells: tuple[Row, Row]  # A's and B's rows of `cells`
    tests: list[Row]  # as in `comparisons`, of A minus B; the first is the one that was asked for
    flips: Flips


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """The paired tests of model `a` minus model `b`, on each benchmark that both have a current result on."""

    a: str
    b: str
    benchmarks: list[BenchmarkComparison]
    left_out: list[str]
    items_shown: int | None = 20  # None shows every item, metric and grouping

    def to_dict(self) -> dict[str, Any]:
        benchmarks = [
            {key: own.cells[0][key] for key in ("benchmark", "shots", "protocol")}
            | own.tests[0]
            | {"notes_a": notes_of(own.cells[0]), "notes_b": notes_of(own.cells[1]), "tests": own.tests}
            | vars(own.flips)
            for own in self.benchmarks
        ]
        return {"model_a": self.a, "model_b": self.b, "benchmarks": benchmarks, "left_out": self.left_out}

    def panels(self) -> Iterator[Panel]:
        for own in self.benchmarks:
            yield self._tests(own)
            top = scale_of(own.cells[0], own.tests[0]["metric"]) or 1
            for name, won in ((self.a, own.flips.a_better), (self.b, own.flips.b_better)):
                shown = won[: self.items_shown]
                rest = f"; {len(won) - len(shown)} not listed (see --all)" if len(shown) < len(won) else ""
                yield Panel(
                    above=[f"Items where {name} did better: {len(won)}{rest}"],
                    columns=("item", self.a, "answer", self.b, "answer", "question"),
                    rows=flip_lines(shown, top),
                )
        unit = ", or points of the judge's scale" * any(own.cells[0]["scale_top"] for own in self.benchmarks)
        yield Panel(
            above=[
                f"Values are fractions{unit}. p is this pair's own test, which no other model changes. "
                "Holm p is corrected over all pairs, for one that was picked from the leaderboard."
            ]
        )

    def _tests(self, own: BenchmarkComparison) -> Panel:
        cell, main = own.cells[0], own.tests[0]
        shared = [note for note in notes_of(cell) if note in notes_of(own.cells[1])]
        title = [cell["benchmark"], f"{cell['shots']}-shot", f"protocol {cell['protocol']}", *shared]
        above = [
            f"{side['model']}: {'; '.join(notes)}"
            for side in own.cells
            if (notes := [note for note in notes_of(side) if note not in shared])
        ]
        if main["is_significant_alone"]:
            doubt = " That does not hold when corrected over all pairs." * (not main["is_significant"])
            above.append(
                f"{self.a if main['difference'] > 0 else self.b} is ahead on {main['metric']}.{doubt}"
            )
        else:
            above.append(f"{self.a} and {self.b} cannot be told apart on {main['metric']}.")
        rows = []
        for test in self._worth_showing(own.tests):
            top = scale_of(cell, test["metric"])
            rows.append(
                [
                    *(test[name] for name in ("metric", "subset", "n_items")),
                    *(shown_value(test[name], top) for name in ("value_a", "value_b")),
                    shown_value(test["difference"], top, "+"),
                    f"{shown_value(test['ci_low'], top, '+')} to {shown_value(test['ci_high'], top, '+')}",
                    *(f"{test[name]:.3g}" for name in ("p_value", "p_adjusted")),
                    test["test"],
                ]
            )
        heading = ", ".join([*title, *setting_of(cell, with_defaults=True)])
        return Panel(heading, above, ("metric", "subset", "items", self.a, self.b, *_COLUMNS), rows)

    def _worth_showing(self, tests: list[Row]) -> Iterator[Row]:
        """A lone subset, and its macro mean, would only repeat the row of all items."""
        seen = set()
        for test in tests:
            is_main = test["metric"] == tests[0]["metric"] and ":" not in test["subset"]
            same = test["metric"], round(test["difference"], 9), round(test["ci_low"] or 0, 9)
            is_whole = any(
                other["subset"] == "all"
                and (other["metric"], other["n_items"]) == (test["metric"], test["n_items"])
                for other in tests
            )
            if (self.items_shown is None or test["subset"] == "all" or is_main) and not (
                is_whole and same in seen
            ):
                seen.update([same] * is_whole)
                yield test


def compare(
    connection: duckdb.DuckDBPyConnection,
    names: tuple[str, str],
    pairs: Iterable[tuple[CellPlan, CellPlan]],
    metric: str | None,
    items_shown: int | None,
    warn: Callable[[str], None],
) -> Comparison:
    found, left_out, known = [], [], set[str]()
    for a, b in pairs:
        _, benchmark, shots = a.cell
        if reason := obstacle(a, b):
            if a.result or b.result:
                left_out.append(f"{benchmark}, {shots}-shot is left out: {reason}.")
                warn(left_out[-1])
            continue
        query = "FROM cells WHERE model = ? AND benchmark = ? AND shots = ?"
        first, second = (rows_of(connection, query, plan.cell)[0] for plan in (a, b))
        keys = {"a": names[0], "b": names[1], "benchmark": benchmark, "shots": shots}
        keys |= {"metric": metric or first["headline_metric"], "subset": first["headline_subset"] or "all"}
        tests = rows_of(connection, _TESTS, keys)
        known.update(test["metric"] for test in tests)
        if tests and metric in (None, tests[0]["metric"]):
            flips = flips_between(connection, a, b, tests[0]["metric"])
            found.append(BenchmarkComparison((first, second), tests, flips))
    if metric is not None and known and metric not in known:
        raise KorbenchError(f"There is no paired test of the metric '{metric}'. {suggest(metric, known)}")
    if not found:
        raise KorbenchError(
            f"{names[0]} and {names[1]} have no current results under the same benchmark, shots and "
            "protocol. `korbench status` shows what `korbench run` would add."
        )
    return Comparison(*names, found, left_out, items_shown)
