"""The release gate: is a new model significantly worse than an old one on any benchmark?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import duckdb

from korbench_dagster.pipeline.pairs import PairTest, own_tests
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.results.display import Panel, Shown
from korbench_dagster.results.marks import notes_of, scale_of
from korbench_dagster.results.pairs import flip_lines, flips_between, obstacle, shown_value
from korbench_dagster.results.selection import Row
from korbench_dagster.warehouse.database import rows_of

LEVEL = 0.05  # the most often that equal models fail, over all benchmarks together


@dataclass(frozen=True)
class Finding:
    """One benchmark at one shot count. Values are fractions, and differences are new minus old."""

    benchmark: str
    shots: int
    protocol: str
    metric: str
    scale_top: float | None
    notes: list[str]
    new: float
    old: float
    difference: float
    ci_low: float
    ci_high: float
    n_items: int
    p_value: float  # one-sided: worse by more than the margin
    p_adjusted: float = 1.0  # over the benchmarks that were tested
    is_worse: bool = False
    worse_items: list[Row] = field(default_factory=list)  # a is the new model, and b the old
    n_better_items: int = 0


@dataclass(frozen=True, repr=False)
class Gate(Shown):
    """True where it has passed, so `assert results.gate(...)` works."""

    new: str
    old: str
    margin: float
    findings: list[Finding]
    problems: list[str]  # results that are missing, stale or incomplete
    items_shown: int | None = 20
    with_item_text: bool = True

    @property
    def verdict(self) -> Literal["passed", "failed", "undecided"]:
        return "undecided" if self.problems else "failed" if self.worse else "passed"

    @property
    def worse(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_worse]

    @property
    def exit_code(self) -> int:
        return ("passed", "failed", "undecided").index(self.verdict)

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def to_dict(self) -> dict[str, Any]:
        about = {"verdict": self.verdict, "passed": bool(self), "new": self.new, "old": self.old}
        findings = list(map(asdict, self.findings))
        return about | {"margin": self.margin, "benchmarks": findings, "problems": self.problems}

    def to_markdown(self) -> str:
        """Items are named by their ids alone, since several licences forbid passing them on."""
        return Shown.to_markdown(replace(self, with_item_text=False))

    def panels(self) -> Iterator[Panel]:
        by = f" by more than {self.margin:g}" * bool(self.margin)
        worse = ", ".join(dict.fromkeys(finding.benchmark for finding in self.worse))
        title = {
            "passed": f"Passed: {self.new} is not significantly worse than {self.old}{by} on any benchmark.",
            "failed": f"Failed: {self.new} is worse than {self.old}{by} on {worse}.",
            "undecided": f"Undecided: {self.new} cannot be tested against {self.old} on every benchmark.",
        }[self.verdict]
        columns = ("benchmark", "shots", "protocol", "metric", "items", self.new, self.old, "difference")
        method = (
            f"p is one-sided, with Holm's correction over the {len(self.findings)} tested here. Below "
            f"{LEVEL} it fails. A pass does not rule out a loss that is inside the interval."
        )
        yield Panel(
            title,
            self.problems,
            (*columns, "95% interval", "p", "verdict"),
            list(map(_line, self.findings)),
            [method] * bool(self.findings),
        )
        for finding in self.worse:
            shown, lost = finding.worse_items[: self.items_shown], len(finding.worse_items)
            rest = f" The first {len(shown)} are listed." * (0 < len(shown) < lost)
            counts = f"{lost} items got worse, and {finding.n_better_items} better.{rest}"
            lines = flip_lines(shown, finding.scale_top or 1)
            headings = ("item", self.new, "answer", self.old, "answer", "question")
            kept = range(len(headings)) if self.with_item_text else (0, 1, 3)
            yield Panel(
                f"{finding.benchmark}, {finding.shots}-shot",
                [counts],
                [headings[index] for index in kept],
                [[line[index] for index in kept] for line in lines],
            )


def _line(finding: Finding) -> list[Any]:
    top = finding.scale_top
    return [
        *(finding.benchmark, finding.shots, finding.protocol, finding.metric, finding.n_items),
        *(shown_value(value, top) for value in (finding.new, finding.old)),
        shown_value(finding.difference, top, "+"),
        f"{shown_value(finding.ci_low, top, '+')} to {shown_value(finding.ci_high, top, '+')}",
        f"{finding.p_adjusted:.3g}",
        "; ".join(["WORSE" if finding.is_worse else "not worse", *finding.notes]),
    ]


def decide(
    planner: Planner,
    connection: duckdb.DuckDBPyConnection,
    names: tuple[str, str],
    pairs: Sequence[tuple[CellPlan, CellPlan]],
    margin: float,
    items_shown: int | None,
) -> Gate:
    found, problems = [], []
    for new, old in pairs:
        is_asked = any(plan.cell.shots in planner.project.shots_of(*plan.cell[:2]) for plan in (new, old))
        if is_asked and new.state == old.state == "not applicable":
            continue
        outcome = (
            obstacle(new, old) or _gap_in(new) or _gap_in(old) or _test(planner, connection, new, old, margin)
        )
        if isinstance(outcome, Finding):
            found.append(outcome)
        else:
            problems.append(f"{new.cell.benchmark}, {new.cell.shots}-shot: {outcome}.")
    if not (found or problems):
        problems.append("They have no benchmark to be tested on.")
    adjusted = holm([finding.p_value for finding in found])
    findings = [
        replace(own, p_adjusted=p, is_worse=p < LEVEL) for own, p in zip(found, adjusted, strict=True)
    ]
    return Gate(*names, margin, findings, problems, items_shown)


def p_worse(test: PairTest, margin: float) -> float:
    """The one-sided p-value of "a is worse than b by more than `margin`". A wider margin never lowers it."""
    from scipy import special

    difference, n = test["difference"], test["n_items"]
    if difference >= -margin - 1e-12:
        return 1.0
    at_no_margin = test["p_value"] / 2
    if not margin or test["test"] == "sign":
        return at_no_margin
    if test["n_a_better"] is None or test["n_b_better"] is None:
        return max(
            at_no_margin, float(special.stdtr(max(n - 1, 1), (difference + margin) / test["std_error"]))
        )
    # Tango's score test, with a continuity correction. `gains` is their likeliest share at the margin.
    gained, lost = test["n_a_better"], test["n_b_better"]
    linear = -(gained + lost) + (2 * n - lost + gained) * margin
    gains = (math.sqrt(linear**2 + 8 * n * gained * margin * (1 - margin)) - linear) / (4 * n)
    spread = math.sqrt(n * (2 * gains + margin * (1 - margin)))
    return max(at_no_margin, float(special.ndtr(-(lost - gained - n * margin - 0.5) / spread)))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(max(highest, p_values[index] * (len(p_values) - place)), 1.0)
    return adjusted


def _gap_in(plan: CellPlan) -> str | None:
    """Absent replies score 0, so an old model's would hide a loss."""
    count = plan.result and plan.result.facts["cell"].get("n_missing")
    return f"the result of {plan.cell.model} is incomplete: {count} replies are missing" if count else None


def _test(
    planner: Planner, connection: duckdb.DuckDBPyConnection, new: CellPlan, old: CellPlan, margin: float
) -> Finding | str:
    query = "FROM cells WHERE model = ? AND benchmark = ? AND shots = ?"
    cells = [row for plan in (new, old) for row in rows_of(connection, query, plan.cell)]
    tests = {(test["metric"], test["subset"]): test for test in own_tests(planner, new, old)}
    if len(cells) < 2 or not tests:
        return "the two were not given the same items"
    cell = cells[0]
    subset = cell["headline_subset"] or "all"
    # An F1 is no mean over items, and so has no paired test.
    test = tests.get((cell["headline_metric"], subset)) or tests.get(("accuracy", subset))
    if test is None:
        return f"its headline, {cell['headline_metric']}, has no paired test"
    flips = flips_between(connection, new, old, test["metric"])
    return Finding(
        *(cell["benchmark"], cell["shots"], cell["protocol"], test["metric"], scale_of(cell, test["metric"])),
        list(dict.fromkeys(note for side in cells for note in notes_of(side))),
        *(test["value_a"], test["value_b"], test["difference"], test["ci_low"], test["ci_high"]),
        n_items=test["n_items"],
        p_value=p_worse(test, margin),
        worse_items=flips.b_better,
        n_better_items=len(flips.a_better),
    )
