import json

import numpy as np
import pytest
from openpyxl import load_workbook
from pytest import approx
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.warehouse.rating_sheet import sample_responses, write_sheet
from korbench_dagster.warehouse.ratings import rating_files, read_ratings
from tests.assets_sql.results import Results, item, rows_of, score

CELLS = [("secret-a", "b", 0), ("secret-b", "b", 0)]


def replying(replies, values, **flags):
    """Both models give these replies, which score these values."""
    results = Results()
    items = results.benchmark([item(k) for k in range(len(replies))])
    for model, benchmark, shots in CELLS:
        scores = [score(of, value) for of, value in zip(items, values, strict=True)]
        results.cell(model, scores, protocol="generate", metrics=False, **flags)
        key = {"model": model, "benchmark": benchmark, "shots": shots, "protocol": "generate", "status": "ok"}
        results.rows["predictions"] += [
            row | key | {"response": reply, "prompt": f"<|{model}|>"}
            for row, reply in zip(scores, replies, strict=True)
        ]
    return results


def export(root, results, size=1000, name=None):
    sheet, key = write_sheet(root, name, sample_responses(results.build("current_cells"), CELLS, size, 0))
    return sheet, json.loads(key.read_bytes())


def fill(sheet, rater, ratings):
    workbook = load_workbook(sheet)
    for row in workbook["ratings"].iter_rows(min_row=2):
        row[4].value = ratings.get(row[0].value)
    workbook.save(sheet.with_stem(rater))


def agreement(root, results):
    results.rows["ratings"] = read_ratings(root).to_pylist()
    return {row["rater"]: row for row in rows_of(results.build("rating_agreement"), "FROM rating_agreement")}


def test_the_sheet_is_blind_and_holds_only_text(tmp_path):
    replies = [
        "=1+1",
        "+82",
        "- 항목",
        "@여러분",
        "#N/A",
        "0012",
        "\x1b[31m빨강\x00",
        "_x0041_",
        "😀" * 20_000,
    ]
    replies += ["<think>secret-a 입니다</think>정답은 1번", "<think>끝나지 않은 생각", " "]
    sheet, key = export(tmp_path, replying(replies, [1] * len(replies)))
    header, *rows = load_workbook(sheet)["ratings"].iter_rows()
    assert [cell.value for cell in header] == ["id", "question", "reference", "response", "rating", "note"]
    assert len(rows) == 20 and {row[0].value for row in rows} == set(key)
    assert all(cell.data_type == "s" and "secret" not in cell.value for row in rows for cell in row[:4])
    shown = {row[3].value for row in rows}
    assert not any(text.startswith(("=", "+", "-", "@")) or "_x0041_" in text for text in shown)
    assert max(len(text.encode("utf-16-le")) // 2 for text in shown) <= 32_767
    assert {text.replace("\u200b", "") for text in shown} >= {*replies[:6], "_x0041_", "정답은 1번"}
    assert "1/A. 보기 0" in rows[0][1].value
    assert [key[row[0].value]["model"] for row in rows] not in (
        [m for m, *_ in CELLS] * 10,
        sorted([m for m, *_ in CELLS] * 10),
    )
    assert read_ratings(tmp_path).num_rows == 0


def test_models_get_even_shares_and_nothing_is_overwritten(tmp_path):
    results = replying(["답"] * 30, [1] * 30)
    first, key = export(tmp_path, results, size=10)
    assert sorted(entry["model"] for entry in key.values()) == ["secret-a"] * 5 + ["secret-b"] * 5
    assert (first.name, export(tmp_path, results)[0].name) == ("sheet-1.xlsx", "sheet-2.xlsx")
    with pytest.raises(KorbenchError, match="already has a sheet"):
        export(tmp_path, results, name="sheet-1")
    with pytest.raises(KorbenchError, match="not a usable name"):
        export(tmp_path, results, name="../elsewhere")
    assert sample_responses(replying(["답"], [1], is_stale=True).build("current_cells"), CELLS, 5, 0) == []


def test_agreement_matches_scipy_and_statsmodels(tmp_path):
    random = np.random.default_rng(0)
    results = replying(
        [f"답 {k}" for k in range(40)], random.choice([0, 1 / 3, 0.5, 1], 40, p=[0.3, 0.1, 0.1, 0.5])
    )
    sheet, key = export(tmp_path, results)
    machine = np.array([entry["exported_values"][0] for entry in key.values()])
    people = {
        rater: np.clip(np.round(2 * machine + random.normal(0, 0.7, 80)) / 2, 0, 1)
        for rater in ("김", "이", "박")
    }
    for rater, given in people.items():
        fill(sheet, rater, dict(zip(key, given, strict=True)))
    rows = agreement(tmp_path, results)
    everyone = np.array(list(people.values()))
    cases = [(rater, given, given == 1) for rater, given in people.items()]
    for rater, given, passed in [*cases, (None, everyone.mean(axis=0), (everyone == 1).sum(axis=0) >= 2)]:
        assert (rows[rater]["n"], rows[rater]["n_superseded"]) == (80, 0)
        assert rows[rater]["pearson"] == approx(stats.pearsonr(given, machine).statistic)
        assert rows[rater]["spearman"] == approx(stats.spearmanr(given, machine).statistic)
        assert rows[rater]["kappa"] == approx(
            cohens_kappa(stats.contingency.crosstab(passed, machine == 1).count).kappa
        )


def test_a_rating_stays_with_the_response_that_was_rated(tmp_path):
    sheet, key = export(tmp_path, replying(["맞는 답", "틀린 답"], [1, 0]))
    fill(sheet, "김", {code: int(entry["response"] == "맞는 답") for code, entry in key.items()})
    rerun = agreement(tmp_path, replying(["다른 답", "고친 답"], [0, 1]))["김"]
    assert (rerun["agreement"], rerun["n_superseded"]) == (1, 4)
    rescored = agreement(tmp_path, replying(["맞는 답", "틀린 답"], [1, 1]))["김"]
    assert (rescored["agreement"], rescored["n_superseded"], rescored["pearson"]) == (0.5, 0, None)
    assert agreement(tmp_path, Results())["김"]["n_superseded"] == 4


@pytest.fixture
def code(tmp_path):
    return next(iter(export(tmp_path, replying(["답"], [1]))[1]))


@pytest.mark.parametrize(
    ("written", "rating"),
    [("1", 1), (" O ", 1), ("△", 0.5), ("0,5", 0.5), ("50%", 0.5), ("5E-01", 0.5), ("０", 0), ("아니요", 0)],
)
def test_ratings_are_read_as_people_write_them(tmp_path, code, written, rating):
    content = f"평가표\r\nID;평가;평가자;비고\r\n{code.lower()} ;{written};김;애매함\r\n"
    (tmp_path / "ratings" / "받은 것.csv").write_bytes(content.encode("cp949"))
    (row,) = read_ratings(tmp_path).to_pylist()
    assert (row["rating"], row["rater"], row["note"], row["response"]) == (rating, "김", "애매함", "답")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,rating\n{code},5\n", r"a.csv, line 2: the rating '5' is not on the scale"),
        ("a.csv", "id,rating\n{code},-1\n", "not on the scale"),
        ("a.csv", "id,rating\nR0,1\n", "line 2: the id 'R0' is in no key"),
        ("a.csv", "id,rating\n{code},1\n{code},0\n", "line 3: a already gave"),
        ("a.csv", "id,verdict\n{code},1\n", "no column 'rating'"),
        ("a.ods", "", "not in a known format"),
        ("keys/a.key.json", "[1]", "not a readable key"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, code, name, content, message):
    (tmp_path / "ratings" / name).write_text(content.format(code=code), encoding="utf-8")
    with pytest.raises(KorbenchError, match=message):
        read_ratings(tmp_path)


def test_only_sheets_and_keys_decide_the_table(tmp_path, code):
    for name in ("~$sheet-1.xlsx", ".hidden.csv", "README.md"):
        (tmp_path / "ratings" / name).touch()
    assert [path.name for path in rating_files(tmp_path)] == ["sheet-1.key.json", "sheet-1.xlsx"]
    assert rating_files(tmp_path / "nowhere") == []
