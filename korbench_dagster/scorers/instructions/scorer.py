"""From a response to its score, for a user's own set and under each maker's rules."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from korbench_dagster.core.records import InstructionCheck, Item, Score
from korbench_dagster.korean.morphology import HANGUL, normalise
from korbench_dagster.scorers.base import Case, Scorer, reply_of
from korbench_dagster.scorers.instructions import errata, ifeval_ko_checkers, ifeval_ko_errata, official
from korbench_dagster.scorers.instructions.answer import Answer, Verdict
from korbench_dagster.scorers.instructions.corrected import corrected
from korbench_dagster.scorers.instructions.errata import Erratum
from korbench_dagster.scorers.instructions.kinds import Instruction, instructions_of

VERDICTS = ("strict", "loose", "corrected")
_ENGLISH_ANSWERS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")


class InstructionScorer(Scorer):
    """For a user's own set. A published one brings its makers' checkers, and its errata."""

    headline = "instruction_strict"

    def checkers(self, item: Item) -> official.Checkers:
        answers: tuple[str, ...] = official.CONSTRAINED_ANSWERS
        if "제 답변은" in item.question:
            answers += ifeval_ko_checkers.ANSWERS
        if not HANGUL.search(item.question):
            answers += _ENGLISH_ANSWERS
        checker = partial(official.gives_one_of, answers=answers)
        return {**official.CHECKERS, "detectable_format:constrained_response": checker}

    def as_checked(self, text: str) -> str:
        """A reply or an argument, as the strict and loose checkers get it."""
        return text

    def errata_of(self, item: Item) -> Mapping[int, Erratum]:
        return {}

    def groups(self, instruction: Instruction, erratum: Erratum | None) -> tuple[str, ...]:
        """The groupings that set flawed checks apart."""
        return ()

    def score(self, case: Case) -> Score:
        item, reply = case.item, reply_of(case.response)
        published, flaws = instructions_of(item), self.errata_of(item)
        amended = [
            _with_text(flaws[n].amend(each, item.question) if n in flaws else each, normalise)
            for n, each in enumerate(published)
        ]
        answer = Answer(reply.text, normalise(item.question), amended)
        text, checkers, checks = self.as_checked(reply.text), self.checkers(item), []
        for position, instruction in enumerate(_with_text(each, self.as_checked) for each in published):
            erratum = flaws.get(position)
            if reply.problem:
                verdict = Verdict(False, f"There is no usable reply ({reply.problem}).")
            else:
                verdict = corrected(amended[position], answer)
            strict = official.strict(instruction, text, checkers)
            checks.append(
                InstructionCheck(
                    position=position,
                    instruction_id=instruction.id,
                    strict=strict,
                    loose=strict or official.loose(instruction, text, checkers),
                    corrected=verdict.passed,
                    reason=f"{verdict.reason} Erratum: {erratum.reason}" if erratum else verdict.reason,
                    groups=self.groups(instruction, erratum),
                )
            )
        return Score(
            values=_values(checks),
            weights={f"instruction_{name}": float(len(checks)) for name in VERDICTS},
            outcome=reply.problem or ("answered" if reply.text.strip() else "invalid"),
            checks=tuple(checks),
        )


class KiteScorer(InstructionScorer):
    def checkers(self, item: Item) -> official.Checkers:
        return official.CHECKERS

    def errata_of(self, item: Item) -> Mapping[int, Erratum]:
        return errata.errata_of(item)

    def groups(self, instruction: Instruction, erratum: Erratum | None) -> tuple[str, ...]:
        words = "non_korean" if errata.has_non_korean_words(instruction) else "korean"
        return f"arguments:{words}", _errata_group(erratum)


class IfevalKoScorer(InstructionScorer):
    headline = "prompt_strict"

    def checkers(self, item: Item) -> official.Checkers:
        return ifeval_ko_checkers.CHECKERS

    def as_checked(self, text: str) -> str:
        return ifeval_ko_checkers.composed(text)

    def errata_of(self, item: Item) -> Mapping[int, Erratum]:
        return ifeval_ko_errata.errata_of(item)

    def groups(self, instruction: Instruction, erratum: Erratum | None) -> tuple[str, ...]:
        return (_errata_group(erratum),)


def _errata_group(erratum: Erratum | None) -> str:
    return f"errata:{erratum.kind if erratum else 'none'}"


def _values(checks: Sequence[InstructionCheck]) -> dict[str, float]:
    passed = {name: [getattr(check, name) for check in checks] for name in VERDICTS}
    return {f"instruction_{name}": sum(passed[name]) / len(checks) for name in VERDICTS} | {
        f"prompt_{name}": float(all(passed[name])) for name in VERDICTS
    }


def _with_text(instruction: Instruction, change: Callable[[str], str]) -> Instruction:
    """With its text changed as the response will be."""

    def tidy(value: Any) -> Any:
        if isinstance(value, list):
            return [tidy(entry) for entry in value]
        return change(value) if isinstance(value, str) else value

    return Instruction(instruction.id, {name: tidy(value) for name, value in instruction.arguments.items()})
