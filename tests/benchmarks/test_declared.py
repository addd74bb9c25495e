"""Benchmarks declared in YAML, on model-written rows."""

import json

import pytest
import yaml

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Response
from korbench_dagster.pipeline.inputs import of_settings
from korbench_dagster.project.registry import benchmark_class
from tests.office_files import load, write
from tests.projects import CHANCE, ProjectFolder
from tests.stand_in_hub import StandInHub

ROWS = "물음,갑,을,해,난이도,배점\n하나?,봄,뜰,1,상,3\n둘?,길,산,2,하,0.5\n셋?,강,들,1,상,1.5\n"
FIELDS = {"question": "물음", "choices": ["갑", "을"], "answer": "해"}


def declared(tmp_path, **declaration):
    write(tmp_path, "d.yaml", yaml.safe_dump(declaration, allow_unicode=True).encode())
    return benchmark_class("d.yaml", tmp_path)


def test_an_edit_to_a_declaration_stales_its_stage_alone(tmp_path):
    own = {"source": {"path": "rows.csv"}, "fields": FIELDS | {"points": "배점"}}
    first = {"backend": "baseline", "model": "constant", "option": 0}
    project = ProjectFolder(tmp_path, models={"m": first}, benchmarks={"quiz": {"group_by": "난이도"}})
    project.write("rows.csv", ROWS)

    def status_with(**changes):
        project.write("benchmarks/quiz.yaml", yaml.safe_dump(own | changes, allow_unicode=True))
        return project.status()["m", "quiz", 0]

    status_with()
    project.run()
    rows = project.sql("SELECT subset, metric, value, n FROM metrics WHERE subset IN ('all', '난이도:하')")
    assert {(row["subset"], row["metric"]): (row["value"], row["n"]) for row in rows} == {
        ("all", "accuracy"): (0.9, 3),
        ("all", "accuracy_unweighted"): (pytest.approx(2 / 3), 3),
        ("난이도:하", "accuracy"): (0, 1),
        ("난이도:하", "accuracy_unweighted"): (0, 1),
    }
    assert not status_with(title="Quiz", licence="MIT")["reason"]
    assert "declared headline" in status_with(headline="accuracy_unweighted")["reason"]
    assert "declared prompt" in status_with(prompt={"template": "{question}\n{options}"})["reason"]
    status_with(fields=FIELDS)
    project.run()
    assert project.value("SELECT value FROM leaderboard") == pytest.approx(2 / 3)
    listed = {
        row["name"]: row for row in json.loads(project.korbench("benchmarks", "--format", "json").stdout)
    }
    assert listed["quiz"]["origin"] == "project"


def test_a_declaration_s_parts_reach_only_their_stages(tmp_path):
    def inputs(**changes):
        kind = declared(tmp_path, **{"source": {"path": "x"}} | changes)
        benchmark = kind("b", kind.settings_type(type="b"))
        return [
            of_settings(benchmark, *effects)
            for effects in (("items", "selection"), ("prompts",), ("scores",))
        ]

    for changes, expected in [
        ({"fields": {"group_by": "난이도"}}, [True, False, False]),
        ({"prompt": {"max_tokens": 9}}, [False, True, False]),
        ({"official": "kobalt"}, [False, False, True]),
    ]:
        assert [a != b for a, b in zip(inputs(), inputs(**changes), strict=True)] == expected


def test_a_hub_source_by_its_card_and_then_by_its_files(tmp_path):
    card = "---\nconfigs:\n- {config_name: ko, data_files: [{split: test, path: a.csv}]}\n"
    card += "- {config_name: en, data_files: [{split: test, path: b.csv}]}\n---\n"
    project = ProjectFolder(tmp_path, models={"m": CHANCE}, benchmarks={"quiz": {"type": "my.yaml"}})
    with StandInHub() as hub:
        hub.push({"README.md": card, "a.csv": ROWS, "b.csv": ROWS + "넷?,해,달,2,하,1\n"})
        environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
        project.write(
            "my.yaml", json.dumps({"source": {"hub": "lab/quiz", "config": "ko"}, "fields": FIELDS})
        )
        process = project.fork("run", env=environment)
        assert process.wait() == 0 and "evaluated" in process.text, process.text
    assert project.value("SELECT n FROM leaderboard") == 3
    project.write("my.yaml", json.dumps({"source": {"hub": "lab/quiz", "files": "b.csv"}, "fields": FIELDS}))
    assert project.value("SELECT is_stale FROM leaderboard")


def test_named_examples_and_their_answers(tmp_path):
    write(tmp_path, "data/rows.csv", ROWS.encode())
    write(tmp_path, "data/shown.csv", "물음,갑,을,해,풀이\n예?,해,달,2,밤이다.\n".encode())
    write(tmp_path, "data/notes.csv", b"a,b\n1,2\n")
    prompt = {"template": "Q: {question}\n{options}", "option": "[{label}] {text}", "answer": "답 {answer}"}
    source = {"files": "v1/rows.jsonl", "examples": "shown.csv"}
    kind = declared(tmp_path, source=source, fields=FIELDS | {"explanation": "풀이"}, prompt=prompt)
    benchmark, pool = load(kind, tmp_path / "data")
    assert [item.item_id for item in pool] == ["default/0", "default/1", "default/2", "default/example-0"]
    (request,) = benchmark.opening_requests(pool[:1], pool, 1, "generate")
    assert request.text == "Q: 예?\n[A] 해\n[B] 달 답 B\n\nQ: 하나?\n[A] 봄\n[B] 뜰"
    (request,) = load(kind, tmp_path / "data", prompt="cot")[0].opening_requests(
        pool[:1], pool, 1, "generate"
    )
    assert request.shots[0].answer == "밤이다.\n정답: B"


@pytest.mark.parametrize(
    ("scorer", "gold", "reply"), [("text", "세종", "세종입니다."), ("number", "35000", "답은 3만 5천")]
)
def test_short_answers(tmp_path, scorer, gold, reply):
    prompt = {"template": "풀어라: {question}", "system": "교사", "max_tokens": 999}
    path = write(tmp_path, "rows.csv", f"문제,정답\n무엇?,{gold}\n".encode())
    benchmark, items = load(declared(tmp_path, scorer=scorer, prompt=prompt), path)
    (request,) = benchmark.opening_requests(items, items, 0, "generate")
    assert (request.text, request.max_tokens) == ("교사\n\n풀어라: 무엇?", 999)
    assert request.plain_stop == ("\n\n풀어라: ",)
    values = [benchmark.score(items[0], request, Response(text=t), "generate").values for t in (reply, "7")]
    assert [value["accuracy"] for value in values] == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "holds keys such as"),
        ("title: [", "not valid YAML"),
        ("license: MIT", "Did you mean 'licence'"),
        ("fields: {questions: q}", "Did you mean 'question'"),
        ("scorer: maths", "Did you mean 'math'"),
        ("headline: accuracy_official", "has no 'accuracy_official'"),
        ("source: {hub: a/b, path: c}", "not both"),
        ("prompt: {template: '{question}'}", "must hold {options}"),
        ("prompt: {template: '{question}{options}', option: '{label.x} {text}'}", "option must hold"),
        ("{scorer: text, prompt: {labels: letters}}", "is for `scorer: choice`"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, message):
    write(tmp_path, "benchmarks/d.yml", text.encode())
    with pytest.raises(KorbenchError, match=f"(?s)d.yml: .*{message}"):
        benchmark_class("d", tmp_path)


def test_a_declaration_cannot_hide_a_built_in_type(tmp_path):
    write(tmp_path, "benchmarks/kmmlu.yaml", b"title: mine")
    with pytest.raises(KorbenchError, match="name of a built-in type"):
        benchmark_class("kmmlu", tmp_path)


@pytest.mark.parametrize("points", ["", "0", "nan", "많이"])
def test_points_must_be_numbers(tmp_path, points):
    path = write(tmp_path, "rows.csv", ROWS.replace("0.5", points).encode())
    with pytest.raises(KorbenchError, match="line 3: '배점'"):
        load(declared(tmp_path, fields=FIELDS | {"points": "배점"}), path)


def test_the_list_needs_no_project_and_survives_a_broken_declaration(tmp_path):
    project = ProjectFolder(tmp_path)
    project.write("benchmarks/broken.yaml", "scorer: nothing")
    outcome = project.korbench("benchmarks", "--format", "json")
    rows = {row["name"]: row for row in json.loads(outcome.stdout)}
    assert "broken is left out" in outcome.stderr and "broken" not in rows
    assert [rows["kobalt"][key] for key in ("size", "licence", "protocol")] == [
        700,
        "CC BY-NC 4.0",
        "generate",
    ]
    assert (rows["kmmlu_hard"]["size"], rows["kobest"]["protocol"]) == (4104, "option_text")
    assert all(row["protocol"] for row in rows.values())
