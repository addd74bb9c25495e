import json
import re
from collections import Counter

import dagster as dg

from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from tests.projects import haerae_project
from tests.replays import write_lines
from tests.report.lab import HOSTILE, ITEM_TEXT, ROWS, SUBSETS
from tests.scripted_server import chat, error


def report(project, *options):
    project.korbench("report", *options)
    return (project.root / "report.html").read_text(encoding="utf-8")


def responses(page):
    return json.loads(re.search(r'id="responses-data">(.*?)</script>', page, re.DOTALL)[1])


def test_item_text_can_be_left_out(lab):
    full, bare = report(lab), report(lab, "--no-item-text")
    for text in ITEM_TEXT:
        assert text in full and text not in bare
    assert len(responses(bare)["rows"]) == lab.value("SELECT count(*) FROM predictions")
    assert "Item text: prompts" in bare


def test_no_text_becomes_markup(lab):
    page = report(lab, "--title", HOSTILE[0])
    assert page.count("<script") == 3
    assert not re.search(r"<(img|iframe|b onclick)|https?://", page)


def test_the_size_is_bounded_and_the_omissions_are_told(lab):
    rows = [
        {
            "benchmark": "haerae",
            "item_id": f"{subset}/{row}",
            "response": f"{subset}{row} {'긴 답 ' * 3000} 끝",
        }
        for subset in SUBSETS
        for row in range(ROWS)
    ]
    write_lines(lab.root / "weak.jsonl", rows)
    lab.run("-m", "weak", "-s", "0")
    page = report(lab, "--max-mb", "0.4", "-s", "0")
    assert 350_000 < len(page.encode()) <= 400_000
    data, total = responses(page), lab.value("SELECT count(*) FROM predictions WHERE shots = 0")
    assert f"{total - len(data['rows']):,} of {total:,} responses" in page
    assert "characters left out" in page and " 끝" in page and "The middle of texts" in page
    cells = json.loads(re.search(r'id="cells-data">(.*?)</script>', page)[1])
    kept = [(cells[row[0]]["benchmark"], data["pool"][row[1]][0]) for row in data["rows"]]
    items = Counter(item for benchmark, item in kept if benchmark == "haerae")
    assert set(items.values()) == {4}  # Each with every model's response.
    fewer, more = sorted(Counter(item.split("/")[0] for item in items).values())
    assert more - fewer <= 1
    assert {benchmark for benchmark, _ in kept} == set(lab.config["benchmarks"])


def test_long_tables_are_shortened_first(lab, monkeypatch):
    monkeypatch.setattr("korbench_dagster.results.report.page._SHORTER", ((60, 64), (2, 2)))
    page = report(lab, "--max-mb", "0.2")
    assert len(page.encode()) <= 200_000 and "4 rows at the foot of leaderboards" in page


def test_cells_without_a_result_are_named(lab, tmp_path):
    lab.config["models"]["late"] = {"backend": "baseline", "model": "random", "seed": 5}
    told = lab.korbench("report", "-b", "exam", "-o", tmp_path / "new" / "one.html").stderr
    assert "late on exam, 0-shot (missing)" in told and "not selected" in told
    assert 'id="benchmark-haerae"' not in (tmp_path / "new" / "one.html").read_text(encoding="utf-8")
    assert "which the project reads" in lab.korbench("report", "-o", lab.root / "korbench.yaml", code=1).text


def test_an_incomplete_result_is_marked_and_not_ranked(tmp_path, server):
    server.steps = [lambda call: error(500, "overloaded") if "문제 3" in call.prompt else chat("1")]
    model = {"backend": "openai", "model": "m", "base_url": server.url, "max_retries": 0}
    project = haerae_project(tmp_path, {"api": model}, protocol="generate")
    project.run(code=1)
    page = report(project)
    assert re.search(r'<h3>Leaderboard[^\n]*class="mark incomplete"', page)
    assert re.findall(r'<td class="rank">(.*?)<', page) == ["–"]
    project.korbench("export", "--format", "markdown")
    assert "**incomplete** |" in (tmp_path / "exports/results.md").read_text(encoding="utf-8")


def test_the_asset_is_built_by_its_own_job_only(tmp_path):
    folder = haerae_project(tmp_path)
    folder.run()
    assert not (tmp_path / "report.html").exists()
    project = Project(tmp_path)
    definitions = build_definitions(project, Work(project))
    parents = definitions.resolve_asset_graph().get(dg.AssetKey("report")).parent_keys
    assert {dg.AssetKey(name) for name in ("warehouse", "leaderboard", "comparisons")} <= parents
    result = definitions.resolve_job_def("write_report").execute_in_process()
    (made,) = result.asset_materializations_for_node("report")
    assert made.metadata["bytes"].value == (tmp_path / "report.html").stat().st_size
