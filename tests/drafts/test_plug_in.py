"""The type of draft in docs/extending.md, as another package installs it."""

import json

from tests.drafts.reviewing import material_of, review, statuses
from tests.projects import ProjectFolder, api_model, build
from tests.scripted_server import ScriptedServer, chat
from tests.test_how_tos import BLOCK, DOCS

RIDDLES = {"바다": "짠물이 넓게 괸 곳은?", "노을": "저녁의 노을을 무엇이라 하는가?"}  # model-written


def answer(call):
    if call.prompt.startswith("Write a riddle"):
        return chat(json.dumps({"riddle": RIDDLES[material_of(call)["word"]]}))
    return chat("바다")


def test_a_plug_in_drafts_is_reviewed_and_feeds_a_benchmark(tmp_path, monkeypatch):
    site, page = ProjectFolder(tmp_path / "site"), (DOCS / "extending.md").read_text(encoding="utf-8")
    (code,) = (text for _, name, text in BLOCK.findall(page) if name == "lab_riddles.py")
    site.write("lab_riddles.py", code)
    site.write("riddles-1.dist-info/METADATA", "Name: riddles\nVersion: 1\n")
    site.write("riddles-1.dist-info/entry_points.txt", "[korbench.drafts]\nriddles = lab_riddles:Riddles\n")
    monkeypatch.syspath_prepend(site.root)
    with ScriptedServer(answer) as server:
        project = ProjectFolder(
            tmp_path / "project",
            models={"big": api_model(server)},
            drafts={"own": {"type": "riddles", "path": "words.txt", "model": "big"}},
            benchmarks={"quiz": {"type": "short_answer", "draft": "own"}},
        )
        project.write("words.txt", "\n".join(RIDDLES))
        assert statuses(build(project), "own") == {"바다": "drafted", "노을": "flagged"}
        review(project, "kim", "own", 바다="accept", 노을={"verdict": "edit", "riddle": "붉은 저녁 하늘은?"})
        assert build(project).sql("SELECT n, value FROM leaderboard") == [{"n": 2, "value": 0.5}]
        assert len(server.calls) == 4
