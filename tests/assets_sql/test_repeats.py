from itertools import combinations

import pytest

from tests.assets_sql.results import Results, instruction_rows, item, metrics_of, score


def sampled(of, answers, gold="7"):
    """None is a reply with no answer. Answers that start with the gold are right."""
    return [
        score(of, bool(answer and answer.startswith(gold)), repeat=n, variant=n, answer_text=answer)
        | ({} if answer else {"outcome": "invalid"})
        for n, answer in enumerate(answers)
    ]


def values(items, scores, checks=()):
    return {row["metric"]: row for row in metrics_of(items, scores, checks) if row["subset"] == "all"}


def test_pass_at_k_is_the_share_of_draws_that_hold_a_right_answer():
    answers = [list("712345"), list("777123"), list("111111"), list("777777")]
    items = [item(k) for k in range(4)]
    found = values(items, [row for of, own in zip(items, answers, strict=True) for row in sampled(of, own)])
    assert set(found) == {"accuracy", "majority", "pass_at_1", "pass_at_2", "pass_at_4", "pass_at_6"}
    for k in (1, 2, 4, 6):
        draws = ["7" in draw for own in answers for draw in combinations(own, k)]
        assert found[f"pass_at_{k}"]["value"] == pytest.approx(sum(draws) / len(draws))
    assert found["accuracy"]["value"] == pytest.approx(found["pass_at_1"]["value"])
    assert (found["accuracy"]["n"], found["accuracy"]["n_items"], found["pass_at_2"]["n"]) == (24, 4, 4)


@pytest.mark.parametrize(
    ("answers", "share"),
    [
        (["7", "7", "1", "2"], 1),
        (["7", "1", "1", "2"], 0),
        (["7", "7", "1", "1"], 1 / 2),
        (["7", "1", "2", None], 1 / 3),
        (["7", None, None, None], 1),
        ([None] * 4, 0),
        (["7", "7.0", "1", "2"], 1),
    ],
)
def test_the_majority(answers, share):
    assert values([item(0)], sampled(item(0), answers))["majority"]["value"] == pytest.approx(share)


def test_only_right_or_wrong_metrics_with_repeats_get_them():
    assert set(values([item(0)], sampled(item(0), ["7"]))) == {"accuracy"}
    graded = [score(item(0), 0.5, "judge_score", repeat=n, variant=n) for n in range(2)]
    assert set(values([item(0)], graded)) == {"judge_score"}


def test_variants_are_requests_of_their_own_and_unnamed_answers_get_no_vote():
    scores = [score(item(0), variant % 2, repeat=variant // 2, variant=variant) for variant in range(4)]
    found = {name: row["value"] for name, row in values([item(0)], scores).items()}
    assert found == {"accuracy": 0.5, "pass_at_1": 0.5, "pass_at_2": 0.5}


def test_repeating_the_same_answers_does_not_narrow_the_interval():
    items = [item(k) for k in range(40)]
    once, often = (
        values(items, [row for k, of in enumerate(items) for row in sampled(of, ["71"[k % 2]] * n)])[
            "accuracy"
        ]
        for n in (1, 16)
    )
    assert often["ci_low"] <= once["ci_low"] < 0.5 < once["ci_high"] <= often["ci_high"]


def test_each_repeat_of_an_instruction_is_a_prompt_of_its_own():
    scores, checks = [], []
    for repeat, verdicts in enumerate([[True, True], [True, False]]):
        own = instruction_rows([item(0)], [verdicts])
        for rows, more in zip((scores, checks), own, strict=True):
            rows += [row | {"repeat": repeat, "variant": repeat} for row in more]
    found = {(row["subset"], row["metric"]): row for row in metrics_of([item(0)], scores, checks)}
    assert [found["category:a", name]["value"] for name in ("prompt_strict", "instruction_strict")] == [
        0.5,
        0.75,
    ]
    assert (found["category:a", "instruction_strict"]["n"], found["all", "pass_at_2"]["value"]) == (4, 1)


def test_a_missing_verdict_is_neither_0_nor_dropped():
    items = [item(k) for k in range(10)]
    rated = [score(of, 0.6 + k % 2 / 5, "judge_score") for k, of in enumerate(items)]
    lost = [row | {"value": None, "outcome": "failed"} for row in rated]
    some, fewer = values(items, rated[:8] + lost[8:])["judge_score"], values(items, rated[:8])["judge_score"]
    assert (some["value"], some["n"], some["n_unanswered"]) == (pytest.approx(0.7), 10, 2)
    assert (some["ci_low"], some["ci_high"]) == pytest.approx(
        (0.8 * fewer["ci_low"], 0.8 * fewer["ci_high"] + 0.2)
    )
    assert {(row["value"], row["ci_low"], row["ci_high"]) for row in metrics_of(items, lost)} == {(None,) * 3}


def test_the_spread_between_repeats():
    results = Results()
    items = results.benchmark([item(0), item(1)])
    results.cell("m", sampled(items[0], "771") + sampled(items[1], "711"), repeats=3)
    results.cell("once", sampled(items[0], "7") + sampled(items[1], "7"))
    (row,) = results.table("repeat_spread")
    assert (row["by_repeat"], row["mean"], row["spread"]) == ([1, 0.5, 0], 0.5, 0.5)


def test_a_suites_mean_needs_every_member_and_shared_questions_count_once():
    results = Results()
    for name, dataset, right in (("a", "d", 10), ("b", "d", 10), ("c", "e", 10), ("z", "f", 30)):
        items = results.benchmark([item(k) for k in range(40)], name, dataset)
        for model in ("whole", "part"):
            scores = [score(of, k < right) for k, of in enumerate(items)]
            results.cell(
                model, scores, benchmark=name, is_stale=(model, name) == ("part", "z"), is_limited=name == "z"
            )
    suites = {"same": "ab", "apart": "ac", "card": "az"}
    results.rows["suite_members"] = [
        {"suite": suite, "benchmark": name, "shots": 0, "place": place}
        for suite, names in suites.items()
        for place, name in enumerate(names)
    ]
    found = {(row["suite"], row["model"]): row for row in results.table("suite_scores")}
    whole, part = found["card", "whole"], found["card", "part"]
    assert (whole["value"], whole["is_complete"], whole["is_limited"]) == (0.5, True, True)
    assert (part["value"], part["ci_low"], part["is_complete"], part["lacking"]) == (None, None, False, ["z"])
    same, apart = (found[suite, "whole"]["ci_high"] - 0.25 for suite in ("same", "apart"))
    assert same == pytest.approx(apart * 2**0.5)
