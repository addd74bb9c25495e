"""Prompts in the manner of KITE Korean, from a user's words and sentences, with no model.

Each comes with a reply that passes every checker and one that fails every checker, and the checks run both.
"""

import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import InstructionCheck, Item, Request, Response
from korbench_dagster.core.settings import require
from korbench_dagster.drafts.base import (
    Column,
    Draft,
    DraftItem,
    DraftSettings,
    Fields,
    Finding,
    Record,
    Source,
)
from korbench_dagster.drafts.documents import listed, one_line
from korbench_dagster.korean.morphology import HANGUL, word_pattern
from korbench_dagster.korean.numerals import System, spelt
from korbench_dagster.korean.rewording import in_level, in_system, numerals_of
from korbench_dagster.korean.sentences import sentences
from korbench_dagster.korean.speech import Level, speech_markers
from korbench_dagster.scorers.base import Case
from korbench_dagster.scorers.instructions.kinds import AT_LEAST, Instruction, validated, words_of

Kind = Literal["acrostic", "postposition", "honorifics", "numbers"]

_COLUMNS = {
    "word": ("words", "단어", "낱말", "제시어"),
    "topic": ("topics", "주제"),
    "sentence": ("sentences", "문장", "예문"),
}
_KINDS_OF: dict[str, tuple[Kind, ...]] = {
    "word": ("acrostic", "postposition"),
    "topic": ("postposition",),
    "sentence": ("honorifics", "numbers"),
}
_LONGEST_WORD = 8
_LONGEST_TEXT = 500
# Fixed lists, not the user's other words, so that one new word changes no other prompt.
_KEYWORDS = ("희망", "여행", "약속", "기억", "마음", "행복", "계절", "골목")
_END_PHRASES = ("답변 끝", "이상 마침", "작성 끝")


@dataclass(frozen=True, kw_only=True)
class KoreanInstructionSettings(DraftSettings):
    kinds: tuple[Kind, ...] = get_args(Kind)
    max_extras: int = 2  # further instructions in one prompt, such as a title
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.path is not None, "path is required: the file or folder of your words and sentences")
        require(self.model is None, "korean_instructions asks no model. Remove `model`")
        require(bool(self.kinds), "kinds must name at least one; leave it out for all of them")
        require(0 <= self.max_extras <= 3, "max_extras must be from 0 to 3")


class _Part(NamedTuple):
    """One instruction with its wording, and what it adds to each of the two replies."""

    instruction: Instruction
    wording: str
    passing: str = "{}"
    failing: str = "{}"


class KoreanInstructions(Draft[KoreanInstructionSettings]):
    settings_type = KoreanInstructionSettings
    title = "Korean instructions"
    feeds = "instructions"
    guide = (
        "Accept a prompt that reads naturally and asks for just what its instructions check.",
        "The two replies only prove that the checkers can pass and fail it. No model sees them.",
        "If you edit the prompt, keep the instructions and the replies in step with it.",
    )

    def sources(self) -> Sequence[Source]:
        found: dict[str, Source] = {}
        for path in self.source_files().values():
            for role, text in self._entries(path):
                for kind in _KINDS_OF[role]:
                    if kind in self.settings.kinds and (kind != "numbers" or numerals_of(text)):
                        key = f"{kind}-{fingerprint(text)[:10]}"
                        found[key] = Source(key=key, text=text, data={"kind": kind}, author="templates")
        if not found:
            raise KorbenchError(
                f"{self.file()} has nothing for the kinds {', '.join(self.settings.kinds)}. Add words for "
                "acrostic and postposition, sentences for honorifics, and ones with numbers for numbers."
            )
        return list(found.values())

    def _entries(self, path: Path) -> Iterator[tuple[str, str]]:
        for entry in listed(path, _COLUMNS, self.settings):
            for role, text in entry.items():
                yield role or ("sentence" if re.search(r"[ .?!]", text) else "word"), text

    def columns(self, source: Source) -> Sequence[Column]:
        return (Column("prompt"), Column("instructions"), Column("passing_reply"), Column("failing_reply"))

    def screen(self, source: Source) -> str | None:
        kind, text = source.data["kind"], source.text
        if len(text) > _LONGEST_TEXT:
            return f"It is longer than {_LONGEST_TEXT} characters."
        if kind == "acrostic" and not re.fullmatch(f"[가-힣]{{2,{_LONGEST_WORD}}}", text.replace(" ", "")):
            return f"An acrostic needs a word of 2 to {_LONGEST_WORD} Hangul syllables."
        if kind == "honorifics" and not _levels_in(text):
            return "It has no Korean sentence ending to convert."
        if kind == "numbers" and not _systems_for(text):
            return "Its numbers can be said in no other system, as 삼 월 cannot."
        return None

    def drafted(self, source: Source, replies: Sequence[str]) -> Sequence[Fields]:
        draw, kind = random.Random(f"{self.settings.seed}/{source.key}"), source.data["kind"]
        main = _MAIN_PARTS[kind](source.text, draw)
        extras = _extras(kind, source.text, draw)
        chosen = draw.sample(range(len(extras)), draw.randint(0, min(self.settings.max_extras, len(extras))))
        parts = [main, *(extras[index] for index in sorted(chosen))]
        passing, failing = main.passing, main.failing
        for part in parts[1:]:
            passing, failing = part.passing.format(passing), part.failing.format(failing)
        instructions = [{part.instruction.id: part.instruction.arguments} for part in parts]
        return [
            {
                "prompt": " ".join(part.wording for part in parts),
                "instructions": json.dumps(instructions, ensure_ascii=False),
                "passing_reply": passing,
                "failing_reply": failing,
            }
        ]

    def check(self, item: DraftItem) -> Iterable[Finding]:
        return [Finding(problem, "unusable") for problem in _problems(item.fields)]

    def rows(self, items: Sequence[DraftItem]) -> Sequence[Record]:
        return [
            {
                "key": item.item_id,
                "instruction": item.fields["prompt"],
                "instruction_id_list": [each.id for each in _instructions(item.fields)],
                "kwargs": [dict(each.arguments) for each in _instructions(item.fields)],
                "kind": item.source.data["kind"],
            }
            for item in items
        ]


def _acrostic(text: str, draw: random.Random) -> _Part:
    word = text.replace(" ", "")
    poem, count = (spelt(len(word), "sino", None), spelt(len(word), "native", "줄"))
    wording = draw.choice(
        (
            f"제시어는 '{word}'입니다. 이 낱말로 {poem}행시를 지으세요.",
            f"'{word}'의 글자를 차례대로 써서 {poem}행시를 지어 주세요.",
            f"'{word}' {poem}행시를 한 편 써 보세요.",
        )
    )
    return _Part(
        Instruction("Korean:acrostic_poem", {"target_word": word}),
        f"{wording} 각 줄은 해당 글자로 시작해야 하며, 빈 줄 없이 {count}만 쓰세요.",
        "\n".join(f"{syllable} 글자로 여는 한 줄을 여기에 적는다" for syllable in word),
        "못 짓겠다",
    )


def _postposition(text: str, draw: random.Random) -> _Part:
    topic = _quoted(text)
    wording = draw.choice(
        (
            f"조사를 하나도 쓰지 않고 {topic}에 대해 설명하세요.",
            f"{topic}에 관한 짧은 글을 쓰되, 조사는 모두 빼 주세요.",
            f"{topic}에 대해 아는 것을 조사 없이 알려 주세요.",
        )
    )
    return _Part(
        Instruction("Korean:postposition_drop", {}),
        f"조사는 '이', '를', '에서', '도', '의'처럼 다른 말 뒤에 붙는 말입니다. {wording}",
        "기본 개념 먼저 정리한다. 주요 특징 자세히 살펴본다. 실제 사례 함께 확인한다.",
        "나는 그것을 모른다",
    )


def _honorifics(text: str, draw: random.Random) -> _Part:
    level: Level = "polite" if "plain" in _levels_in(text) else "plain"
    return _Part(
        Instruction(
            "Korean:honorifics", {"direction_to": "honorific" if level == "polite" else "non-honorific"}
        ),
        _conversion(text, "", "존댓말" if level == "polite" else "반말", draw),
        in_level(text, level),
        text,
    )


def _numbers(text: str, draw: random.Random) -> _Part:
    system = draw.choice(_systems_for(text))
    name = "한자어 수사(일, 이, 삼)" if system == "sino" else "고유어 수사(하나, 둘, 셋)"
    return _Part(
        Instruction("Korean:numbers", {"direction_to": "chinese" if system == "sino" else "korean"}),
        _conversion(text, "의 수를 모두", name, draw),
        in_system(text, system),
        text,
    )


_MAIN_PARTS = {
    "acrostic": _acrostic,
    "postposition": _postposition,
    "honorifics": _honorifics,
    "numbers": _numbers,
}


def _conversion(text: str, part: str, target: str, draw: random.Random) -> str:
    verb = draw.choice(("바꾸세요", "고쳐 쓰세요", "바꾸어 주세요"))
    return f"{draw.choice(('다음', '아래'))} 문장{part or '을'} {target}로 {verb}. {_quoted(text)}"


def _quoted(text: str) -> str:
    return f"「{text}」" if "'" in text else f"'{text}'"


def _levels_in(text: str) -> set[Level]:
    return {m.level for sentence in sentences(text) for m in speech_markers(sentence) if m.is_ending}


def _systems_for(text: str) -> list[System]:
    """Those in which every number can be said, and some is not yet."""
    numerals = numerals_of(text)
    systems: tuple[System, ...] = ("sino", "native")
    return [
        system
        for system in systems
        if (others := [numeral for numeral in numerals if numeral.system != system])
        and all(spelt(numeral.value, system, numeral.counter) for numeral in others)
    ]


def _extras(kind: Kind, text: str, draw: random.Random) -> list[_Part]:
    """Those that cannot get in the way of the main one, as a title does of an acrostic's count of lines."""
    keyword, phrase = draw.choice(_KEYWORDS), draw.choice(_END_PHRASES)
    least = draw.choice((3, 4, 5)) * (len(text.replace(" ", "")) if kind == "acrostic" else 2)
    free_writing = [
        _Part(
            Instruction("keywords:existence", {"keywords": [keyword]}),
            f"낱말 '{keyword}'도 꼭 넣으세요.",
            passing=f"{{}} {keyword} 생각난다",
        ),
        _Part(
            Instruction("length_constraints:number_words", {"num_words": least, "relation": AT_LEAST}),
            f"답변은 {least}단어 이상이어야 합니다.",
        ),
        _Part(Instruction("punctuation:no_comma", {}), "쉼표는 쓰지 마세요.", failing="글쎄, {}"),
    ]
    framing = [
        _Part(
            Instruction("detectable_format:title", {}),
            "<<제목>>처럼 이중 꺾쇠 괄호로 감싼 제목을 붙이세요.",
            passing="<<답변>>\n{}",
        ),
        _Part(
            Instruction("startend:end_checker", {"end_phrase": phrase}),
            f"답변은 '{phrase}'이라고 쓰고 끝내세요.",
            passing=f"{{}}\n{phrase}",
        ),
    ]
    return {"acrostic": free_writing, "postposition": free_writing + framing}.get(kind, framing)


def _instructions(fields: Fields) -> list[Instruction]:
    try:
        entries: Any = json.loads(fields["instructions"])
        pairs = [(name, dict(arguments)) for entry in entries for name, arguments in entry.items()]
    except (ValueError, TypeError, AttributeError, RecursionError):
        pairs = []
    if not pairs:
        raise ValueError('The instructions must be a JSON list such as [{"punctuation:no_comma": {}}].')
    return [validated(name, arguments) for name, arguments in pairs]


def _problems(fields: Fields) -> Iterator[str]:
    prompt = fields["prompt"]
    if not HANGUL.search(prompt):
        yield "The prompt is not in Korean."
        return
    try:
        instructions = _instructions(fields)
    except ValueError as error:
        yield str(error)
        return
    for instruction in instructions:
        counts = [str(value) for value in instruction.arguments.values() if isinstance(value, int)]
        for value in (*words_of(instruction), *counts, instruction.arguments.get("target_word")):
            if value and not word_pattern(value).search(prompt):
                yield f"{instruction.id} checks for '{value}', which the prompt does not mention."
    for check in _checks(prompt, instructions, fields["passing_reply"]):
        if not check.corrected:
            yield f"The passing reply fails {check.instruction_id}: {check.reason}"
        elif not check.strict:
            yield f"KITE's strict checker for {check.instruction_id} fails a reply that obeys."
    if not one_line(fields["failing_reply"]):
        yield "The failing reply is blank, which proves nothing."
    for check in _checks(prompt, instructions, fields["failing_reply"]):
        if check.corrected:
            yield f"The failing reply passes {check.instruction_id}: {check.reason}"
        elif check.loose:
            yield f"KITE's checker for {check.instruction_id} passes a reply that disobeys."


def _checks(prompt: str, instructions: Sequence[Instruction], reply: str) -> Sequence[InstructionCheck]:
    from korbench_dagster.scorers.instructions.scorer import InstructionScorer

    extra = {"instructions": [instruction._asdict() for instruction in instructions]}
    item = Item(item_id="", subset="", question=prompt, extra=extra)
    case = Case(item, Request(item_id="", prompt=prompt), Response(text=reply), "generate")
    return InstructionScorer().score(case).checks
