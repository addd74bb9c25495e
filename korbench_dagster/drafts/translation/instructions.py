"""Translating a prompt together with the arguments of its checkers."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from korbench_dagster.benchmarks.kite.benchmark import InstructionSet
from korbench_dagster.core.records import Item
from korbench_dagster.drafts.base import Column, DraftItem, Fields, Finding, Record, UnusableReplyError
from korbench_dagster.drafts.translation.fidelity import compare, shortened, times_said
from korbench_dagster.drafts.translation.form import Data, Form, text_in
from korbench_dagster.drafts.translation.languages import LANGUAGES
from korbench_dagster.drafts.verdicts import tidy
from korbench_dagster.scorers.instructions.kinds import AT_LEAST, LESS_THAN, Instruction, validated, words_of
from korbench_dagster.scorers.instructions.official import CONSTRAINED_ANSWERS

_CONSTRAINED, _REPEAT = "detectable_format:constrained_response", "combination:repeat_prompt"
# A Korean prompt that asks for the instruction has one of these.
_KOREAN_CUES = {
    "startend:quotation": "따옴표|인용 ?부호",
    "punctuation:no_comma": "쉼표|콤마|컴마|반점",
    _REPEAT: "반복|되풀이|그대로|다시 (?:쓰|써|적|말)|따라 (?:쓰|써|적)",
    "combination:two_responses": r"\*{6}|별표",
    "detectable_format:json_format": "(?i)json|제이슨",
    "detectable_format:title": "<<|괄호|꺾쇠",
    "detectable_format:number_bullet_lists": r"글머리|불릿|불렛|항목|목록|포인트|요점|\*",
    "detectable_format:number_highlighted_sections": r"강조|하이라이트|기울|이탤릭|굵|볼드|\*",
    "detectable_content:number_placeholders": r"\[|대괄호|자리 ?표시|플레이스 ?홀더",
    "length_constraints:number_words": "단어|어절|낱말",
    "length_constraints:number_sentences": "문장",
    "length_constraints:number_paragraphs": r"문단|단락|\*\*\*",
    "length_constraints:nth_paragraph_first_word": "문단|단락",
}
# After the number, these set another limit than the checker's. 이하 allows what 미만 does not.
_OTHER_LIMITS = {LESS_THAN: "이하|이내|이상|초과", AT_LEAST: "이하|이내|미만|초과"}


class InstructionForm(Form):
    reader = InstructionSet
    guidelines = (
        "A program checks the answer to `prompt`, with one object of `kwargs` for each id. The translated "
        "prompt must state every constraint of the original. In `kwargs`, translate each keyword, phrase, "
        "marker and letter, and spell it exactly as the translated prompt does. Leave the ids, keys, numbers "
        "and relations as they are."
    )

    def data_of(self, item: Item) -> Data:
        return {"prompt": item.question, "checks": [list(own.values()) for own in item.extra["instructions"]]}

    def shown(self, data: Data) -> str:
        return f"{data['prompt']}\n\n{_lines(data['checks'])}"

    def columns(self, data: Data) -> list[Column]:
        return [Column("prompt", width=60), Column("checks")]

    def screen(self, data: Data) -> str | None:
        language = self.language
        for name, arguments in data["checks"]:
            if name.startswith("change_case:") and language.script:
                return f"{name} has no meaning in {language.name}, which has no letter case."
            if name.startswith("change_case:english") and language.code != "en":
                return f"{name} demands an answer in English."
            if name == "language:response_language" and arguments["language"] != language.code:
                return f"{name} demands an answer in '{arguments['language']}', and not in {language.name}."
            if (name == _CONSTRAINED or name.startswith("Korean:")) and language.code != "ko":
                return f"{name} is checked only in Korean."
        return None

    def material(self, data: Data) -> Data:
        names, kwargs = map(list, zip(*data["checks"], strict=True))
        answers = {"offer_exactly_these_answers": CONSTRAINED_ANSWERS} if _CONSTRAINED in names else {}
        return {"prompt": data["prompt"], "instruction_id_list": names, "kwargs": kwargs, **answers}

    def fields_of(self, data: Data, reply: Data) -> Fields:
        """An argument that the reply leaves out stays as it was, for the checks to find."""
        before, original = data["checks"], [name for name, _ in data["checks"]]
        names, kwargs = reply.get("instruction_id_list", original), reply.get("kwargs") or [{}] * len(before)
        if not (
            isinstance(names, list)
            and isinstance(kwargs, list)
            and len(names) == len(kwargs)
            and all(
                isinstance(name, str) and isinstance(own, dict)
                for name, own in zip(names, kwargs, strict=True)
            )
        ):
            raise UnusableReplyError("The reply's kwargs are not one object for each instruction.")
        checks = [
            (
                name,
                (before[place][1] if place is not None else {})
                | {k: v for k, v in own.items() if v is not None},
            )
            for name, own, place in zip(names, kwargs, _places(names, original), strict=True)
        ]
        return {"prompt": text_in(reply["prompt"], "the prompt"), "checks": _lines(checks)}

    def check(self, data: Data, fields: Fields) -> Iterator[Finding]:
        prompt, before = fields["prompt"], [Instruction(*own) for own in data["checks"]]
        if not prompt:
            yield Finding("The prompt is empty.", "unusable")
            return
        yield from compare("prompt", data["prompt"], prompt, self.language)
        instructions, faults = _parsed(fields["checks"])
        yield from (Finding(fault, "unusable") for fault in faults)
        names, original = [own.id for own in instructions], [own.id for own in before]
        if not faults and Counter(names) != Counter(original):
            yield Finding(f"The checks differ from the source's, which are {', '.join(original)}.")
        for instruction, place in zip(instructions, _places(names, original), strict=True):
            was = before[place] if place is not None else None
            problems = [
                *self._in_words(instruction, was, prompt),
                *self._in_numbers(instruction, was, data, prompt),
            ]
            yield from (Finding(f"{instruction.id}: {problem}") for problem in problems)
        if "punctuation:no_comma" in names and _REPEAT in names:
            request = instructions[names.index(_REPEAT)].arguments["prompt_to_repeat"]
            if "," in (request if request in prompt else prompt):
                yield Finding(
                    "punctuation:no_comma: the request to repeat has a comma, so no answer can pass."
                )

    def _in_words(self, instruction: Instruction, was: Instruction | None, prompt: str) -> Iterator[str]:
        language, arguments, words = self.language, instruction.arguments, words_of(instruction)
        words += [arguments["prompt_to_repeat"]] if instruction.id == _REPEAT else []
        # An answer in the language obeys a ban on such a word for free, and must leave it to obey a demand.
        if left := [
            word
            for word in words
            if not language.is_in(word) or (not language.script and was and word in words_of(was))
        ]:
            yield f"the argument is not in {language.name}: {_quoted(left)}."
        words += [arguments[name] for name in ("postscript_marker", "target_word") if name in arguments]
        words += CONSTRAINED_ANSWERS if instruction.id == _CONSTRAINED else ()
        if absent := [word for word in words if not _mentions(prompt, word)]:
            yield f"the prompt does not have {_quoted(absent)}."
        if language.code == "ko" and not re.search(_KOREAN_CUES.get(instruction.id, ""), prompt):
            yield "the prompt does not seem to ask for it."

    def _in_numbers(
        self, instruction: Instruction, was: Instruction | None, data: Data, prompt: str
    ) -> Iterator[str]:
        arguments = instruction.arguments
        relation = next((value for name, value in arguments.items() if name.endswith("relation")), None)
        for name, value in arguments.items():
            before = was.arguments[name] if was else value
            if before != value and (isinstance(value, int) or name.endswith(("relation", "language", "_to"))):
                yield f"{name} has changed from {before} to {value}."
            elif isinstance(value, list) and len(value) != len(before):
                yield f"the number of {name} has changed from {len(before)} to {len(value)}."
            elif isinstance(value, int):
                if self._has_lost(value, data, prompt):
                    yield f"the prompt has lost the number {value}."
                limits = re.findall(
                    rf"(?<![\d,.]){value} ?[가-힣]{{0,4}} ?(이하|이내|이상|초과|미만)", prompt
                )
                if relation and limits and all(own in _OTHER_LIMITS[relation] for own in limits):
                    yield f"the prompt says {value} {limits[0]}, and the check is {relation} {value}."

    def _has_lost(self, value: int, data: Data, prompt: str) -> bool:
        """Comparing the prompts' digits misses one that was spelt out, or that two checks share."""
        if value < 2 or self.language.code not in ("ko", "en"):
            return False
        uses = sum(list(arguments.values()).count(value) for _, arguments in data["checks"])
        wanted = min(uses, times_said(data["prompt"], value, LANGUAGES["en"]))
        return times_said(prompt, value, self.language, wanted) < wanted

    def row(self, item: DraftItem) -> Record:
        instructions, _ = _parsed(item.fields["checks"])
        return {
            "key": item.item_id,
            "instruction": item.fields["prompt"],
            "instruction_id_list": [own.id for own in instructions],
            "kwargs": [own.arguments for own in instructions],
        }


def _places(names: Sequence[str], original: Sequence[str]) -> list[int | None]:
    """Where each instruction was in the source. One id may be there twice."""
    places = {name: iter([n for n, own in enumerate(original) if own == name]) for name in names}
    return [next(places[name], None) for name in names]


def _lines(checks: Sequence[Sequence[object]]) -> str:
    return "\n".join(
        f"{name} {json.dumps(arguments, ensure_ascii=False)}" if arguments else str(name)
        for name, arguments in checks
    )


def _parsed(cell: str) -> tuple[list[Instruction], list[str]]:
    """The lines that can be read, and what is wrong with the others."""
    instructions, faults = [], []
    for line in filter(None, map(str.strip, cell.split("\n"))):
        name, brace, rest = line.partition("{")
        try:
            arguments = json.loads(brace + rest) if brace else {}
        except (ValueError, RecursionError):
            faults.append(
                f'The arguments in "{shortened(line)}" are not JSON, such as {{"keywords": ["말"]}}.'
            )
            continue
        try:
            instructions.append(validated(name.strip(), arguments))
        except ValueError as error:
            faults.append(str(error).partition(" Valid: ")[0])
    return instructions, faults if instructions or faults else ["It has no checks. Give each a line."]


def _mentions(prompt: str, word: str) -> bool:
    word, prompt = (" ".join(tidy(text).casefold().split()) for text in (word, prompt))
    edges = (
        "(?<![a-z])" if re.match("[a-z]", word) else "",
        "(?![a-z])" if re.search("[a-z]$", word) else "",
    )
    return bool(re.search(edges[0] + re.escape(word) + edges[1], prompt))


def _quoted(words: Sequence[str]) -> str:
    return ", ".join(f"'{shortened(word)}'" for word in words)
