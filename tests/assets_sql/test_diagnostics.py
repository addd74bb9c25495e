import numpy as np
from pytest import approx
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa

from tests.assets_sql.results import Results, item, pick, score


def picking(items, answers, **more):
    return [pick(of, answer, **more) for of, answer in zip(items, answers, strict=True)]


def in_every_rotation(items, choose):
    return [pick(of, choose(of, turn), turn) for of in items for turn in range(len(of["choices"]))]


def test_chance_follows_the_number_of_options():
    results = Results()
    items = [item(k, "two", options=2) for k in range(100)] + [item(k, "five", options=5) for k in range(100)]
    results.benchmark([*items, item(0, "free", gold=None, options=0)])
    results.cell("guessing", [score(of, k % len(of["choices"]) == 0) for k, of in enumerate(items)])
    results.cell("good", picking(items, [0] * 200))
    results.cell("wrong", picking(items, [1] * 200))
    results.cell("rotating", in_every_rotation(items, lambda of, turn: turn))
    rows = {(r["model"], r["subset"]): (r["chance"], r["verdict"]) for r in results.table("chance_levels")}
    assert [rows["guessing", subset] for subset in ("two", "five", "all")] == [
        (c, "chance") for c in (0.5, 0.2, 0.35)
    ]
    assert rows["rotating", "all"] == (approx(2 / 7), "chance")
    warnings = {row["model"]: row["message"] for row in results.warnings("above_chance")}
    assert set(warnings) == {"guessing", "wrong", "rotating"}
    assert "guessing on b, 0-shot: accuracy 35.0%" in warnings["guessing"]
    assert "is below chance" in warnings["wrong"]


def test_a_bias_is_told_from_a_lopsided_answer_key():
    random = np.random.default_rng(0)
    results = Results()
    gold = random.choice(4, 400, p=[0.7, 0.1, 0.1, 0.1])
    items = results.benchmark([item(k, gold=int(right)) for k, right in enumerate(gold)])
    guesses, knows = random.integers(0, 4, 400), random.random(400) < 0.5
    answers = {"perfect": gold, "guessing": guesses, "half": np.where(knows, gold, guesses)}
    answers |= {"always_a": [0] * 400, "leaning_c": np.where(knows, gold, 2), "silent": [None] * 400}
    for model, own in answers.items():
        results.cell(model, picking(items, own))
    results.cell("first_shown", in_every_rotation(items, lambda of, turn: turn))
    results.cell("same_option", in_every_rotation(items, lambda of, turn: 1))
    rows = results.table("option_bias")
    favoured = {(row["model"], row["position"]) for row in rows if row["is_favoured"]}
    assert favoured == {("always_a", 0), ("leaning_c", 2), ("first_shown", 0)}
    for row in (row for row in rows if row["model"] == "half"):
        tail = stats.binomtest(row["n_picked"], 400, row["expected_share"], alternative="greater").pvalue
        assert row["p_adjusted"] == approx(min(1, 4 * tail))
        assert row["gold_share"] == approx(np.mean(gold == row["position"]))
    assert (
        "leaning_c on b, 0-shot: biased towards option C" in results.warnings("no_option_bias")[-1]["message"]
    )


def test_always_saying_yes_is_a_bias_with_two_options():
    results = Results()
    items = results.benchmark([item(k, gold=k % 2, options=2) for k in range(30)])
    results.cell("yes", picking(items, [1] * 30))
    assert [row["is_favoured"] for row in results.table("option_bias")] == [False, True]


def test_rotations_give_accuracy_and_consistency():
    results = Results()
    items = results.benchmark([item(k) for k in range(4)])
    answers = {"s/0": [0, 0, 0, 0], "s/1": [2, 2, 2, 2], "s/2": [0, 1, 2, 3], "s/3": [0, 0, 0, None]}
    results.cell("m", in_every_rotation(items, lambda of, turn: answers[of["item_id"]][turn]))
    results.cell("unrotated", picking(items, [0] * 4))
    (row,) = results.table("rotation_consistency", "subset = 'all'")
    columns = ("accuracy", "accuracy_unrotated", "accuracy_every_rotation", "consistency", "n_items")
    assert [row[column] for column in columns] == [0.5, 0.75, 0.25, 0.5, 4]


def test_unanswered_requests_count_once_however_many_metrics():
    results = Results()
    items = results.benchmark([item(k) for k in range(20)])
    for model, outcomes in {
        "none": [],
        "few": ["invalid"],
        "many": ["refused", "refused", "cut_off"],
    }.items():
        padded = outcomes + ["answered"] * (20 - len(outcomes))
        scores = [
            score(of, 0, m, outcome=why)
            for of, why in zip(items, padded, strict=True)
            for m in ("accuracy", "other")
        ]
        results.cell(model, scores)
    assert {row["model"]: row["share"] for row in results.table("unanswered")} == {
        "none": 0,
        "few": 0.05,
        "many": 0.15,
    }
    assert [row["message"] for row in results.warnings("few_unanswered")] == [
        "many on b, 0-shot: 3 of 20 requests (15.0%) are unanswered and score 0: "
        "2 refused, 1 cut off (raise max_tokens)."
    ]


def test_protocols_agree_on_the_items_that_they_share():
    random = np.random.default_rng(1)
    results = Results()
    items = [item(k, gold=k % 4) for k in range(120)]
    by_label = random.integers(0, 4, 120)
    generated = np.where(random.random(120) < 0.6, by_label, random.integers(0, 3, 120))[:100]
    results.benchmark(items, "b", dataset="d")
    results.benchmark(items[:100], "limited", dataset="d")
    results.benchmark(items, "other")
    results.cell("m", picking(items, by_label))
    results.cell(
        "m",
        picking(items[:100], [None] * 10 + list(generated[10:])),
        benchmark="limited",
        protocol="generate",
    )
    results.cell("m", picking(items, by_label), benchmark="other", protocol="generate")
    (row,) = results.table("protocol_agreement")
    a, b = generated[10:], by_label[10:100]
    assert (row["protocol_a"], row["protocol_b"], row["n_shared"], row["n_answered"]) == (
        "generate",
        "label",
        100,
        90,
    )
    assert row["agreement"] == approx(np.mean(a == b))
    assert row["kappa"] == approx(cohens_kappa(stats.contingency.crosstab(a, b).count).kappa)
    assert row["accuracy_a"] == approx(np.sum(a == np.arange(10, 100) % 4) / 100)


def test_calibration_bins_confidence():
    random = np.random.default_rng(2)
    confidence = np.r_[random.uniform(0.25, 1, 299), 1]
    right = random.random(300) < confidence**2
    results = Results()
    items = results.benchmark([item(k) for k in range(300)])
    results.cell("m", [score(of, r, confidence=c) for of, r, c in zip(items, right, confidence, strict=True)])
    results.cell("generating", picking(items, [0] * 300), protocol="generate")
    rows = results.table("calibration")
    counts, hits, sums = (
        np.histogram(confidence, 8, (0.2, 1), weights=w)[0] for w in (None, right * 1.0, confidence)
    )
    assert [row["n"] for row in rows] == list(counts)
    assert [row["accuracy"] for row in rows] == approx(hits / counts)
    assert rows[0]["ece"] == approx(np.abs(hits - sums).sum() / 300)
    assert rows[0]["brier"] == approx(np.mean((confidence - right) ** 2))


def test_a_label_is_doubted_when_independent_models_share_a_wrong_answer():
    results = Results()
    items = results.benchmark([item(k) for k in range(4)])
    # Item 0 is missed alike, 1 in different ways, 2 by one family's checkpoints, and 3 by all who answer.
    answers = {"a": [2, 1, 0, 3], "b": [2, 2, None, 3], "c": [2, 3, None, None], "chance": [0, 0, 1, 0]}
    answers |= {f"step{step}": [2, 1, 1, 3] for step in range(9)}
    for model, own in answers.items():
        results.cell(model, picking(items, own), metrics=False)
        results.cell(model, picking(items, own), shots=3, metrics=False)
    results.models["chance"] = {"backend": "baseline"}
    for step in range(9):
        results.models[f"step{step}"] |= {"family": "run", "step": step}
    rows = results.table("likely_label_errors")
    assert [(r["item_id"], r["answer_text"], r["n_agreeing"], r["n_models"]) for r in rows] == [
        ("s/0", "보기 2", 4, 4),
        ("s/3", "보기 3", 3, 3),
    ]
