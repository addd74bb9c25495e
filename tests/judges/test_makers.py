"""LogicKor, KoMT-Bench and KoSimpleQA, on the makers' files and on model-written ones in their layouts."""

import ast
import json
import re

import pytest

from korbench_dagster.benchmarks.judged.base import JudgeSettings
from korbench_dagster.benchmarks.judged.komt_bench import KoMTBench
from korbench_dagster.core.records import Request, Response, Shot
from korbench_dagster.scorers.base import Case
from tests.judges.support import Models, headlines, jsonl, project_on, read_jsonl
from tests.projects import ProjectFolder
from tests.reference import reference

TEMPLATES = """
raise SystemExit("This file must never be run.")
EXAMPLE = 1
PROMPT_STRATEGY = {
    "default": [],
    "cot-1-shot": [
        {"role": "system", "content": "차근차근"},
        {"role": "user", "content": "예"},
        {"role": "assistant", "content": "답"}
    ],
}
JUDGE_TEMPLATE = {"single_turn": "첫 심사", "multi_turn": "둘째 심사"}
"""


def makers_project(server, root, kind, **settings):
    return project_on(server, root, type=kind, path="data", scale=None, **settings)


def values(project):
    return {row["metric"]: row["value"] for row in project.sql("FROM metrics WHERE subset = 'all'")}


def test_logickor_gives_the_published_score_and_leaves_failed_verdicts_open(tmp_path):
    folder = reference("data/logickor")
    models = {"gpt": {"backend": "replay", "path": "verdicts.jsonl"}}
    project = ProjectFolder(
        tmp_path, models=models, benchmarks={"logickor": {"path": str(folder), "judge": "gpt"}}
    )
    system = ast.literal_eval(ast.parse((folder / "templates.py").read_text("utf-8")).body[1].value)
    verdicts, expected = [], {}
    for model, name in {"gukbap": "Gukbap-Mistral-7B", "bookworm": "Bookworm-10.7B-v0.4-DPO"}.items():
        replies = []
        for row in read_jsonl(folder / "evaluated" / name / "default.jsonl"):
            item_id = f"{row['category'].split('(')[1][:-1].lower()}/{row['id']}"
            prompt = (
                "아래의 내용을 주어진 평가 기준들을 충실히 반영하여 평가해라. "
                "특히 모델 답변이 언어 요구사항을 준수하는지 반드시 확인해야 한다."
            )
            for turn, (kind, heading) in enumerate(
                [("single", "Question"), ("multi", "Follow-up Question.")]
            ):
                place = {"model": model, "benchmark": "logickor", "item_id": item_id, "turn": turn}
                replies.append(place | {"response": row["outputs"][turn]})
                message, score = row[f"query_{kind}"].values()
                said = message if message.startswith("Impossible") else f"평가: {message}\n점수: {score:g}"
                verdicts.append(place | {"response": said})
                prompt += f"\n\n**{heading}**\n{row['questions'][turn]}"
                if row["references"][turn]:
                    prompt += f"\n\n**Additional Reference**\n{row['references'][turn]}"
                prompt += f"\n\n**Model's Response**\n{row['outputs'][turn]}"
                expected[model, item_id, turn] = (
                    f"{system[f'{kind}_turn']}\n\n{prompt}\n\n[[대화 종료. 평가 시작.]]"
                )
        project.write(f"{model}.jsonl", jsonl(replies))
        models[model] = {"backend": "replay", "path": f"{model}.jsonl"}
    project.write("verdicts.jsonl", jsonl(verdicts))
    assert "6.06 of 10" in project.run(code=1).text
    rows = project.sql("SELECT model, item_id, turn, prompt, score FROM judgements")
    assert {(row["model"], row["item_id"], row["turn"]): row["prompt"] for row in rows} == expected
    assert [row["model"] for row in rows if row["score"] is None] == ["bookworm"] * 3
    gukbap, bookworm = map(headlines(project).get, ("gukbap", "bookworm"))
    assert (round(gukbap["value"], 3), gukbap["rank"], gukbap["is_partial"]) == (0.606, 1, False)
    assert (bookworm["is_complete"], bookworm["rank"]) == (False, None)
    assert "judge" in project.value("SELECT note FROM beside_published WHERE origin = 'project'")


def test_komt_bench_reads_the_makers_raw_verdicts_and_builds_their_prompts():
    folder = reference("data/komt_bench")
    benchmark = KoMTBench("komt", JudgeSettings(type="komt_bench", path=str(folder), judge=("gpt",)))
    names = ("question_ko.jsonl", "judge_prompts_ko.jsonl", "reference_answer_ko/gpt-4.jsonl")
    items = {item.item_id.split("/")[1]: item for item in benchmark.read({n: folder / n for n in names})}
    judge, rows, n_equal = benchmark.scorer, read_jsonl(folder / "gpt-4_single_final.jsonl"), 0
    for row in rows:
        item = items[str(row["question_id"])]
        pattern = r"(?:\[어시스턴트 답변 시작\]|### 어시스턴트 A:)\n(.*?)\n"
        pattern += r"(?:\[어시스턴트 답변 끝|\n### 사용자|\n<\|)"
        *earlier, reply = re.findall(pattern, row["user_prompt"], re.DOTALL)
        history = tuple(Shot(item.question, text) for text in earlier)
        request = Request(item_id=item.item_id, prompt=item.extra["turns"][len(earlier)], history=history)
        case = Case(item, request, Response(text=reply), "generate")
        (question,) = judge.requests(case)
        assert judge.read(case, question, Response(text=row["judgment"])) == row["score"]
        n_equal += question.prompt == row["user_prompt"]
    assert len(rows) == 160
    assert n_equal >= 10  # The rest were made with an earlier wording of the questions.


def test_logickor_takes_its_strategies_and_judge_prompts_from_a_file_that_it_does_not_run(tmp_path):
    row = {"id": 1, "category": "수학(Math)", "questions": ["하나", "둘"], "references": [None, "2"]}
    with Models(good="네", judge="평가: 좋다.\n점수: 8") as server:
        project = makers_project(server, tmp_path, "logickor", strategy="cot-1-shot")
        project.write("data/questions.jsonl", jsonl([row]))
        project.write("data/templates.py", TEMPLATES)
        project.run()
        said = [message["content"] for message in server.asked("good")[1].body["messages"]]
        assert said == ["차근차근", "예", "답", "하나", "네", "둘"]
        assert {call.body["messages"][0]["content"] for call in server.asked("judge")} == {
            "첫 심사",
            "둘째 심사",
        }
        assert [(r["value"], r["prompt_name"]) for r in headlines(project).values()] == [(0.8, "cot-1-shot")]
        project.write("data/templates.py", TEMPLATES.replace('"첫 심사"', "input()"))
        assert "as plain values" in project.run(code=1).text


def test_komt_bench_has_temperatures_references_and_a_penalty(tmp_path):
    categories = {81: "writing", 111: "math", 138: "extraction"}
    templates = {"v1": "{question}{answer}", "math-v1": "{question}{ref_answer_1}{answer}"}
    templates |= {"v1-multi-turn": "{question_2}{answer_2}", "math-v1-multi-turn": "{ref_answer_2}{answer_2}"}
    with Models(
        good=lambda call: "{question} in English" if "81" not in call.prompt else "네", judge="[[9]]"
    ) as server:
        project = makers_project(server, tmp_path, "komt_bench")
        rows = [
            {"question_id": n, "category": c, "turns": [f"{n}가", f"{n}나"]} for n, c in categories.items()
        ]
        project.write("data/question_ko.jsonl", jsonl(rows))
        rows = [
            {"name": f"single-{n}", "system_prompt": "심사", "prompt_template": t}
            for n, t in templates.items()
        ]
        project.write("data/judge_prompts_ko.jsonl", jsonl(rows))
        rows = [{"question_id": 111, "choices": [{"turns": ["첫 답", "끝 답"]}]}]
        project.write("data/reference_answer_ko/gpt-4.jsonl", jsonl(rows))
        project.run()
    assert {(c.prompt[:-1], c.body["temperature"]) for c in server.asked("good")} == {
        ("81", 0.7),
        ("111", 0),
        ("138", 0),
    }
    assert "끝 답{question} in English" in [call.prompt for call in server.asked("judge")]
    found = values(project)
    assert (found["judge_score"], found["judge_score_no_penalty"]) == pytest.approx((0.7, 0.9))


def test_kosimpleqa_has_three_grades(tmp_path):
    grades = {"문항0": "A", "문항1": "맞습니다.\n판정: [[A]]", "문항2": "INCORRECT", "문항3": "C"}
    with Models(good="글쎄", judge=lambda call: grades[re.search(r"문항\d", call.prompt)[0]]) as server:
        project = makers_project(server, tmp_path, "kosimpleqa")
        project.write(
            "data/kosimpleqa.json",
            json.dumps([{"content": q, "answer": 1, "category": "art"} for q in grades]),
        )
        project.run()
    assert {(call.prompt, call.body["temperature"]) for call in server.asked("good")} == {
        (q, 1) for q in grades
    }
    shares = {"judge_score": 1 / 2, "incorrect": 1 / 4, "not_attempted": 1 / 4, "correct_if_attempted": 2 / 3}
    assert values(project) == pytest.approx(shares | {"f_score": 2 / (2 + 3 / 2)})
