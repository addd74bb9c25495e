"""What the UI has to show."""

import dagster as dg
import pytest

from tests.defs.deployment import deployed
from tests.defs.running_ui import ROWS, grid_project, published
from tests.projects import api_model


def metadata_of(result):
    made = (event.materialization for event in result.get_asset_materialization_events())
    return {m.asset_key.to_user_string(): {k: v.value for k, v in m.metadata.items()} for m in made}


def test_assets_describe_themselves_and_their_results(tmp_path, server):
    project = grid_project(tmp_path, {"served": api_model(server, prices={"input": 1000, "output": 5000})})
    project.config["benchmarks"]["history"]["shots"] = [0]
    with deployed(project) as dagster:
        evaluated = dagster.execute("served|1")
        first, again = metadata_of(evaluated), metadata_of(dagster.execute("served|1"))
        tables = dagster.execute(None, job="publish")
        graph = dagster.definitions.resolve_asset_graph()
    assert evaluated.success and tables.success

    ((score, n),) = published(project, "SELECT value, n FROM leaderboard")
    cost = pytest.approx(ROWS * (10 * 1000 + 2 * 5000) / 1e6)
    shown = first["metrics/gk"]
    assert (shown["score"], shown["n"], shown["n_unanswered"]) == (score, n, 0)
    for asset in ("predictions/gk", "metrics/gk"):
        work = ("model_calls", "cache_hits", "spent", "cost")
        assert [first[asset][name] for name in work] == [ROWS, 0, cost, cost]
        assert [again[asset][name] for name in work] == [0, ROWS, 0, cost]
        assert first[asset]["tokens_per_second"] > 0

    for stage in ("predictions", "scores", "metrics"):
        nothing = {"dagster/row_count": 0, "not_applicable": "history is not configured for 1 shots"}
        assert first[f"{stage}/history"] == nothing

    everything = first | metadata_of(tables)
    assert first["curated/gk"]["dagster/row_count"] == first["predictions/gk"]["dagster/row_count"] == ROWS
    for name in ("curated/gk", "predictions/gk", "scores/gk", "metrics/gk", "warehouse", "leaderboard"):
        both = {**graph.get(dg.AssetKey.from_user_string(name)).metadata, **everything[name]}
        assert both["dagster/row_count"] > 0 and both["preview"].records and both["dagster/column_schema"], (
            name
        )
    for node in graph.asset_nodes:
        assert node.description and node.group_name != "default" and (node.kinds or node.is_observable), (
            node.key
        )

    checks = {
        c.check_name: c.passed for c in evaluated.get_asset_check_evaluations() if "gk" in c.asset_key.path
    }
    assert (checks["row_counts"], checks["unique_ids"], checks["gold_in_range"]) == (False, True, True)
    assert "above_chance" in {check.check_name for check in tables.get_asset_check_evaluations()}


def test_a_run_makes_what_it_needs_above_its_selection_only_where_that_is_free(tmp_path, server):
    project = grid_project(tmp_path, {"served": api_model(server)}, shots=[0])
    cell = [dg.AssetKey([stage, "gk"]) for stage in ("predictions", "scores", "metrics")]
    with deployed(project) as dagster:
        assert not dagster.execute("served|0", cell[1:]).success and server.calls == []
        assert dagster.execute("served|0", cell).success and len(server.calls) == ROWS
        project.config["benchmarks"]["gk"]["limit"] = 1
        project.save()
        assert dagster.execute("served|0", cell[1:]).success and len(server.calls) == ROWS
    assert published(project, "SELECT n, is_stale FROM leaderboard") == [(1, False)]
