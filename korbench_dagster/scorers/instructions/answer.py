"""A response as a reader sees it: without markup, and without what other instructions demanded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from korbench_dagster.korean.morphology import QUOTES, normalise, word_pattern
from korbench_dagster.scorers.instructions.kinds import AT_LEAST, LESS_THAN, Instruction, words_of
from korbench_dagster.scorers.instructions.official import meets

PAST_LIMIT = 100  # Slow counts stop this far beyond their limit.
QUOTED = re.compile(r"""(?<![A-Za-z])(?:'[^'\n]+'|[‘’][^‘’\n]+’)|"[^"\n]+"|[“”][^“”\n]+”|「[^「」\n]+」""")

_EMPHASIS = re.compile(r"[*`]+|~~|(?<!\w)_{1,3}|_{1,3}(?!\w)|</?(?:b|i|u|em|strong|p)>")
_LINE_MARKER = re.compile(
    r"^(?:[^\S\n]|[#>•·▪①-⑳]|[-+–](?!\d)|\(?\d{1,3}(?:[.)](?!\d)|행[:.)]))+", re.MULTILINE
)


class Verdict(NamedTuple):
    passed: bool
    reason: str


def counted(what: str, count: int, limit: int, relation: str | None = AT_LEAST) -> Verdict:
    """No relation means exactly."""
    if relation is None:
        return Verdict(count == limit, f"{what}: {count}, for exactly {limit}.")
    wanted = "fewer than" if relation == LESS_THAN else "at least"
    shown = count if count < limit + PAST_LIMIT else f"{limit + PAST_LIMIT} or more"
    return Verdict(meets(count, relation, limit), f"{what}: {shown}, for {wanted} {limit}.")


def without_emphasis(text: str) -> str:
    return _EMPHASIS.sub("", text)


def without_markup(text: str) -> str:
    """Also drops bullets, list numbers and the marks of headings and block quotes."""
    return _LINE_MARKER.sub("", without_emphasis(text))


def cite(text: str) -> str:
    """A short quotation for a reason."""
    words = " ".join(text[:200].split())
    return f"'{words}'" if len(words) <= 40 else f"'{words[:40]}…'"


def echo_pattern(text: str) -> re.Pattern[str]:
    """Finds the text whatever its spacing, emphasis, letter case and style of quotation marks."""
    characters = [c for c in text if not c.isspace() and c != "*"] or ["*"]
    parts = [f"[{QUOTES}]" if c in QUOTES else re.escape(c) for c in characters]
    return re.compile(r"[\s*]{0,20}".join(parts), re.IGNORECASE)


def start_of_ending(text: str, phrase: str) -> int | None:
    """Where the phrase starts if it closes the text, whatever quotation marks or full stop follow it."""
    trailing = f"{QUOTES}.! \t\n"
    text = text.rstrip(trailing)
    window = max(len(text) - 4 * len(phrase), 0)
    for match in word_pattern(phrase.rstrip(trailing) or phrase).finditer(text, window):
        inside_word = re.fullmatch("[가-힣]{2}", text[max(match.start() - 1, 0) : match.start() + 1])
        if match.end() == len(text) and not inside_word:
            return match.start()
    return None


@dataclass(frozen=True)
class Answer:
    response: str
    prompt: str
    instructions: Sequence[Instruction]  # all those of the prompt, with errata applied

    def asks_for(self, instruction_id: str) -> bool:
        return any(instruction.id == instruction_id for instruction in self.instructions)

    def argument(self, name: str) -> Any:
        """The value that some instruction of the prompt has for this argument, or None."""
        return next((i.arguments[name] for i in self.instructions if name in i.arguments), None)

    def searchable_for(self, word: str) -> str:
        """The model's own text, without emphasis unless the word itself has such marks."""
        return without_emphasis(self.own) if without_emphasis(word) == word else self.own

    @property
    def demanded_words(self) -> list[str]:
        """The words and phrases that some instruction of the prompt wants to see."""
        demands = (i for i in self.instructions if not {"forbidden_words", "letter"} & i.arguments.keys())
        return [word for instruction in demands for word in words_of(instruction)]

    @cached_property
    def whole(self) -> str:
        return normalise(self.response).strip()

    @cached_property
    def unquoted(self) -> str:
        """Without the quotation marks that were demanded around it."""
        if self.asks_for("startend:quotation") and self.whole.startswith(('"', "“")):
            return self.whole[1:].removesuffix('"').removesuffix("”").strip()
        return self.whole

    @cached_property
    def own(self) -> str:
        """Without the demanded repeat of the request, whose commas and endings are not the model's."""
        request = self.argument("prompt_to_repeat")
        text = self.unquoted
        if request is None:
            return text
        # Models often go on to repeat the sentence that asks for the repeat.
        rest = [line for line in self.prompt.replace(request, "", 1).split("\n") if len(line) > 30]
        for echoed in (request, *rest):
            # Punctuation is ignored, so that a slip in it fails the repeat and nothing else.
            letters = r"\W{0,20}".join(re.findall(r"\w", echoed)) or re.escape(echoed)
            if match := re.search(rf"{letters}[.?!)>*{QUOTES}]*", text, re.IGNORECASE):
                text = text[: match.start()].rstrip(f"(<*{QUOTES}") + "\n" + text[match.end() :]
        return text.strip()

    @cached_property
    def body(self) -> str:
        """The model's own text without markup, and without a demanded closing phrase."""
        text = without_markup(re.sub(r"<br ?/?>", "\n", self.own))
        phrase = self.argument("end_phrase")
        # Brackets or dashes around it fail its own instruction, and nothing else.
        starts = (start_of_ending(text.rstrip(marks), phrase) for marks in ("", ")]-~ ") if phrase)
        start = next((found for found in starts if found is not None), None)
        return text if start is None else text[:start].rstrip(f"{QUOTES}([ \n")
