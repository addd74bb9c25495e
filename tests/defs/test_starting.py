"""Loading the definitions, and what is said when Dagster cannot start."""

import shutil
import socket
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs import one_machine
from korbench_dagster.defs.one_machine import only_machine_of
from korbench_dagster.defs.queueing import LaneCoordinator
from korbench_dagster.defs.trimming import trim_history
from korbench_dagster.project import Project
from tests.projects import haerae_project

REPOSITORY = Path(__file__).parents[2]


def test_the_workspace_loads_in_a_fresh_clone(tmp_path, monkeypatch):
    for name in ("workspace.yaml", "dagster.yaml", "korbench.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    target = WorkspaceFileTarget(paths=["workspace.yaml"])
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        assert not instance.telemetry_enabled and isinstance(instance.run_coordinator, LaneCoordinator)
        with WorkspaceProcessContext(instance, target) as workspace:
            location = workspace.create_request_context().get_code_location("korbench")
            keys = location.get_repository("__repository__").asset_graph.get_all_asset_keys()
    assert {"raw/haerae", "predictions/haerae", "leaderboard"} <= {key.to_user_string() for key in keys}


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = haerae_project(tmp_path).korbench("ui", "--port", taken.getsockname()[1], code=1)
    assert "Choose another with --port" in outcome.stderr


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("storage: [", "is not valid YAML"),
        ("- a list", "must map Dagster's settings"),
        ("telemetri: {}", "telemetri"),
        ("run_launcher: {module: no_such_module, class: Launcher}", "no_such_module"),
        ((REPOSITORY / "cluster/dagster.yaml").read_text(encoding="utf-8"), "PGHOST"),
    ],
    ids=["syntax", "list", "unknown key", "unknown module", "unset variable"],
)
def test_unusable_dagster_settings_are_explained(tmp_path, monkeypatch, settings, said):
    monkeypatch.delenv("PGHOST", raising=False)
    project = haerae_project(tmp_path)
    file = project.write("dagster.yaml", settings)
    complaint = project.run(code=1).stderr
    assert str(file) in complaint and said in complaint


def test_a_second_machine_is_kept_from_a_sqlite_history(tmp_path, monkeypatch):
    folder = haerae_project(tmp_path)
    project = Project(tmp_path)
    with only_machine_of(project), only_machine_of(project):
        monkeypatch.setattr(one_machine, "_this_machine", lambda: "another")
        assert f"running this project on {socket.gethostname()}" in folder.run(code=1).stderr
        with pytest.raises(KorbenchError, match="two machines at once"):
            trim_history(project, ())
        folder.write("dagster.yaml", "storage: {postgres: {}}")
        with only_machine_of(project):
            (tmp_path / "dagster.yaml").unlink()
    left_by_a_kill = folder.write(".korbench/dagster/korbench-machines/first.0.login1.lock", "")
    with only_machine_of(project):
        assert not left_by_a_kill.exists()
