"""What one more cell makes the warehouse do, and that the tables are those of one build from scratch."""

import re
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest

from korbench_dagster.pipeline.tables import publish
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse import database, pair_parts
from korbench_dagster.warehouse.schema import BASE_TABLES
from korbench_dagster.warehouse.sql_assets import parsed, sql_assets, sql_checks
from tests.projects import CHANCE, ProjectFolder, as_csv, build, haerae_project, haerae_rows

MODELS = 4
ROWS_OF_A_PAIR = 4


def add_model(project, number):
    metadata = {"family": "run", "step": number, "parameters": 1e9 * (number + 1)}
    project.config["models"][f"m{number}"] = CHANCE | {"seed": number, "metadata": metadata}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    project = haerae_project(tmp_path_factory.mktemp("growth"), {"m0": CHANCE}, rows=12)
    project.config["benchmarks"]["spoken"] = {"type": "haerae", "path": "data", "protocol": "generate"}
    project.config["benchmarks"]["other"] = {"type": "haerae", "path": "other"}
    project.write("other/HAERAE-Bench-v1-KGK.csv", as_csv(haerae_rows(9)))
    for number in range(MODELS):
        add_model(project, number)
    publish(Project(build(project).root))
    return project


@pytest.fixture
def project(stored, tmp_path):
    copy = ProjectFolder(shutil.copytree(stored.root, tmp_path / "lab", symlinks=True))
    copy.config = {**stored.config, **{part: dict(stored.config[part]) for part in ("models", "benchmarks")}}
    publish(Project(copy.root))
    return copy


def published(project):
    project.save()
    return publish(Project(project.root))


def new_files(project, change):
    folder = project.root / ".korbench/files"
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    change()
    return {
        path.name: pq.read_table(path)
        for path in folder.iterdir()
        if before.get(path) != path.stat().st_mtime_ns
    }


def pairs_in(files):
    return sum(len(table) for table in files.values() if "model_b" in table.column_names)


def assert_as_from_scratch(project):
    """An outside client's tables, against each file's SQL over the whole of the base tables."""
    views = published(project).views
    with (
        database.builder() as plain,
        duckdb.connect(str(project.root / "korbench.duckdb"), read_only=True) as client,
    ):
        for name in BASE_TABLES:
            database.create_view(
                plain, name, database.View(views[name].files), project.root / ".korbench/files"
            )
        for name, asset in sql_assets(project.root).items():
            plain.execute(f"CREATE TABLE {name} AS {asset.text}")
            ours, theirs = (side.table(name).order("ALL").to_arrow_table() for side in (client, plain))
            assert ours.to_pylist() == theirs.to_pylist() and ours.schema == theirs.schema, name


def test_one_more_cell_tests_its_own_pairs_and_leaves_other_benchmarks_alone(project, monkeypatch):
    add_model(project, MODELS)
    build(project, [Cell(f"m{MODELS}", "gk", 0)])
    create, made = database.create_view, []

    def noting(connection, name, view, folder):
        made.append((name, view))
        create(connection, name, view, folder)

    monkeypatch.setattr(database, "create_view", noting)
    files = new_files(project, lambda: published(project))
    assert pairs_in(files) == MODELS * ROWS_OF_A_PAIR
    columns = [table["benchmark"] for table in files.values() if "benchmark" in table.column_names]
    assert {name for column in columns for name in column.to_pylist()} == {"gk"}
    assert [name for name, _ in made if name.startswith("predictions_by_model")] == [
        f"predictions_by_model.m{MODELS}"
    ]
    # The one view of all scores is the published one.
    theirs = Project(project.root).store.load(Cell("m0", "other", 0).key("metrics")).files["scores"]
    assert [bool(view.marked) for _, view in made if theirs in view.files] == [True]


def test_a_change_that_is_undone_tests_no_pair_again(project):
    before, model = project.sql("FROM comparisons"), project.config["models"]["m1"]
    project.config["models"]["m1"] = model | {"seed": 99}
    assert project.sql("FROM comparisons WHERE 'm1' IN (model_a, model_b)") == []
    project.config["models"]["m1"] = model
    assert pairs_in(new_files(project, lambda: published(project))) == 0
    assert project.sql("FROM comparisons") == before


def test_the_tables_are_those_of_a_build_from_scratch(project, monkeypatch):
    monkeypatch.setattr(pair_parts, "_MOST_REQUESTS", 25)  # two cells to a side
    models, stale = project.config["models"], project.config["models"]["m1"]
    del models["m0"], project.config["benchmarks"]["other"]
    project.config["benchmarks"]["gk"] = project.config["benchmarks"]["gk"] | {"shots": [0, 1]}
    project.write(
        "sql/wins.sql", "SELECT model_a, sum(p_adjusted) AS p FROM comparisons GROUP BY ALL HAVING p < 0"
    )
    models["m1"] = stale | {"seed": 98}
    models["m2"] = models["m2"] | {"seed": 99}
    for number in (4, 5):
        add_model(project, number)
    project.save()
    build(project, [cell for cell in Project(project.root).cells() if cell.model != "m1"])
    assert_as_from_scratch(project)
    assert project.value("SELECT count(*) FROM shot_effects") == 4 * ROWS_OF_A_PAIR
    assert project.value("SELECT count(*) FROM protocol_agreement") == 4

    models["m1"] = stale
    add_model(project, 0)
    project.korbench("gc")
    build(project)
    assert_as_from_scratch(project)
    assert project.value("SELECT count(*) FROM comparisons WHERE benchmark = 'gk'") == 2 * 15 * ROWS_OF_A_PAIR


def test_a_change_of_metadata_alone_reaches_the_tables_that_read_it(project):
    model = project.config["models"]["m1"]
    project.config["models"]["m1"] = model | {"metadata": model["metadata"] | {"step": 50}}
    assert published(project).problems == {}
    points = project.sql("FROM checkpoint_curves WHERE step = 50")
    assert [(point["model"], point["previous_model"]) for point in points] == [("m1", "m3")] * 3


def test_damaged_parts_and_a_damaged_database_are_made_again(project):
    before, views = project.sql("FROM paired_tests"), published(project).views
    for name in ("unadjusted_tests", "leaderboard"):
        (project.root / ".korbench/files" / views[name].files[0]).write_bytes(b"damaged")
    (project.root / "korbench.duckdb").write_bytes(b"damaged")
    assert project.sql("FROM paired_tests") == before
    with duckdb.connect(str(project.root / "korbench.duckdb"), read_only=True) as client:
        assert client.sql("SELECT count(*) FROM leaderboard").fetchall() == [(3 * MODELS,)]


def test_comparisons_reads_its_own_database_when_that_is_attached(project):
    with duckdb.connect() as client:
        client.execute(f"ATTACH '{project.root / 'korbench.duckdb'}' AS lab (READ_ONLY)")
        client.execute("CREATE TABLE unadjusted_tests AS SELECT 1 AS mine")
        assert client.sql("SELECT count(*) FROM lab.comparisons").fetchall() == [
            (project.value("SELECT count(*) FROM comparisons"),)
        ]


def test_the_tables_that_built_in_sql_is_taken_to_read_are_those_that_a_parser_finds(tmp_path):
    assets = sql_assets(tmp_path)
    for asset in assets.values():
        assert asset.reads == parsed(asset.path).reads, asset.name
        # Any other table would still be narrowed to the benchmarks of the last query that read it.
        needs = asset.directives.get("needs", "")
        assert set(re.findall(r"(?:FROM|JOIN) (\w+)", needs)) <= set(asset.reads), asset.name
    for check in sql_checks():
        ((tree,),) = duckdb.execute("SELECT json_serialize_sql(?)", [check.text]).fetchall()
        assert (
            set(check.reads)
            == set(re.findall(r'"table_name":"(\w+)"', tree)) & {*assets, *BASE_TABLES}
            != set()
        )
