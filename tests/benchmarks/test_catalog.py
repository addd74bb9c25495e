"""KoBALT, KMMLU-Pro, KMMLU-Redux and KMMLU-Hard."""

import csv
import json
import random
import re
from collections import defaultdict

import pytest

from korbench_dagster.core.records import Response
from korbench_dagster.project.registry import benchmark_class
from korbench_dagster.scorers.choice import OFFICIAL_RULES
from tests.office_files import load, write
from tests.projects import ProjectFolder, as_csv
from tests.reference import reference

KOBALT = (
    "다음 문제에 대해서 충분히 생각하고 추론하여, 10개의 보기(A, B, C, D, E, F, G, H, I, J) 중 "
    "정답을 고르세요."
    "\n\n{Question}\n\n답변은 반드시 다음 형식을 엄격히 지켜야 합니다: "
    '"정답은 [정답 보기]입니다."로 끝나야하고, '
    "[정답 보기]는 A, B, C, D, E, F, G, H, I, J 중 하나여야 합니다."
    "정답: 문제를 풀기 위해, 한 번 천천히 생각해봅시다."
)
PRO = (
    '다음 문제에 대해 정답을 고르세요. 당신의 최종 정답은 {} 중 하나이고, "정답:" 뒤에 와야 합니다. '
    "정답을 고르기 전에 차근차근 생각하고 추론하세요.\n \n물음?\n\nA) 봄\nB) 뜰\nC) 길\nD) 산"
)
KOBALT_ROW = {"ID": "x", "Class": "Syntax", "Subclass": "s", "Answer": "B", "Level": 1} | {
    "Question": "A: 안녕\nB: 응\n\n알맞은 것은?\n\n"
    + "".join(f"{c}: 말{n}\n" for n, c in enumerate("ABCDEFGHIJ"))
}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def pro_row(licence="의사", subject="총론", score=1, options="봄뜰길산"):
    row = {"question": "물음?", "options": list(options), "solution": "2", "score": score}
    return row | {"license_name": licence, "subject": subject, "category": "기계"}


def rows_of(name):
    with reference(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("reply", "verdicts"),
    [
        ("정답은 B입니다.", (1, 1)),
        ("정답은 A입니다. 아니, 다시 보니 틀렸다. 최종 정답은 B입니다.", (1, 0)),
        ("**정답: B**", (1, 0)),
        ("정답은 C입니다.", (0, 0)),
    ],
)
def test_kobalt(tmp_path, reply, verdicts):
    write(tmp_path, "data/train.jsonl", lines([KOBALT_ROW]))
    write(tmp_path, "replies.csv", b"a,b\n1,2\n")
    benchmark, items = load(benchmark_class("kobalt"), tmp_path)
    (request,) = benchmark.opening_requests(items, items, 0, "generate")
    assert [turn["content"] for turn in request.messages()] == [
        "당신은 문제를 해결하는 전문가입니다.",
        KOBALT.format(**KOBALT_ROW),
    ]
    assert (request.max_tokens, items[0].groups) == (2048, {"Level": "1", "Subclass": "s"})
    values = benchmark.score(items[0], request, Response(text=reply), "generate").values
    assert (values["accuracy"], values["accuracy_official"]) == verdicts


@pytest.mark.parametrize("kind", ["kmmlu_pro", "kmmlu_redux"])
def test_the_prompt_of_pro_and_redux(tmp_path, kind):
    write(tmp_path, f"data/{kind}.jsonl", lines([pro_row(), pro_row(options="봄뜰길산강")]))
    benchmark, items = load(benchmark_class(kind), tmp_path, rotate_options=True)
    requests = benchmark.opening_requests(items, items, 0, "generate")
    assert [r.prompt for r in requests if not r.rotation] == [
        PRO.format("ABCD"),
        PRO.format("ABCDE") + "\nE) 강",
    ]
    values = benchmark.score(items[0], requests[1], Response(text="정답: A"), "generate").values
    assert values["accuracy"] == values["accuracy_official"] == 1
    values = benchmark.score(items[0], requests[0], Response(text="정답: Option B"), "generate").values
    assert values["accuracy"] == values["accuracy_official"] == 1
    values = benchmark.score(items[0], requests[0], Response(text="정답: Choice B"), "generate").values
    assert (values["accuracy"], values["accuracy_official"]) == (1, 0)


def test_pro_s_rule_is_its_makers_pattern():
    draws = random.Random(0)
    for _ in range(3000):
        reply = "".join(draws.choices(["정답", ":", "A", "e", "F", "\n", "은"], k=draws.randrange(12)))
        found = re.findall(r"(?i)정답[^A-E]*:[^A-E]*([A-E])", reply)
        assert OFFICIAL_RULES["kmmlu_pro"](reply) == (found[-1].upper() if found else None)
    assert OFFICIAL_RULES["kmmlu_pro"]("정답: " * 100_000) is None


def test_pro_s_weighted_headline_and_licences(tmp_path):
    exams = {  # each subject's points won and lost
        "의사": ({"총론": (0.6, 0.9), "각론": (1.2, 0.3)}, True),
        "약사": ({"총론": (3.9, 6.1), "각론": (20, 1)}, False),
        "한의사": ({"총론": (5.9, 4.1)}, False),
        "변호사": ({"민법": (1, 9), "공법": (10, 0.25)}, True),
        "법무사": ({"민법": (4, 6)}, True),
        "세무사": ({"재정학": (20, 1), "상법": (1, 3), "민법": (1, 1)}, True),
        "공인노무사": ({"민법": (30, 1), "경제학원론": (1, 3), "경영학개론": (1, 2)}, False),
    }
    rows, replies = [], []
    for licence, (subjects, _) in exams.items():
        own = [pro_row(licence, subject, points) for subject, pair in subjects.items() for points in pair]
        rows += own
        replies += [
            {"benchmark": "kmmlu_pro", "item_id": f"{licence}/{n}", "response": f"정답: {'BA'[n % 2]}"}
            for n in range(len(own))
        ]
    models = {name: {"backend": "replay", "path": f"{name}.jsonl"} for name in "ab"}
    project = ProjectFolder(tmp_path, models=models, benchmarks={"kmmlu_pro": {"path": "pro.jsonl"}})
    project.write("pro.jsonl", lines(rows))
    project.write("a.jsonl", lines(replies))
    project.write("b.jsonl", lines(reply | {"response": "정답: C"} for reply in replies))
    project.run()
    share = pytest.approx(sum(row["score"] for row in rows[::2]) / sum(row["score"] for row in rows))
    assert project.sql("SELECT value, n FROM leaderboard WHERE model = 'a'") == [
        {"value": share, "n": len(rows)}
    ]
    assert (
        project.value("SELECT abs(difference) FROM comparisons WHERE subset = 'all' AND metric = 'accuracy'")
        == share
    )
    found = project.sql("FROM licence_exams WHERE model = 'a' AND metric = 'accuracy'")
    assert {row["licence"]: row["passed"] for row in found} == {
        name: passed for name, (_, passed) in exams.items()
    }
    assert {(row["licences_passed"], row["licences"]) for row in found} == {(4, 7)}


def test_kmmlu_hard_as_the_hub_names_its_files(tmp_path):
    row = {"question": "물음?", "answer": 2, **dict(zip("ABCD", "봄뜰길산", strict=True))}
    write(tmp_path, "data/korean_history-hard-test.csv", as_csv([row]).encode())
    write(
        tmp_path,
        "data/korean_history-dev.csv",
        as_csv([row | {"question": "예?", "cot": "뜰이다."}]).encode(),
    )
    benchmark, pool = load(benchmark_class("kmmlu_hard"), tmp_path, prompt="cot")
    assert [item.item_id for item in pool] == ["korean_history/example-0", "korean_history/0"]
    assert benchmark.requests(pool[1:], pool, 1, "generate")[0].shots[0].answer == "뜰이다.\n정답: B"


def test_every_real_kobalt_prompt_is_its_makers():
    benchmark, items = load(benchmark_class("kobalt"), reference("data/kobalt"))
    rows = json.loads(reference("data/kobalt/train.jsonl").read_text(encoding="utf-8"))
    requests = benchmark.opening_requests(items, items, 0, "generate")
    assert [
        row["ID"] for row, r in zip(rows, requests, strict=True) if r.prompt != KOBALT.format(**row)
    ] == []


def test_real_replies_through_replay(tmp_path):
    """They carry no ids, so each goes to an item with its category and its right answer."""
    kobalt = defaultdict(list)
    for row in json.loads(reference("data/kobalt/train.jsonl").read_text(encoding="utf-8")):
        kobalt[row["Subclass"], str(row["Level"]), row["Answer"]].append(f"{row['Class']}/{row['ID']}")
    replies = {
        "nova": [
            ("kobalt", kobalt[row["subcategory"], row["level"], row["answer"]].pop(), row["response"])
            for row in rows_of("data/kobalt/replies-nova-2-lite.csv")
        ]
    }
    project = ProjectFolder(
        tmp_path, models={}, benchmarks={"kobalt": {"path": str(reference("data/kobalt"))}}
    )
    for name in ("phi-4-0shot", "llama-3-1-8b-instruct", "gpt-5-mini-2025-08-08-0shot"):
        subjects, replies[name] = defaultdict(list), []
        for row in rows_of(f"data/kmmlu_hard/{name}.csv"):
            subject = row["category"].lower().replace("-", "_")
            replies[name].append((name, f"{subject}/{len(subjects[subject])}", row["response"]))
            made_up = {"question": "물음?", **{letter: f"자리{n}표" for n, letter in enumerate("ABCD")}}
            subjects[subject].append(
                made_up | {"answer": "ABCD".index(row["answer"]) + 1, "Category": subject}
            )
        project.write(f"{name}.csv", as_csv([row for own in subjects.values() for row in own]))
        project.config["benchmarks"][name] = {"type": "kmmlu_hard", "path": f"{name}.csv"}
    for name, rows in replies.items():
        columns = ("benchmark", "item_id", "response")
        project.write(f"{name}.jsonl", lines(dict(zip(columns, row, strict=True)) for row in rows))
        project.config["models"][name] = {
            "backend": "replay",
            "path": f"{name}.jsonl",
            "benchmarks": [rows[0][0]],
        }
    project.run()
    found = project.sql(
        "SELECT model, round(value * n)::INTEGER AS hits, n_unanswered, is_partial FROM leaderboard"
    )
    assert not any(row["is_partial"] for row in found)
    # The stored readings have 224, 995, 986 and 2,451 right. docs/neighbours.md explains the differences.
    assert {row["model"]: (row["hits"], row["n_unanswered"]) for row in found} == {
        "nova": (222, 240),
        "phi-4-0shot": (995, 7),
        "llama-3-1-8b-instruct": (995, 60),
        "gpt-5-mini-2025-08-08-0shot": (2451, 60),
    }
