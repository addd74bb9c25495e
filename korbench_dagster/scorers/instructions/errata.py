"""The known faults in KITE's published rows. They never change a prompt, or a strict or loose verdict."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.scorers.instructions.kinds import Instruction, instructions_of, request_in, words_of

KINDS = {
    "impossible": "No prompt makes an obedient answer fail a strict check.",
    "trivial": "No prompt passes a strict check merely by being copied.",
    "wrong_argument": "No check asks for something other than its prompt does.",
    "unasked": "No check tests what its prompt never asks for.",
    "untranslated_prompt": "No prompt was left in English.",
    "non_korean_argument": "No demanded or banned word was left untranslated.",
}


class Erratum(NamedTuple):
    kind: str
    instruction_id: str
    reason: str
    subset: str = ""
    # key=digest for each. The digest alone decides, as samples and edited copies reuse the keys.
    rows: str = ""
    arguments: Mapping[str, Any] = {}  # for the corrected checker; a function is applied to the prompt

    def of(self, item: Item) -> Defect:
        return Defect(item.item_id, self.kind, f"{self.instruction_id}: {self.reason}")

    def amend(self, instruction: Instruction, prompt: str) -> Instruction:
        changes = {
            name: value(prompt) if callable(value) else value for name, value in self.arguments.items()
        }
        return Instruction(instruction.id, {**instruction.arguments, **changes})


ERRATA = (
    Erratum(
        "impossible",
        "Korean:acrostic_poem",
        "The demanded repeat of the request is a line too many for the strict checker.",
        "acrostic",
        "1=3aa7a37933 8=7b39c5a790 16=d897a9f24b 18=13cf0c2b09 23=be0d41b97c",
    ),
    Erratum(
        "impossible",
        "Korean:acrostic_poem",
        "The demanded opening title is not a verse, so the strict checker fails it.",
        "acrostic",
        "15=97844ad920 20=e538a342aa",
    ),
    Erratum(
        "impossible",
        "Korean:honorifics",
        "The request to repeat contains '요.', which the strict checker takes for polite speech.",
        "honorifics",
        "8=83db52150f 9=2a888dc814",
    ),
    Erratum(
        "impossible",
        "punctuation:no_comma",
        "The request to repeat contains a comma.",
        "general",
        "1944=253cf9a698",
    ),
    Erratum(
        "trivial",
        "Korean:honorifics",
        "The request to repeat contains '요.', which alone satisfies the strict checker.",
        "honorifics",
        "5=3a772f67d9 6=c01f5e9b29 7=d7cc5180d6",
    ),
    Erratum(
        "trivial",
        "Korean:numbers",
        "The sentence already has a native numeral, so it is right unchanged.",
        "numbers",
        "4=ad06043d5a",
    ),
    Erratum(
        "wrong_argument",
        "combination:repeat_prompt",
        "The stored request is that of honorifics/9.",
        "numbers",
        "5=822255f4fd 6=a1922c82b2 7=c563310e47 8=b366e7aca0 9=ef15d40892",
        {"prompt_to_repeat": request_in},
    ),
    Erratum(
        "wrong_argument",
        "startend:end_checker",
        "The stored closing phrase is that of the honorifics prompts.",
        "numbers",
        "10=ce9c6bac49 11=2efb0dd70b 12=82d0e0395d 13=9621daca08 14=d9e61c013d",
        {"end_phrase": "숫자 형식 변환 끝"},
    ),
    Erratum(
        "wrong_argument",
        "startend:end_checker",
        "The stored closing phrase has a particle that the prompt's lacks.",
        "postposition",
        "22=6acc9ff4f4",
        {"end_phrase": "존버 승리한다."},
    ),
    Erratum(
        "wrong_argument",
        "length_constraints:nth_paragraph_first_word",
        "The first word has a space and never matches, and the prompt asks for single line breaks.",
        "postposition",
        "17=dec5675855",
        {"one_line_each": True},
    ),
    Erratum(
        "wrong_argument",
        "Korean:postposition_drop",
        "The prompt bans only case particles.",
        "postposition",
        "18=7fce0573ff 19=5f219619ed 20=f3b57be529",
        {"case_only": True},
    ),
    Erratum(
        "wrong_argument",
        "detectable_format:constrained_response",
        "The prompt offers '내 대답은' or English answers, and the strict checker takes only '제 대답은'.",
        "general",
        "227=40dda8e6d0 3749=7059b395ca 3750=3d2979394f 3751=14c989d6d4 3752=135c6897a5 "
        "3753=24d3e25bee 3754=71bfe7e922 3755=be30d4524e 3756=c13646c217 3757=79bd8fed88",
        {"any_wording": True},
    ),
    Erratum(
        "wrong_argument",
        "keywords:frequency",
        "The prompt bans a Korean phrase outright; the stored English word may appear once.",
        "general",
        "1342=204789ee2b",
        {"keyword": "사진 촬영", "frequency": 1},
    ),
    Erratum(
        "wrong_argument",
        "keywords:forbidden_words",
        "The prompt bans Korean words, and the stored ones are English.",
        "general",
        "1466=ef388f9548",
        {"forbidden_words": ["갤러리", "부종"]},
    ),
    Erratum(
        "wrong_argument",
        "detectable_content:number_placeholders",
        "The prompt asks for one placeholder, and the stored count is three.",
        "general",
        "2785=87edac7a29",
        {"num_placeholders": 1},
    ),
    Erratum(
        "unasked",
        "Korean:postposition_drop",
        "The prompt never asks to drop particles.",
        "postposition",
        "2=e6eec8def7 3=86de77f0e0",
    ),
    Erratum(
        "unasked",
        "keywords:forbidden_words",
        "The prompt bans no words.",
        "general",
        "1476=4aea14c255 2957=970a8f1356",
    ),
    Erratum(
        "unasked",
        "startend:end_checker",
        "The prompt gives no closing phrase.",
        "general",
        "2505=b87be93a96",
    ),
    Erratum(
        "unasked",
        "startend:quotation",
        "The prompt does not ask for quotation marks.",
        "general",
        "219=cabd7b6cb0 2015=31a94e1985 2691=1beece7e79 2985=d419b16450",
    ),
    Erratum(
        "unasked",
        "combination:repeat_prompt",
        "The prompt does not ask for a repeat.",
        "general",
        "3718=f98039d69c",
    ),
    Erratum(
        "unasked",
        "length_constraints:number_sentences",
        "The prompt sets no number of sentences.",
        "general",
        "286=4fba41ddc1 2035=72125eaabc",
    ),
    Erratum(
        "unasked",
        "length_constraints:number_paragraphs",
        "The prompt sets no number of paragraphs.",
        "general",
        "127=bc158c1337",
    ),
    Erratum(
        "untranslated_prompt",
        "combination:repeat_prompt",
        "The prompt is in English.",
        "general",
        "1281=45a6c98337 2713=39d71a65e9",
    ),
)


def digest(item: Item) -> str:
    """Identifies a row by its prompt and its instructions."""
    return fingerprint([item.question, item.extra["instructions"]])[:10]


def errata_of(item: Item) -> dict[int, Erratum]:
    """By the position of the instruction that each concerns."""
    mark = f"={digest(item)}"
    by_id = {erratum.instruction_id: erratum for erratum in ERRATA if mark in erratum.rows}
    return {n: by_id[each.id] for n, each in enumerate(instructions_of(item)) if each.id in by_id}


def has_non_korean_words(instruction: Instruction) -> bool:
    """A Korean answer obeys a ban on such words for free, and must leave Korean to obey a demand."""
    return any(not re.search("[가-힣ㄱ-ㅣ]", word) for word in words_of(instruction))


def defects_of(item: Item) -> Iterator[Defect]:
    yield from (erratum.of(item) for erratum in errata_of(item).values())
    for instruction in filter(has_non_korean_words, instructions_of(item)):
        words = ", ".join(f"'{word}'" for word in words_of(instruction))
        yield Defect(item.item_id, "non_korean_argument", f"{instruction.id}: Not in Korean: {words}.")
