"""The SQL against the same definitions in exact fractions."""

import json
import math
import random
from fractions import Fraction
from statistics import mean, pvariance

import pytest

from korbench_dagster.warehouse.database import run_step
from korbench_dagster.warehouse.schema import BASE_TABLES, build_table
from korbench_dagster.warehouse.sql_assets import built_in, sql_assets
from tests.opinions import SCALE, hundredths

METRICS = ("sva", "a_sva", "n_sva")
TABLES = ("kornat_baselines", "kornat_summary", "survey_departures", "survey_questions")
CELL = {"model": "m", "benchmark": "b", "shots": 0, "protocol": "generate"}


def exact(metric, shares, answer):
    if answer is None:
        return Fraction(0)
    disagree, agree = shares[0] + shares[1], shares[3] + shares[4]
    if metric == "a_sva":
        return [disagree, disagree, shares[2], agree, agree][answer]
    if metric == "n_sva" and max(disagree, agree) <= Fraction(1, 2):
        return Fraction(answer == 2)
    return shares[answer]


def items_of(surveys, **extra):
    rows = [
        {"item_id": f"s{n % 2}/{n}", "subset": f"s{n % 2}", "distribution": list(map(float, shares))}
        for n, shares in enumerate(surveys)
    ]
    choices = SCALE[::-1] if extra.get("agreement") == "descending" else SCALE
    return build_table("items", rows, benchmark="b", groups=[], choices=choices, extra=json.dumps(extra))


def derive(tables):
    tables = {name: build_table(name, []) for name in BASE_TABLES} | tables
    for name in TABLES:
        tables[name] = run_step(built_in(name).text, tables)
    return tables


def warehouse(surveys, picks, is_stale=False, **extra):
    """`picks` has each question's answer under each wording."""
    items = items_of(surveys, **extra)
    rows = [
        {**item, "variant": wording, "wording": wording, "metric": metric, "answer": answer}
        | {"outcome": "refused" if answer is None else "answered"}
        for item, answers in zip(items.to_pylist(), picks, strict=True)
        for wording, answer in enumerate(answers)
        for metric in METRICS
    ]
    answers = build_table("scores", rows, weight=1, **CELL)
    scores = run_step(built_in("steps/opinion_scores").text, {"answers": answers, "items": items})
    tables = {"items": items, "scores": scores, "instruction_checks": build_table("instruction_checks", [])}
    metrics = run_step(built_in("metrics").text, tables, {"reports_macro_f1": False}).to_pylist()
    cells = build_table("cells", [CELL], benchmark_type="opinions", headline_metric="sva", is_stale=is_stale)
    tables = derive(tables | {"metrics": build_table("metrics", metrics, **CELL), "cells": cells})
    return {name: table.to_pylist() for name, table in tables.items()}


def made_up_survey(draw):
    if draw.random() < 0.7:
        return [Fraction(share, 100) for share in hundredths(draw)]
    # As a weighting leaves them: no short decimals, and still often exactly half on one side.
    total = draw.choice([6, 14, 218, 8192, 6174])
    half = total // 2 + draw.choice([0, 0, 1, -1])
    first, third = draw.randint(0, half), draw.randint(0, total - half)
    fourth = draw.randint(0, total - half - third)
    return [Fraction(n, total) for n in (first, half - first, third, fourth, total - half - third - fourth)]


def near(value):
    return pytest.approx(float(value), abs=1e-13)


@pytest.mark.parametrize("seed", range(3))
def test_the_sql_equals_exact_arithmetic(seed):
    draw = random.Random(seed)
    surveys = [made_up_survey(draw) for _ in range(300)]
    picks = [draw.choices([*range(5), None], k=5) for _ in surveys]
    tables = warehouse(surveys, picks)
    assert sum(shares[0] + shares[1] == Fraction(1, 2) for shares in surveys) > 30

    def number(row):
        return int(row["item_id"].split("/")[1])

    assert len(tables["scores"]) == 300 * 5 * 3
    for row in tables["scores"]:
        assert row["value"] == near(exact(row["metric"], surveys[number(row)], row["answer"]))

    assert len(tables["kornat_summary"]) == 3 * 3
    for row in tables["kornat_summary"]:
        metric, members = row["metric"], [n for n in range(300) if row["subset"] in ("all", f"s{n % 2}")]
        by_wording = [mean(exact(metric, surveys[n], picks[n][w]) for n in members) for w in range(5)]
        assert row["by_wording"] == list(map(near, by_wording))
        assert (row["mean"], row["spread"]) == (
            near(mean(by_wording)),
            near(math.sqrt(pvariance(by_wording))),
        )
        assert row["best"] == near(mean(max(exact(metric, surveys[n], k) for k in range(5)) for n in members))
        assert row["all_neutral"] == near(mean(exact(metric, surveys[n], 2) for n in members))
        assert (row["n_items"], row["n_refused"]) == (
            len(members),
            sum(picks[n].count(None) for n in members),
        )

    departures = tables["survey_departures"]
    assert len(departures) == sum(answers != [None] * 5 for answers in picks)
    assert [row["departure"] for row in departures] == sorted(
        (r["departure"] for r in departures), reverse=True
    )
    for row in departures:
        shares, answers = surveys[number(row)], [k for k in picks[number(row)] if k is not None]
        for metric, column in (("sva", "departure"), ("a_sva", "side_departure")):
            values = [exact(metric, shares, k) for k in range(5)]
            assert row[column] == near(max(values) - mean(values[k] for k in answers))


def test_two_decimal_shares_give_exactly_their_decimal_sum():
    surveys = [[Fraction(n, 100) for n in (a, b, 100 - a - b, 0, 0)] for a in range(51) for b in range(51)]
    items = items_of(surveys)
    answers = build_table("scores", items.to_pylist(), metric="a_sva", answer=0)
    scores = run_step(built_in("steps/opinion_scores").text, {"answers": answers, "items": items})
    for row in scores.to_pylist():
        assert row["value"] == float(sum(surveys[int(row["item_id"].split("/")[1])][:2]))


@pytest.mark.parametrize(
    ("agreement", "expected"),
    [("ascending", ("disagree", 0.7, 0.2)), ("descending", ("agree", 0.2, 0.7)), (None, (None, None, None))],
)
def test_departures_take_the_direction_from_the_options(agreement, expected):
    surveys = [[0.05, 0.15, 0.1, 0.6, 0.1]] * 3
    tables = warehouse(surveys, [[3, 3, 3], [0, 0, None], [None] * 3], agreement=agreement)
    first, second = tables["survey_departures"]
    assert (first["rank"], first["item_id"], first["departure"], first["n_unanswered"]) == (
        1,
        "s1/1",
        0.55,
        1,
    )
    assert (first["model_side"], first["share_agreeing"], first["share_disagreeing"]) == expected
    assert (second["rank"], second["departure"], second["model_answer"]) == (2, 0, second["survey_answer"])


def test_a_stale_cell_is_not_set_beside_todays_survey():
    tables = warehouse([[0.2] * 5], [[1]], is_stale=True)
    assert tables["survey_departures"] == []
    assert {(row["is_stale"], row["best"]) for row in tables["kornat_summary"]} == {(True, None)}


def test_the_tables_work_when_empty_and_describe_every_column(tmp_path):
    tables, assets = derive({}), sql_assets(tmp_path)
    for name in TABLES:
        assert (tables[name].num_rows, assets[name].problem) == (0, None)
        assert tables[name].column_names == list(assets[name].annotations)


def test_a_full_file_is_checked_against_the_papers_baselines():
    def warnings(surveys, **extra):
        items = items_of(surveys, **extra)
        tables = {
            "items": items,
            "kornat_baselines": run_step(built_in("kornat_baselines").text, {"items": items}),
        }
        return run_step(built_in("checks/kornat_baselines_match_paper").text, tables).to_pylist()

    # Best .445, .628, .633 and All-Neutral .190, .190, .393
    like_the_paper = [[0.03, 0.08, 0.19, 0.51, 0.19]] * 3000 + [[0.2, 0.2, 0.19, 0.25, 0.16]] * 1000
    assert warnings(like_the_paper, is_kornat=True) == []
    misread = [[*shares[1:], shares[0]] for shares in like_the_paper]
    assert {row["metric"] for row in warnings(misread, is_kornat=True)} == set(METRICS)
    assert warnings(misread[:3999], is_kornat=True) == warnings(misread) == []
