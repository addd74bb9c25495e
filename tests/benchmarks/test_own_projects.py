"""Users' own files and the neighbouring benchmarks, through the CLI."""

import json

from tests.benchmarks.test_neighbours import KMMLU, KMMLU_DEV, KOBEST
from tests.office_files import FORMS, delimited
from tests.projects import ProjectFolder

FIRST = {"first": {"backend": "baseline", "model": "constant", "option": 0}}
HEADER = ["문제", "보기1", "보기2", "정답", "분류"]


def exam_project(root, rows, **settings):
    benchmarks = {"exam": {"type": "multiple_choice", "path": "exam.csv", **settings}}
    project = ProjectFolder(root, models=FIRST, benchmarks=benchmarks)
    project.write("exam.csv", delimited(rows))
    return project


def test_categories_are_only_ever_data(tmp_path):
    names = ["'; DROP TABLE items; --", '"따옴표"', "../../outside", "all"]
    project = exam_project(tmp_path / "a" / "b", [HEADER, *(["q", "x", "y", "1", name] for name in names)])
    project.run()
    found = {row["subset"]: row["n"] for row in project.sql("SELECT subset, n FROM metrics")}
    assert found == {**dict.fromkeys([*names[:3], "all_"], 1), "all": 4, "macro": 4}
    assert not list(tmp_path.rglob("*outside*"))


def test_an_ambiguous_answer_stops_the_run_until_it_is_settled(tmp_path):
    project = exam_project(tmp_path, [HEADER, ["1 + 1은?", "2", "1", "2", "수학"]])
    message = " ".join(project.run(code=1).text.split())
    assert "exam.csv, line 2" in message and "gold_format" in message
    project.config["benchmarks"]["exam"]["gold_format"] = "text"
    project.run()
    assert project.value("SELECT value FROM leaderboard") == 1


def test_a_word_list_and_its_template_reach_the_prompts_after_each_edit(tmp_path):
    words = {"type": "vocabulary", "path": "words.xlsx", "options": 2}
    project = ProjectFolder(tmp_path, models=FIRST, benchmarks={"words": words})
    query = "SELECT prompt FROM predictions WHERE item_id = 'default/가을'"
    project.write("words.xlsx", FORMS["plain.xlsx"]([["단어", "뜻"], ["가을", "철"], ["바다", "물"]]))
    project.run()
    assert ". 바다\n" in project.value(query)
    rows = [["단어", "뜻"], ["가을", "철"], ["바다", "물"], ["마을", "곳"]]
    project.write("words.xlsx", FORMS["plain.xlsx"](rows))
    assert project.status()["first", "words", 0]["state"] == "stale"
    project.run()
    assert ". 마을\n" in project.value(query)
    words["template"] = "{question}?\n{options}"
    project.run()
    assert project.value(query).startswith("철?\nA. ")


def test_kmmlu_and_kobest(tmp_path):
    benchmarks = {"kmmlu": {"path": "kmmlu", "shots": [5]}, "kobest": {"path": "kobest"}}
    project = ProjectFolder(tmp_path, models=FIRST, benchmarks=benchmarks)
    project.write("kmmlu/Math-test.csv", FORMS["cp949.csv"]([*KMMLU, KMMLU_DEV[1]]))
    project.write("kmmlu/Math-dev.csv", delimited(KMMLU_DEV))
    project.write("kobest/wic/test.json", json.dumps([KOBEST["wic"][0] | {"label": n} for n in (0, 0, 0, 1)]))
    project.run()
    prompts = project.sql("SELECT prompt FROM predictions WHERE benchmark = 'kmmlu'")
    assert [row["prompt"].count("정답：") for row in prompts] == [6, 6]
    assert project.sql("SELECT item_id, kind FROM errata") == [
        {"item_id": "math/1", "kind": "repeats_example"}
    ]
    assert project.value("SELECT n FROM metrics WHERE subset = 'domain:stem'") == 2
    # Always 아니오: its F1 is 6/7, and that of 예 is 0.
    f1 = project.value("SELECT value FROM metrics WHERE subset = 'wic' AND metric = 'macro_f1'")
    assert round(f1, 9) == round(3 / 7, 9)
