"""How often the 95% intervals hold the truth. `python -m tests.assets_sql.simulation` prints the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from korbench_dagster.results import gate
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.sql_assets import built_in
from tests.assets_sql.results import ASSETS, CELL_FLAGS, Results, item


def right_or_wrong(random, levels, shape, variants=1):
    """Two models share each question's difficulty, which also ties its variants together."""
    difficulty = random.random((*shape, 1))
    draws = (
        np.where(random.random((*shape, variants)) < 0.7, difficulty, random.random((*shape, variants)))
        for _ in levels
    )
    return [
        (1.0 * (draw < level), np.ones(draw.shape, int)) for draw, level in zip(draws, levels, strict=True)
    ]


def wordings(random, levels, shape):
    return right_or_wrong(random, levels, shape, variants=5)


def repeats(random, levels, shape):
    """Most questions are nearly always right or nearly always wrong, as with a sampling model."""
    chances = (random.beta(0.5 * level, 0.5 * (1 - level), (*shape, 1)) for level in levels)
    draws = [1.0 * (random.random((*shape, 8)) < chance) for chance in chances]
    return [(draw, np.ones(draw.shape, int)) for draw in draws]


def sub_instructions(random, levels, shape):
    counts = random.integers(1, 4, (*shape, 1))
    asked = np.arange(3) < counts
    verdicts = right_or_wrong(random, levels, shape, variants=3)
    return [((passed * asked).sum(axis=2, keepdims=True) / counts, counts) for passed, _ in verdicts]


def uneven_points(random, levels, shape):
    points = random.choice([0.5, 1.0, 2.5, 4.0], (*shape, 1))
    return [(passed, points) for passed, _ in right_or_wrong(random, levels, shape)]


def survey_shares(random, levels, shape):
    share = random.beta(2, 4, (*shape, 1)) * 3  # Its mean is 1.
    return [
        (share * passed / 3, weights) for passed, weights in wordings(random, 3 * np.array(levels), shape)
    ]


@dataclass(frozen=True)
class Scenario:
    draw: Callable
    levels: tuple[float, float]  # the two models' true scores
    sizes: tuple[int, ...]  # questions in each subset; with several, the macro mean is judged


SCENARIOS = {
    "Right or wrong, 25 questions": Scenario(right_or_wrong, (0.6, 0.5), (25,)),
    "Right or wrong, 176 questions": Scenario(right_or_wrong, (0.35, 0.3), (176,)),
    "Right or wrong, 176 questions, near 100%": Scenario(right_or_wrong, (0.97, 0.94), (176,)),
    "1 to 3 sub-instructions, 25 prompts": Scenario(sub_instructions, (0.6, 0.5), (25,)),
    "1 to 3 sub-instructions, 100 prompts": Scenario(sub_instructions, (0.6, 0.5), (100,)),
    "1 to 3 sub-instructions, 25 prompts, near 100%": Scenario(sub_instructions, (0.95, 0.9), (25,)),
    "0.5 to 4 points, 100 questions": Scenario(uneven_points, (0.6, 0.5), (100,)),
    "5 wordings, 40 questions": Scenario(wordings, (0.6, 0.5), (40,)),
    "8 repeats, 30 questions": Scenario(repeats, (0.6, 0.5), (30,)),
    "8 repeats, 100 questions, near 100%": Scenario(repeats, (0.92, 0.88), (100,)),
    "Survey shares, 5 wordings, 40 questions": Scenario(survey_shares, (0.28, 0.25), (40,)),
    "Macro mean, subsets of 20, 40 and 100": Scenario(right_or_wrong, (0.7, 0.6), (20, 40, 100)),
    "Macro mean, 30 subsets of 5": Scenario(right_or_wrong, (0.8, 0.7), (5,) * 30),
    "Macro mean, subsets of 8 and 150": Scenario(right_or_wrong, (0.8, 0.7), (8, 150)),
    "Macro mean, sub-instructions, 4 subsets of 25": Scenario(sub_instructions, (0.6, 0.5), (25,) * 4),
}


def coverage(scenario, trials, seed=0):
    """For the first model's score, and for the difference."""
    tables, subset = _drawn(scenario, trials, seed)
    own = tables["scores"].filter(np.array(tables["scores"]["model"]) == "a")
    metrics = database.run_step(
        built_in("metrics").text, tables | {"scores": own}, {"reports_macro_f1": False}
    )
    differences = database.run_step(ASSETS["unadjusted_tests"].text, tables)
    first, second = scenario.levels
    return _share_holding(metrics, subset, first), _share_holding(differences, subset, first - second)


GATED = (
    *("Right or wrong, 25 questions", "Right or wrong, 176 questions"),
    *("Right or wrong, 176 questions, near 100%", "1 to 3 sub-instructions, 100 prompts"),
    *("0.5 to 4 points, 100 questions", "8 repeats, 30 questions", "5 wordings, 40 questions"),
    "Macro mean, subsets of 20, 40 and 100",
)


def gate_failures(names, trials, loss=0.0, margin=0.0, seed=0):
    """How often the gate fails a model that is truly `loss` worse on each of these benchmarks."""
    p_values = []
    for place, name in enumerate(names):
        level = SCENARIOS[name].levels[0]
        tables, subset = _drawn(replace(SCENARIOS[name], levels=(level - loss, level)), trials, [seed, place])
        tests = database.run_step(ASSETS["unadjusted_tests"].text, tables).to_pylist()
        p_values.append([gate.p_worse(test, margin) for test in tests if test["subset"] == subset])
    return np.mean([min(gate.holm(trial)) < gate.LEVEL for trial in zip(*p_values, strict=True)])


def _drawn(scenario, trials, seed):
    """The tables of two models, and the subset to judge. Each trial goes through the SQL as one metric."""
    random = np.random.default_rng(seed)
    items = [item(k, f"s{subset}") for subset, size in enumerate(scenario.sizes) for k in range(size)]
    items = build_table("items", items, benchmark="b")
    draws = scenario.draw(random, scenario.levels, (trials, len(items)))
    scores = [_scores(model, items, *drawn) for model, drawn in zip("ab", draws, strict=True)]
    cells = [
        CELL_FLAGS | {"model": model, "benchmark": "b", "shots": 0, "protocol": "generate"} for model in "ab"
    ]
    tables = {"items": items, "instruction_checks": build_table("instruction_checks", [])}
    tables |= {"scores": pa.concat_tables(scores), "current_cells": build_table("cells", cells)}
    return tables, "all" if len(scenario.sizes) == 1 else "macro"


SUITES = {
    "Suite of 3 benchmarks, of 30, 100 and 500 questions": ((0.3, 30), (0.6, 100), (0.8, 500)),
    "Suite of 8 benchmarks, of 50 questions each": tuple((level / 10, 50) for level in range(2, 10)),
}


def suite_coverage(members, trials, seed=0):
    """Each trial is one model. Every other member has repeats."""
    random, headlines = np.random.default_rng(seed), []
    for place, (level, size) in enumerate(members):
        items = build_table("items", [item(k) for k in range(size)], benchmark="b")
        ((values, weights),) = (repeats if place % 2 else right_or_wrong)(random, [level], (trials, size))
        tables = {"items": items, "scores": _scores("a", items, values, weights)}
        tables["instruction_checks"] = build_table("instruction_checks", [])
        rows = database.run_step(built_in("metrics").text, tables, {"reports_macro_f1": False}).to_pylist()
        own = {
            "benchmark": str(place),
            "dataset": str(place),
            "shots": 0,
            "headline_metric": "m",
        } | CELL_FLAGS
        headlines += [
            row | own | {"model": row["metric"], "metric": "m"} for row in rows if row["subset"] == "all"
        ]
    results = Results()
    results.rows["suite_members"] = [
        {"suite": "s", "benchmark": str(place), "shots": 0, "place": place} for place in range(len(members))
    ]
    results.rows["metrics"] = results.rows["cells"] = [row | {"protocol": "generate"} for row in headlines]
    results.models = {str(trial): {} for trial in range(trials)}
    truth = np.mean([level for level, _ in members])
    return np.mean([row["ci_low"] <= truth <= row["ci_high"] for row in results.table("suite_scores")])


def _scores(model, items, values, weights):
    trial, question, _ = (index.ravel() for index in np.indices(values.shape))
    constants = {"model": model, "benchmark": "b", "shots": 0, "outcome": "answered", "answer": 0}
    constants |= dict.fromkeys(("variant", "wording", "rotation", "repeat", "turn"), 0) | {"answer_text": ""}
    given, other = ("points", "weight") if weights.dtype == float else ("weight", "points")
    constants[other] = 1
    return pa.table(
        {name: pa.repeat(value, values.size) for name, value in constants.items()}
        | {name: items[name].take(question) for name in ("item_id", "subset")}
        | {"metric": pa.array(trial).cast(pa.string()), "value": values.ravel(), given: weights.ravel()}
    )


def _share_holding(table, subset, truth):
    rows = table.filter(np.array(table["subset"]) == subset)
    return np.mean((np.array(rows["ci_low"]) <= truth) & (truth <= np.array(rows["ci_high"])))


if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        print("| {} | {:.1%} | {:.1%} |".format(name, *coverage(scenario, 5000)))
    for name, members in SUITES.items():
        print(f"| {name} | {np.mean([suite_coverage(members, 500, seed) for seed in range(10)]):.1%} | |")
    for margin in (0, 0.02):
        share = np.mean([gate_failures(GATED, 1000, margin, margin, seed) for seed in range(5)])
        print(f"The gate, with a margin and a true loss of {margin}, fails {share:.1%} of the time.")
