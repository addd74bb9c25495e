"""Finding the options that are written inside a question."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from korbench_dagster.benchmarks.multiple_choice.gold import position_of

_SYMBOLS = ("[A-L]", "[a-l]", "1[0-2]|[1-9]", "[가나다라마바사아자차]", "[ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ]")
_FORMS = (r"({})\.(?![0-9])", r"({})\)", r"({})[:：]", r"\(({})\)", r"\[({})\]", r"({})번[.:)]?\s")
_CIRCLES = (r"([①-⑫])[.:)]?", r"([❶-❿➀-➓])[.:)]?")
_MARKS = [form.format(symbols) for symbols in _SYMBOLS for form in _FORMS]
_STYLES = [
    *(re.compile(rf"(?m)^[ \t]*(?:[-*] )?{mark}") for mark in (*_CIRCLES, *_MARKS)),
    *map(re.compile, _CIRCLES),
    *(re.compile(rf"(?<!\S){mark}") for mark in _MARKS),
]
_HEADING = re.compile(r"(?im)(?:^|(?<=[?.] ))[#<\[ ]*(?:보기|선택지|선지|options|choices)[>\]:： ]*\Z")
_CUE = re.compile(r"(?im)\s*^[# ]*(?:정답|답변|답|answer) ?[:：]\s*\Z")


class Written(NamedTuple):
    question: str
    options: list[str]


class _Run(NamedTuple):
    style: re.Pattern[str]
    marks: list[re.Match[str]]  # from the last mark of a first option onwards

    @property
    def is_series(self) -> bool:
        return [position_of(mark[1]) for mark in self.marks] == list(range(len(self.marks)))

    @property
    def is_by_lines(self) -> bool:
        return "^" in self.style.pattern


def lists_options(text: str) -> bool:
    return any(_runs_in(text))


def split_options(text: str) -> Written | None:
    """None if it lists none. Raises ValueError for a list that could be misread."""
    text = _CUE.sub("", text.replace("\r\n", "\n").rstrip())
    runs = list(_runs_in(text))
    # Statements come before the options that refer to them, and an option may hold marks of its own.
    runs = [run for run in runs if not any(_is_inside(run, other, text) for other in runs)]
    if not runs:
        return None
    run = max(runs, key=lambda run: (run.marks[0].start(1), run.is_series, len(run.marks), run.is_by_lines))
    marks = run.marks
    if not run.is_series:
        raise ValueError(
            f"its options are marked {', '.join(mark[1] for mark in marks[:12])}, which is no series"
        )
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    *options, last = [text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]
    after = ""
    if not any("\n\n" in option for option in options):
        last, _, after = last.partition("\n\n")
    question = _HEADING.sub("", text[: marks[0].start()].rstrip()).rstrip()
    question = "\n\n".join(filter(None, [question, after.strip()]))
    asks_last = last.endswith("?") and "?" not in question + "".join(options)
    if not question or (asks_last and not run.is_by_lines):
        raise ValueError("its marks are in the middle of the question, so they list no options")
    return Written(question, [*options, last.strip()])


def _runs_in(text: str) -> Iterator[_Run]:
    for style in _STYLES:
        marks = list(style.finditer(text))
        firsts = [index for index, mark in enumerate(marks[:-1]) if position_of(mark[1]) == 0]
        if firsts:
            yield _Run(style, marks[firsts[-1] :])


def _is_inside(run: _Run, other: _Run, text: str) -> bool:
    """Whether it begins among the other's options, or in the last one: on its line, or as in the others."""
    start, first, last = run.marks[0].start(1), other.marks[0].start(1), other.marks[-1].start(1)
    if start <= first or not other.is_series:
        return False
    if start < last or (other.is_by_lines and "\n" not in text[last:start]):
        return True
    return bool(run.style.search(text, other.marks[0].start(), other.marks[-1].start()))
