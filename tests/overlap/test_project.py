"""A project's scan, and what the tables show of it. The items are drawn at random."""

import gzip
import json
import os

import dagster as dg
import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.cleanup import find_garbage, remove
from korbench_dagster.pipeline.overlap_scan import from_root, scan_corpus
from korbench_dagster.pipeline.overlap_tables import with_overlaps
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Project
from korbench_dagster.warehouse.database import with_overlaps_quoted
from tests.defs.deployment import deployed
from tests.overlap.test_search import STEM, noise
from tests.projects import ProjectFolder, api_model, as_csv, build

QUESTIONS = [f"{STEM} {noise(40, number)}" for number in range(8)]


def exam(questions=QUESTIONS):
    """The model always picks the first option, which is right for the first three."""
    rows = [
        {"id": n, "question": text, "A": "예", "B": "아니요", "answer": "AB"[n > 2]}
        for n, text in enumerate(questions)
    ]
    return as_csv(rows)


@pytest.fixture
def lab(tmp_path, server):
    benchmarks = {"exam": {"type": "multiple_choice", "path": "exam.csv"}}
    project = ProjectFolder(tmp_path, models={"served": api_model(server)}, benchmarks=benchmarks)
    project.write("exam.csv", exam())
    project.write("corpus/a.jsonl.gz", gzip.compress(json.dumps({"text": QUESTIONS[0]}).encode()))
    project.write("corpus/b.txt", f"{STEM}\n{QUESTIONS[1].replace(' ', '')}\n{QUESTIONS[5][:-24]}")
    return build(project)


def scan(lab, *patterns):
    lab.save()
    return scan_corpus(Project(lab.root), patterns)


def shown(lab):
    """The contaminated items' keys, the score and size of each subset, and the notices."""
    project = Project(lab.root)
    planner, store = Planner(project), project.store
    plans, files, notices = with_overlaps(planner, [plan for plan in planner.cells() if plan.result])
    rows = [row for (file,) in files.values() for row in store.get(file).to_pylist()]
    subsets = {
        (plan.cell.benchmark, row["subset"].removeprefix("overlap:")): (row["value"], row["n"])
        for plan in plans
        for row in store.get(plan.result.files["metrics"]).to_pylist()
        if row["subset"].startswith("overlap:") and row["metric"] == "accuracy"
    }
    return "".join(row["item_id"][-1] for row in rows if row["is_contaminated"]), subsets, " ".join(notices)


def test_the_command_shows_the_evidence_and_the_scores_and_costs_nothing(lab, server):
    lab.write(
        "sql/dirty.sql", "SELECT '겹침 overlaps' AS what, count(*) AS n FROM overlaps WHERE is_contaminated"
    )
    said = " ".join(lab.korbench("overlap", "--corpus", "corpus/*").stdout.split())
    assert "Scanned 2 of 2 files" in said and "exam 8 2 0" in said and "1.00 corpus/b.txt:2" in said
    assert "0.3750 (n=8) 0.1667 (n=6) 1.0000 (n=2)" in said
    rows = lab.sql("SELECT file, share, is_contaminated, what, n FROM overlaps, dirty ORDER BY item_id")
    assert [list(row.values()) for row in rows] == [
        [*row, "겹침 overlaps", 2]
        for row in (("corpus/a.jsonl.gz", 1, True), ("corpus/b.txt", 1, True), ("corpus/b.txt", 0.5, False))
    ]
    assert len(server.calls) == 8 and [plan.state for plan in Planner(Project(lab.root)).cells()] == ["fresh"]
    lab.korbench("export", "-t", "overlaps", "-o", lab.root / "out.csv", "--no-item-text")
    exported = (lab.root / "out.csv").read_text("utf-8")
    assert "corpus/b.txt" in exported and QUESTIONS[0][-5:] not in exported
    remove(find_garbage(Project(lab.root)).results)
    assert scan(lab).scanned == 0 and shown(lab)[0] == "01"


def test_a_changed_file_is_never_shown_with_its_old_verdict(lab):
    assert scan(lab, "corpus").scanned == 2
    path = lab.root / "corpus/b.txt"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(*(QUESTIONS[n].replace(" ", "").encode() for n in (1, 7))))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    found, subsets, notice = shown(lab)
    assert (found, subsets) == ("0", {}) and "corpus/b.txt has not been scanned" in notice
    assert scan(lab).scanned == 1
    assert shown(lab) == ("07", {("exam", "clean"): (1 / 3, 6), ("exam", "contaminated"): (0.5, 2)}, "")
    lab.write("clean.txt", STEM)
    assert scan(lab, "clean.txt").dropped == 2 and shown(lab) == ("", {("exam", "clean"): (3 / 8, 8)}, "")
    assert scan(lab, "corpus/*.txt", "**/*.gz").scanned == 0
    path.unlink()
    assert shown(lab)[0] == "07"


def test_nothing_is_clean_while_a_new_file_has_not_been_scanned(lab):
    scan(lab, "corpus/**/*.txt")
    lab.write("corpus/c.md", QUESTIONS[6])
    assert shown(lab)[1]["exam", "clean"] == (2 / 7, 7)
    lab.write("corpus/new/c.txt", QUESTIONS[7])
    found, subsets, notice = shown(lab)
    assert (found, subsets) == ("1", {}) and "corpus/new/c.txt has not been scanned" in notice
    assert scan(lab).scanned == 1 and shown(lab)[1]["exam", "clean"] == (2 / 6, 6)


@pytest.mark.parametrize("pattern", ["corpus/**/*.txt", "corpus/*/x/*.txt"])
def test_a_folder_that_a_glob_cannot_enter_is_not_passed_over(lab, monkeypatch, pattern):
    (lab.root / "corpus/closed").mkdir()
    # Its mode would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith("/closed"))
    (problem,) = scan(lab, pattern).unreadable
    assert "closed cannot be read" in problem and shown(lab)[1] == {}


def test_items_too_short_to_look_for_are_counted_and_scored(lab):
    lab.write("exam.csv", exam([*QUESTIONS[:2], "물은?", "불은?", *QUESTIONS[4:]]))
    scan(build(lab), "corpus")
    subsets = {subset: score for (_, subset), score in shown(lab)[1].items()}
    assert subsets == {"clean": (1 / 6, 6), "contaminated": (1, 2), "too_short": (0.5, 2)}
    lab.write("clean.txt", STEM)
    scan(lab, "clean.txt")
    assert shown(lab)[1] == {("exam", "clean"): (3 / 8, 8), ("exam", "too_short"): (0.5, 2)}


def test_a_changed_item_loses_its_verdict_and_the_others_keep_theirs(lab):
    scan(lab, "corpus")
    lab.config["benchmarks"]["few"] = lab.config["benchmarks"]["exam"] | {"limit": 2, "path": "copy.csv"}
    lab.write("copy.csv", exam())
    assert scan(build(lab)).scanned == 0
    lab.write("exam.csv", exam([noise(40, 99), *QUESTIONS[1:]]))
    assert shown(lab)[:2] == ("01", {("few", "contaminated"): (1, 2)})
    found, subsets, notice = shown(build(lab))
    assert (found, list(subsets)) == ("101", [("few", "contaminated")]) and "left out for exam" in notice
    assert scan(lab).scanned == 2 and shown(lab)[1]["exam", "clean"] == (2 / 7, 7)


def test_nothing_is_clean_while_a_file_cannot_be_read(lab):
    for patterns, cause in (((), "No corpus has been named"), (("corpus", "none/*"), "No file matches")):
        with pytest.raises(KorbenchError, match=cause):
            scan(lab, *patterns)
    cut = lab.write(os.fsdecode("corpus/잘림.gz".encode("cp949")), gzip.compress(QUESTIONS[2].encode())[:-9])
    summary = scan(lab, "corpus")
    assert (summary.scanned, len(summary.unreadable), shown(lab)[:2]) == (2, 1, ("01", {}))
    cut.write_bytes(gzip.compress(QUESTIONS[2].encode()))
    assert scan(lab).scanned == 1 and shown(lab)[1]["exam", "clean"] == (0, 5)


def test_the_asset_waits_for_a_corpus_and_then_scans_it(lab):
    with deployed(lab) as dagster:
        job = dagster.definitions.resolve_job_def("scan_corpus")
        (idle,) = job.execute_in_process(instance=dagster.instance).get_asset_materialization_events()
        assert "Nothing has been scanned" in idle.materialization.metadata["status"].value
        config = {"ops": {"overlaps": {"config": {"corpus": ["corpus/*"]}}}}
        (event,) = job.execute_in_process(
            config, instance=dagster.instance
        ).get_asset_materialization_events()
    assert event.asset_key == dg.AssetKey("overlaps")
    assert event.materialization.metadata["contaminated_items"].value == {"exam": 2}


def test_a_glob_starts_where_it_was_typed_or_else_in_the_project(tmp_path, monkeypatch):
    (tmp_path / "[here]/data").mkdir(parents=True)
    (tmp_path / "[here]/data/a.txt").touch()
    monkeypatch.chdir(tmp_path / "[here]")
    typed = ("data/*.txt", "data", "other/*", str(tmp_path / "x*"))
    assert [from_root(tmp_path, own) for own in typed] == [
        "[[]here]/data/*.txt",
        "[here]/data",
        "other/*",
        "x*",
    ]


def test_only_the_tables_name_is_quoted():
    query = """SELECT '한글 overlaps', OVERLAPS.file FROM Overlaps, "overlaps" o, overlaps_2 -- overlaps"""
    assert with_overlaps_quoted(query) == query.replace("OVERLAPS", '"overlaps"').replace(
        "Overlaps", '"overlaps"'
    )
