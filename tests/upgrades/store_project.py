"""Stores a small project with whichever korbench is installed, for later releases to open.

    python -m tests.upgrades.store_project tests/upgrades/format-N.tar.xz

Run it once for each format, with the release that brings the format. Its items and replies are model-written.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.drafts.reviewing import fill, translate, write_set
from tests.projects import ProjectFolder
from tests.scripted_server import ScriptedServer, chat
from tests.tiny_models import CHAT_TEMPLATE, save_scripted_model, save_tiny_model

# What a later release must give again, in the columns that the stored one had.
TABLES = (
    "items",
    "predictions",
    "scores",
    "instruction_checks",
    "metrics",
    "leaderboard",
    "comparisons",
    "best",
    "judgements",
    "draft_items",
)
EXAM = """id,question,A,B,C,answer,category
sun,해가 뜨는 쪽은?,동쪽,서쪽,북쪽,A,자연
ice,얼음이 녹으면?,돌,물,불,B,자연
sea,바닷물의 맛은?,단맛,쓴맛,짠맛,C,자연
two,하나 더하기 하나는?,둘,셋,넷,A,셈
six,둘 곱하기 셋은?,다섯,여섯,일곱,B,셈
one,넷 빼기 셋은?,셋,둘,하나,C,셈
"""
ORDERS = [
    {
        "key": 1,
        "instruction": "쉼표 없이 인사하세요.",
        "instruction_id_list": ["punctuation:no_comma"],
        "kwargs": [{}],
    },
    {
        "key": 2,
        "instruction": "'정답'이라는 말을 넣어 답하세요.",
        "instruction_id_list": ["keywords:existence", "startend:quotation"],
        "kwargs": [{"keywords": ["정답"]}, {}],
    },
]
PLUG_IN = """
from dataclasses import dataclass

from korbench_dagster.backends.base import Backend, GeneratingSettings
from korbench_dagster.benchmarks.base import Benchmark, reply_of
from korbench_dagster.benchmarks.item_ids import with_item_ids
from korbench_dagster.errors import KorbenchError
from korbench_dagster.readers import read_table
from korbench_dagster.records import Item, Request, Response, Score
from korbench_dagster.settings import require


class Brevity(Benchmark):
    title = "Brevity"
    max_shots = 0
    reading_code = (*Benchmark.reading_code, "korbench_dagster.benchmarks.item_ids")
    scoring_code = ("korbench_dagster.thinking",)

    def select_files(self, listing):
        return list(listing.names)

    def read(self, files):
        rows = [row for path in files.values() for row in read_table(path).rows]
        items = [Item(item_id=row.text("id"), subset="s", question=row.text("question")) for row in rows]
        return with_item_ids(items)

    def requests(self, items, pool, shots, protocol):
        return [Request(item_id=item.item_id, prompt=item.question, max_tokens=8) for item in items]

    def score(self, item, request, response, protocol):
        reply = reply_of(response)
        is_brief = 0 < len(reply.text) < 12
        return Score(values={"accuracy": float(is_brief)}, outcome=reply.problem or "answered")


@dataclass(frozen=True, kw_only=True)
class ParrotSettings(GeneratingSettings):
    reply: str

    def __post_init__(self):
        super().__post_init__()
        require(bool(self.reply), "reply must not be empty")


class Parrot(Backend):
    settings_type = ParrotSettings

    def identity(self, kind):
        return {"reply": self.settings.reply, "unset": None, **self.settings.decoding()}

    def supports(self, kind, benchmark):
        return kind == "generate"

    def answer(self, requests, job):
        if (self.workspace.root / "silence").exists():
            raise KorbenchError("The parrot was asked again.")
        return ((index, Response(text=self.settings.reply)) for index in range(len(requests)))
"""
IN_MEMORY = """
import korbench, transformers

model = transformers.AutoModelForCausalLM.from_pretrained("tiny")
korbench.evaluate(model, "exam", name="in-memory", project=".")
"""
ENTRY_POINTS = (
    "[korbench.benchmarks]\nbrevity = lab_stored:Brevity\n[korbench.backends]\nparrot = lab_stored:Parrot\n"
)


def reply(call):
    if call.body["model"] == "writer":
        return translate(call) if call.prompt.startswith("Translate") else chat("[[4]]")
    if call.body["model"] == "reader":
        return chat("2")
    if call.body["model"] == "thinker":
        return (
            chat("<think>곰곰이 끝", "length")
            if "바닷물" in call.prompt
            else chat("<think>음 끝</think>3번 끝 1번")
        )
    return chat(
        "글쎄요, 가운데 것" if "얼음" in call.prompt else f"정답은 {len(call.prompt) % 3 + 1}번입니다."
    )


def config(url):
    api = {"backend": "openai", "base_url": url, "deployment": "stored", "max_retries": 0}
    local = {"backend": "transformers", "device": "cpu"}
    exam = {"type": "multiple_choice", "path": "exam.csv"}
    return {
        "shots": [0, 1],
        "models": {
            "api": api | {"model": "plain", "prices": {"input": 1, "output": 2}},
            "capped": api
            | {"model": "thinker", "max_tokens": 40, "stop": ["끝"], "temperature": 0.5, "seed": 3},
            "effort": api | {"model": "plain", "reasoning_effort": "low"},
            "reader": api | {"model": "reader", "evaluate": False},
            "writer": api | {"model": "writer", "evaluate": False},
            "tiny": local | {"model": "tiny", "max_tokens": 6, "seed": 0},
            "sampler": local
            | {"model": "tiny", "max_tokens": 6, "temperature": 0.9, "top_p": 0.9, "seed": 7},
            "thinker": local | {"model": "thinker", "thinking": True, "stop": ["끝"]},
            "run": local | {"model": "ck/step-*", "tokenizer": "tiny", "max_tokens": 4},
            "saved": {"backend": "replay", "path": "saved.jsonl", "benchmarks": ["spoken"]},
            "polly": {"backend": "parrot", "reply": "1번"},
        },
        "benchmarks": {
            "exam": exam,
            "spoken": exam | {"protocol": "generate", "answer_matcher": "reader", "shots": [0]},
            "orders": {"type": "instructions", "path": "orders.jsonl", "shots": [0]},
            "brevity": {"path": "exam.csv", "shots": [0]},
            "talk": {"type": "judged", "path": "exam.csv", "judge": "writer", "scale": [1, 5], "shots": [0]},
            "translated": {"type": "multiple_choice", "draft": "ko", "shots": [0]},
        },
        "drafts": {"ko": {"type": "translation", "path": "set.jsonl", "model": "writer"}},
    }


def write_sources(root):
    saved = [
        {"benchmark": "spoken", "item_id": f"셈/{key}", "response": "1번"} for key in ("two", "six", "one")
    ]
    files = {
        "exam.csv": EXAM,
        "orders.jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ORDERS),
        "saved.jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in saved),
        "sql/best.sql": "SELECT benchmark, max(value) AS best FROM metrics"
        " JOIN cells USING (model, benchmark, shots) WHERE NOT is_stale AND subset = 'all' GROUP BY ALL",
        "packages/lab_stored.py": PLUG_IN,
        "packages/lab-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n",
        "packages/lab-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
        "tiny/notes.txt": "A note beside the weights.\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    write_set(ProjectFolder(root))
    save_tiny_model(root / "tiny", chat_template=CHAT_TEMPLATE, hidden_size=8, intermediate_size=8)
    switched = CHAT_TEMPLATE + "{% if not enable_thinking %} {% endif %}"
    save_scripted_model(root / "thinker", ["<think>", "음", "</think>", "2번", "끝", "3번"], switched)
    for step in (1, 2):
        save_tiny_model(root / f"ck/step-{step}", seed=step, hidden_size=8, intermediate_size=8)


def store(root, archive):
    def korbench(*arguments):
        return python("-m", "korbench_dagster", *arguments)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(root / "packages"), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, *arguments], cwd=root, env=environment)

    write_sources(root)
    with ScriptedServer(reply) as server:
        (root / "korbench.yaml").write_text(yaml.safe_dump(config(server.url)), encoding="utf-8")
        korbench("run")
        korbench("review", "ko", "--reviewer", "kim")
        fill(next(root.glob("reviews/*.xlsx")), sun="accept", ice="accept", legs="reject")
        korbench("run")
        korbench("eval", "capped", "-b", "exam", "--repeats", "2", "--shots", "0", "--project", ".")
        python("-c", IN_MEMORY)
    shutil.rmtree(root / "ck/step-1")
    expected = {table: json.loads(korbench("sql", f"FROM {table}", "--format", "json")) for table in TABLES}
    (root / "expected.json").write_text(json.dumps(expected, ensure_ascii=False), encoding="utf-8")
    korbench("gc")
    # These hold the folder's own path, and are made again by any command.
    for name in ("korbench-databases", ".korbench/dagster", ".korbench/locks"):
        shutil.rmtree(root / name)
    for name in ("korbench.duckdb", ".korbench/file-hashes.json"):
        (root / name).unlink()
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(root, "project")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store(Path(folder), Path(sys.argv[1]))
