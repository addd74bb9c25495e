"""What the scorers of short answers share."""

from collections.abc import Mapping

from korbench_dagster.core.records import Item, Outcome, Score
from korbench_dagster.scorers.base import Case, Scorer, reply_of

ALIASES = "aliases"  # in an item's `extra`: the answers that are accepted besides `gold_text`


class ShortAnswerScorer(Scorer):
    def fault_in(self, gold: str) -> str | None:
        """Why it cannot use this gold answer, and what to do. It completes "the answer 'x' ..."."""
        return None


def accepted_answers(item: Item) -> list[str]:
    return [(item.gold_text or "").strip(), *item.extra.get(ALIASES, ())]


def score_of(case: Case, values: Mapping[str, float], answer: str | None) -> Score:
    lacking: Outcome = "cut_off" if case.response.status == "cut_off" else "invalid"
    outcome = "answered" if answer is not None else reply_of(case.response).problem or lacking
    return Score(values=values, outcome=outcome, answer_text=answer)
