"""HRM8K: its files, its authors' rule and their published figures."""

import csv
import gzip
import json

import pytest

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.hrm8k import Hrm8k, Hrm8kSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Response
from tests.projects import ProjectFolder, as_csv
from tests.reference import reference

OPTIONS = "값은?\n\n1. 7\n2. 0.5\n3. x+1\n4. 3-Feb\n"


def hrm8k(**settings):
    return Hrm8k("hrm8k", Hrm8kSettings(type="hrm8k", **settings))


def listing(*names):
    return Listing(names, None, "data", is_local=True, is_single_file=False)


@pytest.mark.parametrize(
    ("subset", "question", "gold", "reply", "accuracy", "official"),
    [
        ("gsm8k", "", "1200", r"\boxed{1,200}", 1, 1),
        ("gsm8k", "", "-3", r"\boxed{-3}", 1, 0),
        ("gsm8k", "", "3", r"\boxed{-3}", 0, 1),
        ("gsm8k", "", "5", "\\boxed{5}\n틀렸습니다.\n\\boxed{7}", 0, 1),
        ("omni_math", "", str(10**20), rf"\boxed{{{10**20 + 1}}}", 0, 1),
        ("ksm", "", r"4+\sqrt{7}", r"\boxed{4 + \sqrt{7}}", 1, 1),
        ("mmmlu", OPTIONS.replace("1. 7", "1. 7,007"), "1", r"\boxed{7007}", 1, 1),
        ("ksm", "", r"\frac{5}{2}", r"\boxed{2.5}", 1, 0),
        ("ksm", OPTIONS, "x+1", r"\boxed{3}", 1, 1),
        ("ksm", OPTIONS, "7", r"\boxed{7}", 1, 1),
        ("mmmlu", OPTIONS, "3", r"\boxed{x + 1}", 1, 1),
        ("mmmlu", OPTIONS, "2", r"\boxed{0.5}", 1, 0),
        ("mmmlu", OPTIONS, "4", r"\boxed{\frac{2}{3}}", 1, 0),
        ("mmmlu", OPTIONS, "2", r"\boxed{\frac{7}{2}}", 0, 1),
    ],
)
def test_both_verdicts(subset, question, gold, reply, accuracy, official):
    benchmark, item = hrm8k(), Item(item_id=f"{subset}/0", subset=subset, question=question, gold_text=gold)
    [request] = benchmark.requests([item], [item], 0, "generate")
    values = benchmark.score(item, request, Response(text=reply), "generate").values
    assert values == {"accuracy": accuracy, "accuracy_official": official}


def test_files_are_found_by_their_names_here_or_on_the_hub():
    names = ["GSM8K.csv", "HRM8K/math_do_test.csv", "HRM8K/omni-math_do_test.csv", "KSM/test.parquet"]
    offered = listing(*names, "README.md", "scores.json", "gsm8k_train.csv")
    assert hrm8k().select_files(offered) == names
    assert hrm8k(subsets=("MATH",)).select_files(offered) == [names[1]]
    with pytest.raises(KorbenchError, match="Several files could be 'ksm'"):
        hrm8k().select_files(listing("KSM.csv", "ksm_test.csv"))
    with pytest.raises(KorbenchError, match=r"such as GSM8K\.csv"):
        hrm8k().select_files(listing("sums.csv"))


def test_the_headline_is_the_mean_of_the_subsets(tmp_path):
    project = ProjectFolder(
        tmp_path,
        shots=[0],
        models={name: {"backend": "replay", "path": f"{name}.jsonl"} for name in ("a", "b")},
        benchmarks={"hrm8k": {"path": "data"}},
    )
    project.write("data/GSM8K.csv", as_csv([{"question": f"{n}+0은?", "answer": f"{n}.0"} for n in range(3)]))
    project.write("data/MMMLU.csv", as_csv([{"question": OPTIONS, "answer": 4}]))
    for model, replies in {"a": {"mmmlu/0": 4}, "b": {"gsm8k/1": 1, "gsm8k/2": 2}}.items():
        rows = [
            {"benchmark": "hrm8k", "item_id": key, "response": rf"\boxed{{{n}}}"}
            for key, n in replies.items()
        ]
        project.write(f"{model}.jsonl", "\n".join(map(json.dumps, rows)))
    project.run()
    board = project.sql(
        "SELECT model, subset, round(value, 2) AS value, p_next > 0 AS is_tested FROM leaderboard"
    )
    assert [tuple(row.values()) for row in board] == [("a", "macro", 0.5, True), ("b", "macro", 0.33, None)]
    assert project.sql("SELECT item_id, kind FROM errata") == [
        {"item_id": "mmmlu/0", "kind": "date_for_fraction"}
    ]
    assert project.value("SELECT count(*) FROM beside_published WHERE origin = 'published'") > 0
    compared = project.korbench("compare", "a", "b").stdout
    assert compared.index("macro") < compared.index(" all ")


@pytest.mark.parametrize(("name", "right"), [("GSM8K.csv", 1204), ("MMMLU.csv", 361), ("KSM.csv.gz", 348)])
def test_published_replies_give_the_published_figures(tmp_path, name, right):
    folder, stem = reference("data/hrm8k/gpt-4o"), name.partition(".")[0]
    path = tmp_path / f"{stem}.csv"
    content = (folder / name).read_bytes()
    path.write_bytes(gzip.decompress(content) if name.endswith(".gz") else content)
    benchmark = hrm8k(path=str(tmp_path))
    items = benchmark.read({path.name: path})
    with path.open(encoding="utf-8", newline="") as file:
        replies = [row["solution"] for row in csv.DictReader(file)]
    scores = [
        benchmark.score(item, request, Response(text=reply), "generate").values
        for item, request, reply in zip(
            items, benchmark.requests(items, items, 0, "generate"), replies, strict=True
        )
    ]
    published = json.loads((folder / "scores.json").read_text(encoding="utf-8"))[stem]
    assert 100 * sum(score["accuracy_official"] for score in scores) / len(scores) == pytest.approx(published)
    assert sum(score["accuracy"] for score in scores) == right
    assert sum(defect.kind == "bad_gold" for defect in benchmark.defects(items)) == (
        6 if stem == "KSM" else 0
    )
