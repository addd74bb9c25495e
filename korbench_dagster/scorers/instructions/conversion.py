"""What the checkers of speech level and of numerals share: both judge the rewording of a quoted sentence.

Models wrap it in lead-ins, explanations and copies of the original, so it must first be found. It is whatever
most resembles the original without being a copy of it.
"""

import re
from collections.abc import Iterator

from korbench_dagster.korean.morphology import HANGUL
from korbench_dagster.scorers.instructions.answer import QUOTED, Answer, cite
from korbench_dagster.scorers.instructions.kinds import words_of

SEARCHED = 5000  # characters at the start of a response, or four times the original if that is more

# After a call to convert and then a colon or a line break.
_SET_APART = re.compile(r"(?:바[꾸꿔]|변환|고[쳐치])[^.:\n]{0,20}\.? ?[:\n]\s*(.+)")
_TITLE = re.compile(r"<<([^<>\n]*)>>")
_DIVIDERS = ("→", "->", "=>", "⇒", ":", "|", " / ", "(", ")", '"', "“", "”")


def source_of(answer: Answer) -> str:
    """The sentence to convert: the prompt's longest quotation, else what it sets apart. Empty if none."""
    demanded = {word for instruction in answer.instructions for word in words_of(instruction)}
    quoted = (match.group()[1:-1].strip() for match in QUOTED.finditer(answer.prompt))
    candidates = [text for text in quoted if re.search("[ .?!]", text) and text not in demanded]
    return max(candidates or _SET_APART.findall(answer.prompt)[:1], key=len, default="")


def not_reworded(source: str) -> str:
    return f"It does not reword {cite(source)}." if source else "There is no Korean sentence."


def attempts(text: str, source: str) -> Iterator[list[str]]:
    """The passages outside titles and then, for a model that put its answer in the title, all of them."""
    text = text[: max(SEARCHED, 4 * len(source))]
    yield _passages(_TITLE.sub("\n", text), source)
    yield _passages(_TITLE.sub("\n\\1\n", text), source)


def _passages(text: str, source: str) -> list[str]:
    """Lines, cut further at quoted sentences, labels and arrows."""

    def unquote(match: re.Match[str]) -> str:
        inside = match.group()[1:-1]
        if match.group()[0] in source:
            return match.group()
        return f"\n{inside}\n" if inside.count(" ") > 1 or inside.endswith((".", "?", "!")) else inside

    text = QUOTED.sub(unquote, text)
    for divider in _DIVIDERS:
        if divider not in source:
            text = text.replace(divider, "\n")
    return [line.strip() for line in text.split("\n") if HANGUL.search(line)]


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)
