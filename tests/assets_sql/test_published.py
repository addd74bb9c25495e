import re

import pytest
from pytest import approx

from tests.assets_sql.results import Results, item, rows_of, score
from tests.reference import reference


@pytest.fixture(scope="module")
def published():
    return Results().table("published_results")


def test_the_figures_are_consistent_with_themselves(published):
    for mean in (row for row in published if row["subset"] == "macro"):
        own = [row for row in published if all(row[key] == mean[key] for key in ("model", "benchmark_type"))]
        tasks = [row["value"] for row in own if row is not mean]
        count = {"haerae": 6, "hrm8k": 5}[mean["benchmark_type"]]
        if mean["source"] != "The model's card":  # which gives the mean alone
            assert (len(tasks), sum(tasks) / count) == (count, approx(mean["value"], abs=0.0006))
    for row in published:
        assert row["source"] and row["note"] and 0 < row["value"] < 1
        if count := {"kite_korean": 197, "kite_general": 216}.get(row["benchmark_type"]):
            assert row["value"] * count == approx(round(row["value"] * count), abs=0.03)


@pytest.mark.parametrize(
    ("name", "scale", "columns"),
    [
        (
            "haerae",
            100,
            "loan_words rare_words standard_nomenclature reading_comprehension "
            "history general_knowledge macro",
        ),
        ("kornat", 1, "sva a_sva n_sva accuracy"),
        ("kite", 100, "kite_general kite_korean"),
    ],
)
def test_the_figures_are_those_of_the_reference(published, name, scale, columns):
    section = reference(f"specs/{name}.md").read_text(encoding="utf-8").split("Published results")[-1]
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| .*", section, re.M)[1:]
    ]
    assert len(lines) == 7
    for model, *cells in lines:
        own = [row for row in published if row["model"] == model and row["benchmark_type"].startswith(name)]
        for column, figure in zip(columns.split(), cells[-len(columns.split()) :], strict=True):
            (row,) = (row for row in own if column in (row["subset"], row["metric"], row["benchmark_type"]))
            assert row["value"] == approx(float(figure) / scale)


def test_published_results_stand_beside_the_projects_and_are_not_ranked():
    results = Results()
    items = results.benchmark(
        [item(k, "history") for k in range(10)], benchmark_type="haerae", is_partial=True
    )
    results.cell("mine", [score(of, 1) for of in items])
    results.cell("stale", [score(of, 1) for of in items], is_stale=True)
    built = results.build("beside_published", "leaderboard")
    rows = rows_of(built, "FROM beside_published WHERE subset = 'history'")
    assert [row["origin"] for row in rows] == ["project"] + ["published"] * 7
    assert "Not the whole" in rows[0]["note"]
    assert "rank" not in rows[0]
    assert rows_of(built, "FROM beside_published WHERE subset = 'loan_words'") == []
    assert built.sql("SELECT model, rank FROM leaderboard").fetchall() == [("mine", 1), ("stale", None)]
