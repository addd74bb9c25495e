"""Whether an answer is the gold one. Plain numbers are compared here, exactly; the rest goes to `algebra`."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from korbench_dagster.korean.morphology import NOUN_TAIL, normalise
from korbench_dagster.scorers.maths import algebra
from korbench_dagster.scorers.maths.mentions import Mention, groups, mentions
from korbench_dagster.scorers.maths.notation import plain, squeezed
from korbench_dagster.scorers.maths.quantities import Quantity, in_unit_of, read_number, same_quantity
from korbench_dagster.scorers.maths.reading import Answer
from korbench_dagster.scorers.statements import HALF_WIDTH, OR

_MOST_PARTS = 40
_LONGEST_SPELLING = 200  # 2^{2020} is better left as it is
_INEQUALITY = re.compile(r"[<>]|\\(?:[lgn]eq?|in|equiv)(?![a-z])")
_COLLECTION = re.compile(rf"\\pm|\\\{{|\\cup|[(\[].*,|{_INEQUALITY.pattern}")
_VARIABLE = re.compile(r"\\?[A-Za-z]{1,6}(?:_\S{1,6})?(?:\([a-z, ]{1,9}\))?")
_COUNTED = re.compile(r"(?!이[상하]|미만|초과)[가-힣]{0,5}|[a-z]{3,12}")


class Gold(NamedTuple):
    text: str  # in plain notation
    parts: list[Mention]  # none if it is words

    @property
    def is_number(self) -> bool:
        return len(self.parts) == 1 and read_number(self.parts[0].formula) is not None

    @property
    def is_several(self) -> bool:
        """Whether it takes several values, so that "1 or 2" is an answer and not a hedge."""
        return len(self.parts) != 1 or bool(_COLLECTION.search(self.text))


@lru_cache(maxsize=4096)
def read_gold(written: str) -> Gold:
    # Some datasets write every bracket as \( and \).
    inner_brackets = re.sub(
        r"\\\(([^()]{1,100})\\\)(?=\^)", r"(\1)", normalise(written).translate(HALF_WIDTH)
    )
    text = plain(inner_brackets)
    parts = mentions(text)
    is_formula = (
        len(groups(parts)) == 1
        and parts[0].before in ("", "약")
        and _COUNTED.fullmatch(parts[-1].after)
        and not re.search(r"\(\d\) [가-힣]", text)
    )
    if is_formula and re.fullmatch(r"\d+[mgL]", text):  # a variable, as likely as a unit
        parts = [parts[0]._replace(also=read_number(parts[0].formula, parts[0].unit))]
    return Gold(text, parts if is_formula else [])


def distinct(parts: list[Mention]) -> list[Mention]:
    """Without restatements: "1/2 or 0.5" is one answer."""
    kept: list[Mention] = []
    for part in parts[:_MOST_PARTS]:
        if len(kept) > 3 or not any(same_value(other, part) for other in kept):
            kept.append(part)
    return kept


def is_right(gold: Gold, answer: Answer) -> bool:
    if len(answer.parts) <= len(mentions(answer.text)) and _says(
        gold.text, answer.text, in_words=not gold.parts
    ):
        return not (gold.parts and answer.parts and answer.parts[-1].unit) or _same_parts(gold, answer.parts)
    return bool(gold.parts and answer.parts) and _same_parts(gold, answer.parts)


def _same_parts(gold: Gold, parts: list[Mention]) -> bool:
    expected, given = gold.parts, parts
    if len(expected) != len(given):
        expected, given = distinct(expected), distinct(given)
    if len(expected) == len(given) <= _MOST_PARTS:
        left = list(given)
        for part in expected:
            match = next((other for other in left if same_value(part, other)), None)
            if match is None:
                return False
            left.remove(match)
        return True
    if not gold.is_several or min(len(expected), len(given)) > 1:
        return False
    return algebra.equivalent(
        *(", ".join(_sides(part.formula)[0] for part in side) for side in (expected, given))
    )


def _says(gold: str, phrase: str, *, in_words: bool) -> bool:
    """Whether the phrase is the gold's very words, at most with a subject before and an ending after."""
    wanted, said = squeezed(gold), squeezed(phrase)
    if wanted == said or not in_words:
        return wanted == said
    if re.search(OR, phrase) and not re.search(OR, gold):
        return False
    for clause in (said, squeezed(re.split("[은는] ", phrase)[-1])):
        ending = clause.removeprefix(wanted)
        if ending != clause and (NOUN_TAIL.fullmatch(ending) or ending in ("한다", "합니다", "함")):
            return True
    return False


def same_value(gold: Mention, given: Mention) -> bool:
    if squeezed(gold.formula) == squeezed(given.formula) and gold.unit == given.unit:
        return True
    if "=" in gold.formula and (
        "=" in given.formula or not _VARIABLE.fullmatch(gold.formula.split("=")[0].strip())
    ):
        return algebra.equivalent(gold.formula, given.formula)
    wanted = _sides(gold.formula)[0]
    expected = _quantity(wanted, gold)
    for side in _sides(given.formula):
        found = _quantity(side, given)
        if expected and found:
            if same_quantity(expected, found) or (given.also and same_quantity(expected, given.also)):
                return True
            if gold.also and not found.unit and same_quantity(gold.also, found):
                return True
        elif _same_formula(wanted, side, gold, given):
            return True
    return False


def _same_formula(wanted: str, side: str, gold: Mention, given: Mention) -> bool:
    if gold.unit and given.unit and gold.unit != given.unit:
        return False
    if r"\ln" in wanted + side:  # Beside it, a logarithm without a base is the natural one too.
        wanted, side = (re.sub(r"\\log(?! ?_)", r"\\ln", formula) for formula in (wanted, side))
    for number, formula in ((read_number(wanted), side), (read_number(side), wanted)):
        if number:
            digits = algebra.describe(formula).get("digits")
            if digits is None:
                return bool(algebra.describe(formula)) and algebra.equivalent(wanted, side)
            value = Fraction(Decimal(digits))
            if abs(value - number.value) > abs(value) / 10**50:
                return same_quantity(number, Quantity(value))
    return algebra.equivalent(wanted, side)


def _sides(formula: str) -> list[str]:
    """The result of a chain of equations, and then its approximations: `x = 1/3 ≈ 0.33` has two."""
    if _INEQUALITY.search(formula):
        return [formula]
    result = re.split(r"=(?![^{}]*\}[_^])", formula)[-1]  # not the one in \sum_{k=1}^n
    sides = [side.strip() for side in result.split("≈") if side.strip()] or [formula]
    return (
        sides[1:3] if len(sides) > 1 and _VARIABLE.fullmatch(sides[0]) and sides[0] != r"\pi" else sides[:2]
    )


def _quantity(formula: str, mention: Mention) -> Quantity | None:
    """The formula's value, if that is a rational number."""
    if number := read_number(formula, mention.unit):
        return number
    ratio = algebra.describe(formula).get("ratio")
    return Quantity(Fraction(*(int(part, 16) for part in ratio.split("/"))), mention.unit) if ratio else None


def spelling(parts: list[Mention], gold: Gold) -> str:
    """One spelling for equal answers, as far as that can be had without comparing every pair."""
    unit = gold.parts[0].unit if gold.parts else None
    spelt = []
    for part in parts[:_MOST_PARTS]:
        formula = part.formula if "=" in gold.text else _sides(part.formula)[0]
        number = _quantity(formula, part)
        if number and (read_number(formula) or len(str(number)) <= _LONGEST_SPELLING):
            number = in_unit_of(Quantity(Fraction(0), unit), number)
            spelt.append(f"{number}{(number.unit or unit).name if unit else ''}")
        else:
            text = algebra.describe(formula).get("text", formula)
            spelt.append(text if len(text) <= _LONGEST_SPELLING else formula)
    return ", ".join(sorted(spelt))
