"""Drafts in `korbench run`, `status`, `gc`, the exports and Dagster."""

import json

import dagster as dg
import pytest

from korbench_dagster.api.reporter import Reporter
from korbench_dagster.api.watching import watch
from korbench_dagster.project import Project
from tests.drafts.reviewing import (
    drafted,
    fill,
    review,
    sheet_rows,
    statuses,
    translate,
    translation_project,
    write_set,
)
from tests.projects import CHANCE, build
from tests.scripted_server import ScriptedServer, error

CELL, DRAFT = ("gpt", "exam", 0), (None, None, None)


@pytest.fixture
def server():
    with ScriptedServer(translate) as server:
        yield server


def test_from_a_source_through_review_to_a_score(tmp_path, server):
    project = translation_project(tmp_path, server)
    planned = project.status()[DRAFT]
    assert (planned["draft"], planned["state"], planned["model_calls"]) == ("ko", "missing", 3)
    assert planned["cost"] > 0 and not server.calls
    assert "`korbench run` first" in project.korbench("review", "ko", code=1).text

    waiting = build(project).status()
    assert (waiting[CELL]["state"], waiting[DRAFT]["items"]) == ("waiting", "2 drafted, 1 flagged.")
    assert len(server.calls) == 3
    assert project.sql("SELECT item_id, prompt, reason FROM draft_items WHERE status = 'flagged'") == [
        {
            "item_id": "legs",
            "prompt": "다리가 6개인 것은?",
            "reason": "A number in question has changed: 8 is gone and 6 is new.",
        }
    ]

    assert "ko-1.xlsx" in project.korbench("review", "ko").text
    mended = {"verdict": "edit", "question": "다리가 8개인 것은?", "reviewer": "김하나"}
    fill(tmp_path / "reviews/ko-1.xlsx", sun="accept", ice="reject", legs=mended)
    assert project.status()[CELL]["model_calls"] == 2
    build(project)
    assert project.sql("SELECT n, value, is_unreviewed FROM leaderboard") == [
        {"n": 2, "value": 1, "is_unreviewed": False}
    ]
    assert "다리가 8개인 것은?" in "".join(call.prompt for call in server.calls[3:])
    assert "No item awaits review" in project.korbench("review", "ko").text

    project.korbench("review", "ko", "--export", tmp_path / "out")
    rows = list(map(json.loads, (tmp_path / "out/ko.jsonl").read_text(encoding="utf-8").splitlines()))
    assert [(r["id"], r["model_id"], r["reviewed_by"], r["is_edited"]) for r in rows] == [
        ("sun", "served", ["김하나"], False),
        ("legs", "served", ["김하나"], True),
    ]
    card = (tmp_path / "out/README.md").read_text(encoding="utf-8")
    assert "Written by the model `served`: 2" in card and "Reviewed by `김하나`: 2" in card
    assert (
        "not an empty folder" in project.korbench("review", "ko", "--export", tmp_path / "out", code=1).text
    )

    # The export is the same benchmark, and nothing that the draft needs is garbage.
    project.config["benchmarks"]["exported"] = {"type": "multiple_choice", "path": "out"}
    project.korbench("gc")
    assert project.status()[DRAFT]["state"] == "fresh"
    build(project)
    assert {row["state"] for row in project.status().values()} == {"fresh"} and len(server.calls) == 5


def test_unreviewed_results_are_marked_everywhere(tmp_path, server):
    project = build(translation_project(tmp_path, server, reviews=0))
    assert project.sql("SELECT item_id FROM items") == [
        {"item_id": "default/sun"},
        {"item_id": "default/ice"},
    ]
    for table in ("cells", "leaderboard", "scores", "metrics", "current_cells"):
        assert project.value(f"SELECT bool_and(is_unreviewed) FROM {table}") is True
    assert "unreviewed" in project.korbench("leaderboard").stdout
    project.korbench("export", "-o", tmp_path / "table.md")
    project.korbench("report", "-o", tmp_path / "report.html")
    for name in ("table.md", "report.html"):
        assert "did not have to pass a review" in (tmp_path / name).read_text(encoding="utf-8")
    project.korbench("export", "--no-item-text", "-o", tmp_path / "all.json")
    shared = (tmp_path / "all.json").read_text(encoding="utf-8")
    assert "draft_items" in shared and "the Sun" not in shared and "태양" not in shared

    project.korbench("review", "ko", "--export", tmp_path / "out")
    assert "2 of its 2 items are unreviewed" in (tmp_path / "out/README.md").read_text(encoding="utf-8")
    project.korbench("review", "ko")
    assert project.status()[CELL]["state"] == "fresh"  # A blank sheet changes nothing.
    project.config["drafts"]["ko"]["reviews"] = 1
    assert build(project).status()[CELL]["state"] == "waiting"
    assert project.value("SELECT is_stale FROM leaderboard") is True


def test_an_edited_source_pays_for_itself_and_voids_only_its_own_verdict(tmp_path, server):
    project = drafted(translation_project(tmp_path, server))
    review(project, sun="accept", ice="accept", legs="reject")
    write_set(project, ice="What is snow?")
    row = project.status()[DRAFT]
    assert (row["state"], row["reason"], row["model_calls"]) == ("stale", "the sources changed", 1)
    assert statuses(drafted(project)) == {"sun": "accepted", "ice": "drafted", "legs": "rejected"}
    assert len(server.calls) == 4
    assert "texts have changed: 1." in project.korbench("review", "ko").text
    assert [row["item_id"] for row in sheet_rows(tmp_path / "reviews/ko-1.xlsx")] == ["ice"]

    # Without their ids, in another order and under another name, the old texts have their verdicts.
    write_set(project)
    lines = (tmp_path / "set.jsonl").read_text().replace('"id"', '"was"').splitlines()
    project.write("set.jsonl", "\n".join(reversed(lines)))
    project.config |= {"drafts": {"new": project.config["drafts"]["ko"]}, "benchmarks": {}}
    assert statuses(drafted(project), "new") == {"0": "rejected", "1": "accepted", "2": "accepted"}
    assert len(server.calls) == 4


def test_a_lost_request_holds_up_its_benchmark_alone_and_is_retried(tmp_path, server):
    server.steps = [
        lambda call: error(500, "down") if "ice" in call.prompt.split('"')[3] else translate(call)
    ]
    project = translation_project(tmp_path, server, reviews=0)
    project.config["models"] = {"gpt": project.config["models"]["gpt"] | {"evaluate": False}, "dice": CHANCE}
    project.config["benchmarks"]["english"] = {"type": "multiple_choice", "path": "set.jsonl"}
    project.save()
    summary = next(watch(tmp_path, Project.cells, Reporter(), 1))
    assert not summary.succeeded and "1 request failed, and the next run retries" in str(summary.failures)
    assert project.sql("SELECT benchmark FROM leaderboard") == [{"benchmark": "english"}]
    assert statuses(project)["ice"] == "flagged"
    server.steps = [translate]
    build(project)
    assert project.value("SELECT n FROM leaderboard WHERE benchmark = 'exam'") == 2
    assert len(server.calls) == 4


@pytest.mark.described_tables
def test_the_ui_sees_a_stale_draft_and_updates_it(tmp_path, server, monkeypatch):
    from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
    from dagster._core.loader import LoadingContextForTest

    from korbench_dagster.defs.launching import open_launcher
    from korbench_dagster.defs.queueing import _lane_of
    from korbench_dagster.pipeline.work import Work
    from tests.defs.deployment import deployed

    project = translation_project(tmp_path, server, reviews=0)
    project.config["drafts"]["unused"] = project.config["drafts"]["ko"] | {"limit": 1}
    monkeypatch.setenv("KORBENCH_PROJECT", str(tmp_path))
    project.config["drafts"]["unreviewed"] = project.config["drafts"]["ko"] | {"reviews": 1}
    project.config["benchmarks"]["later"] = {"type": "multiple_choice", "draft": "unreviewed"}
    assert "later waits. No item of the draft unreviewed is accepted yet." in project.run().text
    assert project.value("SELECT count(*) FROM draft_items WHERE draft = 'unused'") == 1
    with deployed(project) as dagster:
        graph = dagster.definitions.resolve_asset_graph()

        def stale():
            resolver = CachingStaleStatusResolver(
                dagster.instance, graph, LoadingContextForTest(dagster.instance)
            )
            names = ("drafts/ko", "reviews/ko", "curated/exam", "warehouse")
            return [n for n in names if resolver.get_status(dg.AssetKey(n.split("/"))) != StaleStatus.FRESH]

        assert dg.AssetKey(["reviews", "ko"]) in graph.get(dg.AssetKey(["curated", "exam"])).parent_keys
        assert dagster.tick("keep_in_step") == dagster.tick("refresh_stale_results") == stale() == []
        write_set(project, moon="What is the Moon?")
        dagster.tick("keep_in_step")
        assert stale()[0] == "drafts/ko"
        shown = dagster.shown("project/overview")["drafts"][0]
        assert (shown["state"], shown["calls"]) == ("stale: the sources changed", "1")

        dagster.execute(None, job="update_stale_results")
        for request in (requests := dagster.tick("keep_in_step")):
            result = dagster.execute(None, request.asset_selection, job=request.job_name)
            assert result.success and _lane_of(result.dagster_run) == "api"
        assert [request.job_name for request in requests] == ["draft"] * 3
        (request,) = dagster.tick("keep_in_step")
        assert dagster.execute("gpt|0", request.asset_selection).success
        assert dagster.tick("keep_in_step") == stale() == []

        # A verdict that changes no benchmark, and that `korbench review` has read before any run.
        review(project, legs="reject")
        assert statuses(project)["legs"] == "rejected"
        dagster.tick("keep_in_step")
        assert stale()[0] == "reviews/ko"
        with open_launcher(Work(Project(tmp_path))) as launcher:
            assert launcher.draft("ko").failure is launcher.draft("ko") is None
        assert stale() == []
    assert project.value("SELECT n FROM leaderboard") == 3 and len(server.calls) == 7


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("drafts", {"type": "translaton"}, "Did you mean 'translation'"),
        ("drafts", {"model": "gtp"}, "drafts.ko.model: there is no model 'gtp'"),
        ("drafts", {"model": "dice"}, "cannot write drafts"),
        ("drafts", {"model": None}, "model is required"),
        ("drafts", {"reviews": -1}, "reviews must be from 0"),
        ("drafts", {"language": "kr"}, "language 'kr' is unknown"),
        ("benchmarks", {"draft": "k0"}, "there is no draft 'k0'"),
        ("benchmarks", {"path": "set.jsonl"}, "draft takes the place of path"),
        ("benchmarks", {"type": "haerae"}, "not for haerae"),
        ("benchmarks", {"type": "survey"}, "path is required"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, server, section, changes, message):
    project = translation_project(tmp_path, server)
    project.config["models"]["dice"] = CHANCE
    next(iter(project.config[section].values())).update(changes)
    assert message in project.korbench("status", code=1).text


def test_status_names_a_missing_source_and_a_benchmark_of_the_wrong_type(tmp_path, server):
    project = translation_project(tmp_path, server)
    project.config["benchmarks"]["exam"]["type"] = "instructions"
    assert "makes items for the type multiple_choice" in build(project).status()[CELL]["reason"]
    (tmp_path / "set.jsonl").unlink()
    assert all("Correct drafts.ko.path" in row["reason"] for row in project.status().values())
