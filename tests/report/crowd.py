"""Thirty checkpoints with long Korean names and every kind of mark, as tables: running them takes minutes."""

import json
import random

from korbench_dagster.project import Project
from korbench_dagster.results.report.page import write_report
from korbench_dagster.results.selection import Selection
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.schema import BASE_TABLES
from tests.assets_sql.results import ASSETS, Results, item, pick, score
from tests.projects import CHANCE, ProjectFolder

FAMILY = "한국어-지시-미세조정-13B-학습률2e-5-배치512-셋째-실험"
STEPS = range(100, 3001, 100)
CAVEAT = "answered by 2 served models: solar-2026-01, solar-2026-03"
# Those of the 0-shot cells, by step.
MARKED = {
    300: {"is_stale": True, "stale_reason": "the weights changed", "prompt_name": "cot"},
    700: {"is_complete": False},
    1100: {"n_missing": 12},
    1500: {"n_shortened": 9},
    1900: {"is_limited": True},
    2300: {"caveats": [CAVEAT]},
    2700: {"is_partial": True},
}
MARKS = dict(
    zip(MARKED, ("stale", "incomplete", "missing", "shortened", "limited", CAVEAT, "partial"), strict=True)
)
RIVALS = ["가람", "나래", "다솜"]
TURNS = ["봄에 가 볼 만한 산을 추천해 주세요.", "그 답을 한 줄로 줄여 주세요."]
_FACTS = {
    **dict.fromkeys(("model_identity", "benchmark_settings", "versions"), "{}"),
    "data_hashes": json.dumps({"rows.csv": "ab" * 32}),
    "finished_at": "2026-01-05T09:00:00",
    "model_fingerprint": "0123abcd",
    "prompt_name": "default",
    "n_shortened": 0,
}


def checkpoint(step):
    return f"{FAMILY}-checkpoint-{step}"


def crowd_tables(folder):
    results = Results()
    for add in (_checkpoints, _instructions, _repeats, _conversations):
        add(results)
    members = [{"benchmark": "maths", "place": 0}, {"benchmark": "chats", "place": 1}]
    results.rows["suite_members"] = [member | {"suite": "카드", "shots": 0} for member in members]
    built = results.build()
    for name in (*BASE_TABLES, *ASSETS):
        built.table(name).write_parquet(str(folder / f"{name}.parquet"))


def crowd_report(folder, name="report.html", **selection):
    connection = database.connect()
    for path in folder.glob("*.parquet"):
        connection.read_parquet(str(path)).create_view(path.stem)
    benchmarks = {name: {"type": "haerae", "path": "data"} for name in ("haerae", "kite", "maths", "chats")}
    ProjectFolder(folder, shots=[0], models={RIVALS[0]: CHANCE}, benchmarks=benchmarks)
    return write_report(Project(folder), Selection(connection, **selection), folder / name).path


def _cell(results, model, benchmark, scores, reply, checks=(), shots=0, protocol="generate", **marks):
    """`reply` gives a request's columns of `predictions`."""
    results.cell(model, scores, checks, benchmark=benchmark, shots=shots, protocol=protocol, **marks)
    key = {"model": model, "benchmark": benchmark, "shots": shots, "protocol": protocol}
    requests = {(row["item_id"], row["variant"]): row for row in scores}.values()
    results.rows["predictions"] += [row | key | {"status": "ok"} | reply(row) for row in requests]


def _checkpoints(results):
    items = [item(k, ("history", "loan_words")[k % 2], gold=k % 4) for k in range(60)]
    items[0]["question"] = "세종이 만든 글자는?"
    results.benchmark(items, "haerae", benchmark_type="haerae", **_FACTS)
    questions = {of["item_id"]: of["question"] for of in items}

    def add(model, skill, shots=0, **marks):
        draw = random.Random(f"{model}{shots}")
        answers = [of["gold"] if draw.random() < skill else (of["gold"] + 1) % 4 for of in items]
        scores = [pick(of, answer, confidence=0.9) for of, answer in zip(items, answers, strict=True)]
        examples = "세종의 아버지는? 태종\n\n" * shots

        def reply(row):
            return {"prompt": f"다음을 푸세요.\n\n{examples}{questions[row['item_id']]}"}

        _cell(results, model, "haerae", scores, reply, shots=shots, protocol="label", **marks)

    for step in STEPS:
        add(checkpoint(step), 0.2 + step / 4500, **MARKED.get(step, {}))
        results.models[checkpoint(step)] |= {"family": FAMILY, "step": step}
    add(checkpoint(2900), 0.6, shots=5, n_shortened=4)
    add(checkpoint(3000), 1, shots=5)
    add(RIVALS[0], 0.25)
    results.models[RIVALS[0]]["backend"] = "baseline"


def _instructions(results):
    """Every title fails the official check and passes the corrected one. Ten prompts also ban commas."""
    items = results.benchmark([item(k, gold=None, options=0) for k in range(15)], "kite", **_FACTS)
    scores, checks = [], []
    for number, of in enumerate(items):
        kinds = {"detectable_format:title": False} | ({"punctuation:no_comma": True} if number < 10 else {})
        passed = sum(kinds.values()) / len(kinds)
        for rule, value in (("strict", passed), ("loose", passed), ("corrected", 1)):
            scores.append(score(of, value, f"instruction_{rule}", weight=len(kinds)))
        checks += [
            {"item_id": of["item_id"], "position": place, "instruction_id": kind, "groups": []}
            | {"strict": strict, "loose": strict, "corrected": True, "reason": "A reader would accept it."}
            for place, (kind, strict) in enumerate(kinds.items())
        ]
    _cell(results, RIVALS[0], "kite", scores, lambda row: {"response": "《봄》"}, checks, is_sample=True)
    for row in results.rows["metrics"]:
        row["is_sample"] = row["benchmark"] == "kite"


def _repeats(results):
    """The first two are level."""
    items = [item(k, gold=None, options=0) for k in range(8)]
    results.benchmark(items, "maths", **_FACTS | {"prompt_name": "cot", "repeats": 2})
    for model, right in zip(RIVALS, ((6, 4), (4, 6), (0, 0)), strict=True):
        scores = [
            score(of, number < right[repeat], variant=repeat, repeat=repeat, answer_text="7")
            for number, of in enumerate(items)
            for repeat in range(2)
        ]
        _cell(results, model, "maths", scores, lambda row: {"response": f"풀이 {'갑을'[row['repeat']]}"})


def _conversations(results):
    """The last model has no verdict at all."""
    items = [item(k, "xy"[k % 2], gold=None, options=0, question=TURNS[0]) for k in range(8)]
    results.benchmark(items, "chats", **_FACTS | {"judged_by": ["심판"], "scale_top": 10})
    answers = ["지리산의 철쭉이 좋습니다.", "지리산입니다."]

    def reply(row):
        said = [("user", TURNS[0]), ("assistant", answers[0]), ("user", TURNS[1])]
        messages = "\n\n".join(f"[{role}]\n{text}" for role, text in said)
        return {"prompt": (TURNS[0], messages)[row["turn"]], "response": answers[row["turn"]]}

    for model, points in zip(RIVALS, ((9, 8), (5, 3), (None, None)), strict=True):
        scores = [
            score(of, 0, "judge_score", variant=turn, turn=turn) | {"value": given and given / 10}
            for of in items
            for turn, given in enumerate(points)
        ]
        _cell(results, model, "chats", scores, reply, is_complete=points[0] is not None)
        results.rows["judgements"] += [
            row
            | {"model": model, "benchmark": "chats", "shots": 0, "judge": "심판", "is_swapped": False}
            | {"score": points[row["turn"]], "status": "ok" if row["value"] else "unreadable"}
            | {"response": ("구체적이고 정확하다.", "줄이다가 철쭉을 빠뜨렸다.")[row["turn"]]}
            for row in scores
        ]
    kinder = [
        row | {"judge": "후한-심판", "score": row["score"] + 1}
        for row in results.rows["judgements"]
        if row["score"]
    ]
    results.rows["judgements"] += [row for row in kinder if row["model"] == RIVALS[0]]
    rated = {"rater": "김", "rating": 0.5, "exported_metrics": ["judge_score"], "exported_values": [0.9]}
    results.rows["ratings"] = [
        row | rated | {"rating_id": str(place), "question": TURNS[0]}
        for place, row in enumerate(results.rows["predictions"])
        if (row["model"], row["benchmark"]) == (RIVALS[0], "chats")
    ]
