"""KMMLU, KoBEST and CLIcK, on model-written rows. benchmarks/parity.py compares them with the harness."""

import json
from collections import Counter

import pytest

from korbench_dagster.benchmarks.click import Click, category_by_id
from korbench_dagster.benchmarks.kmmlu import DOMAINS, Kmmlu
from korbench_dagster.benchmarks.kobest import Kobest
from korbench_dagster.core.errors import KorbenchError
from tests.office_files import FORMS, configure, delimited, load, write
from tests.reference import reference

KMMLU = [["question", "answer", "A", "B", "C", "D"], [" 첫 임금은? ", "2", "태종", "태조", "NA", "007"]]
KMMLU_DEV = [KMMLU[0], *([f"예시 {n}", "4", "가", "나", "다", "라"] for n in range(5))]
CARD = """---
configs:
- config_name: Korean-History
  data_files:
  - {split: train, path: data/unused.csv}
  - {split: dev, path: data/odd name.csv}
  - {split: test, path: [data/history_*.csv]}
- config_name: Math
  data_files:
  - {split: test, path: data/absent.csv}
---
"""


def requests_of(benchmark, pool, shots=0, protocol=None):
    items = [item for item in pool if not item.is_example]
    return benchmark.requests(items, pool, shots, protocol or benchmark.usual_protocols()[0])


def test_kmmlu_prompts_and_shots(tmp_path):
    write(tmp_path, "Korean-History-test.csv", delimited(KMMLU))
    write(tmp_path, "Korean-History-dev.csv", delimited(KMMLU_DEV))
    benchmark, pool = load(Kmmlu, tmp_path)
    (item,) = [item for item in pool if not item.is_example]
    assert (item.item_id, item.gold, item.groups) == ("korean_history/0", 1, {"domain": "humss"})
    assert len({item.item_id for item in pool}) == 6
    question = "첫 임금은?\nA. 태종\nB. 태조\nC. NA\nD. 007\n정답："
    shots = "".join(f"예시 {n}\nA. 가\nB. 나\nC. 다\nD. 라\n정답： D\n\n" for n in range(5))
    (request,) = requests_of(benchmark, pool)
    assert (request.text, request.continuations) == (question, (" A", " B", " C", " D"))
    assert requests_of(benchmark, pool, 5)[0].text == shots + question
    assert requests_of(benchmark, pool, 0, "option_text")[0].text == "첫 임금은?\n정답："


def test_a_test_row_that_is_also_an_example(tmp_path):
    write(tmp_path, "Math-test.csv", delimited([*KMMLU, KMMLU_DEV[2], ["셋째", "1", "a", "b", "c", "d"]]))
    write(tmp_path, "Math-dev.csv", delimited(KMMLU_DEV))

    def shown(**settings):
        requests = requests_of(*load(Kmmlu, tmp_path, **settings), 5)
        assert [request.item_id for request in requests] == ["math/0", "math/1", "math/2"]
        return [[shot.prompt.partition("\n")[0] for shot in request.shots] for request in requests]

    usual = [f"예시 {n}" for n in range(5)]
    assert shown() == [usual, ["예시 0", "예시 2", "예시 3", "예시 4", "첫 임금은?"], usual]
    assert sorted(shown(fewshot="per_item")[1]) == usual  # as the harness shows it
    benchmark, pool = load(Kmmlu, tmp_path)
    assert [(d.item_id, d.kind) for d in benchmark.defects(pool[5:])] == [("math/1", "repeats_example")]


def test_kmmlu_has_45_subjects_in_four_domains():
    assert (len(Kmmlu.published_rows), sum(Kmmlu.published_rows.values())) == (45, 35_030)
    assert Counter(DOMAINS.values()) == {"applied_science": 12, "humss": 11, "other": 11, "stem": 11}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("data/math-test.csv", "title_semicolons_cp949.csv"),
        ("Math.xlsx", "title.xlsx"),
        ("Math/test-00000-of-00001.parquet", "table.parquet"),
    ],
)
def test_local_copies_in_other_forms(tmp_path, name, form):
    write(tmp_path, name, FORMS[form](KMMLU))
    write(tmp_path, "README.md", "# Notes")
    write(tmp_path, "notes.csv", "a,b")
    (item,) = load(Kmmlu, tmp_path)[1]
    assert (item.item_id, item.choices) == ("math/0", ("태종", "태조", "NA", "007"))


def test_hub_files_are_found_through_the_card(tmp_path):
    write(tmp_path, "README.md", CARD)
    write(tmp_path, "data/history_final.csv", delimited(KMMLU))
    write(tmp_path, "data/odd name.csv", delimited(KMMLU_DEV))
    for ignored in ("data/unused.csv", "data/Korean-History-test.csv"):
        write(tmp_path, ignored, "never read")
    benchmark, pool = load(Kmmlu, tmp_path, as_hub=True, subsets=["Korean-History"])
    assert benchmark.wants("korean_history")
    assert Counter((item.subset, item.is_example) for item in pool) == {
        ("korean_history", True): 5,
        ("korean_history", False): 1,
    }
    with pytest.raises(KorbenchError, match=r"data/absent\.csv, which is absent"):
        load(Kmmlu, tmp_path, as_hub=True)


def test_kmmlu_refusals(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'korean_history'"):
        configure(Kmmlu, subsets=["korean_histroy"])
    write(tmp_path, "Math-test.csv", delimited([KMMLU[0], ["q", "0", "a", "b", "c", "d"]]))
    with pytest.raises(KorbenchError, match=r"no KMMLU test file for law.*found: math"):
        load(Kmmlu, tmp_path, subsets=["law"])
    with pytest.raises(KorbenchError, match="line 2: 'answer' is '0', but must be one of 1, 2, 3, 4"):
        load(Kmmlu, tmp_path)
    write(tmp_path, "Math-test.jsonl", "")
    with pytest.raises(KorbenchError, match="Several files"):
        load(Kmmlu, tmp_path)


def test_empty_cells_are_reported_and_a_total_row_is_refused(tmp_path):
    rows = [*KMMLU, ["", "1", "a", "b", "c", "d"], ["q", "1", "a", " ", "c", "d"]]
    benchmark, pool = load(Kmmlu, write(tmp_path, "Math.csv", delimited(rows)))
    assert [(d.item_id, d.kind) for d in benchmark.defects(pool)] == [
        ("math/1", "empty_text"),
        ("math/2", "empty_text"),
    ]
    with pytest.raises(KorbenchError, match="line 3: the row has no options"):
        load(Kmmlu, write(tmp_path, "Math.csv", delimited([*KMMLU, ["합계", "2", "", "", "", ""]])))


KOBEST = {
    "boolq": (
        {"paragraph": "비가 {온다}.", "question": "맑은가?"},
        "비가 {온다}. 질문: 맑은가? 답변: ",
        (" 아니오", " 예"),
    ),
    "copa": (
        {"premise": "젖었다.", "question": "원인 ", "alternative_1": "잤다.", "alternative_2": "비가 왔다."},
        "젖었다.  왜냐하면",
        (" 잤다.", " 비가 왔다."),
    ),
    "hellaswag": (
        {"context": "문을 연다.", **{f"ending_{n}": f"끝{n}" for n in (1, 2, 3, 4)}},
        "문장: 문을 연다.",
        (" 끝1", " 끝2", " 끝3", " 끝4"),
    ),
    "sentineg": ({"sentence": "좋아요"}, "문장: 좋아요 긍부정:", (" 부정", " 긍정")),
    "wic": (
        {"word": "배", "context_1": "[배]를 탄다.", "context_2": "[배]가 떴다."},
        "문장1: [배]를 탄다. 문장2: [배]가 떴다. 두 문장에서 배가 같은 뜻으로 쓰였나?",
        (" 아니오", " 예"),
    ),
}


@pytest.mark.parametrize("task", KOBEST)
def test_kobest_prompts(tmp_path, task):
    row, text, continuations = KOBEST[task]
    test = write(tmp_path, f"{task}/test.jsonl", json.dumps({**row, "label": 1}))
    write(tmp_path, f"{task}/train.jsonl", json.dumps({**row, next(iter(row)): "예시", "label": 0}))
    for path in (test, test.parent, tmp_path):
        benchmark, pool = load(Kobest, path)
        (request,) = requests_of(benchmark, pool)
        assert (request.item_id, request.text, request.continuations) == (f"{task}/0", text, continuations)
        assert pool[0].gold == 1
    (shot,) = requests_of(benchmark, pool, 1)[0].shots
    assert "예시" in shot.prompt
    assert f" {shot.answer}" == continuations[0]
    assert f"\n2.{continuations[1]}\n" in requests_of(benchmark, pool, 0, "generate")[0].text


def click_row(own_id, count=4, paragraph=""):
    choices = list("가나다라마"[:count])
    return {
        "id": own_id,
        "paragraph": paragraph,
        "question": "무엇?",
        "choices": choices,
        "answer": choices[-1],
    }


def test_click_prints_every_option_and_keeps_rows_with_one_id(tmp_path):
    rows = [click_row("x"), click_row("y", 5, "글"), click_row("y")]
    write(tmp_path, "Dataset/Culture/Korean Law/Exam.json", json.dumps(rows))
    benchmark, pool = load(Click, tmp_path)
    assert [(item.item_id, item.gold) for item in pool] == [("law/x", 3), ("law/1", 4), ("law/2", 3)]
    four, five, _ = requests_of(benchmark, pool)
    assert four.text == (
        "주어진 질문을 천천히 읽고, 적절한 정답을 A, B, C, D 중에 골라 알파벳 하나로 답하시오.\n\n"
        "질문: 무엇?\n보기:\nA:가, B: 나, C: 다, D: 라\n정답:"
    )
    assert five.text == (
        "주어진 맥락을 천천히 읽고, 질문에 대한 적절한 정답을 A, B, C, D, E 중에 골라 "
        "알파벳 하나로 답하시오.\n\n맥락: 글\n질문: 무엇?\n보기:\nA:가, B: 나, C: 다, D: 라, E: 마\n정답:"
    )
    assert five.continuations == (" A", " B", " C", " D", " E")


def test_click_as_one_hub_file(tmp_path):
    write(tmp_path, "README.md", "---\nconfigs:\n- config_name: default\n  data_files: data/train-*\n---\n")
    write(tmp_path, "data/train-0.json", json.dumps([click_row("KIIP_economy_900"), click_row("TK_2099_1")]))
    pool = load(Click, tmp_path, as_hub=True)[1]
    assert [(item.subset, item.groups["domain"]) for item in pool] == [
        ("economy", "culture"),
        ("grammar", "language"),
    ]


@pytest.mark.parametrize(
    ("own_id", "question", "category"),
    [
        ("KHB_99_1", "", "history"),
        ("PSAT_2099_1", "", "law"),
        ("PSE_korean_99_1", "", "functional"),
        ("TK_2099_5", "", "textual"),
        ("Kedu_16_90", "다음 대화에서", "functional"),
        ("Kedu_16_90", "다음 문장에서", "grammar"),
        ("CSAT_korean_20_10", "", "functional"),
        ("CSAT_korean_20_11", "", "grammar"),
        ("CSAT_korean_23_34", "", "textual"),
        ("CSAT_korean_23_35", "", "functional"),
        ("mine_1", "", "other"),
    ],
)
def test_click_categories_by_id(own_id, question, category):
    assert category_by_id(own_id, question) == category


@pytest.mark.parametrize(
    ("kind", "folder", "count"), [(Kmmlu, "kmmlu", 500), (Kobest, "kobest", 200), (Click, "click", 391)]
)
def test_real_rows(kind, folder, count):
    benchmark, pool = load(kind, reference(f"data/{folder}"))
    assert len({request.item_id for request in requests_of(benchmark, pool, 5)}) == count
