"""A real `korbench ui`, and a small project for it."""

import json
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import duckdb
import psutil

from tests.projects import ProjectFolder, as_csv, haerae_rows, wait_until

PATIENCE = 400  # seconds
FILES = {"gk": ("KGK", "gk/HAERAE-Bench-v1-KGK.csv"), "history": ("HI", "history/HAERAE-Bench-v1-HI.csv")}
CELL_ASSETS = [[stage, name] for name in FILES for stage in ("predictions", "scores", "metrics")]
ROWS = 4


def grid_project(root, models, shots=(0, 1)):
    benchmarks = {name: {"type": "haerae", "path": name} for name in FILES}
    project = ProjectFolder(root, shots=list(shots), models=models, benchmarks=benchmarks)
    for name in FILES:
        write_items(project, name)
    return project


def write_items(project, benchmark, *questions):
    """`questions` replace the first ones."""
    code, path = FILES[benchmark]
    rows = haerae_rows(ROWS, code)
    for row, question in zip(rows, questions, strict=False):
        row["question"] = question
    project.write(path, as_csv(rows))


def published(project, query):
    """As the plain client sees it. `korbench sql` would publish first."""
    with duckdb.connect(str((project.root / "korbench.duckdb").resolve()), read_only=True) as connection:
        return connection.execute(query).fetchall()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def family_of(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def kill_family(process):
    """kill -9, as when a machine loses power."""
    for member in family_of(process) if process.poll() is None else ():
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


class RunningUi:
    def __init__(self, process, port, log):
        self.process, self.url, self._log = process, f"http://127.0.0.1:{port}", log

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8")

    def wait_for(self, condition, what):
        def while_running():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(while_running, what, PATIENCE)

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            (answer,) = json.load(reply)["data"].values()
        return answer

    def backfill(self, partitions):
        query = """mutation ($params: LaunchBackfillParams!) {
            launchPartitionBackfill(backfillParams: $params) {
            ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
        params = {"partitionNames": partitions, "assetSelection": [{"path": path} for path in CELL_ASSETS]}
        return self.ask(query, params=params)["backfillId"]

    def materialize(self, partition):
        """One partition of every benchmark's cell."""
        query = """mutation ($params: ExecutionParams!) { launchRun(executionParams: $params) {
            ... on LaunchRunSuccess { run { id } } ... on PythonError { message } } }"""
        selector = {
            "repositoryLocationName": "korbench",
            "repositoryName": "__repository__",
            "jobName": "evaluate",
        }
        tags = [{"key": "dagster/partition", "value": partition}]
        params = {"selector": selector, "executionMetadata": {"tags": tags}}
        return self.ask(query, params=params)["run"]["id"]


@contextmanager
def running_ui(project):
    port, log = free_port(), project.root.parent / "ui.log"
    with log.open("wb") as file:
        process = project.spawn("ui", "--port", port, stdout=file)
    try:
        yield RunningUi(process, port, log)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        kill_family(process)
        print(log.read_text(encoding="utf-8"))  # pytest shows it on a failure
