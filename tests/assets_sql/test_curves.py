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


def test_size_and_tokens_are_told_apart_as_by_least_squares():
    sizes, tokens = np.array([1e8, 1e9, 3e9, 7e9, 7e10, 1e9]), np.array([1e11, 1e11, 2e12, 3e11, 2e12, 9e12])
    rights = np.array([25, 38, 61, 46, 70, 66])
    models = {f"m{k}": (rights[k], {"parameters": sizes[k], "training_tokens": tokens[k]}) for k in range(6)}
    others = {"sized": (99, {"parameters": 1e9}), "zero": (1, {"parameters": 1e9, "training_tokens": 0})}
    built = with_models(models | others).build("size_against_tokens", "scaling_trends")
    design = np.column_stack([np.log10(sizes), np.log10(tokens), np.ones(6)])
    slopes, (residual,), *_ = np.linalg.lstsq(design, rights / 100)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * residual / 3)
    for row, slope, error in zip(
        rows_of(built, "FROM size_against_tokens"), slopes[:2], errors[:2], strict=True
    ):
        assert (row["n_models"], row["slope"]) == (6, approx(slope))
        assert (row["ci_low"], row["ci_high"]) == approx(stats.t.interval(0.95, 3, slope, error))
    (alone,) = rows_of(built, "FROM scaling_trends WHERE factor = 'training_tokens'")
    assert alone["slope"] == approx(stats.linregress(np.log10(tokens), rights / 100).slope)


def test_size_and_tokens_that_grow_in_step_are_not_told_apart():
    for tokens in (lambda size: 20 * size, lambda size: 3e11):
        models = {
            f"m{k}": (10 * k, {"parameters": size, "training_tokens": tokens(size)})
            for k, size in enumerate([1e8, 3e8, 7e9, 13e9])
        }
        assert with_models(models).table("size_against_tokens") == []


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


def test_more_checkpoints_leave_a_changes_own_test_alone():
    def drop(others):
        rights = {90: 60, 100: 52} | dict.fromkeys(others, 56)
        models = {f"step{step}": (right, {"family": "run", "step": step}) for step, right in rights.items()}
        return with_models(models).table("checkpoint_curves", "step IN (100, 200)")

    (alone,), (crowded, rise) = drop([]), drop([200, 300, 400])
    assert (alone["p_value"], crowded["p_value"]) == approx((2 / 2**8, 2 / 2**8))
    assert (alone["is_significant"], crowded["is_significant"], crowded["is_significant_alone"]) == (
        True,
        False,
        True,
    )
    assert crowded["change_low"] < crowded["change"] < crowded["change_high"] < 0
    assert -0.01 < rise["change_low"] < rise["change"] < rise["change_high"]
