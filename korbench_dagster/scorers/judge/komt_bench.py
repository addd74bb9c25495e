"""KoMT-Bench's judge, and its penalty for a reply that is not Korean."""

import math
import re
from collections.abc import Sequence

from korbench_dagster.scorers.base import Case, Verdict, reply_of
from korbench_dagster.scorers.judge.scorer import Judge, turns_of

_FIELD = re.compile(r"\{(\w+)\}")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`|\$\$.*?\$\$|\\[a-zA-Z]+", re.DOTALL)
_HANGUL = "가-힣ㄱ-ㅣ\u1100-\u11ff"
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"  # Chinese and Japanese, where a character stands for a word
_WORD = re.compile(rf"([{_HANGUL}]+)|[{_UNSPACED}]|[^\W\d_{_HANGUL}{_UNSPACED}]{{2,}}")


def is_korean(reply: str) -> bool:
    """Whether a third of the words outside its code are in Hangul. A reply of code alone is taken whole."""
    words = _WORD.findall(_CODE.sub("", reply)) or _WORD.findall(reply)
    return 3 * sum(map(bool, words)) >= len(words) > 0


class KoMTJudge(Judge):
    def __init__(self, judges: tuple[str, ...]) -> None:
        super().__init__(judges, (1, 10))

    def prompts(self, case: Case) -> Sequence[tuple[str | None, str]]:
        system, template = case.item.extra["judge_prompts"][case.request.turn]
        turns = turns_of(case)
        fields = {"question": turns[0].question, "answer": turns[0].reply}
        for number, turn in enumerate(turns, 1):
            fields |= {f"question_{number}": turn.question, f"answer_{number}": turn.reply}
            fields[f"ref_answer_{number}"] = turn.reference or ""
        # One pass, so that braces in a reply stay as they are.
        return [(system, _FIELD.sub(lambda found: fields.get(found[1], found[0]), template))]

    def values(self, case: Case, verdicts: Sequence[Verdict]) -> tuple[dict[str, float], dict[str, int]]:
        scores = [verdict.score or 0 for verdict in verdicts]
        is_spared = case.item.extra["takes_any_language"] or is_korean(reply_of(case.response).text)
        values = self.by_turn(case, self.mean(scores if is_spared else list(map(math.sqrt, scores))))
        return values | {"judge_score_no_penalty": self.mean(scores)}, {}
