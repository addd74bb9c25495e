"""A saved answer is scored as what it meant where it was given, or else refused or marked."""

import itertools
import json
import shutil

import pytest

from korbench_dagster.benchmarks.haerae import HaeraeV11
from korbench_dagster.core.errors import KorbenchError
from tests.projects import ProjectFolder, api_model, as_csv
from tests.reference import reference
from tests.replays import DOCUMENTS, Replay, write_lines
from tests.scripted_server import ScriptedServer, chat

REVIEWS = [{"sentence": f"{n}번째 물건은 {('별로', '최고')[n % 2]}예요", "label": n % 2} for n in range(4)]
LOG = "logs/samples_kobest_sentineg_2025-01-02T03-04-05.0.jsonl"


def generated(n, target, reply, context=None, **more):
    prompt = context or f"0, 1, A, B, True, False 중에서: {REVIEWS[n]['sentence']}"
    call = {"arg_0": prompt, "arg_1": {"until": []}}
    sample = {"doc_id": n, "doc": REVIEWS[n], "target": target, "arguments": {"gen_args_0": call}}
    return sample | {"resps": [[reply]], "filtered_resps": [reply], **more}


def reviews(root, samples):
    write_lines(root / "kobest/sentineg/test.jsonl", REVIEWS)
    write_lines(root / LOG, samples)
    return Replay(root, {"path": "logs"}, type="kobest", path="kobest")


def test_a_log_is_read_by_its_own_labels(tmp_path):
    tasks = {  # each option's target and label, and the form of a reply
        "from_zero": ("01", "01", "{}"),
        "sentence": ("01", "01", "정답은 {}입니다."),
        "swapped": ("BA", "BA", "{}"),
        "words": (("False", "True"), ("False", "True"), "Answer: {}."),
        "index_of_number": ("01", "12", "{}"),
        "index_of_letter": ("01", "AB", "{}"),
    }
    models = {name: {"backend": "replay", "path": name} for name in tasks}
    project = ProjectFolder(tmp_path, shots=[0], models=models, benchmarks={"kobest": {"path": "data"}})
    write_lines(tmp_path / "data/sentineg/test.jsonl", REVIEWS)
    for name, (targets, labels, form) in tasks.items():
        answers = [labels[pick] for pick in (0, 1, 0, 0)]
        samples = [
            generated(n, targets[n % 2], form.format(answer), filtered_resps=[answer], exact_match=int(n < 3))
            for n, answer in enumerate(answers)
        ]
        write_lines(tmp_path / name / LOG, samples)
    project.run()
    found = project.sql("SELECT model, value, n_unanswered FROM leaderboard")
    assert {row["model"]: (row["value"], row["n_unanswered"]) for row in found} == dict.fromkeys(
        tasks, (0.75, 0)
    )


def test_targets_that_fit_no_labels_are_refused_but_a_corrected_label_is_not(tmp_path):
    with pytest.raises(KorbenchError, match="does not show which option"):
        reviews(tmp_path, [generated(n, target, target) for n, target in enumerate("0010")]).predictions()
    found = reviews(tmp_path, [generated(n, target, target) for n, target in enumerate("ABAA")]).predictions()
    assert [row["choice_labels"] for row in found] == [None] * 4


def test_a_target_may_be_a_list(tmp_path):
    samples = [generated(n, f"['{n % 2}']", str(n % 2)) for n in range(4)]
    assert reviews(tmp_path, samples).predictions()[0]["choice_labels"] == ["0", "1"]


@pytest.mark.parametrize(("targets", "replies"), [(("", ""), "01"), ("01", "BA"), (("부정", "긍정"), "BA")])
def test_labels_that_only_the_prompt_explains_are_refused(tmp_path, targets, replies):
    prompt = f"긍정이면 {replies[1]}, 부정이면 {replies[0]}"
    samples = [generated(n, targets[n % 2], replies[n % 2], prompt) for n in range(4)]
    with pytest.raises(KorbenchError, match="labels of the task's own"):
        reviews(tmp_path, samples).predictions()


@pytest.mark.parametrize("labels", [None, ["0", "1", "2", "3"]])
def test_saved_replies_that_count_from_0_are_marked_until_they_say_so(tmp_path, labels):
    row = {"benchmark": "exam", "response": "0", "choice_labels": labels}
    write_lines(tmp_path / "r.jsonl", [row | {"item_id": f"history/{n}"} for n in range(4)])
    replay = Replay(tmp_path, {"path": "r.jsonl"})
    replay.predictions()
    assert any("from 0, or in another order" in line for line in replay.log) == (labels is None)


def test_likelihoods_of_other_words_in_another_order_are_refused(tmp_path):
    def scored(words):
        calls = [["후기:", f" {word}"] for word in words]
        shared = {"arguments": calls, "resps": [[[-1.0, False]]] * 2}
        samples = [generated(n, words.index(("bad", "good")[n % 2]), "") | shared for n in range(4)]
        return reviews(tmp_path, samples).predictions()

    assert {row["status"] for row in scored(["bad", "good"])} == {"ok"}
    with pytest.raises(KorbenchError, match="options in another order"):
        scored(["good", "bad"])


@pytest.mark.parametrize("wrap", [lambda turns: [json.dumps(turns)], json.dumps, list])
def test_chat_messages_in_a_log(tmp_path, wrap):
    question = {"role": "user", "content": [{"type": "text", "text": "후기는?"}]}
    (first, *_) = reviews(tmp_path, [generated(0, "부정", "부정", wrap([question]))]).predictions()
    assert (first["prompt"], first["response"]) == ("후기는?", "부정")
    with_example = wrap([question, {"role": "assistant", "content": "긍정"}, question])
    with pytest.raises(KorbenchError, match="seems to hold examples"):
        reviews(tmp_path, [generated(0, "부정", "부정", with_example)]).predictions()


@pytest.mark.parametrize("results", ["results.json", "my-run.json", None])
@pytest.mark.parametrize("model_args", ["pretrained__lab__kmmlu_tuned-1.3b,dtype__float16", ""])
def test_the_file_names_of_older_versions(tmp_path, results, model_args):
    document = DOCUMENTS["rare_words"][0]
    sample = {"doc_id": 0, "doc": document, "target": "(B)", "arguments": [[document["query"], {}]]}
    once_for_each_filter = [sample | {"resps": [["B"]], "filtered_resps": [text]} for text in ("B", "")]
    write_lines(tmp_path / f"logs/{model_args}_haerae_rare_word.jsonl", [once_for_each_filter])
    if results:
        write_lines(tmp_path / "logs" / results, [{"results": {}, "n-shot": {"haerae_rare_word": 1}}])
    project = Replay(tmp_path, {"path": "logs"}, subsets=["rare_words"])
    assert project.responses(shots=1 if results else 0) == ["B", None]


@pytest.mark.parametrize("case", ["logged-prompt-own-labels", "lm-eval-chat-log"])
def test_reference_logs(tmp_path, case):
    shutil.copytree(reference(f"cases/{case}"), tmp_path / "lab", copy_function=shutil.copyfile)
    project = ProjectFolder(tmp_path / "lab")
    project.run()
    assert project.value("SELECT value FROM leaderboard WHERE shots = 0") == 1


def exam(*questions, options="가나다"):
    return as_csv(
        [{"question": q, **dict(zip("ABC", options, strict=True)), "answer": "B"} for q in questions]
    )


QUESTIONS = ("조선의 네 번째 임금은 다음 중 누구인가?", "고려의 수도는?", "신라의 시조는?")


@pytest.mark.parametrize(
    ("prompt", "part"),
    [
        ("Q: 고려의  수도는?\n(1) 가 (2) 나 (3) 다\nA:", None),
        (json.dumps([{"role": "user", "content": "고려의 수도는? 가, 나, 다"}]), None),
        ("Q: 백제의 수도는? 가, 나, 다", "question"),
        ("Q: 고려의 수도는? 다, 나, 가", "options"),
        ("Q: 고려의 수도는? 라, 마, 바", "options"),
    ],
)
def test_a_prompt_in_someone_elses_words(tmp_path, prompt, part):
    (tmp_path / "exam.csv").write_text(exam(*QUESTIONS), encoding="utf-8")
    write_lines(
        tmp_path / "r.jsonl",
        [{"benchmark": "exam", "item_id": "default/1", "response": "2", "prompt": prompt}],
    )
    project = Replay(tmp_path, {"path": "r.jsonl"}, type="multiple_choice", path="exam.csv")
    if part is None:
        assert project.responses() == [None, "2", None]
    else:
        with pytest.raises(KorbenchError, match=f"line 1: .* differs in its {part}"):
            project.predictions()


def test_our_export_replays_to_the_same_scores_and_only_on_its_own_questions(tmp_path):
    replies = [
        chat("2"),
        chat("- 3"),
        chat("1. 가: 먼저 이것은", finish_reason="length"),
        chat("", finish_reason="content_filter"),
    ]
    count = itertools.count()
    with ScriptedServer(lambda call: replies[next(count) % 4]) as server:
        benchmark = {
            "type": "multiple_choice",
            "path": "exam.csv",
            "protocol": "generate",
            "repeats": 4,
            "rotate_options": True,
        }
        models = {"live": api_model(server, temperature=1, seed=0)}
        project = ProjectFolder(tmp_path, shots=[1], models=models, benchmarks={"exam": benchmark})
        project.write("exam.csv", exam(*QUESTIONS))
        project.run()
    for form in ("csv", "parquet", "json"):
        project.korbench("export", "-t", "predictions", "--format", form, "-o", tmp_path / f"saved.{form}")
        models[form] = {"backend": "replay", "path": f"saved.{form}"}
    assert "Variants count" not in project.run().text
    columns = "item_id, variant, repeat, status, coalesce(response, '') AS text, outcome, value"
    query = f"SELECT {columns} FROM scores JOIN predictions USING (model, item_id, variant, repeat)"
    found = {model: project.sql(f"{query} WHERE model = '{model}' ORDER BY ALL") for model in models}
    assert {row["outcome"] for row in found["live"]} == {"answered", "cut_off", "refused"}
    assert all(rows == found["live"] for rows in found.values())

    del models["live"]
    project.write("exam.csv", exam(QUESTIONS[0].replace("네", "세"), *QUESTIONS[1:]))
    assert project.run(code=1).text.count("is not that of the item default/0") >= 3


@pytest.mark.parametrize(
    "said",
    [
        {"cut_off": True},
        {"status": "cut_off"},
        {"finish_reason": "length"},
        {"finish_reason": "FinishReason.MAX_TOKENS"},
        {"done_reason": "model_length"},
    ],
)
def test_a_row_can_say_that_it_was_cut_off(tmp_path, said):
    rows = [{"benchmark": "exam", "item_id": f"history/{n}", "response": "1. 태조"} for n in range(2)]
    write_lines(tmp_path / "r.jsonl", [rows[0] | said, rows[1] | {"status": "success", "cut_off": False}])
    found = Replay(tmp_path, {"path": "r.jsonl"}).predictions()
    assert [(row["status"], row["response"]) for row in found[:2]] == [
        ("cut_off", "1. 태조"),
        ("ok", "1. 태조"),
    ]


def test_missing_and_unrotated_rows_are_marked(tmp_path):
    rows = [{"benchmark": "exam", "item_id": f"default/{n}", "response": "2"} for n in range(3)]
    by_variant = [row | {"variant": variant} for row in rows for variant in range(3)]
    files = {"whole": by_variant, "few": by_variant[:3], "none": [rows[0] | {"benchmark": "x"}], "flat": rows}
    for name, content in files.items():
        write_lines(tmp_path / f"{name}.jsonl", content)
    models = {name: {"backend": "replay", "path": f"{name}.jsonl"} for name in files}
    benchmark = {"type": "multiple_choice", "path": "exam.csv", "rotate_options": True}
    project = ProjectFolder(tmp_path, shots=[0], models=models, benchmarks={"exam": benchmark})
    project.write("exam.csv", exam(*QUESTIONS))
    project.run()
    lines = {
        name: line
        for line in project.korbench("leaderboard").stdout.splitlines()
        for name in files
        if name in line.split()
    }
    assert {name for name, line in lines.items() if "missing" in line} == {"few", "none"}
    assert {name for name, line in lines.items() if "not rotated" in line} == {"flat"}


def test_exported_rows_replay_each_turn_of_each_repeat(tmp_path, monkeypatch):
    monkeypatch.setattr(HaeraeV11, "follow_ups", lambda *_: ("그 까닭은 무엇인가요?",))
    rows = [
        {"benchmark": "exam", "item_id": "history/0", "repeat": n, "turn": turn, "response": f"답 {n}-{turn}"}
        for n in range(2)
        for turn in range(2)
    ]
    for _source in ("a user's rows", "all columns of predictions"):
        write_lines(tmp_path / "r.jsonl", rows)
        project = Replay(tmp_path, {"path": "r.jsonl"}, subsets=["history"], limit=1, repeats=2)
        rows = project.predictions()
        assert [row["response"] for row in rows] == ["답 0-0", "답 0-1", "답 1-0", "답 1-1"]
        assert project.log == []
