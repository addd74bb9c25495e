"""LogicKor: 42 conversations of two turns. It has no licence, so all its text is read from its own files."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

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
from korbench_dagster.core.records import Item, Request, Shot
from korbench_dagster.core.settings import setting
from korbench_dagster.readers import read_table
from korbench_dagster.readers.text import read_text
from korbench_dagster.scorers.base import Scorer

_SHA256 = {
    "questions.jsonl": "83440ad0424fa9e9a92206dc6cb5a3d9e2f7c3074ad4ac8425c3e1d8af11782c",
    "templates.py": "e27beaf59de2ce323531b7993989becceccb7ff38f8b767286a4fcbb9f6c25c7",
}


@dataclass(frozen=True, kw_only=True)
class LogicKorSettings(JudgeSettings):
    strategy: Literal["default", "1-shot", "cot-1-shot"] = setting("default", affects="items")


class LogicKor(Conversations[LogicKorSettings]):
    settings_type = LogicKorSettings
    title = "LogicKor"
    licence = "None stated"
    source = UrlSource(
        "https://raw.githubusercontent.com/instructkr/LogicKor/11c3a84f93d176754f1ce197a8f00961cffa9de2",
        _SHA256,
    )
    published_rows = dict.fromkeys(("reasoning", "math", "writing", "coding", "understanding", "grammar"), 7)
    reply_tokens = 4096

    @property
    def prompt_name(self) -> str:
        return super().prompt_name.replace("default", self.settings.strategy)

    def select_files(self, listing: Listing) -> list[str]:
        return makers_files(listing, list(_SHA256))

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        questions, templates = files.values()
        prompts = _read_templates(templates, self.settings.strategy)
        items = []
        for row in read_table(questions, required=("id", "category", "questions"), verbatim=True).rows:
            english = re.search(r"\((.+)\)", row.text("category"))  # 추론(Reasoning)
            subset = subset_named(english[1].lower() if english else row.text("category")) or "default"
            turns = two_turns(row, "questions", row.get("questions"))
            references = two_turns(row, "references", row.get("references"), may_be_empty=True)
            item = conversation(row.text("id"), subset, turns, references, **prompts)
            items.append(self.annotated(item, row))
        return with_item_ids(items)

    def request(self, item: Item) -> Request:
        shots = tuple(Shot(*example) for example in item.extra["examples"])
        return replace(super().request(item), shots=shots, system_prompt=item.extra["system_prompt"])

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.judge.logickor import LogicKorJudge

        return LogicKorJudge(self.settings.judge or ())


def _read_templates(path: Path, strategy: str) -> dict[str, Any]:
    """The file is Python. Its two literals are parsed, and nothing in it is run."""
    try:
        assigned = {
            ast.unparse(node.targets[0]): node.value
            for node in ast.parse(read_text(path, "utf-8")).body
            if isinstance(node, ast.Assign)
        }
        judge, strategies = (ast.literal_eval(assigned[n]) for n in ("JUDGE_TEMPLATE", "PROMPT_STRATEGY"))
        system, user, assistant = (
            [str(message["content"]) for message in strategies[strategy] if message["role"] == role]
            for role in ("system", "user", "assistant")
        )
        return {
            "judge_prompts": [str(judge["single_turn"]), str(judge["multi_turn"])],
            "system_prompt": "\n\n".join(system) or None,
            "examples": [list(pair) for pair in zip(user, assistant, strict=True)],
        }
    except (SyntaxError, ValueError, KeyError, TypeError, RecursionError, MemoryError):
        raise KorbenchError(
            f"{path} does not give JUDGE_TEMPLATE, and '{strategy}' in PROMPT_STRATEGY, as plain values. "
            "Use LogicKor's own file, or leave `path` out to download it."
        ) from None
