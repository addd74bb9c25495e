"""Follows the how-tos in docs/: writes a section's files, runs its commands and compares their output."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.forks import ForkedCommand

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
# Into a folder of the test's own, and without the network.
PIP_OPTIONS = ["--no-index", "--no-deps", "--no-build-isolation", "--target"]


def run(command, folder, packages):
    program, *arguments = shlex.split(command)
    environment = {"PYTHONPATH": str(packages), "KORBENCH_PROJECT": ""}
    if program == "korbench":
        forked = ForkedCommand(arguments, folder, environment)
        assert forked.wait() == 0, f"{command}\n{forked.text}"
        return forked.stdout
    if program == "pip":
        line = [sys.executable, "-m", "pip", *arguments, *PIP_OPTIONS, str(packages)]
    else:
        line = [str(Path(sys.executable).with_name(program)), *arguments]
    done = subprocess.run(
        line, cwd=folder, env=os.environ | environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("how-to/own-questions.md", "Add a file"),
        ("how-to/vocabulary.md", "Build a vocabulary test"),
        ("how-to/vocabulary.md", "Ask for loan words or standard terms"),
        ("how-to/own-questions.md", "Write a declaration"),
        ("how-to/own-questions.md", "Add short-answer questions"),
        ("how-to/saved-verdicts.md", "Replay saved verdicts"),
        ("extending.md", "Add a benchmark type and a back end"),
        ("extending.md", "Ask and score in your own way"),
    ],
)
def test_how_to(tmp_path, page, heading):
    section = (DOCS / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    folder, compared = tmp_path / "project", 0
    for language, name, text in BLOCK.findall(section):
        if name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            printed = run(command, folder, tmp_path / "packages")
            if shown:
                assert printed.splitlines() == shown
                compared += 1
    assert compared
