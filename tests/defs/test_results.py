"""What a person reads in the UI: who leads, what is stale and why, and what it costs to go on."""

import re
from collections import Counter

import dagster as dg
import pytest

from korbench_dagster.defs import costs, scoreboard
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.schema import DEFAULTS
from tests.defs.deployment import deployed, plain
from tests.projects import CHANCE, ProjectFolder, api_model, as_csv, haerae_project, haerae_rows
from tests.scripted_server import chat, error
from tests.staleness import first_stale_assets, unsynced_tables

IN_STEP, UPDATE = "keep_in_step", "update_stale_results"
DATA, RANKING, ROWS = "data/HAERAE-Bench-v1-KGK.csv", "gk, 0-shot, generate", 3
PRICES = {"input": 1000, "output": 5000}


def write_labels(project, labels):
    rows = [row | {"answer": label} for row, label in zip(haerae_rows(ROWS), labels, strict=True)]
    project.write(DATA, as_csv(rows))


def stages_of(requests):
    return {str(run.partition_key): [key.path[0] for key in run.asset_selection] for run in requests}


def test_a_corrected_label_shows_as_stale_until_one_click_redoes_exactly_that(tmp_path, server):
    server.steps = [lambda call: chat(f"({call.body['model']})")]
    project = haerae_project(tmp_path, {name: api_model(server, name) for name in "ABC"}, ROWS)
    write_labels(project, "bba")
    project.run("--model", "A", "--model", "B")
    with deployed(project) as dagster:
        assert dagster.check("metrics/gk", "up_to_date") is None  # `korbench run` does not wait for it.
        ranking = dagster.shown("leaderboard")[RANKING]
        assert [(row["rank"], row["model"], row["accuracy"]) for row in ranking] == [
            (1, "B", "0.6667"),
            (2, "A", "0.3333"),
        ]
        assert dagster.shown("metrics/gk", "A|0")["score"] == 0.3333
        assert dagster.tick(IN_STEP) == [] and dagster.check("metrics/gk", "up_to_date").passed
        lead = dagster.shown("project/overview")[RANKING]
        assert lead == "B leads with 0.6667; partial; not told apart from 1 below"

        write_labels(project, "aaa")
        assert dagster.tick(IN_STEP) == []
        overview = dagster.shown("project/overview")
        assert overview["cells"] == "2 stale, 1 missing" and overview[RANKING].startswith("No leader")
        assert overview["stale"] == [{"why": "gk: the source files changed (A, B)", "cells": 2}]
        assert dagster.shown("metrics/gk", "A|0")["status"] == "STALE: the source files changed"
        assert all("STALE" in row["notes"] for row in dagster.shown("leaderboard")[RANKING])

        # A run of one cell shows its new score at once. The other is still marked, though curated/gk is not.
        assert dagster.execute("A|0").success
        assert [row["accuracy"] for row in dagster.shown("leaderboard")[RANKING]] == ["1.0000", "0.6667"]
        assert first_stale_assets(tmp_path) == {(model, "gk", 0): "predictions" for model in "BC"}
        assert unsynced_tables(tmp_path) == []
        assert "STALE" not in str(dagster.shown("metrics/gk", "A|0"))
        assert "STALE: the items changed" in dagster.shown("metrics/gk", "B|0")["result"]
        check = dagster.check("metrics/gk", "up_to_date")
        assert not check.passed and [row["models"] for row in plain(check.metadata["cells"])] == ["B"]

        assert dagster.execute(None, job=UPDATE).success
        assert dagster.follow(IN_STEP) == {"B|0": True}
        assert dagster.tick(IN_STEP) == [] and len(server.calls) == 2 * ROWS
        assert dagster.shown("project/overview")["cells"] == "2 fresh, 1 missing"
        assert dagster.check("metrics/gk", "up_to_date").passed

        # An idle tick writes nothing, and the click does not pay for what turns stale after it.
        last = dagster.instance.event_log_storage.get_maximum_record_id()
        assert dagster.tick(IN_STEP) == []
        assert dagster.instance.event_log_storage.get_maximum_record_id() == last
        write_labels(project, "ccc")
        assert dagster.tick(IN_STEP) == []
        write_labels(project, "aaa")
        assert dagster.tick(IN_STEP) == [] and "STALE" not in str(dagster.shown("metrics/gk", "B|0"))

        project.write("korbench.yaml", "modles: {}")
        assert dagster.tick(IN_STEP) == []
        assert "unknown key 'modles'" in dagster.shown("project/overview")["problem"]


def test_a_changed_judge_or_rubric_is_seen_and_judging_has_its_own_pass(tmp_path, server):
    models = {"served": api_model(server), "judge": api_model(server, "judge", evaluate=False)}
    desk = {"type": "judged", "path": "chats.jsonl", "judge": "judge", "rubric": "rubric.md", "scale": [1, 5]}
    project = ProjectFolder(tmp_path, shots=[0], models=models, benchmarks={"desk": desk})
    project.write("chats.jsonl", '{"question": "환불이 되나요?"}\n{"question": "며칠 걸리나요?"}\n')
    project.write("rubric.md", "공손한가?")
    server.steps = [lambda call: chat("점수: [[4]]" if "judge" in call.body["model"] else call.body["model"])]
    with deployed(project) as dagster:
        assert dagster.execute("served|0").success
        shown, (lead,) = dagster.shown("metrics/desk", "served|0"), dagster.shown("leaderboard")["preview"]
        assert (shown["score"], lead["leader"]) == (4, "served leads with 4.00 of 5; judged by judge")
        assert shown["result"].startswith("4.00 of 5")

        judging = {("served", "desk", 0): "judgements"}
        for rubric, judge, stale in (
            ("짧은가?", "judge", judging),
            ("공손한가?", "judge", {}),
            ("공손한가?", "judge 2", judging),
        ):
            project.write("rubric.md", rubric)
            models["judge"]["model"] = judge
            project.save()
            # The UI keeps the definitions that it has loaded.
            assert first_stale_assets(tmp_path, dagster.definitions) == stale
        models["served"]["model"] = "another candidate"
        project.save()
        dagster.execute(None, job=UPDATE)
        (run,) = dagster.tick(IN_STEP)
        assert stages_of([run]) == {"served|0": ["predictions"]}
        assert dagster.execute("served|0", run.asset_selection).success

        hostile = "![x](http://127.0.0.1:9/x.png) [y](http://127.0.0.1:9/)"
        server.steps = [error(400, hostile)]
        (run,) = dagster.tick(IN_STEP)
        assert stages_of([run]) == {"served|0": ["judgements", "scores", "metrics"]}
        assert not dagster.execute("served|0", run.asset_selection).success
        assert dagster.tick(IN_STEP) == []  # A failure is not repeated.
        # The server's words are shown, but only where they are not read as Markdown.
        assert hostile in dagster.shown("project/overview")["failed"][0]["why"]
        assert hostile in dagster.shown("metrics/desk", "served|0")["status"]
        assert "127.0.0.1" not in dagster.check("metrics/desk", "up_to_date").description


def test_a_temperature_leaves_likelihoods_fresh(tmp_path):
    from tests.tiny_models import save_tiny_model

    save_tiny_model(tmp_path / "tiny", max_position_embeddings=2048)
    tiny = {"backend": "transformers", "model": "tiny", "device": "cpu", "max_tokens": 2}
    project = haerae_project(tmp_path, {"tiny": tiny}, 1, protocol="label")
    project.config["benchmarks"]["said"] = {"type": "haerae", "path": "data", "protocol": "generate"}
    project.run()
    for temperature, stale in ((0.5, {("tiny", "said", 0): "predictions"}), (0, {})):
        tiny["temperature"] = temperature
        with deployed(project) as dagster:
            dagster.tick(IN_STEP)
        assert first_stale_assets(tmp_path) == stale


def test_a_backfills_cost_is_known_beforehand_and_rehearsed_once(tmp_path, server, monkeypatch):
    models = {name: api_model(server, name, prices=PRICES) for name in "ab"}
    models["local"] = {"backend": "transformers", "model": "not there"}
    project = haerae_project(tmp_path, models, ROWS)
    status = project.status()
    with deployed(project) as dagster:
        opened, rehearsed = Project(tmp_path, pin=False), Counter()
        plans, rehearse = Planner(opened).cells(), costs.Estimator.of
        monkeypatch.setattr(
            costs.Estimator,
            "of",
            lambda self, plan: rehearsed.update([plan.cell.model]) or rehearse(self, plan),
        )
        some, is_cut_short = costs.estimate_costs(opened, plans, seconds=0)
        assert list(some) == [Cell("a", "gk", 0)] and is_cut_short
        dagster.tick(IN_STEP)
        overview = dagster.shown("project/overview")
        assert rehearsed == {"a": 1, "b": 1} and server.calls == []
        assert f"{2 * ROWS} model calls" in overview["backfill"] and "leaves out 1" in overview["backfill"]
        a, _, local = overview["by partition"]
        assert float(a["cost"]) == pytest.approx(status["a", "gk", 0]["cost"], abs=0.005)
        assert (a["calls"], local["calls"]) == (str(ROWS), "not estimated")

        job = dagster.definitions.resolve_implicit_global_asset_job_def()
        observed = job.execute_in_process(
            instance=dagster.instance, asset_selection=[dg.AssetKey(["project", "overview"])]
        )
        assert observed.success and rehearsed["local"] == 1
        assert status["local", "gk", 0]["reason"] in dagster.shown("project/overview")["failed"][0]["why"]


def test_scores_carry_their_marks_and_boxes_their_stage(tmp_path):
    project = haerae_project(tmp_path, {"chance": CHANCE, "twin": CHANCE}, limit=3)
    with deployed(project) as dagster:
        dagster.execute("chance|0"), dagster.execute("twin|0")
        board, graph = dagster.shown("leaderboard"), dagster.definitions.resolve_asset_graph()
        assert "limited" in dagster.shown("metrics/gk", "chance|0")["result"]
        assert not re.search(r"\.\d{7}", str([board, dagster.shown("metrics/gk", "chance|0")]))
    assert board["preview"][0]["leader"].startswith("chance, twin tie with ")
    assert all("limited" in str(row) for rows in board.values() if isinstance(rows, list) for row in rows)
    boxes = [(node.group_name, node.key.path[-1]) for node in graph.asset_nodes]
    assert len(set(boxes)) == len(boxes)


def test_a_ranking_gives_the_long_start_of_a_familys_names_once():
    runs = [f"{run}_한국어_지시학습_초거대_언어모델-" for run in ("사차", "삼차")]
    names = [f"{run}step-{step}" for run in runs for step in (500, 1000, 1500)]
    alone = ["meta-llama/Llama-3.1-8B-Instruct", "run-step-1", "run-step-2", "run-step-3"]
    row = DEFAULTS | dict.fromkeys(("is_sample", "is_limited", "is_partial", "is_stale", "tied_with_next"))
    row |= {"metric": "accuracy", "value": 0.5, "ci_low": None, "n_unanswered": 0, "is_complete": True}
    row |= {"rank": 1, "n_shortened": 0, "prompt_name": None, "scale_top": None}
    shown = scoreboard.ranked_tables({RANKING: [row | {"model": name} for name in names + alone]})
    assert [shown[f"[{number}]… stands for"] for number in (1, 2)] == runs
    assert [line["model"] for line in plain(shown[RANKING])] == [
        *(f"[{number}]…step-{step}" for number in (1, 2) for step in (500, 1000, 1500)),
        *alone,
    ]
