import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from tests.assets_sql.results import instruction_rows, item, metrics_of, pick, score


def by_subset(rows, metric="accuracy"):
    return {row["subset"]: row for row in rows if row["metric"] == metric}


def interval(row):
    return row["ci_low"], row["ci_high"]


def clustered_wilson(values, questions):
    """Korn and Graubard's effective size, from statsmodels' cluster-robust variance."""
    fit = sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": questions})
    mean, degrees = fit.params[0], len(set(questions)) - 1
    size = mean * (1 - mean) / fit.bse[0] ** 2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, degrees)) ** 2
    return proportion_confint(mean * size, size, method="wilson")


@pytest.mark.parametrize(("right", "n"), [(0, 1), (1, 1), (0, 12), (12, 12), (7, 20), (1300, 1538)])
def test_accuracy_has_wilsons_interval(right, n):
    items = [item(k) for k in range(n)]
    row = by_subset(metrics_of(items, [score(of, k < right) for k, of in enumerate(items)]))["all"]
    assert (row["value"], row["n"], row["n_items"]) == (right / n, n, n)
    assert interval(row) == approx(tuple(stats.binomtest(right, n).proportion_ci(method="wilson")))
    assert row["ci_low"] <= row["value"] <= row["ci_high"]


def test_all_pools_and_macro_averages_and_unanswered_items_count():
    small = [item(k, "small", groups=["domain:x"]) for k in range(10)]
    large = [item(k, "large", groups=None) for k in range(30)]
    scores = [pick(of, 0) for of in small] + [pick(of, 0 if k < 15 else 1) for k, of in enumerate(large[:27])]
    scores += [
        score(of, 0, outcome=why)
        for of, why in zip(large[27:], ("refused", "invalid", "missing"), strict=True)
    ]
    rows = by_subset(metrics_of(small + large, scores))
    assert {name: row["value"] for name, row in rows.items()} == approx(
        {"all": 25 / 40, "macro": 0.75, "small": 1, "large": 0.5, "domain:x": 1}
    )
    for name in ("all", "macro"):
        counts = [rows[name][column] for column in ("n", "n_unanswered", "n_refused", "n_invalid", "n_items")]
        assert counts == [40, 3, 1, 1, 40]
        assert all(type(count) is int for count in counts)


def test_wordings_of_one_question_are_one_cluster():
    random = np.random.default_rng(1)
    items = [item(k) for k in range(60)]
    values = random.uniform(0, 0.5, (60, 1)) + random.uniform(0, 0.1, (60, 5))
    scores = [score(of, values[k, w], "sva", variant=w) for k, of in enumerate(items) for w in range(5)]
    row = by_subset(metrics_of(items, scores), "sva")["all"]
    assert (row["value"], row["n"], row["n_items"]) == (approx(values.mean()), 300, 60)
    assert interval(row) == approx(clustered_wilson(values.ravel(), np.repeat(np.arange(60), 5)))
    assert interval(row) == approx(
        tuple(stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()), abs=0.003
    )


def test_sub_instructions_of_one_prompt_are_one_cluster():
    random = np.random.default_rng(2)
    items = [item(k, gold=None, options=0) for k in range(80)]
    verdicts = [random.random(random.integers(1, 4)) < random.beta(1, 1) for _ in items]
    found = metrics_of(items, *instruction_rows(items, verdicts))
    rows = by_subset(found, "instruction_strict")
    for subset, kept in (("all", verdicts), ("category:a", [passed[:2] for passed in verdicts])):
        flat = np.concatenate(kept).astype(float)
        prompts = np.repeat(np.arange(80), [len(passed) for passed in kept])
        assert (rows[subset]["value"], rows[subset]["n"]) == (approx(flat.mean()), len(flat))
        assert interval(rows[subset]) == approx(clustered_wilson(flat, prompts))
    with_z = [all(passed) for passed in verdicts if len(passed) == 3]
    assert by_subset(found, "prompt_strict")["instruction:b:z"]["value"] == approx(np.mean(with_z))


def macro_f1(gold, answers):
    classes = (set(gold) | set(answers)) - {-1}
    return np.mean(
        [
            2 * np.sum((gold == c) & (answers == c)) / (np.sum(gold == c) + np.sum(answers == c))
            for c in classes
        ]
    )


def test_macro_f1_agrees_with_a_bootstrap():
    random = np.random.default_rng(3)
    gold = random.choice(3, 400, p=[0.6, 0.3, 0.1])
    answers = np.where(random.random(400) < 0.6, gold, random.integers(-1, 3, 400))
    items = [item(k, gold=int(right), options=3) for k, right in enumerate(gold)]
    scores = [pick(of, None if answer < 0 else answer) for of, answer in zip(items, answers, strict=True)]
    row = by_subset(metrics_of(items, scores, macro_f1=True), "macro_f1")["all"]
    resampled = stats.bootstrap(
        (gold, answers), macro_f1, paired=True, n_resamples=2000, method="percentile", rng=random
    )
    assert row["value"] == approx(macro_f1(gold, answers))
    assert interval(row) == approx(tuple(resampled.confidence_interval), abs=0.006)
    assert not by_subset(metrics_of(items, scores), "macro_f1")


def test_no_scores_give_no_rows():
    assert metrics_of([item(0)], []) == []


def test_the_macro_mean_of_one_subset_is_that_subset():
    items = [item(k) for k in range(20)]
    rows = by_subset(metrics_of(items, [score(of, k < 7) for k, of in enumerate(items)]))
    assert rows["macro"] | {"subset": "s"} == rows["s"]


def test_a_macro_mean_is_as_uncertain_as_a_stratified_bootstrap_says():
    random = np.random.default_rng(4)
    right = {"x": random.random(150) < 0.3, "y": random.random(400) < 0.8, "z": random.random(200) < 0.6}
    pairs = [(item(k, subset), value) for subset, values in right.items() for k, value in enumerate(values)]
    row = by_subset(metrics_of([of for of, _ in pairs], [score(*pair) for pair in pairs]))["macro"]
    resampled = stats.bootstrap(
        list(right.values()),
        lambda *subsets, axis: np.mean([s.mean(axis) for s in subsets], 0),
        method="percentile",
        rng=random,
    )
    assert interval(row) == approx(tuple(resampled.confidence_interval), abs=0.003)
