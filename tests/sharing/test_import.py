"""Projects that take in each other's responses. All text here is model-written."""

import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline.cleanup import find_garbage
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Cell, Project
from korbench_dagster.sharing import bundle
from korbench_dagster.sharing.exporting import write_bundle
from korbench_dagster.sharing.importing import import_responses
from tests.judges.support import Models, project_on
from tests.projects import ProjectFolder, api_model, as_csv, build, haerae_project, haerae_rows
from tests.scripted_server import chat

ARCHIVE = Path(__file__).parents[1] / "upgrades/format-1.tar.xz"


def take(project, source):
    project.save()
    return import_responses(Project(project.root), source if isinstance(source, Path) else source.root)


def bundled(project):
    return write_bundle(Project(project.root), project.root.parent / "team.zip").path


def snapshot(root):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in root.rglob("*")}


def stored(project, cell, table="predictions"):
    store = Project(project.root).store
    return store.get(store.load(cell.key("metrics")).files[table]).to_pylist()


def logs(project):
    return [path for path in project.root.glob(".korbench/cache/**/*") if path.is_file()]


@pytest.fixture
def theirs(tmp_path, server):
    project = build(haerae_project(tmp_path / "theirs", {"gpt": api_model(server)}))
    server.calls.clear()
    return project


@pytest.fixture
def ours(tmp_path, server):
    return haerae_project(tmp_path / "ours", {"mine": api_model(server)})


def test_a_colleague_with_no_key_gets_the_judged_results_and_sees_their_origin(tmp_path):
    with Models(writer=lambda call: call.prompt[::-1], judge="[[4]]") as server:
        projects = [project_on(server, tmp_path / name) for name in ("theirs", "ours")]
        for project in projects:
            for model in project.config["models"].values():
                model.update(api_key_env="LAB_KEY", extra_body={"auth": {"token": "nested-secret"}})
        theirs, ours = projects
        theirs.write(".env", "LAB_KEY=sk-only-they-have-this")
        build(theirs).korbench("export", "--format", "bundle")
        with zipfile.ZipFile(path := theirs.root / "exports/responses.zip") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert b"only-they" not in content and b"nested-secret" not in content
        server.calls.clear()
        said = ours.korbench("import", path).stdout
        assert "Took 10 responses" in said and "judge: 5" in said and "1 cell with no model call" in said
        assert "Took 0 responses" in ours.korbench("import", path.parent).stdout
        build(ours)
        assert server.calls == []
    (row,) = ours.sql("SELECT value, n_imported, origins FROM leaderboard JOIN cells USING (model)")
    assert (row["value"], row["n_imported"]) == (pytest.approx(0.8), 10)
    assert row["origins"][0].startswith("responses.zip, a bundle of theirs")
    assert {row["imported_from"] for row in stored(ours, Cell("writer", "desk", 0), "judgements")} == {
        row["origins"][0]
    }
    ours.korbench("report")
    assert "from responses.zip, a bundle of theirs" in (ours.root / "report.html").read_text("utf-8")


def test_names_and_ids_do_not_matter_and_requests_do(theirs, ours, server):
    rows = haerae_rows(6)[::-1]
    rows[0]["question"] = "고친 문제의 답은?"
    ours.write("data/HAERAE-Bench-v1-KGK.csv", as_csv(rows))
    ours.config["benchmarks"] = {"renamed": ours.config["benchmarks"]["gk"]}
    before, cell = snapshot(theirs.root), Cell("mine", "renamed", 0)
    summary = take(ours, theirs)
    assert (summary.taken, summary.left, summary.calls) == ({"mine": 6}, [], {cell: 1})
    assert snapshot(theirs.root) == before
    build(ours)
    assert ["고친" in call.prompt for call in server.calls] == [True]
    assert [row["imported_from"] for row in stored(ours, cell)] == [None, *[str(theirs.root)] * 5]


@pytest.mark.parametrize("source", [lambda project: project, bundled])
@pytest.mark.parametrize(
    ("models", "reason"),
    [
        ({"gpt": {"temperature": 0.5}}, "temperature is 0.0 there and 0.5 here"),
        ({"gpt": {"model": "other"}}, "model is served there and other here"),
        ({"else": {"model": "other"}}, "korbench.yaml has no such model"),
    ],
)
def test_another_model_is_left_with_the_reason(theirs, ours, server, source, models, reason):
    ours.config["models"] = {name: api_model(server) | own for name, own in models.items()}
    summary = take(ours, source(theirs))
    assert [(left.models, left.responses, reason in left.reason) for left in summary.left] == [
        ("gpt", 6, True)
    ]
    assert not summary.taken and not logs(ours)


def test_a_response_that_is_here_stays_and_a_damaged_one_is_left(theirs, ours, server):
    server.steps = [chat("2")]
    ours.config["benchmarks"]["gk"]["limit"] = 2
    build(ours)
    (log,) = logs(theirs)
    log.write_bytes(log.read_bytes().replace("문제 5".encode(), "문제 9".encode()))
    summary = take(ours, theirs)
    assert summary.taken == {"mine": 3}
    assert sorted((left.responses, left.reason[:12]) for left in summary.left) == [
        (1, "they are dam"),
        (2, "this project"),
    ]
    files = logs(ours)
    assert not take(ours, theirs).taken and logs(ours) == files
    del ours.config["benchmarks"]["gk"]["limit"]
    assert "".join(row["response"] for row in stored(build(ours), Cell("mine", "gk", 0))) == "221112"


def test_a_bundle_of_one_benchmark_holds_nothing_of_the_others(theirs, server):
    theirs.write("secret.csv", "question,A,B,answer\n비밀 문제는?,가,나,A\n")
    theirs.config["benchmarks"]["private"] = {"type": "multiple_choice", "path": "secret.csv"}
    build(theirs)
    for arguments, is_there in (((), True), (("-b", "gk"), False)):
        theirs.korbench("export", "-o", theirs.root / "some.zip", *arguments)
        with zipfile.ZipFile(theirs.root / "some.zip") as archive:
            content = b"".join(map(archive.read, archive.namelist())).decode()
        assert content.count("KGK 문제") == 6 and ("비밀" in content) == is_there
    assert "--no-item-text" in theirs.korbench("export", "--format", "bundle", "--no-item-text", code=1).text


def with_last_row(**fields):
    def change(files, name):
        *rows, last = map(json.loads, files[name].splitlines())
        last["response"] |= fields
        files[name] = "".join(json.dumps(row) + "\n" for row in (*rows, last))

    return change


def with_manifest(old, new):
    return lambda files, _: files.update({"manifest.json": files["manifest.json"].replace(old, new)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda files, _: files.update({"../outside.txt": "x"}), "should not hold '../outside.txt'"),
        (lambda files, name: files.pop(name), "lacks"),
        (lambda files, name: files.update({name: files[name] + b"[" * 100_000}), "line 7"),
        (lambda files, name: files.update({name: files[name].split(b"\n", 1)[1]}), "should have 6"),
        (lambda files, name: files.update({name: b" " * (bundle.LONGEST_LINE + 1)}), "longer than the limit"),
        (lambda files, name: files.update({name: b" " * 65 * 2**20}), "would expand to 65 MiB"),
        (with_last_row(status="failed"), "such a 'status'"),
        (with_last_row(cost=float("nan")), "such a 'cost'"),
        (with_last_row(input_tokens=10**30), "such a 'input_tokens'"),
        (with_last_row(raw={"text": 3}), "such a 'raw'"),
        (with_last_row(logprobs=[-1.0]), "of the kind 'generate'"),
        (with_manifest(b'"cache": "', b'"cache": "../'), "caches.0.cache"),
        (with_manifest(b'"korbench_bundle": 1', b'"korbench_bundle": 2'), "newer korbench"),
    ],
)
def test_a_bad_bundle_is_refused_whole(theirs, ours, change, cause):
    with zipfile.ZipFile(path := bundled(theirs)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(files, next(iter(files)))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with pytest.raises(KorbenchError) as raised:
        take(ours, path)
    assert cause in str(raised.value) and not logs(ours)


def test_half_a_surrogate_pair_in_a_bundle_stops_no_table(theirs, ours):
    with zipfile.ZipFile(path := bundled(theirs)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content.replace(b'"served-model"', rb'"\ud800"', 1))
    take(ours, path)
    assert build(ours).value("SELECT engine FROM cells") == "served-model, \ufffd"


def test_the_folder_in_which_eval_was_typed_stands_for_its_results(theirs, ours, tmp_path):
    theirs.copy(tmp_path / "desk/korbench-results")
    assert take(ours, tmp_path / "desk").taken == {"mine": 6}


def test_no_damaged_byte_changes_a_response(theirs):
    path = bundled(theirs)
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 9):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            with bundle.open_bundle(path) as offer:
                assert [entry["raw"]["text"] for _, entry in offer.caches[0].read({})] == ["1"] * 6
        except KorbenchError:
            refused += 1
    assert refused > len(whole) // 12


def test_what_is_no_source_is_explained(theirs, ours):
    for source, cause in (
        (ours.root, "is this project"),
        (theirs.root / "data", "neither a project nor a bundle"),
        (theirs.root / "data/HAERAE-Bench-v1-KGK.csv", "is not a bundle"),
        (theirs.root / "none", "There is no"),
    ):
        assert cause in ours.korbench("import", source, code=1).stderr


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The stored project of format 1, and a colleague's copy of its sources. No model can answer."""
    from korbench_dagster.backends.transformers.backend import TransformersBackend

    monkeypatch.setattr(TransformersBackend, "answer", lambda *_: pytest.fail("A local model was asked."))
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    config = yaml.safe_load((tmp_path / "project/korbench.yaml").read_bytes())
    del config["models"]["polly"], config["models"]["saved"], config["benchmarks"]["brevity"]
    del config["benchmarks"]["orders"]
    ignored = shutil.ignore_patterns(".korbench", "korbench.lock")
    shutil.copytree(tmp_path / "project", tmp_path / "ours", ignore=ignored)
    with Models() as server:
        for model in config["models"].values():
            model.update({"base_url": server.url} if "base_url" in model else {})
        yield tmp_path / "project", ProjectFolder(tmp_path / "ours", **config)
        assert server.calls == []


def test_a_project_of_format_1_is_read_as_it_is_and_gives_its_numbers(released):
    theirs, ours = released
    before = snapshot(theirs)
    summary = take(ours, theirs)
    assert snapshot(theirs) == before and set(summary.calls.values()) == {0} and len(summary.calls) > 15
    cells = [Cell(model, "spoken", 0) for model in ("capped", "effort", "thinker", "sampler")]
    cells += [Cell("run@step-2", "exam", 1)]
    build(ours, cells)
    expected = json.loads((theirs / "expected.json").read_bytes())["predictions"]
    for cell in cells:
        rows = [row for row in expected if Cell(row["model"], row["benchmark"], row["shots"]) == cell]
        said = [
            {r["item_id"]: (r["response"], r["choice_logprobs"]) for r in t}
            for t in (rows, stored(ours, cell))
        ]
        assert said[0] == said[1] != {}


def test_a_colleague_without_the_weights_gets_the_checkpoints(released, tmp_path):
    first, theirs = released
    theirs.config["models"] = {name: theirs.config["models"][name] for name in ("run", "tiny")}
    theirs.config["benchmarks"] = {"exam": theirs.config["benchmarks"]["exam"] | {"shots": [0]}}
    del theirs.config["models"]["run"]["tokenizer"]
    take(theirs, first)
    theirs.config["models"]["run"]["model"] = "ck/st*"
    shutil.rmtree(theirs.root / "ck/step-2")
    shutil.copytree(theirs.root / "tiny", theirs.root / "ck/step-7")
    build(theirs)
    ours = ProjectFolder(tmp_path / "laptop", **theirs.config)
    shutil.copy(theirs.root / "exam.csv", ours.root)
    summary = take(ours, bundled(theirs))
    assert summary.absent == ["run@step-7", "tiny"]
    assert summary.pins == {"the dtype of run": "float32", "the dtype of tiny": "float32"}
    build(ours)
    for cell in (Cell("run@step-7", "exam", 0), Cell("tiny", "exam", 0)):
        assert stored(ours, cell, "scores") == stored(theirs, cell, "scores")
    assert Project(ours.root).backends["run@step-7"].settings.metadata.step == 7
    assert find_garbage(Project(ours.root)).responses == []
    ours.write("exam.csv", (ours.root / "exam.csv").read_text("utf-8").replace("해가", "달이"))
    assert "weights of tiny are not on this machine" in Planner(Project(build(ours).root)).cell(cell).reason
    # Other weights arrive at those paths. They are not the imported ones, and neither is their run.
    shutil.copytree(theirs.root / "thinker", ours.root / "tiny")
    assert not Project(ours.root).backends["tiny"].is_pruned
    other = ProjectFolder(tmp_path / "other", **theirs.config)
    shutil.copytree(theirs.root / "thinker", other.root / "ck/step-1")
    assert take(other, theirs).absent == ["tiny"]


def test_a_hub_model_takes_the_commit_and_dtype_unless_its_code_is_trusted(tmp_path, monkeypatch):
    from korbench_dagster.backends.local import checkpoints
    from korbench_dagster.backends.transformers.backend import TransformersBackend
    from korbench_dagster.core.records import Response

    def answer(self, requests, job):
        return enumerate(Response(logprobs=(-1.0, -2.0, -3.0, -4.0, -5.0)) for _ in requests)

    model = {"backend": "transformers", "model": "lab/tiny"}
    theirs = haerae_project(tmp_path / "theirs", {"m": model})
    pins = {"format": 1, "models": {"lab/tiny@main": "a" * 40}, "dtypes": {"m": "bfloat16"}}
    theirs.write("korbench.lock", json.dumps(pins))
    monkeypatch.setattr(TransformersBackend, "answer", answer)
    monkeypatch.setattr(checkpoints, "_commit_of", lambda *_: "b" * 40)  # The Hub has moved on.
    path = bundled(build(theirs))
    summary = take(haerae_project(tmp_path / "ours", {"n": model}), path)
    assert summary.pins == {"lab/tiny@main": "a" * 40, "the dtype of n": "bfloat16"}
    assert summary.calls == {Cell("n", "gk", 0): 0}
    for name, settings in (("trusting", {"trust_remote_code": True}), ("exact", {"dtype": "float32"})):
        project = haerae_project(tmp_path / name, {"m": model | settings})
        summary = take(project, path)
        assert not summary.taken and not (project.root / "korbench.lock").exists()
    assert "dtype is bfloat16 there and float32 here" in summary.left[0].reason


def test_a_local_judge_is_known_without_its_weights(tmp_path, monkeypatch):
    from korbench_dagster.backends.transformers.backend import TransformersBackend
    from korbench_dagster.core.records import Response

    verdicts = [Response(text="[[2]]")] * 5
    monkeypatch.setattr(
        TransformersBackend, "answer", lambda _, asked, job: enumerate(verdicts[: len(asked)])
    )
    with Models(writer="네") as server:
        theirs, ours = (project_on(server, tmp_path / name) for name in ("theirs", "ours"))
        for project in (theirs, ours):
            judge = {"backend": "transformers", "model": "judges/big", "dtype": "float32", "evaluate": False}
            project.config["models"]["judge"] = judge
        theirs.write("judges/big/config.json", "{}")
        build(theirs)
        verdicts.clear()
        assert take(ours, theirs).absent == ["judge"]
        rows = stored(build(ours), Cell("writer", "desk", 0), "judgements")
    assert [row["score"] for row in rows] == [2] * 5 and len(server.calls) == 5
