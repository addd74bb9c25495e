"""Files, requests and errata."""

import csv
import json
import re
from dataclasses import replace
from importlib.resources import files

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from korbench_dagster.benchmarks.kite.examples import EXAMPLES
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.scorers.instructions import errata
from korbench_dagster.scorers.instructions.kinds import instructions_of
from tests.benchmarks.kite.support import load, make, row, score, score_item, typed, write

SAMPLE = files("korbench_dagster") / "demo/data/kite"
ROWS = [
    row("Describe the sea.\nNo commas.", typed("no_comma"), typed("number_words"), key=7),
    row("바다를 두 줄로 적어 주세요.", typed("number_bullet_lists"), key=9),
]


def test_the_sample_covers_the_four_subsets_and_has_no_errata():
    benchmark = make("kite_korean")
    items = load(benchmark, SAMPLE)
    assert [item.item_id for item in items] == [f"{s}/{n}" for s in benchmark.published_rows for n in (0, 1)]
    assert not list(benchmark.defects(items))


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_passes_its_own_checkers(example):
    result = score(example.shot.answer, *example.instructions, prompt=example.shot.prompt)
    assert set(result.values.values()) == {1.0}


def test_shots_are_nested_and_the_prompt_is_as_published():
    benchmark = make("kite_korean")
    items = load(benchmark, SAMPLE)
    by_shots = {n: benchmark.requests(items, items, n, "generate")[0] for n in (0, 1, 3, 5)}
    assert by_shots[0].text == items[0].question
    assert by_shots[1].text.endswith(f"\n\nInput: {items[0].question}\nOutput:")
    for n, request in by_shots.items():
        assert len(request.shots) == n and request.shots == by_shots[5].shots[:n]
    with pytest.raises(KorbenchError, match="5 examples, not 6"):
        benchmark.requests(items, items, 6, "generate")


def test_general_rows_get_the_two_repairs(tmp_path):
    write(
        tmp_path / "relevant.jsonl",
        row("시를 써라. \n먼저 따라 적어라.", ("combination:repeat_prompt", {}), key=31),
        row("길게 써라.", *(typed("number_words", relation=r) for r in ("적어도", "less than")), key=4),
    )
    repeat, words = load(make("kite_general"), tmp_path)
    assert (repeat.item_id, words.item_id) == ("general/31", "general/4")
    assert instructions_of(repeat)[0].arguments == {"prompt_to_repeat": "시를 써라."}
    assert [each.arguments["relation"] for each in instructions_of(words)] == ["최소", "미만"]


def test_a_clone_of_the_repository_gives_prompts_and_not_responses(tmp_path):
    write(tmp_path / "data/instruction/relevant.jsonl", *ROWS)
    write(tmp_path / "data/response/relevant.jsonl", {"response": "네"})
    assert len(load(make("kite_general"), tmp_path)) == 2
    with pytest.raises(KorbenchError, match=r"has no acrostic\.jsonl"):
        load(make("kite_korean"), tmp_path)


def test_one_file_may_mix_the_korean_subsets(tmp_path):
    write(
        tmp_path / "mixed.jsonl", *(row("글", typed(name)) for name in ("numbers", "honorifics", "numbers"))
    )
    items = make("kite_korean").read({"mixed.jsonl": tmp_path / "mixed.jsonl"})
    assert [item.item_id for item in items] == ["honorifics/0", "numbers/0", "numbers/1"]


def test_each_own_file_is_a_subset(tmp_path):
    write(tmp_path / "english.jsonl", *ROWS)
    write(tmp_path / "all.jsonl", row("글", typed("title")))
    assert [item.item_id for item in load(make(), tmp_path)] == ["all_/0", "english/7", "english/9"]
    with pytest.raises(KorbenchError, match="Did you mean 'english'"):
        load(make(subsets=("englsh",)), tmp_path)


@pytest.mark.parametrize("form", ["parquet", "json cells", "python cells", "prompt column"])
def test_other_forms_give_the_same_items(tmp_path, form):
    write(tmp_path / "clean/set.jsonl", *ROWS)
    other = tmp_path / "other"
    other.mkdir()
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), other / "set.parquet")
    elif form == "prompt column":
        clean = (tmp_path / "clean/set.jsonl").read_bytes()
        (other / "set.jsonl").write_bytes(clean.replace(b'"instruction"', b'"prompt"'))
    else:
        spell = json.dumps if form == "json cells" else repr
        with (other / "set.csv").open("w", encoding="cp949", newline="") as file:
            cells = ([spell(v) if isinstance(v, list) else v for v in r.values()] for r in ROWS)
            csv.writer(file).writerows([list(ROWS[0]), *cells])
    assert load(make(), other) == load(make(), tmp_path / "clean")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (row("글", ("punctuation:no_coma", {})), "Did you mean 'punctuation:no_comma'"),
        (row("글", typed("response_language", language="Korean")), "is 'Korean'. Make it one of"),
        (row("글", ("combination:repeat_prompt", {})), "lacks 'prompt_to_repeat'"),
        (row("글", typed("number_words", relation="at most")), "'relation' of"),
        (row("글", typed("number_words", num_words=2.5)), "a whole number"),
        (row("글", typed("number_words", num_words=True)), "a whole number"),
        (row("글", typed("existence", keywords="바다")), "a list of one or more words"),
        (row("글", typed("title", size=3)), "has no argument 'size'"),
        (row("글", typed("nth_paragraph_first_word", nth_paragraph=3)), "past the last one"),
        (row("글", typed("title"), kwargs=[{}, {}]), "1 entries and kwargs has 2"),
        (row("글", typed("title"), kwargs="[{"), "must be a JSON list"),
        (row(" ", typed("title")), "'instruction' is blank"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, bad, message):
    write(tmp_path / "set.jsonl", ROWS[0], bad)
    with pytest.raises(KorbenchError, match=rf"set\.jsonl, line 2: .*{re.escape(message)}"):
        load(make(), tmp_path)


def test_an_erratum_changes_only_the_corrected_verdict_of_its_own_row(tmp_path, monkeypatch):
    write(tmp_path / "relevant.jsonl", row("'끝'으로 마치세요.", typed("end_checker")))
    benchmark = make("kite_general")
    (item,) = load(benchmark, tmp_path)
    rows = f"0={errata.digest(item)}"
    erratum = errata.Erratum(
        "wrong_argument", "startend:end_checker", "Why.", "general", rows, {"end_phrase": "끝"}
    )
    monkeypatch.setattr(errata, "ERRATA", (erratum,))

    (check,) = score_item(benchmark, item, "글. 끝").checks
    assert (check.strict, check.corrected) == (False, True)
    assert check.reason.endswith("Erratum: Why.") and "errata:wrong_argument" in check.groups
    assert [(d.item_id, d.kind) for d in benchmark.defects([item])] == [("general/0", "wrong_argument")]
    assert not list(benchmark.defects([replace(item, question="고친 질문")]))


def test_untranslated_words_are_a_defect_only_in_kite(tmp_path):
    write(tmp_path / "relevant.jsonl", row("글", typed("forbidden_words", forbidden_words=["sea"])))
    for kind, kinds in (("kite_general", ["non_korean_argument"]), ("instructions", [])):
        benchmark = make(kind)
        assert [defect.kind for defect in benchmark.defects(load(benchmark, tmp_path))] == kinds
