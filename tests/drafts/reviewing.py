"""A small set to translate, a scripted translator, and reviewers who fill in sheets."""

import json
import re
import shlex
from contextlib import chdir

import openpyxl

from korbench_dagster.api.reviews import open_review
from korbench_dagster.project import Project
from tests.projects import ProjectFolder, api_model, build
from tests.scripted_server import chat
from tests.test_how_tos import BLOCK, DOCS

# Model-written: an id, a question with its options, and the same in Korean. The first option is right.
QUESTIONS = {
    "sun": (["What is the Sun?", "a star", "a moon"], ["태양은 무엇입니까?", "별", "위성"]),
    "ice": (["What is ice?", "water", "iron"], ["얼음은 무엇입니까?", "물", "철"]),
    "legs": (["Which has 8 legs?", "a spider", "an ant"], ["다리가 6개인 것은?", "거미", "개미"]),
}


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def material_of(call):
    return json.loads(call.prompt.rpartition("\n")[2])


def translate(call):
    """A question that it does not know gets a Korean word in front. Anything else is answered with A."""
    if not call.prompt.startswith("Translate"):
        return chat("A")
    material = material_of(call)
    known = {english[0]: korean for english, korean in QUESTIONS.values()}
    question, *choices = known.get(material["question"], [f"질문 {material['question']}", "하나", "둘"])
    return chat(json.dumps({"question": question, "choices": choices}))


def write_set(project, **changes):
    """A change is a question's new text, by its id."""
    questions = {key: english[0] for key, (english, _) in QUESTIONS.items()} | changes
    choices = {key: english[1:] for key, (english, _) in QUESTIONS.items()}
    rows = [
        {"id": key, "question": text, "choices": choices.get(key, ["this", "that"]), "answer": "A"}
        for key, text in questions.items()
    ]
    project.write("set.jsonl", json_lines(rows))


def translation_project(root, server, **settings):
    project = ProjectFolder(
        root,
        models={"gpt": api_model(server, prices={"input": 1, "output": 2})},
        drafts={"ko": {"type": "translation", "path": "set.jsonl", "model": "gpt", **settings}},
        benchmarks={"exam": {"type": "multiple_choice", "draft": "ko"}},
    )
    write_set(project)
    return project


def review_of(project, name="ko"):
    project.save()
    return open_review(Project(project.root), name)


def standings(project, name="ko"):
    return {own.item.item_id: own for own in review_of(project, name).standings}


def statuses(project, name="ko"):
    return {item_id: own.status for item_id, own in standings(project, name).items()}


def drafted(project):
    """Makes the drafts, and evaluates nothing."""
    benchmarks = project.config.pop("benchmarks", {})
    build(project).config["benchmarks"] = benchmarks
    return project


def sheet_rows(path):
    header, *rows = openpyxl.load_workbook(path).worksheets[0].values
    return [dict(zip(header, (cell or "" for cell in row), strict=True)) for row in rows]


def fill(path, **by_item):
    """Each is a verdict, or the cells to write."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        given = by_item.pop(cells["item_id"].value, {})
        for name, value in ({"verdict": given} if isinstance(given, str) else given).items():
            cells[name].value = value
    assert not by_item, f"{path} lacks {list(by_item)}"
    book.save(path)
    return path


def review(project, reviewer="kim", name="ko", **by_item):
    (sheet,) = review_of(project, name).write_sheets([reviewer] if reviewer else [])
    return fill(sheet, **by_item)


def follow_how_to(page, heading, root, server, verdicts):
    """Fills the sheet that it writes with the verdicts. Gives the number of outputs that it compared."""
    section = (DOCS / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    project, compared = ProjectFolder(root), 0
    for language, name, text in BLOCK.findall(section):
        if name:
            project.write(name, text.replace("http://127.0.0.1:8000/v1", server.url))
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            with chdir(root):
                printed = project.korbench(*shlex.split(command)[1:]).stdout
            assert not shown or printed.splitlines() == shown, printed
            compared += bool(shown)
            if "--reviewer" in command:
                fill(*root.glob("reviews/*.xlsx"), **verdicts)
    return compared
