"""What a scorer must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from korbench_dagster.core.records import Item, Outcome, Protocol, Request, Response, Score
from korbench_dagster.core.thinking import split_thinking


class Reply(NamedTuple):
    """The text to grade, without thinking."""

    text: str
    problem: Outcome | None  # why there is none


def reply_of(response: Response) -> Reply:
    if response.status not in ("ok", "cut_off"):
        return Reply("", response.status)
    split = split_thinking(response.text or "")
    if split.unfinished or (response.status == "cut_off" and not split.answer.strip()):
        return Reply("", "cut_off")
    return Reply(split.answer, None)


class Case(NamedTuple):
    """One response to score. In a conversation, `request.history` holds the turns before it."""

    item: Item
    request: Request
    response: Response
    protocol: Protocol
    rival: "Case | None" = None  # the reference model's, while a judge is asked to compare the two


class Scorer(ABC):
    headline = "accuracy"  # the metric that the leaderboard shows
    scale_top: float | None = None  # where people know the headline as points on a scale

    @abstractmethod
    def score(self, case: Case) -> Score:
        """It gives every metric a value, whatever the response's status."""


class Verdict(NamedTuple):
    """A judge's last word on one of the requests about a case."""

    judge: str
    response: Response
    score: float | None  # on the judge's scale; None if it gave none
    is_swapped: bool = False


class UnusableVerdictError(ValueError):
    """The judge's failure, not the candidate's. The message becomes the verdict's status."""


class JudgingScorer(Scorer):
    """One that needs a model. It first gives its requests, and then scores from their replies."""

    # False for a model that only helps with some replies: it is asked once, and its rows are not published.
    is_judge: ClassVar[bool] = True
    judges: tuple[str, ...]
    reference: str | None = None  # the model whose replies fill `Case.rival`

    @abstractmethod
    def requests(self, case: Case) -> Sequence[Request]:
        """What to ask each judge. Of two, the second shows the same replies in the other order."""

    def read(self, case: Case, request: Request, response: Response) -> float | None:
        """The verdict's score. After UnusableVerdictError, the judge is asked again."""
        return None

    @abstractmethod
    def score_with(self, case: Case, verdicts: Sequence[Verdict]) -> Score:
        """A value is None while a verdict that it needs is missing."""

    def score(self, case: Case) -> Score:
        return self.score_with(case, ())
