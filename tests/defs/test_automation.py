import dagster as dg

from tests.defs.deployment import deployed
from tests.defs.running_ui import ROWS, grid_project, published, write_items
from tests.projects import CHANCE, api_model, haerae_project
from tests.scripted_server import chat, error

REFRESH, CHECKPOINTS, IN_STEP = "refresh_stale_results", "evaluate_new_checkpoints", "keep_in_step"


def test_only_the_sensor_that_launches_nothing_is_on(tmp_path):
    project = haerae_project(tmp_path)
    with deployed(project) as dagster:
        on = [
            s.name for s in dagster.definitions.sensors if s.default_status == dg.DefaultSensorStatus.RUNNING
        ]
        assert on == [IN_STEP]
        project.config["models"] = {"renamed": CHANCE}
        project.save()
        dagster.instance.add_dynamic_partitions("korbench_models", ["typed in the UI"])
        assert dagster.tick(IN_STEP) == dagster.tick(REFRESH) == dagster.tick(CHECKPOINTS) == []
        assert dagster.instance.get_dynamic_partitions("korbench_models") == ["renamed"]

        project.write("korbench.yaml", "modles: {}")
        for sensor in (IN_STEP, REFRESH):
            assert dagster.tick(sensor) == [] and "unknown key 'modles'" in dagster.last_tick.skip_message


def test_an_edited_source_refreshes_existing_results_and_a_failure_is_not_repeated(tmp_path, server):
    project = grid_project(tmp_path, {"served": api_model(server), "never_run": CHANCE})
    project.run("--model", "served", "--shots", 0)
    stale = "SELECT benchmark FROM leaderboard WHERE is_stale"
    with deployed(project) as dagster:
        assert dagster.tick(REFRESH) == []
        write_items(project, "gk", "고친 문제")
        assert dagster.tick(IN_STEP) == [] and published(project, stale) == [("gk",)]

        running = dagster.create_run("served|0", status=dg.DagsterRunStatus.STARTED)
        assert dagster.tick(REFRESH) == []
        dagster.instance.report_run_canceled(running)
        assert dagster.follow(REFRESH) == {"served|0": True}
        assert len(server.calls) == 2 * ROWS + 1 and published(project, stale) == []
        assert dagster.tick(REFRESH) == []

        # One cell's requests fail, and the other's source cannot be read.
        server.steps = [error(500, "down"), chat("1")]
        write_items(project, "gk", "또 고친 문제")
        project.write("history/HAERAE-Bench-v1-HI.csv", "no,such,columns\n1,2,3\n")
        assert dagster.follow(REFRESH) == {"served|0": False}
        assert dagster.tick(REFRESH) == []

        write_items(project, "history", "되살린 문제")
        assert dagster.follow(REFRESH) == {"served|0": True}
        assert "되살린" in server.calls[-1].prompt and len(server.calls) == 2 * ROWS + 3


def test_checkpoints_are_evaluated_once_whole_and_again_when_overwritten(tmp_path):
    from tests.tiny_models import save_tiny_model

    glob = {"backend": "transformers", "model": "runs/step-*", "device": "cpu"}
    project = grid_project(tmp_path, {"sft": glob, "chance": CHANCE}, shots=[0])
    likelihoods = "SELECT choice_logprobs FROM predictions ORDER BY model, benchmark, item_id"
    with deployed(project) as dagster:
        weights = save_tiny_model(tmp_path / "runs/step-10") / "model.safetensors"
        whole = weights.read_bytes()
        weights.write_bytes(whole[:-1])
        assert dagster.tick(CHECKPOINTS) == []
        weights.write_bytes(whole)
        assert dagster.tick(REFRESH) == []
        assert dagster.follow(CHECKPOINTS) == {"sft@step-10|0": True}
        before = published(project, likelihoods)
        assert len(before) == 2 * ROWS

        log = dagster.instance.all_logs(dagster.instance.get_runs(limit=1)[0].run_id)
        assert sum(entry.user_message.startswith("Loaded ") for entry in log) == 1  # for both benchmarks

        save_tiny_model(weights.parent, seed=1)
        assert dagster.tick(CHECKPOINTS) == []
        assert dagster.follow(REFRESH) == {"sft@step-10|0": True}
        assert published(project, likelihoods) != before

        (save_tiny_model(tmp_path / "runs/step-20") / "config.json").write_bytes(b'{"model_type": "unknown"}')
        assert dagster.follow(CHECKPOINTS) == {"sft@step-20|0": False}
        assert dagster.tick(CHECKPOINTS) == dagster.tick(REFRESH) == []
