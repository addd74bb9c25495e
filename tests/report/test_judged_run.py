"""A judged run on a loopback server, in every place that shows its scores."""

import pytest

from tests.judges.support import CHATS, Models, last_reply, project_on
from tests.replays import write_lines
from tests.report.browsing import card, found, unfolded, watched
from tests.scripted_server import chat

CAVEAT = "answered by 2 served models: v1, v2"
VERDICTS = {"네, 됩니다.": "친절하다. [[5]]", "몰라요.": "성의가 없다. [[2]]"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    models = {
        "kind": lambda call: chat("네, 됩니다.", model="v1" if "환불" in call.prompt else "v2"),
        "unjudged": "글쎄요.",
        "judge": lambda call: VERDICTS.get(last_reply(call), "판단할 수 없다."),
    }
    with Models(**models) as server:
        made = project_on(server, tmp_path_factory.mktemp("judged"))
        made.config["models"]["saved"] = {"backend": "replay", "path": "saved.jsonl"}
        rows = [
            {"benchmark": "desk", "item_id": f"default/{key}", "turn": turn, "response": "몰라요."}
            for key in ("refund", "hours")
            for turn in (0, 1)
        ]
        write_lines(made.root / "saved.jsonl", rows)
        made.run(code=1)
    return made


def test_the_terminal_and_markdown_show_points_judges_and_marks(project):
    board = project.korbench("leaderboard").stdout
    compared = project.korbench("compare", "kind", "saved").stdout
    project.korbench("export", "--format", "markdown")
    markdown = (project.root / "exports/results.md").read_text(encoding="utf-8")
    for text, missing in ((board, "1 rows missing"), (compared, "1 rows missing"), (markdown, "**missing**")):
        assert "prompt default, judged by judge" in text
        assert any("kind" in line and CAVEAT in line for line in text.splitlines())
        assert any("saved" in line and missing in line for line in text.splitlines())
    assert "5.00 of 5" in board and "| 5.00 of 5 |" in markdown and "+3.40" in compared
    assert "no score" in board and "| no score | – |" in markdown


def test_each_turn_shows_its_own_question_however_the_prompt_was_stored(project):
    project.korbench("report")
    with watched(project.root / "report.html") as page:
        for model, (reply, verdict) in zip(("kind", "saved"), VERDICTS.items(), strict=True):
            card(page, "desk", "Leaderboard").get_by_role("link", name=model).click()
            page.fill("#search", "default/refund")
            assert found(page) == 2
            turns = [turn.locator("pre").all_inner_texts() for turn in unfolded(page).locator(".turn").all()]
            assert turns == [[question, reply, verdict] for question in CHATS[0]["question"]]
