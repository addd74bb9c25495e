"""The scorers for numbers and formulas."""

from dataclasses import replace

from korbench_dagster.core.records import Item, Score
from korbench_dagster.scorers.base import Case, reply_of
from korbench_dagster.scorers.maths.comparison import read_gold
from korbench_dagster.scorers.maths.grading import Verdict, grade, grade_choice
from korbench_dagster.scorers.maths.official import is_right_officially
from korbench_dagster.scorers.maths.options import listed_options
from korbench_dagster.scorers.short import ShortAnswerScorer, accepted_answers, score_of


class MathScorer(ShortAnswerScorer):
    def score(self, case: Case) -> Score:
        verdict = self.grade(case.item, reply_of(case.response).text, case.response.status == "cut_off")
        return score_of(case, {"accuracy": float(verdict.is_right)}, verdict.answer)

    def grade(self, item: Item, reply: str, cut_off: bool) -> Verdict:
        return grade(reply, accepted_answers(item), cut_off=cut_off)


class NumberScorer(MathScorer):
    """The same rules, for golds that are all numbers. One that is not is a mistake in the file."""

    def fault_in(self, gold: str) -> str | None:
        if read_gold(gold).is_number:
            return None
        return "is not a number. Correct it, or use `match: math` for formulas and `match: text` for words"


class Hrm8kScorer(MathScorer):
    """Two of HRM8K's subsets list options in the question. Its authors' verdict is given beside ours."""

    def score(self, case: Case) -> Score:
        item, score = case.item, super().score(case)
        question = item.question if item.subset in ("mmmlu", "ksm") else ""
        official = is_right_officially(reply_of(case.response).text, accepted_answers(item)[0], question)
        return replace(score, values={**score.values, "accuracy_official": float(official)})

    def grade(self, item: Item, reply: str, cut_off: bool) -> Verdict:
        options = listed_options(item.question) if item.subset in ("mmmlu", "ksm") else []
        gold = accepted_answers(item)[0]
        numbers = [str(index + 1) for index in range(len(options))]
        # MMMLU's gold is the option's number. KSM's is its text.
        for names in (numbers,) if item.subset == "mmmlu" else (options, numbers):
            if gold.removesuffix(".0") in names or gold in names:
                index = names.index(gold if gold in names else gold.removesuffix(".0"))
                return grade_choice(reply, options, index, cut_off=cut_off)
        return super().grade(item, reply, cut_off)
