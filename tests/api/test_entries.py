"""What `evaluate` makes of its arguments. No model is run."""

from pathlib import Path

import numpy as np
import pytest
import torch

from korbench_dagster.api.entries import Entries
from korbench_dagster.api.evaluating import add_cells
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project.config import Document
from korbench_dagster.project.evaluations import Evaluations
from tests.projects import as_csv, haerae_rows

URL = "http://127.0.0.1:9/v1"


@pytest.fixture
def entries(here):
    for folder in ("runs/a/checkpoint-1", "runs/b/checkpoint-1", "한국어 모델"):
        (here / folder).mkdir(parents=True)
    (here / "small.gguf").touch()
    written = Document(
        shots=(0, 5),
        models={"gpt": {"backend": "openai", "model": "gpt-4o"}},
        benchmarks={"ours": {"type": "kmmlu", "prompt": "cot"}},
    )
    return Entries(here / "results", written, Evaluations())


def added(entries, source, model="m", judge=None, **settings):
    names = [name for name, _ in entries.add_benchmarks(source, settings, model, judge)]
    for name in names:
        entries.added.cells.setdefault(model, {})[name] = [0]
    return names[0] if len(names) == 1 else names


@pytest.mark.parametrize(
    ("source", "settings", "name", "entry"),
    [
        ("org/Model-1.5B", {}, "Model-1.5B", {"backend": "transformers", "model": "org/Model-1.5B"}),
        ("runs/a/checkpoint-1/", {}, "checkpoint-1", {"model": "../runs/a/checkpoint-1"}),
        (Path("한국어 모델"), {}, "한국어-모델", {"model": "../한국어 모델"}),
        ("runs/a/checkpoint-*", {"backend": "vllm"}, "a", {"model": "../runs/a/checkpoint-*"}),
        ("small.gguf", {}, "small", {"backend": "llama_cpp"}),
        ("runs", {"base_url": URL}, "runs", {"backend": "openai", "model": "runs"}),
        ("qwen3:8b", {"base_url": URL}, "qwen3-8b", {"model": "qwen3:8b"}),
        ("exam.csv", {"backend": "replay"}, "exam", {"path": "../exam.csv"}),
        ({"backend": "baseline", "name": "chance"}, {}, "chance", {"backend": "baseline"}),
        ("org/m", {"base_url": None, "backend": None}, "m", {"backend": "transformers"}),
        ("org/m", {"dtype": torch.float16, "seed": np.int64(3)}, "m", {"dtype": "float16", "seed": 3}),
        ("gpt", {"temperature": 1}, "gpt-2", {"model": "gpt-4o", "temperature": 1}),
    ],
)
def test_a_model_is_named_after_its_source(entries, source, settings, name, entry):
    assert entries.add_model(source, settings) == name
    assert entry.items() <= entries.added.models[name].items()


def test_another_model_never_takes_a_name_over_unless_told_to(entries):
    assert entries.add_model("runs/a/checkpoint-1", {}) == "checkpoint-1"
    assert entries.add_model("runs/b/checkpoint-1", {}) == "b-checkpoint-1"
    assert entries.add_model("./runs/a/checkpoint-1", {"batch_size": 4, "temperature": 0}) == "checkpoint-1"
    assert entries.add_model("runs/a/checkpoint-1", {"dtype": "bfloat16"}) == "a-checkpoint-1"
    assert entries.add_model("runs/b/checkpoint-1", {}, "checkpoint-1") == "checkpoint-1"
    assert entries.added.models["checkpoint-1"]["model"] == "../runs/b/checkpoint-1"
    assert entries.add_model("gpt", {}) == "gpt" and "gpt" not in entries.added.models
    with pytest.raises(KorbenchError, match="has another model called 'gpt'"):
        entries.add_model("org/other", {}, "gpt")


@pytest.mark.parametrize(
    ("file", "content", "judge", "kind"),
    [
        ("quiz.csv", "문제,보기1,보기2,정답\n하나?,가,나,1\n", None, "multiple_choice"),
        (
            "quiz.csv",
            "question,A,C,answer\n하나?,가,나,A\n",
            None,
            "multiple_choice",
        ),  # faulty, and refused later
        ("quiz.csv", "question,answer\n하나?,가\n", None, "short_answer"),
        ("quiz.csv", "question,answer\n하나?,가\n", "gpt", "judged"),
        ("quiz.jsonl", '{"question": "하나?"}\n', "gpt", "judged"),
        (
            "quiz.jsonl",
            '{"prompt": "써", "instruction_id_list": ["x"], "kwargs": [{}]}\n',
            None,
            "instructions",
        ),
        ("HAERAE-Bench-v1-KGK.csv", as_csv(haerae_rows(2)), None, "haerae"),
    ],
)
def test_a_file_s_type_goes_by_its_columns(entries, file, content, judge, kind):
    Path(file).write_text(content, encoding="utf-8")
    entry = entries.added.benchmarks[added(entries, file, judge=judge)]
    assert (entry["type"], entry["path"], entry.get("judge")) == (kind, f"../{file}", judge)


def test_benchmarks_are_named_so_that_none_passes_for_another(entries, here):
    for name in ("kmmlu.csv", "시험.csv"):
        (here / name).write_bytes((here / "exam.csv").read_bytes())
    (here / "data/click").mkdir(parents=True)
    assert added(entries, "kmmlu.csv") == "kmmlu_file"
    assert added(entries, "시험.csv") == "multiple_choice"
    assert added(entries, "data/click") == "click" and entries.added.benchmarks["click"]["type"] == "click"
    assert added(entries, "click") == "click_2"
    assert entries.added.benchmarks[added(entries, "short_answer=exam.csv")]["type"] == "short_answer"
    assert added(entries, "ours") == "ours" and added(entries, "ours", limit=5) == "ours_limit5"
    assert entries.added.benchmarks["ours_limit5"] == {"type": "kmmlu", "prompt": "cot", "limit": 5}
    assert "hrm8k" in added(entries, "korean_card")


def test_a_trial_gives_way_to_the_whole_benchmark_only_where_nothing_is_lost(entries):
    assert added(entries, "haerae", limit=5) == added(entries, "haerae") == "haerae"
    assert "limit" not in entries.added.benchmarks["haerae"]
    assert added(entries, "haerae", limit=5) == "haerae_limit5"
    assert added(entries, "click", "a", limit=5) == added(entries, "click", "b", limit=5) == "click"
    assert added(entries, "click", "a") == "click_whole"
    assert entries.added.benchmarks["click"]["limit"] == 5


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("haeare", "Did you mean 'haerae'"),
        ("kobest_boolq", "name kobest and add --benchmark-set"),
        ("absent.csv", "neither a benchmark nor a file"),
        ("haerae=absent", "There is no absent"),
        ("multiple_choice", "multiple_choice=FILE"),
        ({"limit": 3}, "need a `type` or a `path`"),
    ],
)
def test_a_wrong_benchmark_is_refused(entries, source, words):
    with pytest.raises(KorbenchError, match=words):
        added(entries, source)


def test_a_hub_name_inherits_no_earlier_settings_and_a_replaced_model_no_cells(entries):
    assert entries.add_model("gpt2", {"revision": "old"}) == "gpt2"
    assert "revision" not in entries.added.models[entries.add_model("gpt2", {})]
    add_cells(entries, entries.add_model({"model": "gpt2", "name": "a"}, {}, "candidate"), "haerae")
    add_cells(entries, entries.add_model("org/next", {}, "candidate"), "click", shots=0)
    assert entries.added.cells["candidate"] == {"click": [0]}


def test_a_replaced_glob_leaves_no_cells_of_its_checkpoints(entries):
    entries.add_model("runs/a/checkpoint-*", {})
    add_cells(entries, entries.add_model("a@checkpoint-1", {}), "click")
    entries.add_model("runs/b/checkpoint-*", {}, "a")
    assert entries.added.cells == {}


def test_arguments_come_as_a_notebook_has_them(entries):
    model = entries.add_model("org/m", {})
    asked = add_cells(entries, model, "click, exam.csv", np.arange(2), np.int64(3), repeats=2, track=None)
    assert asked == [("click", 0), ("click", 1), ("exam", 0), ("exam", 1)]
    assert entries.added.benchmarks["click"] == {"type": "click", "limit": 3, "repeats": 2}
    for wrong in (None, [3]):
        with pytest.raises(KorbenchError, match="benchmark"):
            add_cells(entries, model, wrong)


def test_the_whole_benchmark_does_not_inherit_the_shots_of_its_trial(entries):
    model = entries.add_model("org/m", {})
    add_cells(entries, model, "click", [0, 5], limit=3)
    add_cells(entries, model, "click", 0, judge="gpt")
    assert entries.added.cells == {"m": {"click": [0]}}
    assert entries.notes == [
        "None of these benchmarks needs the judge gpt.",
        "The 5-shot trial of click is dropped.",
    ]


def test_a_suite_outlives_the_only_model_that_was_evaluated_on_it(entries):
    asked = add_cells(entries, entries.add_model("org/a", {}, "candidate"), "click,exam.csv", 3, suite="card")
    assert add_cells(entries, entries.add_model("org/b", {}, "candidate"), "card") == asked
    del entries.added.benchmarks["click"], entries.added.cells["candidate"]
    with pytest.raises(KorbenchError, match="lacks a benchmark of the suite 'card'"):
        add_cells(entries, "candidate", "card")


def test_a_model_that_also_judges_keeps_its_key_its_cap_and_its_results(entries):
    paid = {"base_url": URL, "api_key_env": "MY_KEY", "max_cost": 5, "prices": {"input": 1, "output": 1}}
    add_cells(entries, entries.add_model("big", paid), "haerae")
    before = dict(entries.added.models["big"])
    add_cells(
        entries, entries.add_model("org/small", {}), "logickor", judge={"model": "big", "base_url": URL}
    )
    assert entries.added.models["big"] == before and entries.added.benchmarks["logickor"]["judge"] == "big"


def test_one_model_s_trial_leaves_the_built_in_suite_to_the_others(entries):
    add_cells(entries, entries.add_model("org/old", {}), "korean_card", shots=0)
    before = list(entries.added.suites["korean_card"])
    add_cells(entries, entries.add_model("org/other", {}), "korean_card", shots=0, limit=5)
    assert entries.added.suites["korean_card"] == before and {"haerae": 0} in before
