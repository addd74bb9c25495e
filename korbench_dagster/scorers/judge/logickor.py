"""LogicKor's judge. Its system prompts come with the items, from the makers' templates.py."""

from collections.abc import Sequence

from korbench_dagster.scorers.base import Case
from korbench_dagster.scorers.judge.scorer import Judge, turns_of

_OPENING = (
    "아래의 내용을 주어진 평가 기준들을 충실히 반영하여 평가해라. "
    "특히 모델 답변이 언어 요구사항을 준수하는지 반드시 확인해야 한다."
)
_CLOSING = "[[대화 종료. 평가 시작.]]"


class LogicKorJudge(Judge):
    asks_for_brackets = False

    def __init__(self, judges: tuple[str, ...]) -> None:
        super().__init__(judges, (0, 10))  # 0 is for a reply that is not Korean

    def prompts(self, case: Case) -> Sequence[tuple[str | None, str]]:
        parts = [_OPENING]
        for heading, turn in zip(("Question", "Follow-up Question."), turns_of(case), strict=False):
            parts.append(f"**{heading}**\n{turn.question}")
            parts += [f"**Additional Reference**\n{turn.reference}"] if turn.reference else []
            parts.append(f"**Model's Response**\n{turn.reply}")
        return [(case.item.extra["judge_prompts"][case.request.turn], "\n\n".join([*parts, _CLOSING]))]
