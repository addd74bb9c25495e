"""korbench gc --history"""

import re

import dagster as dg

from tests.defs.deployment import deployed
from tests.projects import CHANCE, api_model, as_csv, haerae_project, haerae_rows
from tests.scripted_server import error
from tests.staleness import first_stale_assets, materialized, unsynced_tables

DATA = "data/HAERAE-Bench-v1-KGK.csv"


def what_the_ui_shows(project):
    with deployed(project) as dagster:
        graph, instance = dagster.definitions.resolve_asset_graph(), dagster.instance
        assets = [key.to_user_string() for key in graph.get_all_asset_keys()]
        cells = {model: dagster.shown("metrics/gk", f"{model}|0") for model in project.config["models"]}
        checks = {
            key: dagster.check(key.asset_key.to_user_string(), key.name) for key in graph.asset_check_keys
        }
        key = dg.AssetKey(["predictions", "gk"])
        instance.event_log_storage.wipe_asset_cached_status(key)
        grid = instance.get_status_by_partition(
            key, [f"{model}|0" for model in cells], graph.get(key).partitions_def
        )
        last = instance.get_latest_materialization_events(graph.get_all_asset_keys()).values()
        assert all(instance.has_run(event.run_id) for event in last if event and event.run_id)
        return (
            {asset: dagster.shown(asset) for asset in assets},
            cells,
            checks,
            grid,
            len(instance.get_runs()),
        )


def test_superseded_runs_go_and_the_present_state_stays(tmp_path, server):
    project = haerae_project(tmp_path, {"api": api_model(server), "gone": CHANCE, "chance": CHANCE}, rows=2)
    project.run()
    del project.config["models"]["gone"]
    project.write(DATA, as_csv(haerae_rows(3)))
    with deployed(project) as dagster:
        dagster.tick("keep_in_step")
        project.run()
        dagster.tick("keep_in_step")
        # The same version again, after the tables were made: Dagster compares it with the earlier one.
        assert dagster.execute(dg.MultiPartitionKey({"model": "api", "shots": "0"})).success
        project.config["models"]["chance"] = CHANCE | {"seed": 9}
        project.config["models"]["down"] = api_model(server, "down")
        server.steps = [lambda call: error(400, "No such model.")]
    with deployed(project) as dagster:
        assert not dagster.execute(dg.MultiPartitionKey({"model": "down", "shots": "0"})).success
        queued = dagster.create_run("api|0").run_id
    stale, unsynced = first_stale_assets(tmp_path), unsynced_tables(tmp_path)
    (*shown, runs), calls = what_the_ui_shows(project), len(server.calls)
    assert {cell.model for cell in stale} == {"chance", "down"}

    told = re.search(
        r"Would drop (\d+) superseded runs", project.korbench("gc", "--history", "--dry-run").text
    )
    assert what_the_ui_shows(project)[-1] == runs and int(told[1]) >= 4
    assert re.search(
        rf"Freed [\d.]+ [kM]B in {told[1]} superseded runs and [1-9]",
        project.korbench("gc", "--history").text,
    )
    assert what_the_ui_shows(project) == (*shown, runs - int(told[1]))
    assert (first_stale_assets(tmp_path), unsynced_tables(tmp_path)) == (stale, unsynced)
    assert "gone|0" not in {partition for _, partition in materialized(tmp_path)}
    assert "in 0 superseded runs" in project.korbench("gc", "--history").text
    with deployed(project) as dagster:
        assert dagster.instance.has_run(queued)
    assert "Everything is up to date" in project.run("-m", "api").text and len(server.calls) == calls


def test_a_history_that_others_may_share_is_left_alone(tmp_path, monkeypatch):
    project = haerae_project(tmp_path / "lab")
    project.korbench("leaderboard")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    assert "it was not trimmed" in project.korbench("gc", "--history", code=1).text
