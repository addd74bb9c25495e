"""What each kind of change redoes. Model calls are counted at a real server, or at a real model's engine."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import korbench_dagster
from korbench_dagster.core.files import SQL_FOLDER
from tests.projects import CHANCE, ProjectFolder, api_model, as_csv, haerae_project, haerae_rows
from tests.scripted_server import ScriptedServer, chat
from tests.staleness import first_stale_assets, materialized

DATA = "data/HAERAE-Bench-v1-KGK.csv"
ROWS = 6


@pytest.fixture(scope="module")
def server():
    """One for all tests, since its address is part of a model's identity."""
    with ScriptedServer(chat("1")) as running:
        yield running


@pytest.fixture(scope="module")
def original(tmp_path_factory, server):
    models = {name: api_model(server, name) for name in "ab"}
    project = haerae_project(tmp_path_factory.mktemp("lab"), models, ROWS)
    project.config["shots"] = [0, 2]
    server.calls.clear()
    assert project.fork("run").wait() == 0  # A fork describes its tables, whichever test comes first.
    assert len(server.calls) == 2 * 2 * ROWS
    return project


@pytest.fixture
def project(original, tmp_path, server):
    """Two API models at 0 and 2 shots, all fresh."""
    server.calls.clear()
    return original.copy(tmp_path / "lab")


def reasons(project):
    return {cell: row["reason"] for cell, row in project.status().items() if row["state"] == "stale"}


def rerun(project, server):
    """Returns the calls that it made. `status` must have foretold their number."""
    foretold = sum(row["model_calls"] for row in project.status().values())
    server.calls.clear()
    project.run()
    assert len(server.calls) == foretold
    assert {row["state"] for row in project.status().values()} == {"fresh"}
    assert first_stale_assets(project.root) == {}
    assert not project.value("SELECT bool_or(is_stale) FROM leaderboard")
    return list(server.calls)


def shown_as_examples(project):
    prompts = project.sql("SELECT prompt FROM predictions WHERE shots = 2 AND model = 'a'")
    counts = Counter(row for p in prompts for row in range(ROWS) if f"문제 {row}의" in p["prompt"])
    return {row: count - 1 for row, count in counts.items()}


@pytest.mark.described_tables
def test_comments_transport_options_and_a_move_redo_nothing(project, server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = materialized(project.root)
    project.config["models"]["a"] |= {"timeout": 7, "concurrency": 3}
    project.save()
    moved = ProjectFolder(Path(shutil.move(project.root, tmp_path / "새 폴더 [1]")))
    moved.write("korbench.yaml", "# a comment\n" + (moved.root / "korbench.yaml").read_text(encoding="utf-8"))
    os.utime(moved.root / DATA)
    assert first_stale_assets(moved.root) == {}
    assert "Everything is up to date" in moved.run().text
    assert (server.calls, materialized(moved.root)) == ([], before)
    import duckdb

    with duckdb.connect(str(moved.root / "korbench.duckdb"), read_only=True) as connection:
        assert connection.sql("SELECT count(*) FROM predictions").fetchall() == [(4 * ROWS,)]


@pytest.mark.described_tables
def test_a_tables_sql_redoes_it_and_those_below(project, server):
    project.write("sql/best.sql", "SELECT max(value) AS best FROM leaderboard")
    project.write("sql/doubled.sql", "SELECT 2 * best AS doubled FROM best")
    project.write("sql/unrelated.sql", "SELECT count(*) AS n FROM items")
    project.run()
    before = len(materialized(project.root))
    project.write("sql/best.sql", "SELECT 10 AS best FROM leaderboard LIMIT 1")
    assert rerun(project, server) == []
    assert materialized(project.root)[before:] == [("best", None), ("doubled", None)]
    assert project.value("FROM doubled") == 20


def test_a_gold_label_costs_calls_only_where_it_is_shown(project, server):
    shown, rows = shown_as_examples(project), haerae_rows(ROWS)
    hidden = next(row for row in range(1, ROWS - 1) if not shown[row])
    before = project.value("SELECT value FROM leaderboard WHERE model = 'a' AND shots = 0")
    rows[hidden]["answer"] = "a"
    project.write(DATA, as_csv(rows))
    assert set(reasons(project).values()) == {"the source files changed"}
    assert set(first_stale_assets(project.root).values()) == {"curated"}
    assert project.sql("SELECT DISTINCT is_stale, rank FROM leaderboard") == [
        {"is_stale": True, "rank": None}
    ]
    assert rerun(project, server) == []
    after = project.value("SELECT value FROM leaderboard WHERE model = 'a' AND shots = 0")
    assert after == pytest.approx(before + 1 / ROWS)

    example = max(shown, key=shown.get)
    rows[example]["answer"] = "e" if rows[example]["answer"] != "e" else "d"
    project.write(DATA, as_csv(rows))
    assert len(rerun(project, server)) == 2 * shown[example]


@pytest.mark.parametrize("pick", [min, max])
def test_one_question_redoes_its_item_and_the_prompts_that_show_it(project, server, pick):
    shown, rows = shown_as_examples(project), haerae_rows(ROWS)
    row = pick(shown, key=shown.get)
    rows[row]["question"] = "고친 문제"
    project.write(DATA, as_csv(rows))
    calls = rerun(project, server)
    assert len(calls) == 2 * (2 + shown[row])
    assert all("고친 문제" in str(call.body) for call in calls)


def test_the_seed_redoes_the_requests_whose_text_changed(project, server):
    prompts = "SELECT model, shots, item_id, prompt FROM predictions"
    before = project.sql(prompts)
    project.config["benchmarks"]["gk"]["fewshot_seed"] = 7
    assert set(reasons(project).values()) == {"the setting fewshot_seed changed"}
    assert set(first_stale_assets(project.root).values()) == {"predictions"}
    calls = rerun(project, server)
    changed = [row for row in project.sql(prompts) if row not in before]
    assert len(calls) == len(changed) > 0
    assert {row["shots"] for row in changed} == {2}


def test_a_template_redoes_its_benchmark_alone(project, server):
    project.write("exam.csv", "question,A,B,answer\n하나?,가,나,A\n둘?,다,라,B\n")
    exam = project.config["benchmarks"]["exam"] = {
        "type": "multiple_choice",
        "path": "exam.csv",
        "shots": [0],
    }
    project.run()
    exam["template"] = "물음: {question}\n{options}\n답:"
    assert reasons(project) == {(model, "exam", 0): "the setting template changed" for model in "ab"}
    assert [call.prompt[:3] for call in rerun(project, server)] == ["물음:"] * 4


def test_decoding_redoes_that_model_alone(project, server):
    project.config["models"]["b"]["temperature"] = 0.5
    assert reasons(project) == {("b", "gk", shots): "the model's temperature changed" for shots in (0, 2)}
    assert first_stale_assets(project.root) == {("b", "gk", shots): "predictions" for shots in (0, 2)}
    assert Counter(call.body["model"] for call in rerun(project, server)) == {"b": 2 * ROWS}
    del project.config["models"]["b"]["temperature"]
    assert rerun(project, server) == []


@pytest.mark.described_tables
def test_additions_cost_their_cells_and_removals_come_back_free(project, server):
    config = project.config
    config["models"]["c"] = api_model(server, "c")
    assert Counter(call.body["model"] for call in rerun(project, server)) == {"c": 2 * ROWS}
    config["shots"] = [0, 1, 2]
    assert len(rerun(project, server)) == 3 * ROWS
    project.write("other/HAERAE-Bench-v1-HI.csv", as_csv(haerae_rows(2, "HI")))
    config["benchmarks"]["hi"] = {"type": "haerae", "path": "other", "shots": [0]}
    assert len(rerun(project, server)) == 3 * 2

    whole, results = json.loads(json.dumps(config)), project.sql("FROM leaderboard")
    del config["models"]["a"], config["benchmarks"]["hi"]
    config["shots"] = [1]
    assert rerun(project, server) == []
    for table in ("leaderboard", "predictions", "scores", "metrics"):
        cells = project.sql(f"SELECT DISTINCT model, benchmark, shots FROM {table} ORDER BY ALL")
        assert cells == [{"model": model, "benchmark": "gk", "shots": 1} for model in "bc"]
    assert project.value("SELECT count(*) FROM items") == ROWS
    project.config = whole
    assert rerun(project, server) == []
    assert project.sql("FROM leaderboard") == results


def test_two_entries_for_the_same_requests_pay_once(project, server):
    project.config["models"] |= {name: api_model(server, "new") for name in ("new", "same")}
    assert len(rerun(project, server)) == 2 * ROWS
    project.config["models"]["twin"] = api_model(server, "a")
    project.config["benchmarks"]["first"] = {"type": "haerae", "path": "data", "limit": 2}
    assert rerun(project, server) == []
    assert project.value("SELECT count(DISTINCT dataset) FROM items") == 1


@pytest.mark.parametrize(
    ("file", "stage", "reason"),
    [
        ("korean/answers/choice.py", "scores", "the scoring code changed"),
        ("assets_sql/metrics.sql", "metrics", "the metrics' SQL changed"),
    ],
)
def test_new_scoring_code_or_sql_calls_no_model(project, server, tmp_path, file, stage, reason):
    package = tmp_path / "edited" / "korbench_dagster"
    shutil.copytree(Path(korbench_dagster.__file__).parent, package)
    shutil.copytree(SQL_FOLDER, package / "assets_sql", dirs_exist_ok=True)
    with (package / file).open("a", encoding="utf-8") as source:
        source.write("\n-- edited\n" if file.endswith(".sql") else "\nEDITED = True\n")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), str(Path(__file__).parents[2])])}

    def output_of(*command):
        return subprocess.check_output([sys.executable, "-m", *command], env=env, cwd=project.root, text=True)

    assert {
        row["reason"] for row in json.loads(output_of("korbench_dagster", "status", "--format", "json"))
    } == {reason}
    assert json.loads(output_of("tests.staleness", ".")) == [stage]
    before = len(materialized(project.root))
    output_of("korbench_dagster", "run")
    redone = {asset for asset, partition in materialized(project.root)[before:] if partition}
    assert redone == {f"{stage}/gk", "metrics/gk"}
    assert server.calls == []


def test_weights_and_dtype_redo_that_model_and_a_label_loads_none(tmp_path):
    from tests.tiny_models import save_tiny_model

    models = {name: {"backend": "transformers", "model": name} for name in "ab"}
    project = haerae_project(tmp_path, models, rows=3)
    project.config["shots"] = [0, 1]
    project.config["benchmarks"]["text"] = {"type": "haerae", "path": "data", "protocol": "option_text"}
    for seed, name in enumerate(models):
        save_tiny_model(tmp_path / name, seed=seed, max_position_embeddings=2048)
    assert project.run().text.count("Loaded ") == 2  # once each, over two benchmarks and two runs
    scores = (
        "SELECT model, list(choice_logprobs ORDER BY prompt) AS scores FROM predictions GROUP BY 1 ORDER BY 1"
    )
    before = project.sql(scores)
    assert before[0]["scores"] != before[1]["scores"]

    stamp = (tmp_path / "a/model.safetensors").stat()
    save_tiny_model(tmp_path / "a", seed=9, max_position_embeddings=2048)
    os.utime(tmp_path / "a/model.safetensors", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert {(cell[0], why) for cell, why in reasons(project).items()} == {
        ("a", "the model's weights changed")
    }
    assert {cell.model for cell in first_stale_assets(tmp_path)} == {"a"}
    assert "failed. " not in (text := project.run().text) and " 12 model calls." in text
    after = project.sql(scores)
    assert after[0] != before[0] and after[1] == before[1]

    models["b"]["dtype"] = "bfloat16"
    assert {(cell[0], why) for cell, why in reasons(project).items()} == {("b", "the model's dtype changed")}
    assert " 12 model calls." in project.run().text

    rows = haerae_rows(3)
    rows[0]["answer"] = "c"
    project.write(DATA, as_csv(rows))
    assert "Loaded " not in project.run("--shots", 0).text


def test_a_checkpoint_that_the_trainer_deleted_keeps_its_results(tmp_path):
    from tests.tiny_models import save_tiny_model

    project = haerae_project(tmp_path, {"run": {"backend": "transformers", "model": "ck/step-*"}}, rows=2)
    for step in (1, 2):
        save_tiny_model(tmp_path / f"ck/step-{step}", seed=step, max_position_embeddings=2048)
    project.run()
    shutil.rmtree(tmp_path / "ck/step-1")
    project.korbench("gc")
    rows = haerae_rows(2)
    rows[0]["answer"] = "b"
    project.write(DATA, as_csv(rows))
    project.config["benchmarks"]["text"] = {"type": "haerae", "path": "data", "protocol": "option_text"}
    assert "run@step-1 on text, 0-shot: its checkpoint's folder is gone" in project.run().text
    steps = "SELECT list(step ORDER BY step) FROM leaderboard JOIN models USING (model) WHERE NOT is_stale"
    assert project.value(steps) == [1, 2, 2]

    project.write(DATA, as_csv(haerae_rows(3)))
    assert "the folder of run@step-1 is gone" in project.run(code=1).text
    project.korbench("gc", "--pruned-checkpoints")
    assert "Everything is up to date" in project.run().text
    assert project.value(steps) == [2, 2]


@pytest.mark.described_tables
def test_a_grid_of_over_100_partitions(tmp_path, server):
    models = {f"m{seed}": CHANCE | {"seed": seed} for seed in range(16)} | {"api": api_model(server)}
    project = haerae_project(tmp_path, models, rows=7, limit=2)
    project.config["shots"] = list(range(6))
    project.run()
    assert project.value("SELECT count(*) FROM leaderboard WHERE NOT is_stale") == 102
    before = len(materialized(tmp_path))
    models["api"]["max_tokens"] = 5
    project.save()
    assert first_stale_assets(tmp_path) == {("api", "gk", shots): "predictions" for shots in range(6)}
    assert project.value("SELECT count(*) FROM leaderboard WHERE is_stale") == 6
    assert len(rerun(project, server)) == 6 * 2
    redone = materialized(tmp_path)[before:]
    assert {partition for _, partition in redone} == {None, *(f"api|{shots}" for shots in range(6))}
    assert ("leaderboard", None) in redone
