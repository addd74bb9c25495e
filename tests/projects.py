"""A project folder to run the real CLI on."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import yaml

from korbench_dagster.cli.main import main
from tests.forks import ForkedCommand

CHANCE = {"backend": "baseline", "model": "random"}


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr


def command(*arguments, code=0):
    """Runs a command in this process, which saves seconds of imports. `code=None` takes any exit code."""
    stdout, stderr = io.StringIO(), io.StringIO()
    argv = ["korbench", *map(str, arguments)]
    with patch.object(sys, "argv", argv), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main()
        except SystemExit as stop:
            outcome = Outcome(stop.code or 0, stdout.getvalue(), stderr.getvalue())
    assert "Traceback" not in outcome.text and "Error: Unexpected" not in outcome.text, outcome.text
    assert code in (None, outcome.code), outcome.text
    return outcome


class ProjectFolder:
    """`config` is korbench.yaml as a dict. It is written before each command, so just edit it."""

    def __init__(self, root, **config):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.config = config
        self.save()

    def save(self):
        if self.config:
            self.write("korbench.yaml", yaml.safe_dump(self.config, allow_unicode=True, sort_keys=False))

    def copy(self, root, **changes):
        """With its results and its history."""
        shutil.copytree(self.root, root, symlinks=True)
        return ProjectFolder(root, **deepcopy(self.config) | changes)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
        return path

    def korbench(self, *arguments, code=0):
        self.save()
        return command(*arguments, "--project", self.root, code=code)

    def fork(self, *arguments, **options):
        """Starts a command in a process of its own, without the seconds of imports that `spawn` takes."""
        self.save()
        return ForkedCommand([*arguments, "--project", self.root], self.root, **options)

    def spawn(self, *arguments, env=None, **options):
        """Starts a command in a new interpreter."""
        self.save()
        command = [
            sys.executable,
            "-m",
            "korbench_dagster",
            *map(str, arguments),
            "--project",
            str(self.root),
        ]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"} | options
        return subprocess.Popen(command, env=os.environ | (env or {}), cwd=self.root, **options)

    def run(self, *arguments, code=0):
        return self.korbench("run", *arguments, code=code)

    def sql(self, query):
        return json.loads(self.korbench("sql", query, "--format", "json").stdout)

    def value(self, query):
        (row,) = self.sql(query)
        (value,) = row.values()
        return value

    def status(self):
        """Each cell's row, by (model, benchmark, shots)."""
        rows = json.loads(self.korbench("status", "--format", "json").stdout)
        return {(row["model"], row["benchmark"], row["shots"]): row for row in rows}


def haerae_rows(count, code="KGK"):
    """Made-up rows in HAE-RAE 1.0's columns."""
    return [
        {
            "question": f"{code} 문제 {row}의 답은?",
            **{letter: f"보기 {row}{letter}" for letter in "abcde"},
            "answer": "abcde"[row % 5],
            "split": code,
        }
        for row in range(count)
    ]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def haerae_project(root, models=None, rows=6, **settings):
    """A project with one benchmark, `gk`, of made-up items."""
    benchmarks = {"gk": {"type": "haerae", "path": "data", **settings}}
    project = ProjectFolder(root, shots=[0], models=models or {"chance": CHANCE}, benchmarks=benchmarks)
    project.write("data/HAERAE-Bench-v1-KGK.csv", as_csv(haerae_rows(rows)))
    return project


def api_model(server, name="served", **settings):
    return {"backend": "openai", "model": name, "base_url": server.url, "max_retries": 0, **settings}


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.1)
    return found


def build(folder, cells=None):
    """Makes what is outdated through the stages alone, which is quicker than a run. A cell may fail."""
    from korbench_dagster.core.errors import KorbenchError
    from korbench_dagster.pipeline.materialization import materialize
    from korbench_dagster.pipeline.plan import Planner
    from korbench_dagster.pipeline.stages import STAGES
    from korbench_dagster.pipeline.work import Work
    from korbench_dagster.project import Project

    folder.save()
    with closing(Work(Project(folder.root))) as work:
        for plan in Planner(work.project).drafts():
            with suppress(KorbenchError):
                for stage in plan.stages:
                    materialize(work, STAGES[stage], plan.cell)
        for cell in cells or work.project.cells():
            with suppress(KorbenchError):
                for stage in Planner(work.project).cell(cell).stages:
                    materialize(work, STAGES[stage], cell)
    return folder
