import re
from pathlib import Path

import numpy as np
import pytest

from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.schema import BASE_TABLES
from korbench_dagster.warehouse.sql_assets import sql_checks
from tests.assets_sql.results import ASSETS, Results, instruction_rows, item, pick, rows_of

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "tables.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```sql\n(.*?)```", PAGE, re.S)


@pytest.fixture(scope="module")
def empty():
    return Results().build()


@pytest.fixture(scope="module")
def filled():
    random = np.random.default_rng(0)
    results = Results()
    items = results.benchmark([item(k, "xy"[k % 2], gold=k % 4) for k in range(60)], dataset="d")
    results.benchmark(items, "spoken", dataset="d")
    prompts = results.benchmark(
        [item(k, gold=None, options=0) for k in range(9)], "k", benchmark_type="kite_korean"
    )
    for step, model in enumerate("abc"):
        answers = [of["gold"] if 0 < k < 25 * step else 1 for k, of in enumerate(items)]
        scores = [
            pick(of, answer, confidence=random.random()) for of, answer in zip(items, answers, strict=True)
        ]
        results.cell(model, scores)
        results.cell(model, scores, shots=3)
        results.cell(model, [*scores[:-1], pick(items[-1], None)], benchmark="spoken", protocol="generate")
        verdicts = random.random((9, 2)) < 0.5
        results.cell(model, *instruction_rows(prompts, verdicts), benchmark="k", protocol="generate")
        results.models[model] |= {"step": step, "parameters": 10.0**step, "korean_focused": step > 0}
    results.rows["predictions"] = [row | {"response": "글쎄요"} for row in results.rows["scores"]]
    return results.build()


def test_every_table_builds_over_empty_base_tables(empty):
    assert [asset.problem for asset in ASSETS.values() if asset.problem] == []
    assert [name for name in ASSETS if rows_of(empty, f"FROM {name}")] == ["published_results"]
    for check in sql_checks():
        assert check.annotations["asset"] in ASSETS and check.description
        assert "message" in empty.sql(check.text).columns
        assert rows_of(empty, check.text) == []


def test_the_page_lists_every_table_and_no_other():
    listed = re.findall(r"^\| `(\w+)", PAGE, re.M)
    assert sorted(listed) == sorted([*BASE_TABLES, *ASSETS, database.MODEL_SCHEMA])


@pytest.mark.parametrize("name", ASSETS)
def test_every_column_has_a_comment(empty, name):
    def comments(table):
        if table in BASE_TABLES:
            return set(BASE_TABLES[table].columns)
        return set(ASSETS[table].annotations).union(*map(comments, [*BASE_TABLES, *ASSETS[table].reads]))

    columns = set(empty.table(name).columns)
    assert ASSETS[name].description
    assert columns - comments(name) == set()
    assert set(ASSETS[name].annotations) - columns == set()


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_each_example_query_gives_rows(filled, number):
    assert len(EXAMPLES) >= 12
    assert filled.sql(EXAMPLES[number]).fetchall(), EXAMPLES[number]


def test_no_table_holds_nan_or_infinity(filled):
    for name in ASSETS:
        values = [value for row in rows_of(filled, f"FROM {name}") for value in row.values()]
        assert np.isfinite([value for value in values if isinstance(value, float)]).all(), name
