import json
import random
import unicodedata

import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.pipeline import curation, sources
from korbench_dagster.project import Project
from tests.projects import CHANCE, ProjectFolder, as_csv, haerae_project, haerae_rows
from tests.reference import reference

STEM = "다음 질문을 읽고 정답으로 가장 알맞은 것을 고르시요.\n    \n### 질문: \n"
ROW = {
    "question": "무엇? ### 참고: 글",
    "a": "가",
    "b": "나 ",
    "c": "NA",
    "d": "007",
    "e": "",
    "answer": "c",
    "split": "rc",
}
V11 = {
    "history": {
        "query": "물음\n\n### 선택지:\n(A) 가\n(B) 나'다\n\n### 정답:",
        "options": "['가', \"나'다\"]",
        "answer": "(B)",
    },
    "csat_law": {"query": "물음\n### 선택지: (A) ㄱ (B) ㄴ, ㄷ", "options": " ㄱ |  ㄴ, ㄷ", "answer": "(A)"},
    "proverbs_denoising": {"query": "속담은?\n\n## 정답:", "options": "nan", "answer": "티끌 모아 태산"},
}


def requests_of(folder, protocol="label", shots=0, **settings):
    ProjectFolder(folder, benchmarks={"b": {"type": "haerae", "path": "data", **settings}})
    project = Project(folder)
    items = curation.read_items(project.benchmarks["b"], sources.files_of(project, "b"))
    return project.benchmarks["b"].requests(items.scored, items.pool, shots, protocol)


def write(folder, name, content):
    ProjectFolder(folder).write(f"data/{name}", content)


@pytest.mark.parametrize(
    ("protocol", "tail", "continuations"),
    [
        ("label", "### 선택지: \n(A) 가\n(B) 나 \n(C) NA\n(D) 007\n\n", (" (A)", " (B)", " (C)", " (D)")),
        ("option_text", "", (" 가", " 나 ", " NA", " 007")),
        ("generate", "### 선택지: \n1. 가\n2. 나 \n3. NA\n4. 007\n\n정답의 번호만 답하세요.\n", ()),
    ],
)
def test_prompts(tmp_path, protocol, tail, continuations):
    write(tmp_path, "renamed.csv", unicodedata.normalize("NFD", as_csv([ROW])))
    (request,) = requests_of(tmp_path, protocol, path="data/renamed.csv")
    assert request.item_id == "reading_comprehension/0"
    assert (request.text, request.continuations) == (
        f"{STEM}무엇?\n### 참고: 글\n\n{tail}### 정답:",
        continuations,
    )


def test_fixed_shots_are_nested_and_never_the_item(tmp_path):
    write(tmp_path, "HAERAE-Bench-v1-HI.csv", as_csv(haerae_rows(12, "HI")))
    one, three, five = (requests_of(tmp_path, shots=count, limit=12) for count in (1, 3, 5))
    for few, more, most in zip(one, three, five, strict=True):
        assert most.shots[:3] == more.shots and more.shots[:1] == few.shots
        assert most.prompt not in [shot.prompt for shot in most.shots]
    assert len({request.shots for request in five}) == 6
    assert one[0].text == f"{one[0].shots[0].prompt} {one[0].shots[0].answer}\n\n{one[0].prompt}"
    assert requests_of(tmp_path, shots=5, limit=2) == five[:2]


def test_removing_a_row_changes_only_the_prompts_that_showed_it(tmp_path):
    rows = haerae_rows(20, "HI")
    write(tmp_path, "HAERAE-Bench-v1-HI.csv", as_csv(rows))
    before = [request.text for request in requests_of(tmp_path, shots=3)]
    unshown = next(row for row in rows if sum(row["question"] in text for text in before) == 1)
    write(tmp_path, "HAERAE-Bench-v1-HI.csv", as_csv([row for row in rows if row is not unshown]))
    assert {request.text for request in requests_of(tmp_path, shots=3)} < set(before)


def test_shots_per_item_are_drawn_as_the_harness_draws_them(tmp_path):
    write(tmp_path, "HAERAE-Bench-v1-HI.csv", as_csv(haerae_rows(12, "HI")))
    requests, draws = requests_of(tmp_path, shots=3, fewshot="per_item"), random.Random(1234)
    for row, request in enumerate(requests):
        drawn = [other for other in draws.sample(range(12), 4) if other != row][:3]
        assert [shot.prompt for shot in request.shots] == [requests[other].prompt for other in drawn]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("HAERAE-Bench-v1-RC.csv", as_csv([ROW, ROW | {"answer": "e"}]), {}, "line 3: the answer is 'e'"),
        ("HAERAE-Bench-v1-RC.csv", as_csv([ROW | {"question": ""}]), {}, "'question' is empty"),
        ("HAERAE-Bench-v1-RC.csv", "question,a,b,c,d,e,answer\n", {}, "no rows"),
        ("HAERAE-Bench-v1-RC.csv", as_csv([ROW]), {"subsets": ["history"]}, "file for history"),
        ("notes.csv", as_csv([ROW]), {}, "named like HAERAE-Bench-v1-KGK.csv"),
        ("x.csv", as_csv([ROW | {"split": ""}]), {"path": "data/x.csv"}, "subset cannot be told"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, content, settings, message):
    write(tmp_path, name, content)
    with pytest.raises(KorbenchError, match=message):
        requests_of(tmp_path, **settings)


def test_accuracy_by_task_domain_pool_and_mean(tmp_path):
    project = haerae_project(
        tmp_path, {"first": {"backend": "baseline", "model": "constant", "option": 0}}, rows=10
    )
    rows = haerae_rows(2, "LW")
    rows[1] |= {"question": "질문 ### 참고:nan", "a": rows[1]["b"]}
    project.write("data/HAERAE-Bench-v1-LW.csv", as_csv(rows))
    project.write("data/HAERAE-Bench-v1-RW.csv", as_csv(haerae_rows(1, "RW")))
    assert "check missing_passage: loan_words/1" in project.run().text
    found = project.sql("SELECT subset, value, ci_low, ci_high FROM metrics")
    assert all(row["ci_low"] <= row["value"] <= row["ci_high"] > row["ci_low"] for row in found)
    assert {row["subset"]: row["value"] for row in found} == pytest.approx(
        {"general_knowledge": 0.2, "loan_words": 0.5, "rare_words": 1, "all": 4 / 13, "macro": 1.7 / 3}
        | {"domain:vocabulary": 2 / 3, "domain:general_knowledge": 0.2}
    )
    kinds = project.value("SELECT list(kind ORDER BY kind) FROM errata WHERE item_id = 'loan_words/1'")
    assert kinds == ["missing_passage", "repeated_gold", "repeated_options"]


def test_version_1_1_prompts(tmp_path):
    for config, row in V11.items():
        write(tmp_path, f"{config}.json", json.dumps([row]))
    listed, separated = requests_of(tmp_path, type="haerae_v11")
    assert (listed.text, separated.text) == (
        V11["history"]["query"],
        V11["csat_law"]["query"] + "\n\n### 정답:",
    )
    listed, separated = requests_of(tmp_path, "option_text", type="haerae_v11")
    assert (listed.text, listed.continuations) == ("물음\n\n### 정답:", (" 가", " 나'다"))
    assert separated.continuations == (" ㄱ", " ㄴ, ㄷ")
    rotated = requests_of(tmp_path, type="haerae_v11", rotate_options=True)[1]
    assert "(A) 나'다\n(B) 가\n" in rotated.text


def test_free_text_is_scored_by_exact_match(tmp_path):
    benchmarks = {"v11": {"type": "haerae_v11", "path": "data", "subsets": ["proverbs_denoising"]}}
    project = ProjectFolder(
        tmp_path, models={"saved": {"backend": "replay", "path": "r.jsonl"}}, benchmarks=benchmarks
    )
    project.write("data/proverbs_denoising.json", json.dumps([V11["proverbs_denoising"]] * 3))
    replies = enumerate([" 티끌 모아 태산\n", "티끌 모아 동산"])
    rows = [
        {"benchmark": "v11", "item_id": f"proverbs_denoising/{row}", "response": text}
        for row, text in replies
    ]
    project.write("r.jsonl", "\n".join(map(json.dumps, rows)))
    project.run()
    (row,) = project.sql("SELECT protocol, metric, value, n_unanswered FROM leaderboard")
    assert list(row.values()) == ["generate", "exact_match", pytest.approx(1 / 3), 1]


def test_the_real_files(tmp_path):
    benchmarks = {name: {"path": str(reference(f"data/{name}"))} for name in ("haerae", "haerae_v11")}
    project = ProjectFolder(tmp_path, models={"chance": CHANCE}, benchmarks=benchmarks)
    project.run()
    assert project.value("SELECT list(n ORDER BY benchmark) FROM leaderboard") == [176 + 447, 11 * 20]
    defects = "SELECT count(*) FROM errata WHERE benchmark = 'haerae' AND kind = '{}'"
    assert [project.value(defects.format(kind)) for kind in ("missing_passage", "doubtful_gold")] == [98, 1]
    same_prompts = """
        SELECT count(DISTINCT b.item_id) FROM predictions a JOIN predictions b USING (prompt)
        WHERE a.benchmark < b.benchmark AND b.item_id LIKE 'general%'
    """
    assert project.value(same_prompts) == 20
