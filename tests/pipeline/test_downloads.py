"""The real Hub client against a stand-in Hub, and plain downloads against the same server."""

import hashlib
import json
import re
import shutil

import pytest
from huggingface_hub import constants

from korbench_dagster.benchmarks.base import UrlSource
from korbench_dagster.benchmarks.click import Click
from korbench_dagster.benchmarks.haerae import Haerae
from korbench_dagster.benchmarks.hrm8k import Hrm8k
from korbench_dagster.benchmarks.kmmlu import Kmmlu
from korbench_dagster.benchmarks.kobest import Kobest
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.downloads import UrlDownload
from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Cell, Project
from tests.projects import CHANCE, ProjectFolder, as_csv, haerae_rows
from tests.stand_in_hub import StandInHub

FILE = "data/HAERAE-Bench-v1-KGK.csv"
PIN = "HAERAE-HUB/HAE_RAE_BENCH_1.0@main"
TESTED = "d5082e9b46bdd7012471d60ee1851e734606af72"
WHOLE = as_csv(haerae_rows(176))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with StandInHub() as hub:
        # What HF_ENDPOINT and HF_HUB_CACHE would set, were the client not imported already.
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        hub.push({FILE: WHOLE, "data/HAERAE-Bench-v1-RC.csv": "not wanted"}, TESTED)
        yield hub


@pytest.fixture
def project(tmp_path):
    benchmarks = {"haerae": {"subsets": ["general_knowledge"]}}
    return ProjectFolder(tmp_path / "lab", models={"chance": CHANCE}, benchmarks=benchmarks)


def curated(project, benchmark="haerae"):
    work, cell = Work(Project(project.root)), Cell("chance", benchmark, 0)
    materialize(work, STAGES["raw"], cell)
    return materialize(work, STAGES["curated"], cell)


def pins(project):
    return json.loads((project.root / "korbench.lock").read_bytes())["datasets"]


def test_a_download_is_pinned_until_the_user_updates(hub, project, tmp_path):
    assert project.status()["chance", "haerae", 0]["state"] == "missing" and hub.paths == []
    project.run()
    first = hub.head
    assert pins(project)[PIN]["commit"] == first == project.value("SELECT data_revision FROM cells")
    assert pins(project)[PIN]["sha256"] == {FILE: hashlib.sha256(WHOLE.encode()).hexdigest()}

    second = hub.push({FILE: WHOLE.replace("문제 0의", "고친 문제의")})
    hub.paths.clear()
    assert "Everything is up to date" in project.run().text and hub.paths == []
    colleague = ProjectFolder(tmp_path / "colleague", **project.config)
    shutil.copy(project.root / "korbench.lock", colleague.root)
    shutil.rmtree(tmp_path / "hub-cache")
    assert curated(colleague).facts["data_revision"] == first

    assert f"{first[:12]} -> {second[:12]}" in project.korbench("update").text
    assert project.status()["chance", "haerae", 0]["reason"] == "the source's revision changed"
    project.run()
    assert "고친" in project.value("SELECT question FROM items WHERE item_id = 'general_knowledge/0'")


def test_a_new_project_starts_at_the_known_commit_and_an_earlier_pin_is_kept(hub, project, tmp_path):
    newest = hub.push({FILE: WHOLE.replace("문제 0의", "고친 문제의")})
    assert curated(project).facts["data_revision"] == TESTED

    earlier = ProjectFolder(tmp_path / "earlier", **project.config)
    pin = {"commit": newest, "files": [FILE], "sha256": {}}
    earlier.write("korbench.lock", json.dumps({"format": 1, "datasets": {PIN: pin}}))
    facts = curated(earlier).facts
    assert (facts["data_revision"], facts["dataset"]) == (newest, "haerae")
    assert list(pins(earlier)) == [PIN]

    project.config["benchmarks"]["haerae"]["revision"] = "main"
    follower = ProjectFolder(tmp_path / "follower", **project.config)
    assert curated(follower).facts["data_revision"] == newest


def test_hrm8k_downloads_only_the_wanted_subsets(hub, tmp_path):
    files = {
        "HRM8K/omni-math_do_test.csv": f"question,answer\n얼마?,{10**30}\n",
        "HRM8K/ksm_test.csv": "unwanted",
    }
    hub.push(files, Hrm8k.source.revision)
    own = ProjectFolder(
        tmp_path / "maths", models={"chance": CHANCE}, benchmarks={"hrm8k": {"subsets": ["OMNI_MATH"]}}
    )
    assert curated(own, "hrm8k").facts["rows"] == {"omni_math": 1}
    assert not any("ksm" in path for path in hub.paths)


def test_content_that_differs_from_the_pin_is_refused(hub, project, tmp_path):
    curated(project)
    shutil.rmtree(project.root / ".korbench")
    next(tmp_path.glob("hub-cache/*/snapshots/*/data/*.csv")).write_text("damaged", encoding="utf-8")
    assert curated(project).facts["rows"] == {"general_knowledge": 176}
    for folder in (project.root / ".korbench", tmp_path / "hub-cache"):
        shutil.rmtree(folder)
    hub.commits[hub.head][FILE] += b"\n"
    with pytest.raises(KorbenchError, match="does not have the SHA-256"):
        curated(project)


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((403, "GatedRepo"), "Accept its terms"),
        ((404, "RepoNotFound"), "was not found"),
        ((404, "RevisionNotFound"), "no revision"),
    ],
)
def test_a_refusal_says_what_to_do(hub, project, refusal, advice):
    hub.refusal = refusal
    with pytest.raises(KorbenchError, match=rf"{advice}.*benchmarks\.haerae\.path"):
        curated(project)


def test_an_unreachable_hub_fails_the_run_and_uses_no_sample(hub, project):
    hub.__exit__()
    assert "If you are offline" in project.run(code=1).text
    assert project.value("SELECT count(*) FROM items") == 0
    assert project.status()["chance", "haerae", 0]["state"] == "failed"


def test_a_short_download_is_blocked_where_a_local_file_only_warns(hub, project):
    hub.push({FILE: as_csv(haerae_rows(100))}, TESTED)
    assert "general_knowledge has 100 rows, not 176" in project.run(code=1).text
    assert project.value("SELECT count(*) FROM predictions") == 0
    project.write(FILE, as_csv(haerae_rows(100)))
    project.config["benchmarks"]["haerae"]["path"] = "data"
    assert "Warning: haerae, check row_counts" in project.run().text
    assert project.sql("SELECT n, is_partial FROM leaderboard") == [{"n": 100, "is_partial": True}]


def test_files_at_an_address_are_checked_against_their_hashes(hub, project):
    def fetch(name, content):
        source = UrlSource(
            f"{hub.url}/datasets/a/b/resolve/main", {name: hashlib.sha256(content.encode()).hexdigest()}
        )
        return UrlDownload(Project(project.root), "haerae", source).listing().fetch(name)

    assert fetch(FILE, WHOLE).read_text(encoding="utf-8") == WHOLE
    with pytest.raises(KorbenchError, match="pinned SHA-256"):
        fetch(FILE, "other")
    with pytest.raises(KorbenchError, match="HTTP 404"):
        fetch("absent.csv", "")
    hub.__exit__()
    assert fetch(FILE, WHOLE).exists()
    with pytest.raises(KorbenchError, match="offline"):
        fetch(FILE, "other")


@pytest.mark.parametrize("kind", [Haerae, Kmmlu, Click, Kobest])
def test_a_tested_source_is_pinned_to_a_commit_and_not_to_a_branch(kind):
    assert re.fullmatch("[0-9a-f]{40}", kind.source.revision)
