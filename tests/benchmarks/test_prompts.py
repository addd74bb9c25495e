"""The settings that reword a prompt, on the demo's rows and on model-written ones."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from korbench_dagster import demo
from korbench_dagster.benchmarks.choice import EXPLANATION, ChoiceBenchmark, ChoiceSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Response
from korbench_dagster.project.registry import benchmark_class
from tests.office_files import configure, delimited, load, write
from tests.projects import CHANCE, ProjectFolder

DEMO = Path(demo.__file__).with_name("data")
FILES = {
    "kmmlu": [["question", "answer", *"ABCD"], *([f"물음 {n}?", "2", *"봄뜰길산"] for n in range(3))],
    "click": [
        ["id", "question", "choices", "answer"],
        *([n, f"물음 {n}?", '["봄", "뜰"]', "뜰"] for n in "abc"),
    ],
    "kobest": [
        ["premise", "question", "alternative_1", "alternative_2", "label"],
        ["비", "원인", "봄", "뜰", "1"],
    ],
    "haerae_v11": [
        ["query", "options", "answer"],
        ["### 질문: 물음?\n### 선택지:\n(A) 봄\n(B) 뜰", "봄|뜰", "(B)"],
    ],
    "multiple_choice": [["문제", "A", "B", "정답"], *([f"물음 {n}?", "봄", "뜰", "B"] for n in range(3))],
    "vocabulary": [["단어", "뜻"], *([word, f"뜻 {n}"] for n, word in enumerate("봄뜰길산강"))],
}
FOLDERS = {"haerae": "haerae", "kornat_knowledge": "kornat", "kornat_social": "kornat", "kite_korean": "kite"}
CHOICES = [*FILES, "haerae", "kornat_knowledge", "kornat_social"]


def loaded(tmp_path, kind, **settings):
    path = write(tmp_path, "history.csv", delimited(FILES[kind])) if kind in FILES else DEMO / FOLDERS[kind]
    return load(benchmark_class(kind), path, **settings)


def first(tmp_path, kind, protocol="generate", /, shots=0, **settings):
    benchmark, items = loaded(tmp_path, kind, **settings)
    return benchmark, items[0], benchmark.opening_requests(items[:1], items, shots, protocol)


@pytest.mark.parametrize("kind", CHOICES)
def test_cot_asks_for_reasoning_and_reads_the_last_line(tmp_path, kind):
    benchmark, item, (request, *_) = first(tmp_path, kind, prompt="cot")
    assert (benchmark.required_protocol, benchmark.prompt_name) == ("generate", "cot")
    assert request.prompt.endswith("풀이:") and "만 답하세요" not in request.prompt
    assert all(request.prompt.count(f". {choice}\n") == 1 for choice in item.choices)
    assert request.max_tokens == 4096 and "\n\n" not in request.plain_stop
    cue = "답변" if item.gold is None else "정답"
    reply = Response(text=f"{request.labels[0]}부터 살펴본다.\n\n맞지 않다.\n\n{cue}: {request.labels[1]}")
    assert benchmark.score(item, request, reply, "generate").answer == 1


@pytest.mark.parametrize("protocol", ["label", "generate"])
@pytest.mark.parametrize("kind", CHOICES)
def test_labels_are_shown_scored_and_read(tmp_path, kind, protocol):
    benchmark, item, (request, *_) = first(tmp_path, kind, protocol, labels="가나다")
    assert request.labels[:2] == ("가", "나") and benchmark.prompt_name == "default + labels"
    assert f"나. {item.choices[1]}" in request.prompt or f"나: {item.choices[1]}" in request.prompt
    assert not any(word in request.prompt for word in ("알파벳", "번호만", "숫자 형태"))
    assert request.continuations[:2] == ((" 가", " 나") if protocol == "label" else ())
    assert benchmark.score(item, request, Response(text="정답: 나"), "generate").answer == 1


@pytest.mark.parametrize("kind", CHOICES)
def test_a_template_replaces_every_wording(tmp_path, kind):
    template = "<{passage}|{question}>\n{options}\n{letters}?"
    benchmark, item, (request,) = first(tmp_path, kind, template=template, labels="circled")
    assert request.prompt.startswith("<") and f">\n① {item.choices[0]}\n② " in request.prompt
    assert request.prompt.endswith("①②③④⑤"[: len(item.choices)] + "?") and "###" not in request.prompt
    assert benchmark.prompt_name == "template + labels"


@pytest.mark.parametrize(
    "labels",
    [tuple("WXYZ"), tuple("갑을병정"), ("(A)", "(B)", "(C)", "(D)"), (0, 1, 2, 3), tuple("DCBA"), "ㄱ", "a"],
)
def test_a_reasoned_reply_is_read_under_any_labels(tmp_path, labels):
    benchmark, item, (request,) = first(tmp_path, "kmmlu", prompt="cot", labels=labels)
    replies = [Response(text=f"하나씩 따져 보았다.\n\n정답: {label}") for label in request.labels]
    assert [benchmark.score(item, request, reply, "generate").answer for reply in replies] == [0, 1, 2, 3]


def test_examples_under_cot_never_answer_a_request_for_reasoning_bare(tmp_path):
    benchmark, _, (request,) = first(tmp_path, "kmmlu", shots=1, prompt="cot", max_tokens=99)
    assert request.shots[0].prompt.endswith("D. 산\n정답:") and request.shots[0].answer == "B"
    assert request.max_tokens == 99
    item = Item(item_id="s/0", subset="s", question="물음?", choices=("봄", "뜰"), gold=0)
    example = Item(**vars(item) | {"item_id": "s/1", "question": "예?", "extra": {EXPLANATION: "따뜻하다."}})
    (shot,) = benchmark.requests([item], [item, example], 1, "generate")[0].shots
    assert shot.prompt.endswith("풀이:") and shot.answer == "따뜻하다.\n정답: A"


def test_kite_takes_a_template_for_its_prompts_and_examples(tmp_path):
    _, item, (request,) = first(tmp_path, "kite_korean", shots=1, template="지시: {question}")
    assert request.prompt == f"지시: {item.question}" and request.shots[0].prompt.startswith("지시: 동네")


def test_kite_s_examples_come_from_a_file_and_follow_its_edits(tmp_path):
    kite = {
        "type": "kite_korean",
        "path": str(DEMO / "kite"),
        "examples": "shots.csv",
        "shots": 6,
        "limit": 1,
    }
    project = ProjectFolder(tmp_path, models={"chance": CHANCE}, benchmarks={"kite": kite})
    project.write("shots.csv", "질문,답변\n" + "".join(f"지시 {n},응답 {n}\n" for n in range(6)))
    project.run()
    assert project.value("SELECT min(prompt) FROM predictions").startswith("Input: 지시 0\nOutput: 응답 0")
    assert project.value("SELECT prompt_name FROM leaderboard") == "default + examples"
    project.write("shots.csv", "prompt,response\n" + "지시,응답\n" * 6)
    assert "the file of examples changed" in project.status()["chance", "kite", 6]["reason"]
    project.write("shots.csv", "prompt,response\n지시,응답\n")
    assert "has 1 examples, not 6" in project.run(code=1).text


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("kmmlu", {"prompt": "cot", "protocol": "label"}, "needs `protocol: generate`"),
        ("kmmlu", {"labels": ("A", "a")}, "two or more that differ"),
        ("kmmlu", {"labels": "number"}, "one of letters"),
        ("kmmlu", {"labels": ("A", "B")}, "has 4 options"),
        ("kmmlu", {"labels": (1, 10, 2, 3)}, "10 begins like 1"),
        ("kmmlu", {"template": "{question}"}, "must hold {options}"),
        ("kite_korean", {"labels": "letters"}, "lists none"),
        ("kite_korean", {"prompt": "cot"}, "set `template`"),
    ],
)
def test_refusals(tmp_path, kind, settings, message):
    with pytest.raises((ValueError, KorbenchError), match=message):
        first(tmp_path, kind, "label", **settings)


class Fixed(ChoiceBenchmark):
    select_files = read = None

    def prompt(self, item, protocol, wording):
        return f"{item.question} A or B?"


def test_a_plug_in_keeps_its_own_settings_and_cannot_hide_labels():
    @dataclass(frozen=True, kw_only=True)
    class Own(ChoiceSettings):
        template: str = "short"
        labels: tuple[str, ...] = ("함의",)

    item = Item(item_id="s/0", subset="s", question="Q", choices=("x", "y"), gold=0)
    (request,) = Fixed("b", Own(type="b", path="x")).opening_requests([item], [item], 0, "label")
    assert (request.prompt, request.labels) == ("Q A or B?", ("A", "B"))
    with pytest.raises(KorbenchError, match="does not show `labels`"):
        configure(Fixed, path="x", labels="circled").requests([item], [item], 0, "label")
