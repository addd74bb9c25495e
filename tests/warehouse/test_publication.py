"""korbench.duckdb as people use it, and their own SQL files."""

import re
import shutil
import subprocess
import sys

import dagster as dg
import duckdb
import pytest

from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.project import Project
from korbench_dagster.warehouse.database import as_constants
from tests.projects import CHANCE, ProjectFolder, api_model, haerae_project
from tests.scripted_server import chat

_PERSON = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1])
connection.execute("CREATE TABLE my_notes AS SELECT model, 'mine' AS note FROM leaderboard")
print(flush=True)
input()
print(connection.sql("SELECT count(*) FROM predictions").fetchall(), flush=True)
input()
"""


@pytest.fixture
def project(tmp_path):
    project = haerae_project(tmp_path / "it's a lab")
    project.run()
    return project


def query(path, sql):
    with duckdb.connect(str(path), read_only=True) as connection:
        return connection.sql(sql).fetchall()


def test_databases_are_in_the_format_that_duckdb_1_reads(project, tmp_path):
    project.korbench("export", "--format", "duckdb", "-o", tmp_path / "out.duckdb")
    for path in (project.root / "korbench.duckdb", tmp_path / "out.duckdb"):
        assert int.from_bytes(path.read_bytes()[12:20], "little") == 64  # the header's storage version
        assert query(path, "SELECT count(*) FROM leaderboard") == [(1,)]


def add_model(project, name):
    project.config["models"][name] = CHANCE | {"seed": len(project.config["models"])}
    return project.run().text


@pytest.mark.parametrize("ending", ["closes", "is killed"])
def test_an_open_connection_blocks_nothing_and_its_table_is_kept(project, ending):
    link = project.root / "korbench.duckdb"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _PERSON, link], cwd="/", **pipes) as person:
        person.stdout.readline()
        assert project.value("SELECT count(*) FROM predictions") == 6
        told = re.search(r"stay in (.*\.duckdb)", add_model(project, "v1.5-b"))[1]
        assert query(link, 'SELECT count(*) FROM predictions_by_model."v1.5-b"') == [(6,)]
        print(file=person.stdin, flush=True)
        assert person.stdout.readline().strip() == "[(6,)]"
        person.communicate("\n") if ending == "closes" else person.kill()
    assert f"(my_notes) is kept in {told}" in add_model(project, "third")
    del project.config["models"]["chance"]
    project.korbench("gc")
    assert told.startswith(str(project.root)) and told in project.korbench("status").text
    assert query(told, "SELECT note, count(*) FROM my_notes JOIN scores USING (model) GROUP BY 1") == [
        ("mine", 6)
    ]
    assert len(list(project.root.glob("korbench-databases/*"))) == 2


def test_a_table_survives_copying_the_project_without_its_link(project, tmp_path):
    with duckdb.connect(str(project.root / "korbench.duckdb")) as connection:
        connection.execute("CREATE TABLE mine AS SELECT 42")
    copy = ProjectFolder(
        shutil.copytree(project.root, tmp_path / "copy", ignore=shutil.ignore_patterns("korbench-databases"))
    )
    shutil.rmtree(project.root)
    kept = re.search(r"\(mine\) is kept in (.*)", copy.run().text)[1]
    assert query(kept, "FROM mine") == [(42,)]
    assert query(copy.root / "korbench.duckdb", "SELECT count(*) FROM scores") == [(6,)]


def test_a_table_made_through_a_connection_older_than_the_first_run_is_kept(tmp_path):
    project = haerae_project(tmp_path)
    script = "import duckdb; c = duckdb.connect('korbench.duckdb'); print(); input(); "
    script += "c.execute('CREATE TABLE mine AS SELECT 42'); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], cwd=tmp_path, **pipes) as person:
        person.stdout.readline()
        project.run()
        print(file=person.stdin, flush=True)
        person.stdout.readline()
        person.kill()
    kept = re.search(r"\(mine\) is kept in (.*)", add_model(project, "second"))[1]
    assert query(kept, "FROM mine") == [(42,)]


def test_a_config_edited_during_a_run_makes_its_results_stale(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server, concurrency=1)}, rows=2)

    def edit_and_answer(call):
        project.config["models"]["api"]["model"] = "another"
        project.save()
        return chat("1")

    server.steps = [edit_and_answer]
    project.run()
    assert query(tmp_path / "korbench.duckdb", "SELECT is_stale, rank FROM leaderboard") == [(True, None)]


def test_one_more_cell_rewrites_no_other_predictions(project):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in project.root.glob(".korbench/files/*")}

    predictions = (
        project.root
        / ".korbench/files"
        / Project(project.root).store.load(("predictions", "gk", "chance", "0")).files["predictions"]
    )
    before = stamps()
    add_model(project, "second")
    assert stamps()[predictions] == before[predictions]


def test_own_sql_becomes_an_asset_and_a_broken_file_fails_alone(project):
    project.write(
        "sql/hard.sql",
        "-- Missed items.\n-- @misses: How often.\nWITH s AS (FROM scores) SELECT item_id, "
        "count(*) AS misses FROM s WHERE value = 0 GROUP BY 1;",
    )
    project.write("sql/top.sql", "WITH hard AS (FROM hard) SELECT count(*) AS n FROM hard, leaderboard")
    broken = {
        "typo": ("FROM scroes", "Did you mean 'scores'?"),
        "column": ("SELECT nope FROM scores", "nope"),
        "below": ('FROM "column"', "it reads column, which failed"),
        "writes": ("DROP VIEW scores", "exactly one SELECT"),
        "circle": ("FROM circle", "reads itself"),
        "metrics": ("SELECT 1", "already is a table"),
        "a'; b": ("SELECT 1", "Rename the file"),
    }
    for name, (text, _) in broken.items():
        project.write(f"sql/{name}.sql", text)
    text = project.run(code=1).text
    for name, (_, message) in broken.items():
        assert re.search(rf"sql/{name}\.sql cannot be built: .*{re.escape(message)}", text), text
    assert project.value("FROM top") == project.value("SELECT count(*) FROM scores WHERE value = 0")
    comment = "SELECT comment FROM duckdb_columns() WHERE table_name = 'hard' AND column_name = 'misses'"
    assert query(project.root / "korbench.duckdb", comment) == [("How often.",)]
    graph = build_definitions(Project(project.root)).resolve_asset_graph()
    assert graph.get(dg.AssetKey("top")).parent_keys == {dg.AssetKey("hard"), dg.AssetKey("leaderboard")}
    assert graph.get(dg.AssetKey("hard")).parent_keys == {dg.AssetKey("warehouse")}


def test_a_mark_with_half_a_character_can_be_published():
    constants = as_constants({"caveats": ["served-\ud83d"]}, {"caveats": "VARCHAR[]"})
    assert duckdb.sql(f"SELECT {constants}").fetchall() == [(["served-\ufffd"],)]
