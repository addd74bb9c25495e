"""Which stage a change to the code makes stale."""

import ast
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import korbench_dagster
from korbench_dagster.core import code_versions
from korbench_dagster.demo import copy_sample
from korbench_dagster.pipeline import inputs
from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.pipeline.stages import stages_of
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from tests.projects import CHANCE, ProjectFolder
from tests.replays import write_lines

PACKAGE = Path(korbench_dagster.__file__).parent
BENCHMARKS = {
    "haerae": {"path": "data/haerae", "protocol": "generate"},
    "kite_korean": {"path": "data/kite"},
    "kornat_social": {"path": "data/kornat", "shots": [0]},
    "exam": {"type": "multiple_choice", "path": "exam.jsonl", "rotate_options": True},
}
# These move and keep results, or say where a stage's work is; they shape no item, prompt or verdict.
PLUMBING = (
    "core.files",
    "core.lockfile",
    "core.code_versions",
    "core.moved",
    "warehouse.store",
    "project",
    "models",
    "demo",
)
PLUMBING += tuple(
    f"pipeline.{name}"
    for name in ["work", "materials", "materialization", "plan", "stages", "failures", "sources", "downloads"]
)


def forget():
    for function in (code_versions.code_version, code_versions._source_of):
        function.cache_clear()


@pytest.fixture(scope="module", autouse=True)
def parse_each_text_once():
    parse, parsed = code_versions._Source, {}

    def source(name, path):
        if (key := (name, path, path.read_bytes())) not in parsed:
            parsed[key] = parse(name, path)
        return parsed[key]

    with patch.object(code_versions, "_Source", source):
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A fresh project, and the modules whose code ran in each stage of each benchmark."""
    root = tmp_path_factory.mktemp("built")
    copy_sample(root)
    write_lines(
        root / "exam.jsonl",
        [{"question": f"{n}?", "choices": ["가", "나"], "answer": "가"} for n in range(3)],
    )
    ProjectFolder(root, shots=[1], models={"chance": CHANCE}, benchmarks=BENCHMARKS)
    project, ran = Project(root), {}
    for cell in project.cells():
        Planner(project).cell(cell)
        for stage in stages_of(project.benchmarks[cell.benchmark]):
            seen = ran[cell.benchmark, stage.name] = set()
            stage.inputs(project.benchmarks[cell.benchmark])

            def note(frame, event, _, seen=seen):
                if frame.f_code.co_name == "<module>":
                    note.importing += {"call": 1, "return": -1}.get(event, 0)
                elif event == "call" and not note.importing:
                    seen.add(frame.f_globals.get("__name__") or "")

            note.importing = 0
            sys.setprofile(note)
            try:
                materialize(Work(project), stage, cell)
            finally:
                sys.setprofile(None)
    return root, ran


@pytest.fixture
def stale_after(built, monkeypatch):
    """Each benchmark's first stale stage, were some files edited. The files themselves stay as they are."""
    read = Path.read_bytes

    def stale(edit, *names):
        paths = {PACKAGE / name for name in names}
        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", lambda path: edit(read(path)) if path in paths else read(path))
            forget()
            plans = Planner(Project(built[0], pin=False)).cells()
        forget()
        return {plan.cell.benchmark: plan.outdated.stage for plan in plans if plan.outdated}

    return stale


def test_all_code_that_runs_in_a_stage_is_in_its_version_or_in_a_parents(built, monkeypatch):
    root, ran = built
    project, counted = Project(root), set()

    def noting(*arguments, **options):
        version = code_versions.code_version(*arguments, **options)
        counted.update(version.modules)
        return version

    monkeypatch.setattr(inputs, "code_version", noting)
    for cell in project.cells():
        counted.clear()
        for stage in stages_of(project.benchmarks[cell.benchmark])[1:]:
            Planner(project).inputs_of(stage, cell, {})
            ours = {name for name in ran[cell.benchmark, stage.name] if name.startswith("korbench_dagster.")}
            uncounted = {name.removeprefix("korbench_dagster.") for name in ours - counted}
            assert len(ours) > 3
            assert {name for name in uncounted if not name.startswith(PLUMBING)} == set(), (cell, stage.name)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("readers/delimited.py", dict.fromkeys(BENCHMARKS, "curated")),
        ("benchmarks/fewshot.py", dict.fromkeys(("haerae", "kornat_social", "exam"), "predictions")),
        ("core/thinking.py", dict.fromkeys(BENCHMARKS, "predictions")),
        ("backends/baseline.py", dict.fromkeys(BENCHMARKS, "predictions")),
        ("benchmarks/kite/examples.py", {"kite_korean": "predictions"}),
        ("scorers/instructions/acrostic.py", {"kite_korean": "scores"}),
        ("korean/answers/choice.py", dict.fromkeys(("haerae", "kornat_social", "exam"), "scores")),
        ("warehouse/statistics.py", dict.fromkeys(BENCHMARKS, "metrics") | {"kornat_social": "scores"}),
        ("cli/run.py", {}),
    ],
)
def test_an_edit_stales_the_first_stage_that_uses_it(stale_after, file, expected):
    assert stale_after(lambda source: source + b"\nEDITED = True\n", file) == expected


def test_comments_docstrings_and_layout_stale_nothing(stale_after):
    def reworded(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                node.body[0].value.value = "Other words."
        return f"# a comment\n{ast.unparse(tree)}".encode()

    assert stale_after(reworded, *(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))) == {}


@pytest.mark.parametrize(
    ("library", "benchmark"),
    [("rapidfuzz", "kite_korean"), ("kiwipiepy_model", "kite_korean"), ("scipy", "exam")],
)
def test_a_librarys_version_is_named_as_the_cause(built, monkeypatch, library, benchmark):
    installed = code_versions.installed_version
    monkeypatch.setattr(
        code_versions, "installed_version", lambda name: "0" if name == library else installed(name)
    )
    forget()
    plans = {plan.cell.benchmark: plan for plan in Planner(Project(built[0], pin=False)).cells()}
    forget()
    assert plans[benchmark].reason == f"the version of {library} changed"


def test_a_plug_ins_own_modules_are_followed_stage_by_stage(tmp_path, monkeypatch):
    files = {
        "lab_words.py": "ASK = '?'\n",
        "lab_rules.py": "def right(text): return text == '1'\n",
        "lab_plug.py": "import lab_words\nclass Plug:\n    def requests(self): return self.word()\n"
        "    def word(self): return lab_words.ASK\n"
        "    def score(self):\n        from lab_rules import right\n        return right\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    classes = (__import__("lab_plug").Plug,)
    reached = [
        set(code_versions.code_version(classes=classes, members=(m,)).modules) for m in ("requests", "score")
    ]
    assert reached == [{"lab_plug", "lab_words"}, {"lab_plug", "lab_rules"}]
