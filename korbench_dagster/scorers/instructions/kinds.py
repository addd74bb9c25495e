"""The instruction types and the arguments that each takes."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from korbench_dagster.core.errors import suggest
from korbench_dagster.core.records import Item

LESS_THAN, AT_LEAST = "미만", "최소"
# KITE's scorer knows only the first two, and stops at the 79 published rows that use the others.
_RELATIONS = {
    LESS_THAN: LESS_THAN,
    AT_LEAST: AT_LEAST,
    "less than": LESS_THAN,
    "at least": AT_LEAST,
    "적어도": AT_LEAST,
    "최소한": AT_LEAST,
}
# Those that the detector knows. `zh` is either kind of Chinese.
LANGUAGES = re.findall(
    r"\S+",
    "af ar bg bn ca cs cy da de el en es et fa fi fr gu he hi hr hu id it ja kn ko lt lv mk ml mr ne nl no "
    "pa pl pt ro ru sk sl so sq sv sw ta te th tl tr uk ur vi zh zh-cn zh-tw",
)


class Instruction(NamedTuple):
    """One sub-instruction of a prompt."""

    id: str
    arguments: Mapping[str, Any]


class _Argument(NamedTuple):
    must_be: str
    accepts: Callable[[Any], bool]
    tidy: Callable[[Any], Any] = lambda value: value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and any(c.isprintable() and not c.isspace() for c in value)


def _whole_number(least: int) -> _Argument:
    # Table libraries turn a column of whole numbers with gaps into floats.
    return _Argument(
        f"a whole number, {least} or more",
        lambda value: (
            isinstance(value, int | float)
            and not isinstance(value, bool)
            and least <= value < 10**9
            and value % 1 == 0
        ),
        int,
    )


def _one_of(*names: str) -> _Argument:
    return _Argument("one of " + ", ".join(f"'{name}'" for name in names), lambda value: value in names)


_COUNT, _POSITIVE = _whole_number(0), _whole_number(1)
_TEXT = _Argument("text that is not blank", _is_text, str.strip)
_LETTER = _Argument("one character", lambda value: _is_text(value) and len(value.strip()) == 1, str.strip)
_WORDS = _Argument(
    "a list of one or more words",
    lambda value: isinstance(value, list) and bool(value) and all(map(_is_text, value)),
    lambda words: [word.strip() for word in words],
)
_RELATION = _one_of(*_RELATIONS)._replace(tidy=_RELATIONS.__getitem__)

ARGUMENTS: Mapping[str, Mapping[str, _Argument]] = {
    "Korean:acrostic_poem": {"target_word": _TEXT},
    "Korean:postposition_drop": {},
    "Korean:honorifics": {"direction_to": _one_of("honorific", "non-honorific")},
    "Korean:numbers": {"direction_to": _one_of("chinese", "korean")},
    "keywords:existence": {"keywords": _WORDS},
    "keywords:frequency": {"keyword": _TEXT, "frequency": _COUNT, "relation": _RELATION},
    "keywords:forbidden_words": {"forbidden_words": _WORDS},
    "keywords:letter_frequency": {"letter": _LETTER, "let_frequency": _COUNT, "let_relation": _RELATION},
    "length_constraints:number_words": {"num_words": _COUNT, "relation": _RELATION},
    "length_constraints:number_sentences": {"num_sentences": _COUNT, "relation": _RELATION},
    "length_constraints:number_paragraphs": {"num_paragraphs": _POSITIVE},
    "length_constraints:nth_paragraph_first_word": {
        "num_paragraphs": _POSITIVE,
        "nth_paragraph": _POSITIVE,
        "first_word": _TEXT,
    },
    "detectable_content:number_placeholders": {"num_placeholders": _COUNT},
    "detectable_content:postscript": {"postscript_marker": _TEXT},
    "detectable_format:number_bullet_lists": {"num_bullets": _COUNT},
    "detectable_format:constrained_response": {},
    "detectable_format:number_highlighted_sections": {"num_highlights": _COUNT},
    "detectable_format:multiple_sections": {"section_spliter": _TEXT, "num_sections": _COUNT},
    "detectable_format:json_format": {},
    "detectable_format:title": {},
    "combination:two_responses": {},
    "combination:repeat_prompt": {"prompt_to_repeat": _TEXT},
    "startend:end_checker": {"end_phrase": _TEXT},
    "startend:quotation": {},
    "punctuation:no_comma": {},
    "language:response_language": {"language": _one_of(*LANGUAGES)},
    "change_case:english_capital": {},
    "change_case:english_lowercase": {},
    "change_case:capital_word_frequency": {"capital_frequency": _COUNT, "capital_relation": _RELATION},
}
_WORD_ARGUMENTS = (
    "keywords",
    "keyword",
    "forbidden_words",
    "letter",
    "first_word",
    "section_spliter",
    "end_phrase",
)


def validated(instruction_id: str, given: Mapping[str, Any]) -> Instruction:
    """Raises ValueError, naming the fix, for an instruction that cannot be checked."""
    if instruction_id not in ARGUMENTS:
        raise ValueError(f"'{instruction_id}' is not an instruction id. {suggest(instruction_id, ARGUMENTS)}")
    wanted = ARGUMENTS[instruction_id]
    for name in given:
        if name not in wanted:
            fix = suggest(name, wanted) if wanted else "It takes none, so write {}."
            raise ValueError(f"{instruction_id} has no argument '{name}'. {fix}")
    for name, argument in wanted.items():
        if name not in given:
            raise ValueError(f"{instruction_id} lacks '{name}'. Add it to kwargs, as {argument.must_be}.")
        if not argument.accepts(given[name]):
            raise ValueError(
                f"'{name}' of {instruction_id} is {given[name]!r:.80}. Make it {argument.must_be}."
            )
    arguments = {name: argument.tidy(given[name]) for name, argument in wanted.items()}
    if arguments.get("nth_paragraph", 0) > arguments.get("num_paragraphs", 0):
        raise ValueError(
            f"'nth_paragraph' of {instruction_id} is past the last one. Make it at most num_paragraphs."
        )
    return Instruction(instruction_id, arguments)


def instructions_of(item: Item) -> list[Instruction]:
    return [Instruction(entry["id"], entry["arguments"]) for entry in item.extra["instructions"]]


def words_of(instruction: Instruction) -> list[str]:
    """The words, letters or phrases that an instruction demands or bans."""
    values = [instruction.arguments[name] for name in _WORD_ARGUMENTS if name in instruction.arguments]
    return [word for value in values for word in ([value] if isinstance(value, str) else value)]


def request_in(prompt: str) -> str:
    """What a prompt wants repeated: its first line or, on a single line, what precedes the call to repeat."""
    first, *others = prompt.strip().split("\n")
    return (first if others else re.split(r"\\n|먼저 요청을", first)[0]).strip()
