import numpy as np
from pytest import approx
from scipy import stats

from tests.assets_sql.results import Results, item, rows_of, score


def with_models(models):
    """`models` maps a name to its right answers out of 100, and its metadata."""
    results = Results()
    items = results.benchmark([item(k) for k in range(100)])
    for model, (right, metadata) in models.items():
        results.cell(model, [score(of, k < right) for k, of in enumerate(items)])
        results.models[model] |= metadata
    return results


def test_trends_and_focus_agree_with_scipy():
    sizes, rights = np.array([1e8, 1e9, 3e9, 7e9, 7e10]), np.array([25, 48, 41, 66, 70])
    focused = np.array([False, True, False, True, False])
    models = {
        f"m{k}": (
            rights[k],
            {"parameters": sizes[k], "korean_focused": bool(focused[k]), "korean_tokens": tokens},
        )
        for k, tokens in enumerate([0, 1e9, None, 1e11, None])
    }
    built = with_models(models | {"unknown": (99, {})}).build("scaling_trends", "korean_focus")
    by_tokens, by_size = rows_of(built, "FROM scaling_trends")
    fit = stats.linregress(np.log10(sizes), rights / 100)
    assert (by_size["n_models"], by_size["slope"], by_size["correlation"]) == approx(
        (5, fit.slope, fit.rvalue)
    )
    assert (by_size["ci_low"], by_size["ci_high"]) == approx(stats.t.interval(0.95, 3, fit.slope, fit.stderr))
    assert (by_tokens["n_models"], by_tokens["slope"], by_tokens["ci_low"]) == (2, approx(0.09), None)
    (focus,) = rows_of(built, "FROM korean_focus")
    welch = stats.ttest_ind(rights[focused] / 100, rights[~focused] / 100, equal_var=False)
    assert (focus["ci_low"], focus["ci_high"], focus["p_value"]) == approx(
        (*welch.confidence_interval(), welch.pvalue)
    )


def test_one_model_of_each_kind_gives_a_difference_and_no_test():
    models = {"a": (60, {"korean_focused": True}), "b": (40, {"korean_focused": False})}
    (row,) = with_models(models).table("korean_focus")
    assert (row["difference"], row["ci_low"], row["p_value"]) == (approx(0.2), None, None)


def test_checkpoints_follow_their_step_and_count_once_in_scaling():
    rights = {90: 30, 200: 50, 1000: 49}
    models = {
        f"step{step}": (right, {"family": "run", "step": step, "parameters": 1e9})
        for step, right in rights.items()
    }
    built = with_models(models | {"other": (10, {"family": "other", "step": 100})}).build(
        "checkpoint_curves", "scaling"
    )
    rows = rows_of(built, "FROM checkpoint_curves WHERE family = 'run'")
    assert [(row["step"], row["change"]) for row in rows] == [
        (90, None),
        (200, approx(0.2)),
        (1000, approx(-0.01)),
    ]
    assert rows[1]["p_adjusted"] < 0.001 < rows[2]["p_adjusted"]
    assert built.sql("SELECT model FROM scaling").fetchall() == [("step1000",)]
