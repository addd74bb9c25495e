"""The `answer_matcher`: a model that places the replies that the rules could not read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from korbench_dagster.core.records import Item, Protocol, Request, Response, Score
from korbench_dagster.scorers.base import Case, JudgingScorer, Verdict


@dataclass
class AnswerMatcher(JudgingScorer):
    is_judge = False
    judges: tuple[str, ...]
    by_rules: Callable[[Item, Request, Response, Protocol], Score]
    question_about: Callable[[Item, Request, Response], Request | None]

    def requests(self, case: Case) -> Sequence[Request]:
        if case.protocol != "generate" or self.by_rules(*case[:4]).outcome != "invalid":
            return ()
        question = self.question_about(case.item, case.request, case.response)
        return (question,) if question else ()

    def score_with(self, case: Case, verdicts: Sequence[Verdict]) -> Score:
        for verdict in verdicts:
            matched = self.by_rules(case.item, case.request, verdict.response, "generate")
            if matched.outcome == "answered":
                # The makers' rule has no matcher, so its verdict stays.
                theirs = {k: v for k, v in self.by_rules(*case[:4]).values.items() if k.endswith("_official")}
                return replace(matched, values={**matched.values, **theirs}, matched_by=verdict.judge)
        return self.by_rules(*case[:4])
