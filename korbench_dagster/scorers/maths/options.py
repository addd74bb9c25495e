"""Maths questions that list numbered options, where a reply may give an option's number or its value."""

import re
from collections.abc import Sequence

from korbench_dagster.scorers.maths.comparison import distinct, is_right, read_gold, same_value
from korbench_dagster.scorers.maths.mentions import Mention, mentions
from korbench_dagster.scorers.maths.notation import plain, squeezed
from korbench_dagster.scorers.maths.reading import Answer
from korbench_dagster.scorers.statements import sentences

_OPTION = re.compile(r"^[ \t]*([1-9])\. +(\S.*)$", re.M)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE = re.compile(r"(\d\d?)-({0})|({0})-(\d\d)".format("|".join(_MONTHS)))
_WORD = r"(?:option|choice|선택지|보기|옵션|번호는?)"
_ANSWER = re.compile("답|선택지|answer|option|choice", re.I)
_LOOK_BACK = 400  # characters


def listed_options(question: str) -> list[str]:
    """The options `1.` to `4.` or more that follow the question. Fewer are usually conditions."""
    lines = list(_OPTION.finditer(question))
    first = max((index for index, line in enumerate(lines) if line[1] == "1"), default=0)
    lines = lines[first:]
    in_order = [int(line[1]) for line in lines] == list(range(1, len(lines) + 1))
    if len(lines) < 4 or not in_order or re.search(r"[?？]|시오|[하여]라|세요", question[lines[-1].end() :]):
        return []
    return [line[2].strip() for line in lines]


def mended(option: str) -> str:
    """The fraction that a spreadsheet took for a date: 3-Feb was 2/3, and Feb-81 was 2/81."""
    date = _DATE.fullmatch(option)
    return f"{_MONTHS.index(date[2] or date[3]) + 1}/{date[1] or date[4]}" if date else option


def picked_options(options: Sequence[str], answer: Answer, text: str) -> list[int]:
    """The indices of the options that the answer means: more than one where options are equal."""
    exact = [
        index
        for index, option in enumerate(options)
        if squeezed(read_gold(option).text) == squeezed(answer.text)
    ]
    by_value = exact or [index for index, option in enumerate(options) if is_right(read_gold(option), answer)]
    labelled = re.fullmatch(r"\(?([1-9])(?:[.)]|번[.:]?) (.+)", answer.text)
    if labelled and not by_value and int(labelled[1]) <= len(options):
        index = int(labelled[1]) - 1
        if is_right(read_gold(options[index]), Answer(labelled[2], mentions(labelled[2]), 0)):
            return [index]
    parts = distinct(answer.parts)
    number = parts[0].formula.strip("()") if len(parts) == 1 and not parts[0].unit else ""
    if number not in [str(index + 1) for index in range(len(options))]:
        return by_value
    index = int(number) - 1
    if _is_named(number, text, answer.start) or not (by_value or read_gold(options[index]).is_number):
        return [index]
    lead_up = sentences(text[max(answer.start - _LOOK_BACK, 0) : answer.start] + " ?")
    if by_value and re.search(r"[은는] | is\b", lead_up[-1]) and not _ANSWER.search(lead_up[-1]):
        return by_value  # "정답은 2" may name an option, but "x의 값은 2" does not.
    return by_value if _arrives_at_value(number, options[index], lead_up) else [index]


def _is_named(number: str, text: str, start: int) -> bool:
    near = plain(text[max(start - _LOOK_BACK // 2, 0) : start + _LOOK_BACK // 4])
    return bool(
        re.search(rf"{_WORD}[ :(#]{{0,3}}{number}(?!\d|\.\d)|(?<![\d.]){number} ?번(?!째)", near, re.I)
    )


def _arrives_at_value(number: str, option: str, lead_up: list[str]) -> bool:
    """Whether the working ends in the number itself, rather than in the value of the option so numbered."""
    expected = read_gold(option)
    for age, sentence in enumerate(reversed(lead_up[-4:])):
        phrase = plain(sentence)
        if not expected.parts and squeezed(expected.text) in squeezed(phrase):
            return False
        for result in mentions(phrase)[-1:]:
            is_result = (
                age or result.is_predicate or re.search("므로|니까", result.after) or "=" in result.formula
            )
            if not is_result or re.search(r"\\(?:sum|int|lim|prod)", result.formula.rpartition("=")[2]):
                continue
            if expected.parts and same_value(expected.parts[-1], result):
                return False
            if same_value(Mention(number, None, "", ""), result) and not _ANSWER.search(result.before):
                return True
    return False
