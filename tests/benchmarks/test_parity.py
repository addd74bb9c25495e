"""lm-evaluation-harness itself builds the expected prompts and log-likelihoods."""

import json

import pytest

from tests.benchmarks.test_neighbours import KOBEST, click_row
from tests.office_files import write
from tests.reference import reference
from tests.tiny_models import save_tiny_model

pytest.importorskip("lm_eval", reason="the harness is in the `bench` extra")

from benchmarks import parity


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture(params=["model-written", "real"])
def data(request, tmp_path):
    if request.param == "real":
        return reference("data")
    rows = [
        {"question": f" 문제 {n} ", "answer": n % 4 + 1, "A": "가", "B": "NA", "C": "007", "D": "라"}
        for n in range(8)
    ]
    write(tmp_path, "kmmlu/Math-dev.jsonl", lines(rows[:5]))
    write(tmp_path, "kmmlu/Math-test.jsonl", lines(rows[4:]))
    for task, (row, _, _) in KOBEST.items():
        first = next(iter(row))
        rows = [{**row, first: f"{row[first]} {n}", "label": n % 2} for n in range(13)]
        write(tmp_path, f"kobest/{task}/test.jsonl", lines(rows))
    rows = [click_row("KIIP_law_1"), click_row("KIIP_law_2", 4, "글"), click_row("CSAT_law_3", 5)]
    write(tmp_path, "click/Culture/Korean Law/Law.json", json.dumps(rows))
    return tmp_path


def test_prompts_and_likelihoods_equal_the_harness(data, tmp_path):
    shortest = {}
    for name, shots, pairs in parity.comparisons(data):
        compared = [pair for pair in pairs if not pair.agrees_but_for_option_e()]
        assert [pair.item.item_id for pair in compared if not pair.agrees()] == []
        if name == "kmmlu/math" or (name.startswith("kobest") and shots == 0):
            shortest[name, shots] = min(compared, key=lambda pair: len(pair.ours.text))
    assert {("kmmlu/math", 0), ("kmmlu/math", 5), *((f"kobest/{task}", 0) for task in KOBEST)} == set(
        shortest
    )
    model = save_tiny_model(tmp_path / "model", max_position_embeddings=16_384)
    assert max(parity.likelihood_gaps(str(model), list(shortest.values()))) < parity.TOLERANCE
