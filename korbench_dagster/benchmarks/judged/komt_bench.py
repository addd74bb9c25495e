"""KoMT-Bench: MT-Bench's 80 conversations of two turns, in Korean."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from korbench_dagster.benchmarks.base import Listing, UrlSource
from korbench_dagster.benchmarks.item_ids import subset_named, with_item_ids
from korbench_dagster.benchmarks.judged.base import (
    Conversations,
    JudgeSettings,
    conversation,
    makers_files,
    two_turns,
)
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Request
from korbench_dagster.readers import Row, read_table
from korbench_dagster.scorers.base import Scorer

_URL = (
    "https://raw.githubusercontent.com/LG-AI-EXAONE/KoMT-Bench/56d4f3af437543dce39f08aecfb818abed81210d"
    "/FastChat/fastchat/llm_judge/data"
)
_SHA256 = {
    "mt_bench/question_ko.jsonl": "b5738f10e6eeca5b83c4568a1152acd79a04517f6c03e698dcdb6ef3889652fa",
    "judge_prompts_ko.jsonl": "32d1e94b1b3877c68bed2254ef33e05b496999896b1cb3887613e0ba5d755fa5",
    "mt_bench/reference_answer_ko/gpt-4.jsonl": (
        "2c949fa6640e10e77f315793f6ae0de2b7f89cd9b5b6d97df19697ad10fa3347"
    ),
}
_TEMPERATURES = {"writing": 0.7, "roleplay": 0.7, "stem": 0.1, "humanities": 0.1}
_WITH_REFERENCE = ("math", "reasoning", "coding")
_ANY_LANGUAGE = ("138", "140")  # They ask for JSON and CSV.


class KoMTBench(Conversations[JudgeSettings]):
    title = "KoMT-Bench"
    licence = "LGPL-3.0"
    source = UrlSource(_URL, _SHA256)
    published_rows = dict.fromkeys((*_TEMPERATURES, *_WITH_REFERENCE, "extraction"), 10)

    def select_files(self, listing: Listing) -> list[str]:
        return makers_files(listing, [name.removeprefix("mt_bench/") for name in _SHA256])

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        questions, prompt_file, reference_file = files.values()
        prompts = _by(prompt_file, "name", "system_prompt", "prompt_template")
        answers = _by(reference_file, "question_id", "choices")
        items = []
        for row in read_table(questions, required=("question_id", "category", "turns"), verbatim=True).rows:
            key, subset = row.text("question_id"), subset_named(row.text("category")) or "default"
            name, references = "single-v1", [None, None]
            if subset in _WITH_REFERENCE:
                name, references = "single-math-v1", _turns(_entry(answers, key, reference_file))
            templates = [_entry(prompts, own, prompt_file) for own in (name, f"{name}-multi-turn")]
            extra = {
                "judge_prompts": [
                    [own.text("system_prompt"), own.text("prompt_template")] for own in templates
                ],
                "takes_any_language": key in _ANY_LANGUAGE,
            }
            item = conversation(key, subset, two_turns(row, "turns", row.get("turns")), references, **extra)
            items.append(self.annotated(item, row))
        return with_item_ids(items)

    def request(self, item: Item) -> Request:
        return replace(super().request(item), temperature=_TEMPERATURES.get(item.subset))

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.judge.komt_bench import KoMTJudge

        return KoMTJudge(self.settings.judge or ())


def _by(path: Path, key: str, *others: str) -> dict[str, Row]:
    return {row.text(key): row for row in read_table(path, required=(key, *others), verbatim=True).rows}


def _entry(rows: Mapping[str, Row], key: str, path: Path) -> Row:
    if key not in rows:
        raise KorbenchError(f"{path} has no row for {key}. Use KoMT-Bench's own file.")
    return rows[key]


def _turns(answer: Row) -> list[Any]:
    try:
        turns = answer.get("choices")[0]["turns"]
    except (TypeError, LookupError):
        turns = None
    return two_turns(answer, "choices[0].turns", turns)
