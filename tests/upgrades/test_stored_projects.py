"""Projects as each released format stored them. They must open whole, and rerun with no model call."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from korbench_dagster.project import Cell, registry
from korbench_dagster.warehouse.store import STORE_FORMAT
from tests.projects import ProjectFolder, build
from tests.scripted_server import ScriptedServer
from tests.upgrades.store_project import reply

HERE = Path(__file__).parent
FORMATS = range(1, STORE_FORMAT + 1)
OF_THE_MOMENT = {"is_stale", "stale_reason", "rank", "next_model", "p_next", "tied_with_next", "tied_with"}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    from korbench_dagster.backends.transformers.backend import TransformersBackend
    from korbench_dagster.backends.transformers.loaded import LoadedBackend

    def unpacked(version):
        with tarfile.open(HERE / f"format-{version}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        root = tmp_path / "project"
        monkeypatch.syspath_prepend(root / "packages")
        config = yaml.safe_load((root / "korbench.yaml").read_bytes())
        for model in config["models"].values():
            model.update({"base_url": server.url} if "base_url" in model else {})
        project = ProjectFolder(root, **config)
        project.write("silence", "")
        project.expected, project.server = json.loads((root / "expected.json").read_bytes()), server
        return project

    for backend in (TransformersBackend, LoadedBackend):
        monkeypatch.setattr(backend, "answer", lambda *_: pytest.fail("A local model was asked."))
    with ScriptedServer(reply) as server:
        yield unpacked
    assert server.calls == []
    sys.modules.pop("lab_stored", None)
    registry._load.cache_clear()


def assert_same(project, table, ignoring=()):
    def plain(rows):
        columns = [name for name in project.expected[table][0] if name not in ignoring]
        rounded = [
            [round(row[c], 12) if isinstance(row[c], float) else row[c] for c in columns] for row in rows
        ]
        return sorted(map(str, rounded))

    assert plain(project.sql(f"FROM {table}")) == plain(project.expected[table]), table


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.described_tables
def test_it_opens_whole_and_reruns_with_no_call_and_the_same_numbers(unpack, version):
    project = unpack(version)
    for table in ("items", "predictions", "scores", "instruction_checks", "metrics", "leaderboard"):
        assert_same(project, table, OF_THE_MOMENT)
    assert project.sql("SELECT DISTINCT turn FROM predictions") == [{"turn": 0}]
    drafted = {name for name, entry in project.config["benchmarks"].items() if "draft" in (entry or {})}
    for row in project.status().values():
        # Until a stale draft has been confirmed, its benchmark's calls are not estimated.
        assert row["model_calls"] in ((0, None) if row.get("benchmark") in drafted else (0,)), row
    assert (
        version == STORE_FORMAT
        or project.status()["api", "exam", 0]["reason"] == "korbench's version changed"
    )
    project.korbench("gc")
    text = project.run().text
    assert " 0 model calls." in text or "Everything is up to date" in text
    for table in project.expected:
        assert_same(project, table)
    project.korbench("gc")
    assert {row["state"] for row in project.status().values()} == {"fresh", "not applicable"}


def test_format_1_survives_edits_made_at_the_upgrade(unpack):
    project = unpack(1)
    models = project.config["models"]
    models["run"]["dtype"] = "float32"
    models["api"] |= {"max_tokens": 256, "stop": ["없는 말"]}
    del (
        models["tiny"]["seed"],
        project.config["benchmarks"]["orders"],
        project.config["benchmarks"]["brevity"],
    )
    project.write("thinker/eval_metrics.json", "{}")
    project.korbench("gc")
    assert {row["model_calls"] for row in project.status().values()} == {0}
    assert project.value("SELECT count(*) FROM leaderboard WHERE model = 'run@step-1'") == 3

    # A reply that was cut at a stop string before it was stored cannot serve a config without that string.
    del models["capped"]["stop"], models["thinker"]["stop"]
    assert {cell[0] for cell, row in project.status().items() if row["model_calls"]} == {"capped", "thinker"}


def test_a_checkpoint_deleted_after_part_of_it_was_upgraded_keeps_the_rest(unpack):
    project = unpack(1)
    project.run("-m", "run", "-b", "exam", "-s", 0)
    shutil.rmtree(project.root / "ck/step-2")
    project.korbench("gc")
    assert {row["model_calls"] for row in project.status().values()} == {0}


def test_format_1_is_known_by_its_responses_and_not_by_names(unpack):
    project = unpack(1)
    models = project.config["models"]
    models["run"]["max_tokens"] = 5
    assert ("run@step-1", "exam", 0) not in project.status()
    models["run"]["max_tokens"] = 4
    models["renamed"] = models.pop("effort")
    (project.root / "ck/step-2").rename(project.root / "best")
    models["best"] = models["run"] | {"model": "best"}
    build(project, [Cell("best", "exam", 0)])
    status = project.status()
    assert {("run@step-1", "exam", 0), ("run@step-2", "exam", 0)} <= status.keys()
    assert {row["model_calls"] for row in status.values()} == {0}
