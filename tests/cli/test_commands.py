import csv
import io
import json
import subprocess
import sys

import pytest
from rich.cells import cell_len

from tests.projects import CHANCE, ProjectFolder, api_model, haerae_project
from tests.scripted_server import chat, error

HOSTILE = "=1+1 \x1b[2J\x1b]0;title\x07\x9b31m [bold]굵게[/bold] \u202e"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    models = {"무작위": CHANCE, "saved": {"backend": "replay", "path": "replies.jsonl"}}
    project = haerae_project(tmp_path_factory.mktemp("lab"), models, protocol="generate", limit=4)
    project.write(
        "replies.jsonl",
        json.dumps({"benchmark": "gk", "item_id": "general_knowledge/0", "response": HOSTILE}),
    )
    project.run()
    return project


@pytest.mark.parametrize("command", [["--help"], ["sql", "FROM leaderboard"], ["status"], ["run"]])
def test_commands_that_need_no_model_import_no_torch(project, command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "korbench_dagster", *command],
        cwd=project.root,
        env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
        if command[0] == "--help"
        else None,
        capture_output=True,
        encoding="utf-8",
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"torch", "transformers", "openai", *(["dagster"] if command != ["run"] else [])}


def test_json_keeps_types_and_text_exactly(project):
    query = "SELECT 1.50 d, sum(1) h, [1, 2] l, 'nan'::DOUBLE x, NULL x, true b, {'k': 0.5} s"
    assert project.sql(query) == [
        {"d": 1.5, "h": 1, "l": [1, 2], "x": None, "x_1": None, "b": True, "s": {"k": 0.5}}
    ]
    assert project.sql("FROM items WHERE false") == []
    assert project.value("SELECT response FROM predictions_by_model.saved WHERE status = 'ok'") == HOSTILE


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_model_text_cannot_drive_the_terminal(project, output_format):
    query = "SELECT response FROM predictions_by_model.saved WHERE status = 'ok'"
    text = project.korbench("sql", query, "--format", output_format).stdout
    assert "[bold]굵게[/bold]" in text and not set(text) & set("\x1b\x07\x9b\u202e")
    if output_format == "csv":
        assert list(csv.reader(io.StringIO(text)))[1][0].startswith("'=1+1")


def test_the_leaderboard_lines_up_and_marks_what_is_limited(project):
    lines = [line for line in project.korbench("leaderboard").stdout.splitlines() if "accuracy" in line]
    assert len(lines) == 2 and len({cell_len(line.partition("accuracy")[0]) for line in lines}) == 1
    assert all("limited" in line for line in lines)
    (row,) = json.loads(project.korbench("leaderboard", "-m", "saved", "--format", "json").stdout)
    assert (row["n"], row["n_unanswered"]) == (4, 4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sql", "FROM leaderbord"], "leaderboard"),
        (["sql", "SELEC 1"], "The query failed"),
        (["sql", "CREATE TABLE mine AS SELECT 1"], "sql/ folder"),
        (["sql", "COPY items TO 'replies.jsonl'"], "writes no files"),
        (["sql", " "], "empty"),
        (["run", "--model", "savd"], "Did you mean 'saved'?"),
        (["status", "--benchmark", "kg"], "Valid: gk"),
        (["run", "--shots", "4"], "one of [0]"),
        (["init"], "already exists"),
    ],
)
def test_mistakes_get_a_message(project, command, message):
    assert message in project.korbench(*command, code=1).stderr


def test_hangul_under_an_ascii_locale(project):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "무작위  gk" in (text := project.spawn("status", env=env).communicate()[0]) and "2 fresh" in text
    assert project.spawn("export", "--format", "json", "-o", "결과.json", env=env).wait() == 0
    assert (project.root / "결과.json").exists()


def test_a_new_project(tmp_path):
    project = ProjectFolder(tmp_path)
    assert "korbench init" in project.korbench("status", code=1).text
    project.korbench("init", "--demo")
    assert "korbench run" in project.korbench("leaderboard").text
    assert project.sql("FROM predictions") == []
    assert "sample data" in project.run("--model", "chance").stdout
    for table in ("items", "predictions", "scores", "instruction_checks", "metrics", "leaderboard"):
        assert project.value(f"SELECT bool_and(is_sample) FROM {table}")
    assert project.value("SELECT count(DISTINCT benchmark) FROM leaderboard") == 4
    states = {(cell[0], row["state"]) for cell, row in project.status().items()}
    assert states == {("smol", "missing"), ("chance", "fresh")}


def test_status_prices_a_run_and_cells_that_do_not_apply_say_so(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server, prices={"input": 1e6, "output": 2e6})})
    project.korbench("init", tmp_path / "sample", "--demo")
    project.config["benchmarks"]["social"] = {
        "type": "kornat_social",
        "path": "sample/data/kornat",
        "shots": [1],
    }
    status = project.status()
    assert status["api", "social", 1]["state"] == "not applicable"
    text = project.run().text
    assert "social is zero-shot only" in text and "6 model calls, costing 84" in text
    assert status["api", "gk", 0]["cost"] >= project.value("SELECT cost FROM cells") == 6 * (10 + 2 * 2)


def test_an_answer_matcher_reads_the_leftovers_once(tmp_path, server):
    models = {"api": api_model(server), "judge": api_model(server, "judge", evaluate=False)}
    project = haerae_project(tmp_path, models, rows=3, answer_matcher="judge")
    replies = {"문제 0": "1", "문제 1": "뒤의 것 바로 앞의 앞의 앞", "문제 2": "날씨가 좋네요"}

    def reply(call):
        if call.body["model"] == "judge":
            return chat("2" if "앞의" in call.prompt else "없음")
        return chat(next(text for question, text in replies.items() if question in call.prompt))

    server.steps = [lambda call: error(500, "busy") if "문제 0" in call.prompt else reply(call)]
    text = project.run(code=1).text
    assert "busy" in text and "5 model calls" in text
    assert project.sql("SELECT is_complete, n_unanswered FROM leaderboard") == [
        {"is_complete": False, "n_unanswered": 2}
    ]
    server.steps = [reply]
    project.run()
    expected = [[0, None, 1], [1, "judge", 1], [None, None, 0]]
    query = "SELECT answer, matched_by, value FROM scores ORDER BY item_id"
    assert [list(row.values()) for row in project.sql(query)] == expected
    del project.config["benchmarks"]["gk"]["answer_matcher"]
    project.run()
    assert project.value("SELECT sum(value) FROM scores") == 1
    project.config["benchmarks"]["gk"]["answer_matcher"] = "judge"
    project.run()
    assert [list(row.values()) for row in project.sql(query)] == expected
    assert len(server.calls) == 3 + 2 + 1


def test_api_models_run_while_a_local_one_is_busy(tmp_path, server):
    from korbench_dagster.project import Cell, Project
    from tests.projects import wait_until
    from tests.tiny_models import save_tiny_model

    save_tiny_model(tmp_path / "tiny", max_position_embeddings=2048)
    project = haerae_project(
        tmp_path, {"local": {"backend": "transformers", "model": "tiny"}, "api": api_model(server)}
    )
    with Project(tmp_path).store.locked(Cell("local", "gk", 0).key("predictions")):
        run = project.fork("run")
        wait_until(lambda: project.status()["api", "gk", 0]["state"] == "fresh", "the API cell")
        assert run.poll() is None
    assert run.wait() == 0 and "2 cells evaluated" in run.text, run.text
