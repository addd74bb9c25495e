import json
import shutil

import korbench
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from korbench_dagster.results.gate import holm, p_worse
from tests.api.conftest import exam_rows
from tests.assets_sql.simulation import GATED, gate_failures
from tests.projects import ProjectFolder, as_csv, build

RIGHT = {"old": range(60), "new": range(52), **{f"other{n}": range(54 + n) for n in range(3)}}


def write_replies(project, model, right, asked=range(100)):
    rows = [
        {"benchmark": name, "item_id": f"default/{row}", "response": "ABC"[(row + (row not in own)) % 3]}
        for name, own in (("exam", right), ("easy", range(100)))
        for row in asked
    ]
    project.write(f"{model}.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    project = ProjectFolder(
        tmp_path_factory.mktemp("gate"),
        models={name: {"backend": "replay", "path": f"{name}.jsonl"} for name in RIGHT},
        benchmarks={name: {"type": "multiple_choice", "path": f"{name}.csv"} for name in ("exam", "easy")},
    )
    for name in ("exam", "easy"):
        project.write(f"{name}.csv", as_csv(exam_rows(100)))
    for name, right in RIGHT.items():
        write_replies(project, name, right)
    build(project).korbench("leaderboard")
    return project


@pytest.fixture
def project(evaluated, tmp_path):
    return ProjectFolder(
        shutil.copytree(evaluated.root, tmp_path / "copy", symlinks=True), **evaluated.config
    )


def test_eight_lost_in_a_hundred_fail_the_gate_whatever_other_models_there_are(project):
    failed = project.korbench("gate", "new", "--against", "old", "-o", project.root / "pr.md", code=1).stdout
    assert "new is worse than old on exam." in failed and "8 items got worse, and 0 better" in failed
    assert "default/52" in failed and "문제 52" in failed
    markdown = (project.root / "pr.md").read_text(encoding="utf-8")
    assert "| default/59 | 0.0 | 1.0 |" in markdown and "문제" not in markdown

    found = json.loads(project.korbench("gate", "new", "--against", "old", "--format", "json", code=1).stdout)
    easy, exam = found["benchmarks"]
    assert (exam["p_value"], exam["p_adjusted"]) == pytest.approx((0.5**8, 2 * 0.5**8))
    assert exam["is_worse"] and not easy["is_worse"] and len(exam["worse_items"]) == 8

    compared = json.loads(project.korbench("compare", "new", "old", "-b", "exam", "--format", "json").stdout)
    (own,) = compared["benchmarks"]
    assert own["p_value"] == pytest.approx(2 * 0.5**8) and own["p_adjusted"] > 0.05
    text = project.korbench("compare", "new", "old", "-b", "exam").stdout
    assert "old is ahead on accuracy" in text and text.count("mcnemar_exact") == 1


def test_it_passes_a_gain_a_loss_within_the_margin_and_the_benchmarks_that_held(project):
    results = korbench.open(project.root)
    assert results.gate("old", against="new") and results.gate("new", "old", "easy")
    assert results.gate("new", "old", margin=0.05) and not results.gate("new", "old", margin=0.01)
    project.korbench("gate", "old", "--against", "new", code=0)


def test_it_never_passes_or_fails_on_a_result_that_is_stale_missing_or_incomplete(project):
    def undecided(*arguments):
        return project.korbench("gate", *arguments, code=2).stdout

    write_replies(project, "new", range(100))
    assert "the result of new is stale" in undecided("new", "--against", "old")
    project.config["models"]["unrun"] = {"backend": "replay", "path": "old.jsonl"}
    assert "unrun has no result" in undecided("unrun", "--against", "old")
    write_replies(project, "other0", range(100), asked=range(90))
    build(project)
    assert "10 replies are missing" in undecided("old", "--against", "other0")
    project.write("korbench.eval.yaml", "cells: {other1: {easy: [1]}}")  # Only a third model has that.
    assert "easy, 1-shot: old has no result" in undecided(
        "old", "--against", "new", "-b", "easy", "-s", 0, "-s", 1
    )
    assert "Did you mean 'new'?" in undecided("neww", "--against", "old")
    assert "give 0.01" in undecided("new", "--against", "old", "--margin", 1)


def test_benchmarks_are_named_as_in_eval_and_one_model_s_trial_hides_no_verdict(project, monkeypatch):
    monkeypatch.chdir(project.root)
    line = ("gate", "new", "--against", "old", "--format", "json")
    found = json.loads(project.korbench(*line, "-b", "easy,exam.csv", code=1).stdout)
    assert [own["benchmark"] for own in found["benchmarks"]] == ["easy", "exam"]
    trial = "{benchmarks: {f: {type: multiple_choice, path: exam.csv, limit: 3}}, cells: {new: {f: [%d]}}}"
    project.write("korbench.eval.yaml", trial % 0)
    assert json.loads(project.korbench(*line, code=1).stdout) == found
    project.write("korbench.eval.yaml", trial % 1)  # No test covers that one.
    project.korbench(*line, code=2)


def test_a_tie_is_with_the_row_below_even_where_models_are_left_out(project):
    results = korbench.open(project.root)
    (row,) = results.leaderboard("old", "exam")
    assert row["tied_with_next"] and "not told apart" not in repr(results.leaderboard("old", "exam"))
    assert "not told apart" in repr(results.leaderboard(["old", row["next_model"]], "exam"))


def test_the_leaderboard_has_models_against_benchmarks(project):
    write_replies(project, "other2", range(1))
    lines = project.korbench("leaderboard").stdout.splitlines()
    assert "easy, 0-shot" in lines[0] and "exam, 0-shot" in lines[0] and "accuracy, generate" in lines[1]
    rows = {line.split()[0]: line for line in lines if line.split()[0] in RIGHT}
    assert list(rows) == list(RIGHT) and "0.600* [0.50, 0.69]" in rows["old"] and "0.520 [" in rows["new"]
    assert (
        rows["other2"].count("STALE") == 2 and "*" not in rows["other2"] and "STALE: the model's" in lines[-1]
    )
    assert project.korbench("leaderboard", "--detail").stdout.count("rank  model") == 2
    assert "<th" in korbench.open(project.root).leaderboard("old")._repr_html_()


def test_equal_models_fail_at_most_one_time_in_twenty_over_eight_benchmarks():
    assert len(GATED) == 8 and gate_failures(GATED, 400) <= 0.05
    assert gate_failures(GATED, 40, loss=0.15) > 0.9


@pytest.mark.parametrize(("n", "margin", "gains"), [(30, 0.1, 0.0), (100, 0.01, 0.0), (100, 0.05, 0.1)])
def test_a_loss_of_exactly_the_margin_fails_at_most_one_time_in_twenty(n, margin, gains):
    def fails(gained, lost):
        counts = {"n_items": n, "n_a_better": gained, "n_b_better": lost, "test": "mcnemar_exact"}
        p_value = min(1, 2 * stats.binom.cdf(min(gained, lost), gained + lost, 0.5))
        return p_worse(counts | {"difference": (gained - lost) / n, "p_value": p_value}, margin) < 0.05

    chances = stats.multinomial(n, [gains, gains + margin, 1 - 2 * gains - margin])
    failing = [(g, lost, n - g - lost) for g in range(n // 4) for lost in range(g, n // 2) if fails(g, lost)]
    assert 0 < chances.pmf(failing).sum() <= 0.05


def test_holm_s_correction():
    p_values = [0.04, 0.001, 0.5, 0.012, 0.012, 1.0]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
