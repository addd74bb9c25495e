import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import CompareMeans

from tests.assets_sql.results import Results, instruction_rows, item, rows_of, score


def with_values(values, items=None, metric="accuracy"):
    """`values` maps a model, or (model, shots), to a value or a list of variants' values for each item."""
    results = Results()
    items = results.benchmark(items or [item(k) for k in range(len(next(iter(values.values()))))])
    for key, own in values.items():
        model, shots = (key, 0) if isinstance(key, str) else key
        scores = [
            score(of, value, metric, variant=variant)
            for of, variants in zip(items, own, strict=True)
            for variant, value in enumerate(np.atleast_1d(variants))
        ]
        results.cell(model, scores[::-1] if model == "b" else scores, shots=shots)
    return results


def interval(row):
    return row["ci_low"], row["ci_high"]


def test_mcnemar_and_holm_agree_with_statsmodels_in_every_subset():
    random = np.random.default_rng(0)
    items = [
        item(k, "xyz"[k % 3], groups=["domain:d"] * (k % 3 > 0) + ["odd:yes"] * (k % 2)) for k in range(240)
    ]
    ease = random.random(240)
    right = {
        m: (ease + random.normal(0, 0.3, 240) < level)
        for m, level in zip("abcd", (0.5, 0.55, 0.6, 0.8), strict=True)
    }
    right["e"] = right["a"]  # so that p-values tie
    rows = with_values(right, items).table("comparisons")
    assert {row["subset"] for row in rows} == {"all", "macro", "x", "y", "z", "domain:d", "odd:yes"}
    for subset in ("all", "x", "domain:d", "odd:yes"):
        inside = [subset in ("all", of["subset"], *of["groups"]) for of in items]
        family = [row for row in rows if row["subset"] == subset]
        assert len(family) == 10
        for row in family:
            a, b = right[row["model_a"]][inside], right[row["model_b"]][inside]
            only_a, only_b, n = np.sum(a & ~b), np.sum(b & ~a), len(a)
            assert (row["test"], row["n_a_better"], row["n_b_better"], row["n_items"]) == (
                "mcnemar_exact",
                only_a,
                only_b,
                n,
            )
            assert row["difference"] == approx(a.mean() - b.mean())
            assert row["p_value"] == approx(mcnemar([[0, only_a], [only_b, 0]]).pvalue, rel=1e-9, abs=0)
            padded = np.r_[a.astype(int) - b, 1, -1]
            assert interval(row) == approx(
                stats.norm.interval(0.95, padded.mean(), stats.sem(padded, ddof=0))
            )
        holm = multipletests([row["p_value"] for row in family], method="holm")[1]
        assert [row["p_adjusted"] for row in family] == approx(holm, rel=1e-9, abs=0)


def test_wordings_are_paired_by_question():
    random = np.random.default_rng(1)
    values = {m: random.uniform(0, 0.5, (50, 1)) + random.uniform(0, 0.1, (50, 5)) for m in "ab"}
    expected = stats.ttest_rel(values["a"].mean(axis=1), values["b"].mean(axis=1))
    rows = with_values(values, metric="sva").table("comparisons")
    assert len(rows) == 3  # With one subset, it and all and macro are the same.
    for row in rows:
        assert (row["test"], row["n_items"], row["n_a_better"]) == ("paired_t", 50, None)
        assert row["p_value"] == approx(expected.pvalue)
        assert row["difference"] / row["std_error"] == approx(expected.statistic)
        assert interval(row) == approx(tuple(expected.confidence_interval()))


def test_sub_instructions_are_clustered_by_prompt():
    random = np.random.default_rng(2)
    results = Results()
    items = results.benchmark([item(k, gold=None, options=0) for k in range(70)])
    sizes = random.integers(1, 4, 70)
    verdicts = {m: [random.random(size) < random.beta(1, 1) for size in sizes] for m in "ab"}
    for model, own in verdicts.items():
        results.cell(model, *instruction_rows(items, own), protocol="generate")
    rows = {(row["metric"], row["subset"]): row for row in results.table("comparisons")}
    for subset, kept in (("all", 3), ("category:a", 2)):
        a, b = (np.concatenate([passed[:kept] for passed in verdicts[m]]).astype(float) for m in "ab")
        prompts = np.repeat(np.arange(70), np.minimum(sizes, kept))
        fit = sm.OLS(a - b, np.ones(len(a))).fit(cov_type="cluster", cov_kwds={"groups": prompts}, use_t=True)
        row = rows["instruction_strict", subset]
        assert (row["difference"], row["p_value"]) == approx((fit.params[0], fit.pvalues[0]))
        assert interval(row) == approx(tuple(fit.conf_int()[0]))
    assert rows["prompt_strict", "all"]["test"] == "mcnemar_exact"
    assert rows["instruction_strict", "instruction:b:z"]["n_items"] == np.sum(sizes == 3)


def test_a_macro_mean_of_two_subsets_has_welchs_test():
    random = np.random.default_rng(3)
    items = [item(k, "small" if k < 20 else "large") for k in range(120)]
    right = {m: random.random(120) < level for m, level in (("a", 0.7), ("b", 0.5))}
    (row,) = with_values(right, items).table("comparisons", "subset = 'macro'")
    gaps = right["a"].astype(float) - right["b"]
    welch = CompareMeans.from_data(gaps[:20] / 2, -gaps[20:] / 2)
    assert row["difference"] == approx((gaps[:20].mean() + gaps[20:].mean()) / 2)
    assert row["p_value"] == approx(welch.ttest_ind(usevar="unequal")[1])
    assert interval(row) == approx(welch.tconfint_diff(usevar="unequal"))


@pytest.mark.parametrize(
    ("a", "b", "p_value"),
    [
        ([1] * 8, [1] * 8, 1),
        ([1] * 8, [0] * 8, 2 / 2**8),
        ([0.3, 0.1, 0.7], [0.3, 0.1, 0.7], 1),
        ([0.3, 0.4, 0.7], [0.2, 0.3, 0.6], 2 / 2**3),
        ([0.3], [0.2], 1),
    ],
)
def test_without_any_spread_there_is_no_false_certainty(a, b, p_value):
    for row in with_values({"a": a, "b": b}).table("comparisons"):
        assert row["p_value"] == approx(p_value)
        assert -1 <= row["ci_low"] <= row["difference"] <= row["ci_high"] <= 1
        assert row["ci_high"] - row["ci_low"] > 0.3


def test_only_current_cells_with_one_protocol_and_the_same_items_are_compared():
    results = Results()
    items = results.benchmark([item(k, "xy"[k % 2]) for k in range(10)])
    scores = [score(of, 1) for of in items]
    for model in "ab":
        results.cell(model, scores)
    results.cell("generating", scores, protocol="generate")
    results.cell("stale", scores, is_stale=True)
    results.cell("incomplete", scores, is_complete=False)
    results.cell("fewer", scores[1:])
    results.cell("a", scores, shots=5, is_stale=True)
    results.cell("b", scores, shots=5, protocol="generate")
    built = results.build("leaderboard", "shot_effects")
    assert built.sql("SELECT DISTINCT model_a, model_b, shots FROM comparisons").fetchall() == [("a", "b", 0)]
    assert rows_of(built, "FROM shot_effects") == []
    unranked = built.sql(
        "SELECT model, next_model, tied_with FROM leaderboard WHERE rank IS NULL AND shots = 0"
    )
    assert unranked.fetchall() == [("incomplete", None, None), ("stale", None, None)]


def test_the_leaderboard_names_those_that_cannot_be_told_apart():
    right = {model: np.arange(100) < count for model, count in {"z": 90, "y": 88, "x": 88, "w": 40}.items()}
    rows = with_values(right).table("leaderboard")
    assert [(r["model"], r["rank"], r["next_model"], r["tied_with_next"], r["tied_with"]) for r in rows] == [
        ("z", 1, "x", True, ["x", "y"]),
        ("x", 2, "y", True, ["y", "z"]),
        ("y", 2, "w", False, ["x", "z"]),
        ("w", 4, None, None, []),
    ]


def test_shots_are_paired_within_a_model():
    counts = {("a", 0): 40, ("a", 1): 47, ("a", 5): 38, ("b", 0): 10, ("b", 5): 30}
    results = with_values({key: np.arange(60) < count for key, count in counts.items()})
    rows = {
        (r["model"], r["base_shots"], r["shots"]): r for r in results.table("shot_effects", "subset = 'all'")
    }
    assert {key: (r["n_gained"], r["n_lost"]) for key, r in rows.items()} == {
        ("a", 0, 1): (7, 0),
        ("a", 0, 5): (0, 2),
        ("a", 1, 5): (0, 9),
        ("b", 0, 5): (20, 0),
    }
    assert rows["a", 0, 1]["difference"] == approx(7 / 60)
    assert rows["a", 0, 1]["p_adjusted"] == approx(2 * stats.binomtest(7, 7).pvalue)
    assert rows["b", 0, 5]["p_adjusted"] == approx(stats.binomtest(20, 20).pvalue)
