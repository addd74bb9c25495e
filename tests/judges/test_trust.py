"""How far a judge can be trusted: the tables, and the sheets that people fill in."""

import numpy as np
import openpyxl
import pytest
from scipy import stats

from tests.assets_sql.results import Results, item, rows_of, score
from tests.judges.support import CHATS, Models, project_on

KEY = {"benchmark": "b", "shots": 0, "protocol": "generate"}


def add_cell(results, model, verdicts, ratings=None, lengths=None):
    """`verdicts` are by judge, each a matrix of questions by turns on a scale to 10. NaN is no rating."""
    items, mean, scores = results.items["b"][0], np.mean(list(verdicts.values()), axis=0) / 10, []
    for (number, turn), value in np.ndenumerate(mean):
        place = {"model": model, **KEY, "item_id": items[number]["item_id"], "variant": turn, "turn": turn}
        reply = place | {"response": "가" * (1 if lengths is None else lengths[number, turn])}
        scores.append(score(items[number], value, "judge_score", variant=turn))
        results.rows["predictions"].append(reply)
        results.rows["judgements"] += [
            place | {"judge": judge, "is_swapped": False, "score": own[number, turn]}
            for judge, own in verdicts.items()
            if judge
        ]
        if ratings is not None and not np.isnan(ratings[number, turn]):
            rated = {
                "rating_id": f"{model}/{number}/{turn}",
                "rater": "r",
                "rating": ratings[number, turn] / 10,
            }
            then = {"exported_metrics": ["judge_score"], "exported_values": [value]}
            results.rows["ratings"].append(reply | rated | then | {"question": items[number]["question"]})
    results.cell(model, scores, protocol="generate", metrics=False, scale_top=10)


def judged(questions):
    results = Results()
    results.benchmark([item(k, gold=None, options=0) for k in range(questions)])
    return results


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_corrected_interval_covers_the_truth_and_is_narrower_than_that_of_the_ratings(is_binary):
    random, results, trials = np.random.default_rng(0), judged(100), 400
    for trial in range(trials):
        quality = random.normal(0, 1.6, (100, 1)) + random.normal(0, 0.8, (100, 2))
        noisy = quality + random.normal(0, 0.6, (100, 2))
        people, judge = np.clip(np.round(5.5 + quality), 1, 10), np.clip(np.round(7 + noisy), 1, 10)
        if is_binary:
            people, judge = 10.0 * (quality > 0), 10.0 * (noisy > -0.7)
        people.flat[random.permutation(200)[50:]] = np.nan
        add_cell(results, f"m{trial}", {"": judge}, people)
    rows, truth = results.table("corrected_scores"), 0.5 if is_binary else 0.55
    found = {
        name: np.array([row[name] for row in rows]) for name in rows[0] if "value" in name or "ci_" in name
    }
    coverage = np.mean((found["ci_low"] <= truth) & (truth <= found["ci_high"]))
    ratio = np.mean(found["ci_high"] - found["ci_low"]) / np.mean(
        found["rating_ci_high"] - found["rating_ci_low"]
    )
    print(f"coverage {coverage:.3f}, width ratio {ratio:.2f}")
    assert len(rows) == trials and found["judge_value"].mean() > truth + 0.1
    assert 0.925 <= coverage <= 0.98 and ratio < 0.92


def test_agreement_and_the_preference_for_length():
    random, results = np.random.default_rng(1), judged(60)
    people, lengths = random.integers(1, 7, (2, 60, 1)), random.integers(1, 2000, (2, 60, 1))
    wordy = people + 3 * (lengths > 1000)
    for k in range(2):
        add_cell(results, f"m{k}", {"fair": people[k], "wordy": wordy[k]}, people[k], lengths[k])
    built = results.build("judge_agreement", "judge_bias")
    pairs = {(row["judge"], row["other_judge"]): row for row in rows_of(built, "FROM judge_agreement")}
    assert (pairs["fair", None]["agreement"], pairs["fair", None]["kappa"], pairs["fair", None]["n"]) == (
        1,
        1,
        120,
    )
    same, chance = np.mean(people == wordy), np.mean(people.reshape(-1, 1) == wordy.reshape(1, -1))
    expected = {
        "mean_difference": np.mean(people - wordy),
        "spearman": stats.spearmanr(people.ravel(), wordy.ravel()).statistic,
        "kappa": (same - chance) / (1 - chance),
    }
    assert {name: pairs["fair", "wordy"][name] for name in expected} == pytest.approx(expected)
    fair, biased = rows_of(built, "FROM judge_bias")
    assert fair["length_correlation_beyond_people"] is None and abs(fair["length_correlation_within"]) < 0.3
    assert biased["length_correlation_beyond_people"] > 0.6 and biased["length_correlation_within"] > 0.3


def test_the_preference_for_a_place():
    results = judged(8)
    add_cell(results, "m", {"first": np.ones((8, 1)), "fair": np.ones((8, 1))})
    rows = results.rows["judgements"]
    rows += [row | {"is_swapped": True, "score": float(row["judge"] == "fair")} for row in rows]
    found = [(r["first_share"], r["order_consistency"], r["p_position"]) for r in results.table("judge_bias")]
    assert found == [(0.5, 1, 1), (1, 0, pytest.approx(2 / 2**8))]


def test_people_rate_a_conversation_on_the_scale_before_there_is_a_judge(tmp_path):
    with Models(good=lambda call: f"<think>속말</think>{call.prompt} 답", judge="점수: [[5]]") as server:
        project = project_on(server, tmp_path, CHATS[:1], judge=None, rubric="rubric.md")
        project.write("rubric.md", "공손한가?")
        project.run()
        project.korbench("ratings", "export")
        path = tmp_path / "ratings" / "sheet-1.xlsx"
        workbook = openpyxl.load_workbook(path)
        (second,) = (row for row in workbook.active.values if row[3] == "며칠 걸리나요? 답")
        assert second[1].split("\n")[1::3] == ["환불이 되나요?", "환불이 되나요? 답", "며칠 걸리나요?"]
        assert (second[2], *second[6:]) == ("사흘", "1 ~ 5", "공손한가?")
        workbook.active["E2"], workbook.active["E3"] = 4, 0.5
        workbook.save(path)
        assert "a number from 1 to 5" in project.korbench("ratings", code=1).text
        workbook.active["E3"] = "2점"
        workbook.save(path)
        assert project.sql("SELECT round(value, 9) AS value, judge_value FROM corrected_scores") == [
            {"value": 0.6, "judge_value": None}
        ]
        project.config["benchmarks"]["desk"]["judge"] = "judge"
        project.run()
    assert project.value("SELECT mean_difference FROM judge_agreement") == 2
    assert "What people would score" in project.korbench("ratings").stdout
