"""The known faults in IFEval-Ko's rows. Most are found by their words, so a mended row loses its erratum."""

import re
from collections.abc import Iterator

from korbench_dagster.core.records import Item
from korbench_dagster.scorers.instructions import errata
from korbench_dagster.scorers.instructions.errata import Erratum
from korbench_dagster.scorers.instructions.kinds import LESS_THAN, Instruction, instructions_of, words_of

KINDS = {kind: errata.KINDS[kind] for kind in ("impossible", "wrong_argument")}

# An argument that is a limit, and what a prompt counts it in.
_UNITS = {"num_words": "단어", "num_sentences": "문장", "frequency": "[회번]"}
_MISCOPIED = {336: 400}  # as in the English row
_UNTRANSLATED = {"peace": "평화", "predatory": "포식자", "robber": "강도"}
_REPEAT_NEED_NOT_OPEN = ("1561", "1627", "2063", "3505")  # keys


def errata_of(item: Item) -> dict[int, Erratum]:
    """By the position of the instruction that each concerns."""
    found = {n: next(_errata(item, each), None) for n, each in enumerate(instructions_of(item))}
    return {position: erratum for position, erratum in found.items() if erratum}


def _errata(item: Item, instruction: Instruction) -> Iterator[Erratum]:
    prompt, given = item.question, instruction.arguments

    def wrong(reason: str, **arguments: object) -> Erratum:
        return Erratum("wrong_argument", instruction.id, reason, arguments=arguments)

    def says(number: int, unit: str, bound: str = "") -> bool:
        return bool(re.search(rf"(?<![\d,]){number} ?(?:개의? ?)?{unit} ?(?:{bound})", prompt))

    for name in _UNITS.keys() & given.keys():
        limit, unit = given[name], _UNITS[name]
        if given["relation"] == LESS_THAN:
            if says(limit, unit, "이하|이내"):
                yield wrong(f"The prompt allows {limit}, and the check wants fewer.", **{name: limit + 1})
        elif not says(limit, unit):
            asked = _MISCOPIED.get(limit, limit - 1)  # "More than 2" became "2회 이상".
            if says(asked, unit, "이상"):
                yield wrong(f"The prompt asks for {asked} or more, and the check {limit}.", **{name: asked})
            if name == "num_words" and says(limit, "자", "이상"):
                yield wrong("The prompt counts characters, and the check words.", in_characters=True)
    if (word := _UNTRANSLATED.get(given.get("keyword", ""))) and word in prompt:
        yield wrong(f"The prompt asks for '{word}', and the check for '{given['keyword']}'.", keyword=word)
    if instruction.id == "detectable_format:constrained_response" and "내 대답은" in prompt:
        yield wrong("The prompt offers '내 대답은', and the check takes only '제 답변은'.", any_wording=True)
    if "prompt_to_repeat" in given and item.item_id.rpartition("/")[2] in _REPEAT_NEED_NOT_OPEN:
        yield wrong("The prompt does not make clear that the repeat must open the reply.", anywhere=True)
    request = "".join(each.arguments.get("prompt_to_repeat", "") for each in instructions_of(item))
    if "forbidden_words" in given and set(words_of(instruction)) & set(re.findall(r"\w+", request)):
        yield Erratum("impossible", instruction.id, "The request to repeat contains a forbidden word.")
