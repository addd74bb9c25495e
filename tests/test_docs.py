"""Runs the examples that a newcomer meets first, and checks that the pages hold together."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest
import typer

from korbench_dagster.cli.main import app
from tests.api.conftest import exam_rows
from tests.projects import ProjectFolder, as_csv, command, haerae_rows
from tests.tiny_models import save_tiny_model

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README*.md"), *(ROOT / "docs").rglob("*.md")]
BLOCK = re.compile(r"^```(\w*).*?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Tiny models stand where the examples name a model, and made-up items where they would download some.
MODELS = ("runs/sft/checkpoint-100", "runs/sft/checkpoint-200", "HuggingFaceTB/SmolLM2-135M-Instruct")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def commands_in(text, split=str.split):
    lines = (line.removeprefix("$ ") for _, block in BLOCK.findall(text) for line in block.splitlines())
    return [split(line)[1:] for line in lines if line.startswith("korbench ")]


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("README.md", "korbench-results/report.html"),
        ("docs/tutorial.md", "card.md"),
        ("docs/python.md", "results/korbench.duckdb"),
        ("docs/how-to/gate.md", "gate.md"),
    ],
)
def test_the_examples_run(page, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, folder in enumerate(MODELS):
        save_tiny_model(tmp_path / folder, seed=seed)
    (tmp_path / "exam.csv").write_text(as_csv(exam_rows(3)), encoding="utf-8")
    exam = {"type": "multiple_choice", "path": "../exam.csv"}
    project = ProjectFolder("korbench-results", benchmarks={"haerae": {"path": "data"}, "click": exam})
    project.write("data/HAERAE-Bench-v1-KGK.csv", as_csv(haerae_rows(6)))
    program = {}
    for block in BLOCK.finditer(text_of(page)):
        if block[1] == "python":
            exec(block[2], program)
        for arguments in commands_in(block[0], partial(shlex.split, comments=True)):
            if arguments[0] != "ui":
                command(*arguments)
    assert (tmp_path / made).stat().st_size


def test_the_korean_readme_has_the_same_examples_figures_and_links():
    def facts(text):
        blocks = [re.sub(r" *#.*", "", block) for _, block in BLOCK.findall(text)]
        return blocks, set(re.findall(r"\d+\.\d+", text)), set(re.findall(r"\]\((docs/.*?)\)", text))

    assert facts(text_of("README.ko.md")) == facts(text_of("README.md"))


def test_every_command_and_flag_in_the_docs_exists():
    known = {
        name: {flag for option in own.params for flag in (*option.opts, *option.secondary_opts)}
        for name, own in typer.main.get_command(app).commands.items()
    }
    lines = [line for page in PAGES for line in commands_in(text_of(page))]
    ours = (
        row.split(" | ")[-1] for row in text_of("docs/how-to/from-lm-eval.md").splitlines() if " | " in row
    )
    lines.append(["eval", *re.findall(r"--[a-z-]+", " ".join(ours))])
    flags = {
        (name, word) for name, *words in lines for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)
    }
    assert len(flags) > 30 and {pair for pair in flags if pair[1] not in known[pair[0]]} == set()


def test_every_link_leads_somewhere_and_every_page_is_listed():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text_of(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    listed = text_of("README.md")
    assert [page.name for page in PAGES[2:] if f"]({page.relative_to(ROOT)}" not in listed] == []
