"""Edits that must cost no call, and edits that must not go unnoticed."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from korbench_dagster.core import thinking
from korbench_dagster.core.records import Request
from korbench_dagster.models.keys import cache_name
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from korbench_dagster.warehouse import schema
from tests.backends.transformers.support import make_backend
from tests.projects import api_model, as_csv, build, haerae_project, haerae_rows
from tests.scripted_server import chat
from tests.tiny_models import CHAT_TEMPLATE, save_scripted_model, save_tiny_model

DATA = "data/HAERAE-Bench-v1-KGK.csv"
QUESTION = [Request(item_id="s/0", prompt="질문?")]


def due(project):
    return {
        cell[:2]: (row["state"], row["model_calls"])
        for cell, row in project.status().items()
        if row["state"] != "fresh"
    }


def asked(project, model, requests=QUESTION):
    """The responses, and how many were calls."""
    project.save()
    work = Work(Project(project.root))
    calls = work.asker.estimate(model, requests).model_calls
    responses = work.asker.ask(model, requests)
    work.close()
    return responses, calls


def test_an_api_models_cap_and_stop_strings_are_applied_to_what_is_cached(tmp_path, server):
    server.steps = [chat("1번. 끝 아니, 2번")]
    project = haerae_project(tmp_path, {"api": api_model(server)}, rows=2)
    build(project)
    project.config["models"]["api"] |= {"max_tokens": 256, "stop": [" 끝"]}
    assert due(project) == {("api", "gk"): ("stale", 0)}
    build(project)
    assert project.sql("SELECT DISTINCT response FROM predictions") == [{"response": "1번."}]
    del project.config["models"]["api"]["stop"]
    assert (
        asked(project, "api", [Request(item_id="", prompt=server.calls[0].prompt, plain_stop=("\n\n",))])[0][
            0
        ].text
        == "1번. 끝 아니, 2번"
    )
    assert len(server.calls) == 2


def test_a_local_reply_is_split_anew_and_asked_anew_only_if_a_stop_ended_it(tmp_path, monkeypatch):
    save_scripted_model(tmp_path / "m", ["<고민>", "음", "</고민>", "1번", "끝", "2번"])
    model = {"backend": "transformers", "model": "m", "stop": ["끝"]}
    project = haerae_project(tmp_path, {"m": model})

    def reply():
        (response,), calls = asked(project, "m")
        return response.reasoning, response.text, calls

    assert reply() == (None, "<고민>음</고민>1번", 1)
    for name, tag in (("_OPENING", "<고민>"), ("_CLOSING", "</고민>")):
        monkeypatch.setattr(thinking, name, thinking.re.compile(tag))
    assert reply() == ("음", "1번", 0)
    model["stop"] = ["끝", "번"]
    assert reply() == ("음", "1", 0)
    del model["stop"]
    assert reply() == ("음", "1번끝2번", 1)


def test_only_what_is_loaded_and_sent_names_a_local_models_cache(tmp_path):
    folder = save_tiny_model(tmp_path / "model")

    def name(**settings):
        return cache_name(make_backend(tmp_path, **settings), "generate")

    def edit(file, **values):
        (folder / file).write_text(
            json.dumps(json.loads((folder / file).read_bytes()) | values), encoding="utf-8"
        )

    before = name()
    for file in ("notes.txt", "eval_metrics.json", "eval_config.json", "plot.py", "predictions.safetensors"):
        (folder / file).write_text("{}", encoding="utf-8")
    edit("generation_config.json", temperature=0.3)
    edit("config.json", transformers_version="9")
    assert (
        name()
        == name(seed=0)
        == name(seed=5, top_p=0.5, max_tokens=9)
        == name(trust_remote_code=True)
        == before
    )
    assert name(temperature=1.0) == name(temperature=1.0, seed=0, top_p=1.0) != name(temperature=1.0, seed=1)
    edit("generation_config.json", eos_token_id=7)
    assert name() != before

    edit("config.json", auto_map={"AutoModelForCausalLM": "modeling_dialog.Model"})
    files = {
        "modeling_dialog.py": "from .results import x\n",
        "results.py": "x = 'table.json'\n",
        "table.json": "1",
    }
    seen = set()
    for _ in range(2):
        for file, text in files.items():
            with (folder / file).open("a", encoding="utf-8") as appended:
                appended.write(text)
            seen.add(name(trust_remote_code=True))
    assert len(seen) == 6


@pytest.fixture
def pruned(tmp_path):
    """Two checkpoints under two protocols, of which the first has been deleted."""
    glob = {"backend": "transformers", "model": "ck/step-*", "tokenizer": "words", "max_tokens": 2}
    project = haerae_project(tmp_path, {"run": glob}, rows=2)
    project.config["benchmarks"]["said"] = {"type": "haerae", "path": "data", "protocol": "generate"}
    for seed, name in enumerate(("words", "ck/step-1", "ck/step-2")):
        save_tiny_model(tmp_path / name, seed=seed)
    build(project)
    shutil.rmtree(tmp_path / "ck/step-1")
    return project


def test_a_deleted_checkpoint_follows_its_siblings_and_outlives_any_plain_gc(pruned):
    glob, results = pruned.config["models"]["run"], pruned.sql("FROM predictions")
    glob["dtype"] = "float32"
    assert due(pruned) == {}
    glob["temperature"] = 0.5
    assert due(pruned) == {(f"run@step-{step}", "said"): ("stale", 2) for step in (1, 2)}
    del glob["temperature"]
    (pruned.root / "words/chat_template.jinja").write_text(CHAT_TEMPLATE, encoding="utf-8")
    assert len(due(pruned)) == 4 and pruned.value("SELECT count(rank) FROM leaderboard") == 0
    pruned.korbench("gc")
    (pruned.root / "words/chat_template.jinja").unlink()

    glob["model"] = "other/step-*"
    assert pruned.status() == {}
    pruned.config["models"] = {}
    pruned.korbench("gc")
    pruned.config["models"] = {"run": glob | {"model": "ck/step-*"}}
    assert due(pruned) == {("run@step-2", name): ("missing", 2) for name in ("gk", "said")}
    assert pruned.sql("FROM predictions") == [row for row in results if row["model"] == "run@step-1"]

    pruned.config["models"] = {}
    assert "Dropping run@step-1" in pruned.korbench("gc", "--pruned-checkpoints").text
    assert list(pruned.root.glob(".korbench/cache/*")) == []


def test_two_runs_pay_once_for_shared_requests_and_do_not_wait_for_the_rest(tmp_path, server):
    project, second_has_asked = haerae_project(tmp_path, {"api": api_model(server)}), threading.Event()
    first_has_asked = threading.Event()

    def reply(call):
        (second_has_asked if call.prompt == "c" else first_has_asked).set()
        return chat(call.prompt if second_has_asked.wait(60) else "waited in vain")

    def run(prompts):
        requests = [Request(item_id="", prompt=prompt) for prompt in prompts]
        return [response.text for response in Work(Project(project.root)).asker.ask("api", requests)]

    server.steps = [reply]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, "ab")
        assert first_has_asked.wait(60)
        assert (run("bc"), first.result()) == (["b", "c"], ["a", "b"])
    assert sorted(call.prompt for call in server.calls) == ["a", "b", "c"]


def test_four_api_models_are_asked_at_once(tmp_path, server):
    together = threading.Barrier(4, timeout=120)
    server.steps = [lambda call: (together.wait(), chat("1"))[1]]
    project = haerae_project(tmp_path, {name: api_model(server, name) for name in "abcd"}, rows=1)
    assert "4 cells evaluated" in project.run().text


def test_scores_carry_their_marks_and_earlier_queries_still_run(tmp_path, monkeypatch):
    project = haerae_project(tmp_path, limit=3)
    build(project)
    assert project.value("SELECT count(*) FROM scores NATURAL JOIN cells") == 3
    rows = haerae_rows(6)
    rows[0]["answer"] = "b"
    project.write(DATA, as_csv(rows))
    marks = [{"is_stale": True, "is_limited": True}]
    for table in ("metrics", "scores"):
        assert project.sql(f"SELECT DISTINCT is_stale, is_limited FROM {table}") == marks
    assert project.value("SELECT bool_and(is_stale) FROM metrics JOIN cells USING (model, benchmark, shots)")
    unmarked = project.sql("""
        SELECT table_name FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal GROUP BY ALL
        HAVING list_has_all(list(column_name), ['model', 'benchmark'])
            AND NOT list_contains(list(column_name), 'is_stale')
    """)
    counts = " UNION ALL ".join(
        f"SELECT '{row['table_name']}' AS name FROM {row['table_name']}" for row in unmarked
    )
    assert {row["name"] for row in project.sql(counts)} == {"predictions"}

    monkeypatch.setitem(schema.BASE_TABLES["predictions"].columns, "later", ("INTEGER", "A new column."))
    monkeypatch.setitem(schema.DEFAULTS, "later", 7)
    project.config["benchmarks"]["gk"]["limit"] = 2
    assert project.sql("SELECT DISTINCT later FROM predictions") == [{"later": 7}]


def test_a_users_table_is_rebuilt_or_refused(tmp_path):
    project = haerae_project(tmp_path)
    project.write("sql/hidden.sql", "SELECT count(*) FROM query_table('scores')")
    project.write("sql/sizes.sql", "FROM read_csv('sizes.csv')")
    for size in (1, 2):
        project.write("sizes.csv", f"size\n{size}\n")
        read = project.korbench("sql", "FROM sizes", "--format", "json")
        assert json.loads(read.stdout) == [{"size": size}] and "would never be rebuilt" in read.stderr


def test_twin_sampling_models_are_pointed_to_repeats(tmp_path, server):
    models = {name: api_model(server, temperature=0.7) for name in ("a", "b")} | {
        "greedy": api_model(server),
        "too": api_model(server),
    }
    project = haerae_project(tmp_path, models, rows=1)
    for command in (["status"], ["run", "-m", "b"]):
        text = project.korbench(*command).stderr
        assert "a and b are one model" in text and "`repeats`" in text and "greedy and" not in text
    models["b"]["seed"] = 1
    assert "one model" not in project.korbench("status").text


def test_a_stage_does_not_run_its_parent(tmp_path):
    from korbench_dagster.core.errors import KorbenchError
    from korbench_dagster.pipeline.materialization import materialize
    from korbench_dagster.pipeline.stages import STAGES

    project = Project(build(haerae_project(tmp_path)).root)
    project.store.drop(project.cells()[0].key("predictions"))
    with pytest.raises(KorbenchError, match="Materialize predictions/gk first"):
        materialize(Work(project), STAGES["scores"], project.cells()[0])
