"""The rule by which HRM8K's authors scored their published results, with its faults.

It reads no minus sign, takes the first box rather than the last, and compares numbers as floats.
"""

import re

from korbench_dagster.scorers.maths import algebra

_NUMBER = re.compile(r"\d+\.?\d*")
_INTEGER = re.compile(r"[1-9]\d*")
_NUMBER_BOX = re.compile(r"\\boxed\{\s{0,200}([\d,]{1,400}(?:\.\d{1,400})?)\s{0,200}\}")
# With no comma or point among these, a box that has one is passed over.
_FORMULA_BOX = re.compile(r"\\boxed\{([A-Za-z0-9가-힣=+\-*/^_(){}\[\]\\ ]{1,1000})\}")


def is_right_officially(reply: str, gold: str, question: str = "") -> bool:
    """Give the question where it may list options, which is in MMMLU and KSM."""
    if all(f"{number}." in question for number in "1234"):
        options = {
            number: question.rpartition(f"\n{number}. ")[2].partition("\n")[0].strip()
            for number in "12345"
            if f"\n{number}. " in question
        }
        content = options.get(gold, gold)
        numbers = [gold] if gold in options else [number for number in options if options[number] == gold]
        return _has_number(reply, _float([gold, *numbers][-1])) or _has_formula(reply, content)
    number = _float(gold)
    return _has_formula(reply, gold) if number is None else _has_number(reply, number)


def _has_number(reply: str, gold: float | None) -> bool:
    on_last_line = _NUMBER.findall(reply.strip().rpartition("\n")[2])[-1:]
    box = _NUMBER_BOX.search(reply)
    return gold is not None and gold in map(_float, [*on_last_line, box[1].replace(",", "") if box else ""])


def _has_formula(reply: str, gold: str) -> bool:
    box = _FORMULA_BOX.search(reply)
    if box is None or box[1] == gold:
        return box is not None
    # The grammar is slow and works nothing out. It is spared where each has an integer that the other lacks.
    expected, given = ({*_INTEGER.findall(re.sub("[, ]", "", formula))} for formula in (gold, box[1]))
    return (expected <= given or given <= expected) and algebra.parsed_alike(gold, box[1])


def _float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
