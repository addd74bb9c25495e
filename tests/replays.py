"""A project with one replay model, `saved`, and one benchmark, `exam`, driven without Dagster."""

import json

from korbench_dagster.pipeline.materialization import materialize
from korbench_dagster.pipeline.stages import STAGES
from korbench_dagster.pipeline.work import Listener, Work
from korbench_dagster.project import Cell, Project

KINGS = ["태조", "세종", "영조", "정조"]


def document(question, options=KINGS, answer="(B)"):
    """A model-written row in the shape of HAE-RAE 1.1."""
    listed = "".join(f"({letter}) {option}\n" for letter, option in zip("ABCDE", options, strict=False))
    query = f"### 질문: \n{question}\n\n### 선택지: \n{listed}\n### 정답:"
    return {"query": query, "options": str(options), "answer": answer}


DOCUMENTS = {
    "history": [
        document(f"{deed} 왕은?") for deed in ("한글을 만든", "대마도를 친", "6진을 연", "측우기를 둔")
    ],
    "rare_words": [
        document(f"{word}의 뜻은?", ["하늘", "세상", "바다", "마음"]) for word in ("누리", "아라")
    ],
}


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


class Replay:
    """The benchmark is `DOCUMENTS` unless its settings give a `type` and `path`."""

    def __init__(self, root, model, name="exam", **benchmark):
        for subset, rows in DOCUMENTS.items():
            write_lines(root / "data" / f"{subset}.jsonl", rows)
        config = {
            "shots": [0, 1],
            "models": {"saved": {"backend": "replay", **model}},
            "benchmarks": {name: {"type": "haerae_v11", "path": "data", **benchmark}},
        }
        (root / "korbench.yaml").write_text(json.dumps(config), encoding="utf-8")
        self.project, self.name, self.log = Project(root), name, []

    def protocol(self):
        return self.project.protocol_of(Cell("saved", self.name, 0))

    def identity(self):
        return self.project.backends["saved"].identity("generate")

    def predictions(self, shots=0):
        """The rows of the table, those of `history` first."""
        listener = Listener()
        listener.log = self.log.append
        work = Work(self.project, listeners=[listener])
        for stage in ("raw", "curated", "predictions"):
            result = materialize(work, STAGES[stage], Cell("saved", self.name, shots))
        rows = self.project.store.get(result.files["predictions"]).to_pylist()
        return sorted(rows, key=lambda row: not row["item_id"].startswith("history/"))

    def responses(self, shots=0):
        return [row["response"] for row in self.predictions(shots)]
