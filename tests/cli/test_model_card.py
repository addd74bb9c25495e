from collections import Counter

from tests.projects import CHANCE, api_model, haerae_project
from tests.replays import write_lines
from tests.scripted_server import chat


def test_from_a_sampling_model_to_the_card(tmp_path, server):
    def reason(call):
        """Right on sums in three repeats of four, and always the first option."""
        if "더하기" in call.prompt:
            return chat(f"<think>셈</think>따라서 답은 \\boxed{{{2 if call.body['seed'] else 3}}}입니다.")
        return chat("2번은 아닙니다. 차근차근 보면 첫째가 맞습니다.\n정답: 1")

    server.steps = [reason]
    models = {"mine": api_model(server, temperature=0.6, seed=0), "chance": CHANCE}
    project = haerae_project(tmp_path, models, rows=5, prompt="cot", labels=list("12345"), repeats=2)
    write_lines(tmp_path / "sums.jsonl", [{"question": "1 더하기 1은?", "answer": "2"}])
    project.config["benchmarks"] |= {
        "sums": {"type": "short_answer", "path": "sums.jsonl", "match": "number", "repeats": 4},
        "other": {"type": "haerae", "path": "data"},
    }
    project.config["suites"] = {"card": ["gk", "sums"], "wide": ["gk", "other"]}
    project.run("-b", "card", "-m", "mine")
    assert Counter("더하기" in call.prompt for call in server.calls) == {False: 10, True: 4}
    metrics = project.sql("SELECT metric, value FROM metrics WHERE benchmark = 'sums' AND subset = 'all'")
    found = {row["metric"]: row["value"] for row in metrics}
    assert [found[name] for name in ("accuracy", "pass_at_2", "majority")] == [0.75, 1, 1]
    assert project.sql("SELECT suite, model, value FROM suite_scores WHERE is_complete") == [
        {"suite": "card", "model": "mine", "value": (0.2 + 0.75) / 2}
    ]

    project.korbench("export", "--suite", "card", "-o", tmp_path / "card.md")
    header, _, gk, sums, mean, *_ = (tmp_path / "card.md").read_text(encoding="utf-8").splitlines()
    assert header == "| Benchmark | mine | Setting |"
    assert gk.startswith("| gk | 20.0 (") and "**partial**" in gk and "cot" in gk and "2 repeats" in gk
    assert sums.startswith("| sums | 75.0 (") and mean.startswith("| **Mean** | 47.5 (")
    assert "no current result on other" in project.korbench("export", "--suite", "wide").stderr
    assert "| **Mean** | – |" in (tmp_path / "exports/wide.md").read_text(encoding="utf-8")
