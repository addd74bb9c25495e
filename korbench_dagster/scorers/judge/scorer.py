"""What all judges share: asking about a reply, reading the verdict, and turning verdicts into values."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import ClassVar, NamedTuple

from korbench_dagster.core.records import SAVED_SCORE, Request, Response, Score
from korbench_dagster.scorers.base import Case, JudgingScorer, UnusableVerdictError, Verdict, reply_of
from korbench_dagster.scorers.judge.reading import Wording, read_verdict

_JUDGE_TOKENS = 2048
_NUMBER = r"[-−]?\d{1,6}(?:\.\d+)?(?!\d)"
# A range, a decimal comma or a percentage is taken in too, so that its first number is not read as the score.
POINTS = (
    rf"(?:{_NUMBER} ?점 ?만점에 ?)?{_NUMBER}(?: ?점)?"
    rf"(?: ?(?:/|out of|~|-|–) ?{_NUMBER}(?: ?점)?|,\d+| ?%)?"
)


class Points(NamedTuple):
    given: float | None  # None for what is no single number
    top: float | None = None


class Turn(NamedTuple):
    question: str
    reply: str
    reference: str | None


def points_in(written: str) -> Points:
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", written)]
    if written[0] in "-−":
        return Points(-numbers[0])
    if "만점" in written:
        return Points(numbers[1], numbers[0])
    if "/" in written or "out of" in written.lower():
        return Points(*numbers)
    return Points(numbers[0], 100 if "%" in written else None) if len(numbers) == 1 else Points(None)


def turns_of(case: Case) -> list[Turn]:
    """The conversation, up to the reply that is judged."""
    said = [(turn.prompt, turn.answer) for turn in case.request.history]
    said.append((case.request.prompt, reply_of(case.response).text))
    return [
        Turn(*own, reference) for own, reference in zip(said, case.item.extra["references"], strict=False)
    ]


class Judge(JudgingScorer):
    """It gives points on a scale, unless a subclass has other verdicts."""

    headline = "judge_score"
    asks_for_brackets: ClassVar[bool] = True
    words: ClassVar[Mapping[str, float]] = {}  # a pattern for each verdict that is no number -> its score

    def __init__(self, judges: tuple[str, ...], scale: tuple[float, float] | None = None) -> None:
        self.judges, self.scale = judges, scale
        self.scale_top = scale[1] if scale else None
        if scale:
            self._wording = Wording(POINTS, self._points, self.asks_for_brackets)
        else:
            self._wording = Wording(rf"(?:{'|'.join(self.words)})(?:입니다)?(?![\w/]| [a-z])", self._word)

    @abstractmethod
    def prompts(self, case: Case) -> Sequence[tuple[str | None, str]]:
        """The system prompt and the user's message of each request."""

    def requests(self, case: Case) -> Sequence[Request]:
        if reply_of(case.response).problem:
            return ()
        return [
            Request(item_id=case.item.item_id, system_prompt=system, prompt=prompt, max_tokens=_JUDGE_TOKENS)
            for system, prompt in self.prompts(case)
        ]

    def verdict_in(self, case: Case, request: Request, response: Response) -> object:
        answer = reply_of(response)
        if response.status == "cut_off" or answer.problem:  # What came after might have overturned it.
            raise UnusableVerdictError("cut_off")
        replies = [turn.reply for own in (case, case.rival) if own for turn in turns_of(own)]
        return read_verdict(answer.text, self._wording, request.text, replies)

    def read(self, case: Case, request: Request, response: Response) -> float:
        if response.engine == SAVED_SCORE:
            verdict: object = Points(float(response.text or ""))
        else:
            verdict = self.verdict_in(case, request, response)
        if not isinstance(verdict, Points):
            return self.words[str(verdict)]
        if verdict.given is None:
            raise UnusableVerdictError("unreadable")
        bottom, top = self.scale or (0, 1)
        is_allowed = bottom <= verdict.given <= top if self.scale else verdict.given in self.words.values()
        if verdict.top is not None or not is_allowed:
            raise UnusableVerdictError("off_scale")
        return verdict.given

    def score_with(self, case: Case, verdicts: Sequence[Verdict]) -> Score:
        reply = reply_of(case.response)
        is_settled = bool(self.judges) and bool(reply.problem or verdicts)
        is_settled = is_settled and all(verdict.score is not None for verdict in verdicts)
        values, weights = self.values(case, verdicts if is_settled else ())
        return Score(
            values=values if is_settled else dict.fromkeys(values),
            weights=weights,
            outcome=reply.problem or "answered",
        )

    def values(self, case: Case, verdicts: Sequence[Verdict]) -> tuple[dict[str, float], dict[str, int]]:
        """Each metric's value, and the weights. There are no verdicts on a reply that never came."""
        return self.by_turn(case, self.mean([verdict.score or 0 for verdict in verdicts])), {}

    def mean(self, scores: Sequence[float]) -> float:
        return fmean(scores) / (self.scale_top or 1) if scores else 0.0

    def by_turn(self, case: Case, value: float) -> dict[str, float]:
        if len(case.item.extra["turns"]) == 1:
            return {self.headline: value}
        return {
            self.headline: value,
            f"{self.headline}_{'later' if case.request.turn else 'first'}_turn": value,
        }

    def _points(self, written: str) -> Points:
        points = points_in(written)
        return Points(points.given) if points.top == self.scale_top else points

    def _word(self, written: str) -> str:
        return next(
            word for word in self.words if re.fullmatch(f"(?:{word})(?:입니다)?", written, re.IGNORECASE)
        )
