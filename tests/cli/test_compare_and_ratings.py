import json
import re
import shutil

import pytest
from openpyxl import load_workbook
from scipy import stats

from tests.projects import CHANCE, ProjectFolder, haerae_project


def write_replies(project, model, right):
    """Replies to 30 items, which are right for the rows in `right`."""
    rows = [
        {
            "benchmark": "gk",
            "item_id": f"general_knowledge/{row}",
            "response": f"{(row + (row not in right)) % 5 + 1}",
        }
        for row in range(30)
    ]
    project.write(f"{model}.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    models = {name: {"backend": "replay", "path": f"{name}.jsonl"} for name in ("new", "old")}
    project = haerae_project(tmp_path_factory.mktemp("evaluated"), models | {"chance": CHANCE}, rows=30)
    data = project.root / "data/HAERAE-Bench-v1-KGK.csv"
    project.write(data, data.read_text(encoding="utf-8").replace("KGK 문제 0", "\x1b[31m[bold]문제"))
    write_replies(project, "new", range(1, 25))
    write_replies(project, "old", range(12))
    project.run()
    return project


@pytest.fixture
def project(evaluated, tmp_path):
    return ProjectFolder(shutil.copytree(evaluated.root, tmp_path / "copy", symlinks=True))


def test_compare_prints_the_test_and_the_flips_and_refuses_what_is_not_comparable(project):
    forwards = project.korbench("compare", "new", "old", "--items", 5).stdout
    assert "new is ahead on accuracy" in forwards
    assert re.search(rf"all +30 +0.8000 +0.4000 +\+0.4000 .* {stats.binomtest(13, 14).pvalue:.3g}", forwards)
    assert "new did better: 13; 8 not listed" in forwards and "old did better: 1\n" in forwards
    assert "\x1b" not in forwards and "[bold]문제" in forwards
    backwards = project.korbench("compare", "old", "new", "--all").stdout
    low, high = re.search(r"\+(\S+) to \+(\S+)", forwards).groups()
    assert "new is ahead" in backwards and f"-{high} to -{low}" in backwards
    assert re.findall(r"general_knowledge/(\d+)", backwards) == list(map(str, [0, *range(12, 25)]))

    assert "nothing is tested across protocols" in project.korbench("compare", "new", "chance", code=1).stderr
    assert "Did you mean 'new'?" in project.korbench("compare", "neww", "old", code=1).stderr
    assert "Valid: accuracy" in project.korbench("compare", "new", "old", "--metric", "sva", code=1).stderr
    write_replies(project, "old", range(30))
    assert "the result of old is stale" in project.korbench("compare", "new", "old", code=1).stderr
    assert project.value("SELECT count(*) FROM comparisons") == 0


def test_ratings_go_out_blind_come_back_and_outlive_a_rerun(project):
    assert "No sheet" in project.korbench("ratings").stdout
    project.korbench("ratings", "export", "--size", 20)
    workbook = load_workbook(project.root / "ratings/sheet-1.xlsx")
    for _, _, reference, response, rating, _ in workbook["ratings"].iter_rows(min_row=2):
        rating.value = int(reference.value.startswith(response.value))
    workbook.save(project.root / "ratings/김.xlsx")
    assert re.search(r"gk +accuracy +김 +20 +0 +1 +1 +1 +1", project.korbench("ratings").stdout)

    write_replies(project, "new", [0, *range(25, 30)])
    project.run()
    assert project.sql("SELECT n, n_superseded, kappa FROM rating_agreement WHERE rater = '김'") == [
        {"n": 20, "n_superseded": 10, "kappa": 1}
    ]
    project.write("ratings/이.csv", "id,rating\nR1,1\n")
    assert "이.csv, line 2" in project.korbench("ratings", code=1).stderr
    assert project.value("SELECT count(*) FROM leaderboard") == 3
