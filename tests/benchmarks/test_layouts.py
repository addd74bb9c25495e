"""Folders and files as people really have them, on model-written rows."""

import unicodedata

import pytest

from korbench_dagster.benchmarks.haerae import HaeraeV11
from korbench_dagster.benchmarks.kobest import Kobest
from korbench_dagster.benchmarks.kornat import KornatKnowledge, KornatSocial, OpinionSet
from korbench_dagster.benchmarks.multiple_choice import MultipleChoice
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.curation import read_items
from tests.office_files import delimited, load, parquet, write

SCALE = ["매우 비동의", "비동의", "중립", "동의", "매우 동의"]
SHARES = "[0.1, 0.2, 0.3, 0.2, 0.2]"


def exam(name, *categories):
    rows = [[f"{name} {row}?", "가", "나", "A", category] for row, category in enumerate(categories or [""])]
    return delimited([["question", "A", "B", "answer", "category"], *rows])


def shown(folder):
    """The question of each scored item's one example."""
    benchmark, pool = load(MultipleChoice, folder)
    requests = benchmark.requests([item for item in pool if not item.is_example], pool, 1, "label")
    return {request.item_id: request.shots[0].prompt.split()[1] for request in requests}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "law-dev law-test math-dev math-test math-train",
            {"law-test/0": "law-dev", "math-test/0": "math-dev"},
        ),
        ("dev test validation", {"test/0": "dev"}),
        ("Math_Train math law-dev", {"math/0": "Math_Train"}),
        ("dev/math_dev test/math_test val/math_val", {"math_test/0": "dev/math_dev"}),
        ("dev/math test/math", {"math/0": "dev/math"}),
        ("law/dev law/test math/dev math/test", {"law/0": "law/dev", "math/0": "math/dev"}),
        ("dev_law test_law train_law", {"test_law/0": "dev_law"}),
        ("law-dev-v2 law-test-v2", {"law-test-v2/0": "law-dev-v2"}),
        ("law-dev law-eval", {"law-eval/0": "law-dev"}),
        ("fewshot test", {"test/0": "fewshot"}),
        ("dev law math", {"law/0": "dev", "math/0": "dev"}),
    ],
)
def test_development_files_are_examples(tmp_path, names, expected):
    for name in names.split():
        write(tmp_path, f"{name}.csv", exam(name))
    assert shown(tmp_path) == expected


@pytest.mark.parametrize(
    ("dev", "test"), [(("b", "A"), ("a", "b")), ((), ("a", "b")), (("a",), ())], ids=["both", "test", "dev"]
)
def test_examples_reach_their_questions_whichever_file_has_categories(tmp_path, dev, test):
    write(tmp_path, "x-dev.csv", exam("예시", *dev))
    write(tmp_path, "x-test.csv", exam("문제", *test))
    assert shown(tmp_path) == dict.fromkeys([f"{name}/0" for name in test or ["x-test"]], "예시")


def test_a_name_that_only_ends_like_a_split_is_scored(tmp_path):
    for name in ("web-dev", "law-test"):
        write(tmp_path, f"{name}.csv", exam(name))
    assert [item.item_id for item in load(MultipleChoice, tmp_path)[1]] == ["law-test/0", "web-dev/0"]


def test_spellings_of_a_category_are_one_subset(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    path = write(tmp_path, "exam.csv", exam("문제", "geo", "GEO", decomposed, "Café", "1-1", "11"))
    benchmark, items = load(MultipleChoice, path, subsets=["GEO"])
    expected = ["geo/0", "geo/1", f"{decomposed}/0", f"{decomposed}/1", "1-1/0", "11/0"]
    assert [item.item_id for item in items] == expected
    assert [item.item_id for item in read_items(benchmark, {"exam.csv": path}).scored] == expected[:2]
    rows = [
        ["Category", "Question", *"ABCDE", "Answer"],
        *([c, "차?", *SCALE, SHARES] for c in ("Tea", "tea")),
    ]
    assert {item.subset for item in load(OpinionSet, write(tmp_path, "o.csv", delimited(rows)))[1]} == {"Tea"}


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(
    ("task", "makers", "hub"),
    [
        ("BoolQ", "ID Text Question Answer|7 글 물음 True", "paragraph question label|글 물음 1"),
        (
            "COPA",
            "ID sentence question 1 2 Answer|7 글 원인 가 나 1",
            "premise question alternative_1 alternative_2 label|글 원인 가 나 0",
        ),
        (
            "HellaSwag",
            "context choice1 choice2 choice3 choice4 label|글 가 나 다 라 2",
            "context ending_1 ending_2 ending_3 ending_4 label|글 가 나 다 라 2",
        ),
        ("SentiNeg", "ID Label_origin Text_origin Label Text|7 0 싫다 1 좋다", "sentence label|좋다 1"),
        (
            "WiC",
            "ID Target SENTENCE1 SENTENCE2 ANSWER|7 배 하나 둘 FALSE",
            "word context_1 context_2 label|배 하나 둘 0",
        ),
    ],
)
def test_kobest_as_its_makers_save_it(tmp_path, task, makers, hub, is_named):
    def items(folder, text):
        path = write(tmp_path, f"{folder}/{task if is_named else 'x'}/test.tsv", "")
        path.write_text(text.replace(" ", "\t").replace("|", "\n"), encoding="utf-8")
        return load(Kobest, tmp_path / folder if is_named else path)[1]

    assert items("makers", makers) == items("hub", hub)


@pytest.mark.parametrize("as_hub", [True, False])
def test_the_card_decides_between_two_files_of_a_subset(tmp_path, as_hub):
    rows = [["query", "options", "answer"], ["물음", "['가', '나']", "(B)"]]
    write(tmp_path, "data/history-00000-of-00001-ab12.parquet", parquet(rows))
    write(tmp_path, "data/history.tsv", "never read")
    with pytest.raises(KorbenchError, match="two files"):
        load(HaeraeV11, tmp_path, as_hub=as_hub, subsets=["history"])
    card = "---\nconfigs:\n- {config_name: history, data_files: [{split: test, path: data/history-*}]}\n---\n"
    write(tmp_path, "README.md", card)
    assert [item.gold for item in load(HaeraeV11, tmp_path, as_hub=as_hub, subsets=["history"])[1]] == [1]


@pytest.mark.parametrize(
    ("kind", "options", "answer"), [(KornatKnowledge, list("가나다라"), "B"), (KornatSocial, SCALE, SHARES)]
)
def test_an_empty_option_in_kornat_is_a_defect(tmp_path, kind, options, answer):
    gaps = [options, [options[0], "", *options[2:]], [*options[:-1], " "]]
    rows = [["Question", *"ABCDE"[: len(options)], "Answer"], *(["물음", *row, answer] for row in gaps)]
    benchmark, items = load(kind, write(tmp_path, "copy.csv", delimited(rows)))
    defects = [(defect.item_id, defect.kind) for defect in benchmark.defects(items)]
    assert defects == [(item.item_id, "empty_text") for item in items[1:]] and len(items) == 3
    assert "empty_text" in benchmark.defect_kinds
