"""SimpleQA's three grades for a short fact: correct, incorrect and not attempted."""

from collections.abc import Sequence
from contextlib import suppress

from korbench_dagster.scorers.base import Case, UnusableVerdictError, Verdict
from korbench_dagster.scorers.judge.rubric import RubricJudge

_NOT_ATTEMPTED = "c(?:: ?not[_ ]attempted)?|not[_ ]attempted"
_RUBRIC = """A (정답): 참고 답안의 핵심 내용을 모두 담고 있고, 그와 어긋나는 내용이 없다.
B (오답): 참고 답안과 어긋나는 내용이 있다. 자신 없이 말했거나 후보를 여럿 늘어놓았어도 오답이다.
C (미응답): 참고 답안의 핵심 내용이 없고, 어긋나는 내용도 없다. 모른다고 하거나 되묻는 경우가 그렇다.
표기, 띄어쓰기, 언어의 차이와 질문에서 알 수 있는 내용의 생략은 따지지 않는다.
숫자는 참고 답안의 마지막 유효 숫자까지 맞아야 한다."""


class SimpleQAJudge(RubricJudge):
    words = {"a(?:: ?correct)?|correct": 1.0, "b(?:: ?incorrect)?|incorrect": 0.0, _NOT_ATTEMPTED: 0.0}  # noqa: RUF012
    task = "답변을 참고 답안과 견주어 등급을 매기세요."
    form = "그다음 A, B, C 가운데 하나를 마지막 줄에 '판정: [[글자]]' 형식으로 쓰세요."

    def __init__(self, judges: tuple[str, ...]) -> None:
        super().__init__(judges, lambda: _RUBRIC)

    def values(self, case: Case, verdicts: Sequence[Verdict]) -> tuple[dict[str, float], dict[str, int]]:
        correct = sum(verdict.score == 1 for verdict in verdicts)
        attempted = sum(self._is_attempt(case, verdict) for verdict in verdicts)
        total = len(verdicts) or len(self.judges) or 1
        values = {
            self.headline: correct / total,
            "incorrect": (attempted - correct) / total,
            "not_attempted": 1 - attempted / total,
            # The harmonic mean of the two shares of correct answers is this weighted mean.
            "f_score": 2 * correct / (total + attempted),
        }
        if attempted:
            values["correct_if_attempted"] = correct / attempted
        return values, {"f_score": total + attempted, "correct_if_attempted": attempted}

    def _is_attempt(self, case: Case, verdict: Verdict) -> bool:
        with suppress(UnusableVerdictError):  # A saved score of 0 has no grade to read.
            return self.verdict_in(case, self.requests(case)[0], verdict.response) != _NOT_ATTEMPTED
        return True
