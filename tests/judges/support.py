"""Projects whose candidates and judges are models on one scripted server. All text here is model-written."""

import json
import re

from tests.projects import ProjectFolder, api_model
from tests.scripted_server import Reply, ScriptedServer, chat

CHATS = [
    {"id": "refund", "question": ["환불이 되나요?", "며칠 걸리나요?"], "reference": [None, "사흘"]},
    {"id": "hours", "question": ["몇 시에 여나요?", "주말에도요?"]},
    {"id": "hello", "question": "안녕하세요"},
]


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_jsonl(path):
    return [json.loads(line.lstrip("\ufeff")) for line in path.read_text("utf-8").split("\n") if line]


def last_reply(call):
    return re.findall("<assistant>\n(.*?)\n</assistant>", call.prompt, re.DOTALL)[-1]


class Models(ScriptedServer):
    """Each keyword is a model: a text, or a function from the call to a text or a Reply."""

    def __init__(self, **models):
        super().__init__(self._answer)
        self.models = models

    def _answer(self, call):
        model = self.models[call.body["model"]]
        said = model(call) if callable(model) else model
        return said if isinstance(said, Reply) else chat(said)

    def asked(self, model):
        return [call for call in self.calls + self.batched_calls if call.body["model"] == model]


def project_on(server, root, rows=CHATS, **settings):
    """One benchmark, `desk`. The models whose names begin with `judge` are not evaluated."""
    models = {name: api_model(server, name, evaluate=not name.startswith("judge")) for name in server.models}
    desk = {"type": "judged", "path": "chats.jsonl", "judge": "judge", "scale": [1, 5], **settings}
    benchmarks = {"desk": {name: value for name, value in desk.items() if value is not None}}
    project = ProjectFolder(root, shots=[0], models=models, benchmarks=benchmarks)
    project.write("chats.jsonl", jsonl(rows))
    return project


def headlines(project):
    return {row["model"]: row for row in project.sql("FROM leaderboard")}
