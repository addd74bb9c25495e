"""`korbench ui` in headless Chromium. One server goes through all the steps, since it is slow to start."""

import os
import re
import threading
from contextlib import suppress
from unittest.mock import patch

import dagster as dg
import psutil
from dagster._grpc.utils import default_grpc_timeout

from korbench_dagster.defs.instance import ACTIVE, PATIENCE_SECONDS, open_instance
from korbench_dagster.project import Project
from tests.defs.running_ui import (
    FILES,
    PATIENCE,
    ROWS,
    family_of,
    grid_project,
    published,
    running_ui,
    write_items,
)
from tests.programs import chromium_page, require_program
from tests.projects import api_model, as_csv, haerae_rows
from tests.scripted_server import chat, error


def test_a_project_is_driven_from_the_browser(tmp_path, server):
    require_program("chromium")
    project = grid_project(tmp_path / "my project", {"served": api_model(server)})
    project.run("--shots", 0)
    with running_ui(project) as ui, open_instance(Project(project.root)) as instance:
        with chromium_page(viewport={"width": 1280, "height": 800}) as page:
            page.set_default_timeout(PATIENCE * 1000)
            page.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), lambda route: route.abort())
            ui.wait_for(lambda: f"The UI is at {ui.url}" in ui.output, "the UI")
            steps = Steps(project, server, ui, instance, page)
            steps.see_the_runs_of_the_command_line()
            steps.backfill_the_grid()
            steps.materialize_one_partition_from_the_cache()
            steps.reexecute_a_failed_cell()
            steps.edit_the_config()
            steps.update_what_a_corrected_label_made_stale()
        steps.stop_during_a_run()


class Steps:
    def __init__(self, project, server, ui, instance, page):
        self.project, self.server, self.ui, self.instance, self.page = project, server, ui, instance, page

    def see_the_runs_of_the_command_line(self):
        self.open("/runs")
        runs = self.instance.get_runs()
        assert {run.job_name for run in runs} == {"prepare", "evaluate", "publish"}
        for run in runs:
            self.page.get_by_role("link", name=run.run_id[:8]).wait_for()
        assert "already running" in self.project.korbench("ui", code=1).stderr

    def backfill_the_grid(self):
        self.page.get_by_role("link", name="lineage Lineage").click()
        self.click("Materialize all")
        for dimension in range(2):
            self.page.get_by_role("dialog").get_by_role("button", name="All", exact=True).nth(
                dimension
            ).click()
        self.click("Launch backfill")
        (backfill,) = self.ui.wait_for(self.instance.get_backfills, "the backfill")
        self.open("about:blank")  # The graph polls, which slows the runs.
        self.ui.wait_for(
            lambda: self.instance.get_backfill(backfill.backfill_id).backfill_end_timestamp, "its end"
        )
        self.open(f"/runs/b/{backfill.backfill_id}")
        status = self.page.get_by_text("Status", exact=True).locator("..")
        status.get_by_text(re.compile("Succeeded|Failed")).wait_for()
        assert "Succeeded" in status.inner_text()
        assert published(self.project, "SELECT model, benchmark, shots, n FROM leaderboard ORDER BY ALL") == [
            ("served", benchmark, shots, ROWS) for benchmark in ("gk", "history") for shots in (0, 1)
        ]
        assert len(self.server.calls) == 4 * ROWS  # The zero-shot ones were not asked again.

    def materialize_one_partition_from_the_cache(self):
        calls = len(self.server.calls)
        self.open("/assets/predictions/gk?view=partitions&partition=served|1")
        self.click("Materialize")
        run = self.run_launched_by(self.launch_on_a_busy_machine)
        assert run.is_success and len(self.server.calls) == calls
        self.open("/assets/predictions/gk?view=partitions&partition=served|1")
        self.page.get_by_role("row", name=f"cache_hits {ROWS}").wait_for()

    def launch_on_a_busy_machine(self):
        """The run's process gets no time. Those that wait for it have far more than Dagster's minute."""
        before = set(family_of(self.ui.process))
        self.click("Launch 1 run")

        def new_process():
            with suppress(psutil.Error):
                return [
                    p for p in set(family_of(self.ui.process)) - before if "spawn_main" in str(p.cmdline())
                ]

        (process,) = self.ui.wait_for(new_process, "the run's process")
        process.suspend()
        try:
            self.tell_the_stages_apart()
            self.open("about:blank")
            (daemon,) = (p for p in before if p.is_running() and "dagster._daemon" in p.cmdline())
            for waiting in (daemon, process.parent(), process.parent().parent()):
                with patch.dict(os.environ, waiting.environ(), clear=True):
                    assert default_grpc_timeout() == PATIENCE_SECONDS
            assert self.instance.get_runs(limit=1)[0].status == dg.DagsterRunStatus.STARTING
        finally:
            process.resume()

    def tell_the_stages_apart(self):
        self.open("/assets/metrics/gk?view=lineage&lineageScope=upstream&lineageDepth=5")
        for stage in ("raw", "curated", "predictions", "scores", "metrics"):
            self.page.locator(f"svg [data-tooltip={stage}]").wait_for()

    def reexecute_a_failed_cell(self):
        write_items(self.project, "gk", "되는 문제", "안 되는 문제")
        write_items(self.project, "history", "새 문제")
        self.server.steps = [lambda call: error(500, "down") if "안 되는" in call.prompt else chat("1")]
        failed = self.run_launched_by(lambda: self.ui.materialize("served|0"))
        complete = "SELECT benchmark FROM leaderboard WHERE is_complete AND NOT is_stale"
        assert failed.is_failure and published(self.project, complete) == [("history",)]

        self.server.steps, self.server.calls = [chat("1")], []
        self.open(f"/runs/{failed.run_id}")
        assert self.run_launched_by(lambda: self.click("Re-execute")).is_success
        assert ["안 되는" in call.prompt for call in self.server.calls] == [True]
        assert sorted(published(self.project, complete)) == [("gk",), ("history",)]

    def update_what_a_corrected_label_made_stale(self):
        self.server.steps = [chat("(E)")]
        rows = [row | {"answer": "e", "question": f"{row['question']}?"} for row in haerae_rows(ROWS)]
        self.project.write(FILES["gk"][1], as_csv(rows))

        def counted():
            (last,) = self.instance.fetch_observations(dg.AssetKey(["project", "overview"]), 1).records
            cells = last.asset_observation.metadata.get("cells")  # absent while the config was broken
            return cells and set(cells.value.split(", "))

        self.ui.wait_for(lambda: counted() == {"1 stale", "1 fresh", "1 missing"}, "the sensor")
        self.open("/assets/metrics/gk?view=partitions&partition=served|0")
        self.page.get_by_role("row", name="status STALE: the source files changed").wait_for()
        self.page.get_by_text("Unsynced").first.wait_for()

        self.open("/assets/metrics/gk?view=overview")
        self.page.get_by_text("not that it is current").first.wait_for()
        self.open(self.page.get_by_role("link", name="the overview").first.get_attribute("href"))
        self.page.get_by_text(f"1 cell: {ROWS} model calls.").first.wait_for()
        self.open(self.page.get_by_role("link", name="update the stale results").get_attribute("href"))
        self.click("Launch Run")
        self.page.wait_for_url(re.compile("/runs/"))
        self.open("about:blank")
        done = dg.RunsFilter(
            statuses=[dg.DagsterRunStatus.SUCCESS], tags={"dagster/sensor_name": "keep_in_step"}
        )
        (run,) = self.ui.wait_for(lambda: self.instance.get_runs(done), "the update")
        assert {key.path[1] for key in run.asset_selection} == {"gk"}
        self.open("/assets/leaderboard?view=events")
        self.page.get_by_role("row", name=re.compile(r"^1 served 1\.0000 ")).wait_for()

    def edit_the_config(self):
        self.project.write("korbench.yaml", "modles: {}")
        self.ui.wait_for(lambda: "Did you mean 'models'?" in self.ui.output, "the complaint")
        self.open("/deployment/locations")
        self.click("View error")
        self.page.get_by_text("Did you mean 'models'?").first.wait_for()
        self.project.config["benchmarks"]["added"] = {"type": "haerae", "path": "history"}
        self.project.config["shots"] = [0]
        self.project.save()
        self.ui.wait_for(lambda: "Reloaded the project." in self.ui.output, "the reload")
        self.open("/assets/predictions/added")
        self.page.get_by_text("What each model returned").wait_for()

    def stop_during_a_run(self):
        """The run is a re-execution of one that the command line made."""
        asked, released = threading.Event(), threading.Event()
        self.server.steps = [lambda call: (asked.set(), released.wait(PATIENCE), chat("1"))[-1]]
        write_items(self.project, "gk", "오래 걸리는 문제")
        first = self.instance.get_runs(dg.RunsFilter(job_name="evaluate"))[-1]
        query = """mutation ($id: String!) { launchRunReexecution(
            reexecutionParams: {parentRunId: $id, strategy: ALL_STEPS}) { __typename } }"""
        assert self.ui.ask(query, id=first.run_id) == {"__typename": "LaunchRunSuccess"}
        try:
            self.ui.wait_for(asked.is_set, "the request")
            family = family_of(self.ui.process)
            self.ui.process.terminate()
            assert self.ui.process.wait(PATIENCE) == 0
        finally:
            released.set()
        assert len(family) > 5
        assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        assert not self.instance.get_runs(dg.RunsFilter(statuses=ACTIVE))

    def open(self, path):
        self.page.goto(self.ui.url + path if path.startswith("/") else path)

    def click(self, button):
        self.page.get_by_role("button", name=button).first.click()

    def run_launched_by(self, launch):
        before = self.instance.get_runs_count()
        launch()
        self.ui.wait_for(lambda: self.instance.get_runs_count() > before, "the run")
        self.ui.wait_for(lambda: self.instance.get_runs(limit=1)[0].is_finished, "its end")
        return self.instance.get_runs(limit=1)[0]
