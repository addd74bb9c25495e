"""Logs that lm-evaluation-harness writes with --log_samples."""

import csv

import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project import NotApplicableError
from tests.reference import reference
from tests.replays import DOCUMENTS, KINGS, Replay, document, write_lines

DATE = "2025-03-01T10-00-00.000001"
LABELS = [" (A)", " (B)", " (C)", " (D)"]
HISTORY = DOCUMENTS["history"]


def sample(doc_id, doc=None, *, continuations=LABELS, text=None, examples="", **more):
    doc = doc or HISTORY[doc_id]
    context = examples + doc.get("query", "정답:")
    calls = continuations if text is None else [{"until": ["\n"]}]
    results = [[[str(-doc_id - n), "False"]] for n in range(len(calls))] if text is None else [[text]]
    arguments = {f"gen_args_{n}": {"arg_0": context, "arg_1": call} for n, call in enumerate(calls)}
    return {"doc_id": doc_id, "doc": doc, "arguments": arguments, "resps": results, **more}


@pytest.fixture
def replay(tmp_path):
    def make(samples, task="haerae_history", results=None, model=None, **benchmark):
        write_lines(tmp_path / f"logs/samples_{task}_{DATE}.jsonl", samples)
        for name, shots in (results or {}).items():
            write_lines(tmp_path / "logs" / name, [{"results": {}, "n-shot": {task: shots}}])
        return Replay(tmp_path, {"path": "logs", **(model or {})}, **benchmark)

    return make


def test_the_task_names_the_subset_and_doc_id_the_row(replay):
    project = replay([sample(2), sample(0)])
    found = project.predictions()
    assert project.protocol() == "label"
    assert [p["choice_logprobs"] for p in found[:3]] == [[0, -1, -2, -3], None, [-2, -3, -4, -5]]
    assert found[2]["prompt"] == HISTORY[2]["query"]


def test_the_arguments_may_be_reordered_or_listed_as_older_versions_did(replay):
    calls = sample(0)["arguments"]
    reordered = {key: dict(reversed(call.items())) for key, call in reversed(calls.items())}
    for arguments in (reordered, [list(call.values()) for call in calls.values()]):
        found = replay([sample(0) | {"arguments": arguments}]).predictions()
        assert found[0]["choice_logprobs"] == [0, -1, -2, -3]


def test_a_task_that_is_spelt_unlike_its_subset(replay):
    found = replay([sample(1, DOCUMENTS["rare_words"][1])], "haerae_rare_word").predictions()
    assert [p["item_id"] for p in found if p["status"] == "ok"] == ["rare_words/1"]


def test_generated_text_is_taken_before_the_filters(replay):
    samples = [sample(0, text="정답은 B", filter=name, filtered_resps=["A"]) for name in ("strict", "loose")]
    assert replay(samples).responses()[0] == "정답은 B"


def test_scores_of_option_texts_are_not_taken_for_labels(replay):
    samples = [sample(0, continuations=[f" {king}" for king in KINGS])]
    assert replay(samples, protocol="option_text").predictions()[0]["status"] == "ok"
    with pytest.raises(KorbenchError, match="Set that benchmark's `protocol` to `option_text`"):
        replay(samples).predictions()


def test_rows_outside_the_limit_or_subsets_are_passed_over(replay):
    samples = [sample(n) for n in range(4)]
    assert [p["status"] for p in replay(samples, limit=1, subsets=["history"]).predictions()] == ["ok"]
    assert {p["status"] for p in replay(samples, subsets=["rare_words"]).predictions()} == {"missing"}


def test_a_log_answers_only_the_source_order_of_the_options(replay):
    found = replay([sample(0)], rotate_options=True).predictions()
    assert [p["status"] for p in found[:4]] == ["ok", "missing", "missing", "missing"]


@pytest.mark.parametrize("name", [f"results_{DATE}.json", f"my-run_{DATE}.json", "results.json"])
def test_shots_come_from_the_results_of_the_run(replay, name):
    project = replay([sample(0)], results={name: 1})
    assert [project.predictions(shots)[0]["status"] for shots in (0, 1)] == ["missing", "ok"]
    with pytest.raises(KorbenchError, match="is a 1-shot run"):
        replay([sample(0)], model={"shots": 0}).predictions()


def test_examples_of_unknown_number_are_not_taken_for_zero_shot(replay):
    samples = [sample(0, examples=HISTORY[1]["query"] + " (B)\n\n")]
    with pytest.raises(KorbenchError, match="Set the model's `shots`"):
        replay(samples, results={"results_2024-01-01T00-00-00.0.json": 0}).predictions()
    assert replay(samples, model={"shots": 1}).predictions(1)[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (sample(0), "doc_id 0 is repeated from line 1"),
        (sample(4, HISTORY[0]), "beyond the 4 items"),
        (sample(1, HISTORY[2]), "differs in its question"),
        (sample(1, HISTORY[1] | {"options": str(KINGS[::-1])}), "differs in its options"),
        (sample(1, continuations=LABELS[:3]), "there are 3 log-probabilities"),
        (sample(1) | {"resps": [[["nan", "False"]]] * 4}, "finite"),
        (sample(1) | {"arguments": None}, "this is no sample"),
    ],
)
def test_a_bad_sample_is_refused_with_its_line(replay, second, message):
    with pytest.raises(KorbenchError, match=r"\.jsonl, line 2") as raised:
        replay([sample(0), second]).predictions()
    assert message in str(raised.value)


def test_a_log_of_another_benchmark(replay):
    with pytest.raises(KorbenchError, match=r"no logged task \(kmmlu_law\) names a subset of 'exam'"):
        replay([sample(0)], "kmmlu_law").predictions()
    with pytest.raises(NotApplicableError):
        replay([sample(0)], "kmmlu_law", name="haerae").protocol()


def test_a_log_of_version_1_1_fits_the_same_rows_of_1_0(replay, tmp_path):
    with (tmp_path / "history.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["question", *"abcd", "answer"], ["누구인가? ### 참고:한글", *KINGS, "b"]]
        )
    project = replay([sample(0, document("누구인가?\n### 참고:한글"))], type="haerae", path="history.csv")
    assert project.predictions()[0]["status"] == "ok"


def test_click_is_matched_by_content(replay, tmp_path):
    rows = [
        {
            "id": f"KIIP_economy_{n}",
            "paragraph": "",
            "question": f"{n}대 왕은?",
            "choices": KINGS,
            "answer": "태조",
        }
        for n in (1, 2)
    ]
    write_lines(tmp_path / "click/Economy_KIIP.jsonl", rows)
    found = replay([sample(0, rows[1])], "click_cul_economy", type="click", path="click").predictions()
    assert [p["item_id"] for p in found if p["status"] == "ok"] == ["economy/KIIP_economy_2"]


def test_the_reference_log_is_read_and_found_unrelated(tmp_path):
    project = Replay(tmp_path, {"path": str(reference("data/lm_eval_log"))})
    assert [(file["task"], file["shots"]) for file in project.identity()["files"]] == [("winogrande", 5)]
    with pytest.raises(KorbenchError, match=r"no logged task \(winogrande\)"):
        project.predictions()


def test_a_log_that_the_installed_harness_writes(tmp_path):
    evaluator = pytest.importorskip("lm_eval.evaluator", reason="needs korbench[bench]")
    from datasets import Dataset
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    task = {
        "task": "haerae_history",
        "custom_dataset": lambda **_: {"test": Dataset.from_list(HISTORY)},
        "test_split": "test",
        "fewshot_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "{{query}}",
        "doc_to_choice": [label.strip() for label in LABELS],
        "doc_to_target": "{{answer}}",
    }
    tracker = EvaluationTracker(output_path=str(tmp_path / "logs/run.json"))
    manager = TaskManager(include_defaults=False)
    results = evaluator.simple_evaluate(
        "dummy", tasks=[task], num_fewshot=1, task_manager=manager, evaluation_tracker=tracker
    )
    samples = results.pop("samples")
    expected = [[resp[0][0] for resp in logged["resps"]] for logged in samples["haerae_history"]]
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples("haerae_history", samples["haerae_history"])

    found = Replay(tmp_path, {"path": "logs"}, subsets=["history"]).predictions(shots=1)
    assert [p["choice_logprobs"] for p in found] == expected
