"""From a response to its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from korbench_dagster.core.records import InstructionCheck, Item, Response, Score
from korbench_dagster.korean.morphology import normalise
from korbench_dagster.scorers.base import Case, Scorer, reply_of
from korbench_dagster.scorers.instructions import official
from korbench_dagster.scorers.instructions.answer import Answer, Verdict
from korbench_dagster.scorers.instructions.corrected import corrected
from korbench_dagster.scorers.instructions.errata import errata_of, has_non_korean_words
from korbench_dagster.scorers.instructions.kinds import Instruction, instructions_of

VERDICTS = ("strict", "loose", "corrected")


@dataclass
class InstructionScorer(Scorer):
    headline = "instruction_strict"
    is_kite: bool = False

    def score(self, case: Case) -> Score:
        return judge(case.item, case.response, is_kite=self.is_kite)


def judge(item: Item, response: Response, *, is_kite: bool) -> Score:
    """Errata, and the groupings that set flawed checks apart, are only for KITE's own rows."""
    reply = reply_of(response)
    published = instructions_of(item)
    errata = errata_of(item) if is_kite else {}
    amended = [
        _as_read(errata[position].amend(instruction, item.question) if position in errata else instruction)
        for position, instruction in enumerate(published)
    ]
    answer = Answer(reply.text, normalise(item.question), amended)
    checks = []
    for position, instruction in enumerate(published):
        erratum = errata.get(position)
        if reply.problem:
            verdict = Verdict(False, f"There is no usable reply ({reply.problem}).")
        else:
            verdict = corrected(amended[position], answer)
        groups = (
            f"arguments:{'non_korean' if has_non_korean_words(instruction) else 'korean'}",
            f"errata:{erratum.kind if erratum else 'none'}",
        )
        checks.append(
            InstructionCheck(
                position=position,
                instruction_id=instruction.id,
                strict=official.strict(instruction, reply.text),
                loose=official.loose(instruction, reply.text),
                corrected=verdict.passed,
                reason=f"{verdict.reason} Erratum: {erratum.reason}" if erratum else verdict.reason,
                groups=groups if is_kite else (),
            )
        )
    return Score(
        values=_values(checks),
        weights={f"instruction_{name}": float(len(checks)) for name in VERDICTS},
        outcome=reply.problem or ("answered" if reply.text.strip() else "invalid"),
        checks=tuple(checks),
    )


def _values(checks: Sequence[InstructionCheck]) -> dict[str, float]:
    passed = {name: [getattr(check, name) for check in checks] for name in VERDICTS}
    return {f"instruction_{name}": sum(passed[name]) / len(checks) for name in VERDICTS} | {
        f"prompt_{name}": float(all(passed[name])) for name in VERDICTS
    }


def _as_read(instruction: Instruction) -> Instruction:
    """With its text normalised as the response will be."""

    def tidy(value: Any) -> Any:
        if isinstance(value, list):
            return [tidy(entry) for entry in value]
        return normalise(value) if isinstance(value, str) else value

    return Instruction(instruction.id, {name: tidy(value) for name, value in instruction.arguments.items()})
