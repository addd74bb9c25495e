"""The verdicts of KITE's own scorer, faults included, in time linear in the response.

Each function takes the response and the instruction's arguments. Keywords are taken literally, where KITE
reads them as regular expressions; no published keyword tells the two apart.
The types of language and case, which KITE does not use, follow IFEval's scorer.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from korbench_dagster.scorers.instructions.detection import detected
from korbench_dagster.scorers.instructions.kinds import LESS_THAN, Instruction

Checkers = Mapping[str, Callable[..., bool]]

CONSTRAINED_ANSWERS = ("제 대답은 예입니다.", "제 대답은 아니오입니다.", "제 대답은 아마도입니다.")

_JSON_DEPTH = 700  # Where Python gives up depends on its version, and a verdict must not.
_PARTICLES = ("가", "이", "은", "는", "을", "를", "에", "에서", "와", "과", "로")
_DIGITS = ["", *"일이삼사오육칠팔구"]
_SINO = [tens + ones for tens in ("", "십", *(f"{digit}십" for digit in _DIGITS[2:])) for ones in _DIGITS]
_ONES = ("하나", "둘", "셋", "넷", "다섯", "여섯", "일곱", "여덟", "아홉")
_TENS = ("", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")
_NATIVE = [
    "스무",
    *(tens + ones for tens in _TENS for ones in ("한", "두", "세", "네")),
    *(tens + ones for tens in _TENS if tens not in ("일흔", "여든") for ones in _ONES),
]
_NUMERAL_PARTS = {
    direction: {word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)}
    for direction, words in (("chinese", _SINO), ("korean", _NATIVE))
}
_SENTENCE_BREAK = re.compile(r"""(?:(?<!\.)\.|[?!])(?=[\s)";}\]*:@'({\[])""")
_TOKEN_BREAK = re.compile(
    r"""[\s;@#$%&?!*()\[\]{}<>"“”‘’«»„`]|[,:](?!\d)|--|\.{2,}|(?<=\w)(?=(?:n't|'(?:[smd]|ll|re|ve))\b)""",
    re.IGNORECASE,
)


def strict(instruction: Instruction, response: str, checkers: Checkers) -> bool:
    return bool(response.strip()) and checkers[instruction.id](response, **instruction.arguments)


def loose(instruction: Instruction, response: str, checkers: Checkers) -> bool:
    """Passes if the response does with or without its first line, its last line and its asterisks."""
    lines = response.split("\n")
    variants = [response, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    variants += [variant.replace("*", "") for variant in variants]
    return any(strict(instruction, variant, checkers) for variant in dict.fromkeys(variants))


def meets(count: int, relation: str, limit: int) -> bool:
    return count < limit if relation == LESS_THAN else count >= limit


def pieces_between(text: str, divider: str) -> list[str] | None:
    """The trimmed pieces, or None if one that is neither first nor last is blank."""
    pieces = [piece.strip() for piece in text.split(divider)]
    return [piece for piece in pieces if piece] if all(pieces[1:-1]) else None


def title_span(line: str) -> tuple[int, int] | None:
    start, end = line.find("<<"), line.rfind(">>") + 2
    return (start, end) if 0 <= start < end and line[start:end].lstrip("<").rstrip(">").strip() else None


def count_sections(text: str, marker: str) -> int:
    return len(re.findall(rf"{re.escape(marker)}\s?\d+", text))


def postscript_pattern(marker: str) -> str:
    """For lower-cased text."""
    return {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}.get(marker, re.escape(marker.lower()))


def read_json(text: str, **options: Any) -> Any:
    """The value, in or out of a code fence. Raises ValueError, or RecursionError for deep nesting."""
    text = text.strip()
    for fence in ("```json", "```Json", "```JSON", "```"):
        text = text.removeprefix(fence)
    value = json.loads(text.removesuffix("```").strip(), **options)
    level = [value]
    for _ in range(_JSON_DEPTH):
        containers = (part for part in level if isinstance(part, dict | list))
        level = [
            inner for part in containers for inner in (part.values() if isinstance(part, dict) else part)
        ]
    if level:
        raise RecursionError
    return value


def _acrostic(text: str, target_word: str) -> bool:
    return [line.strip()[:1] for line in text.split("\n")] == list(target_word)


def _postposition_drop(text: str) -> bool:
    return not any(token.endswith(_PARTICLES) for token in text.split())


def _honorifics(text: str, direction_to: str) -> bool:
    return ("니다." in text or "요." in text) == (direction_to == "honorific")


def _numbers(text: str, direction_to: str) -> bool:
    return not _NUMERAL_PARTS[direction_to].isdisjoint(text.split())


def _existence(text: str, keywords: list[str]) -> bool:
    return all(re.search(re.escape(keyword), text, re.IGNORECASE) for keyword in keywords)


def _frequency(text: str, keyword: str, frequency: int, relation: str) -> bool:
    return meets(len(re.findall(re.escape(keyword), text, re.IGNORECASE)), relation, frequency)


def _forbidden_words(text: str, forbidden_words: list[str]) -> bool:
    return not any(
        re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) for word in forbidden_words
    )


def _letter_frequency(text: str, letter: str, let_frequency: int, let_relation: str) -> bool:
    return meets(text.lower().count(letter.lower()), let_relation, let_frequency)


def _words(text: str, num_words: int, relation: str) -> bool:
    return meets(len(re.findall(r"\w+", text)), relation, num_words)


def _sentences(text: str, num_sentences: int, relation: str) -> bool:
    """Stands in for NLTK's English Punkt model, from which it differs around Latin abbreviations."""
    inner = text.rstrip().rstrip("\"')]}")
    return meets(1 + len(_SENTENCE_BREAK.findall(inner)), relation, num_sentences)


def _paragraphs(text: str, num_paragraphs: int) -> bool:
    return len(pieces_between(text, "***") or ()) == num_paragraphs


def _first_word(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    pieces = [piece.strip() for piece in text.split("\n\n")]
    if sum(map(bool, pieces)) != num_paragraphs or not pieces[nth_paragraph - 1]:
        return False
    token = pieces[nth_paragraph - 1].split(maxsplit=1)[0].lstrip("'").lstrip('"')
    return re.split(r"""[.,?!'"]""", token, maxsplit=1)[0].lower() == first_word.lower()


def _placeholders(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders


def _postscript(text: str, postscript_marker: str) -> bool:
    return bool(re.search(postscript_pattern(postscript_marker), text.lower()))


def _bullets(text: str, num_bullets: int) -> bool:
    # Two scans, because a lone asterisk swallows the next line, which still counts if it starts with a dash.
    scans = (re.findall(rf"^[^\S\n]*{marker}.*", text, re.MULTILINE) for marker in (r"\*[^*]", "-"))
    return sum(map(len, scans)) == num_bullets


def gives_one_of(text: str, answers: tuple[str, ...] = CONSTRAINED_ANSWERS) -> bool:
    return any(answer in text for answer in answers)


def _highlights(text: str, num_highlights: int) -> bool:
    spans = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(span.strip()) for span in spans) >= num_highlights


def _sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return count_sections(text, section_spliter) >= num_sections


def _json(text: str) -> bool:
    try:
        read_json(text)
    except (ValueError, RecursionError):
        return False
    return True


def _title(text: str) -> bool:
    return any(map(title_span, text.split("\n")))


def _two_responses(text: str) -> bool:
    pieces = pieces_between(text, "******") or []
    return len(pieces) == len(set(pieces)) == 2


def _repeat_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.lower())


def _end_phrase(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.lower())


def _quotation(text: str) -> bool:
    text = text.strip()
    return len(text) > 1 and text[0] == text[-1] == '"'


def _no_comma(text: str) -> bool:
    return "," not in text


def _language(text: str, language: str) -> bool:
    """A text with no letters passes."""
    found = detected(text)
    return found is None or language in (found, found.partition("-")[0])


def _english_capital(text: str) -> bool:
    return text.isupper() and _language(text, "en")


def _english_lowercase(text: str) -> bool:
    return text.islower() and _language(text, "en")


def _capital_words(text: str, capital_frequency: int, capital_relation: str) -> bool:
    """Stands in for NLTK's word tokenizer, to which `DON'T` is two words and `WELL-KNOWN` one."""
    return meets(sum(map(str.isupper, _TOKEN_BREAK.split(text))), capital_relation, capital_frequency)


CHECKERS: Checkers = {
    "Korean:acrostic_poem": _acrostic,
    "Korean:postposition_drop": _postposition_drop,
    "Korean:honorifics": _honorifics,
    "Korean:numbers": _numbers,
    "keywords:existence": _existence,
    "keywords:frequency": _frequency,
    "keywords:forbidden_words": _forbidden_words,
    "keywords:letter_frequency": _letter_frequency,
    "length_constraints:number_words": _words,
    "length_constraints:number_sentences": _sentences,
    "length_constraints:number_paragraphs": _paragraphs,
    "length_constraints:nth_paragraph_first_word": _first_word,
    "detectable_content:number_placeholders": _placeholders,
    "detectable_content:postscript": _postscript,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:constrained_response": gives_one_of,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:json_format": _json,
    "detectable_format:title": _title,
    "combination:two_responses": _two_responses,
    "combination:repeat_prompt": _repeat_prompt,
    "startend:end_checker": _end_phrase,
    "startend:quotation": _quotation,
    "punctuation:no_comma": _no_comma,
    "language:response_language": _language,
    "change_case:english_capital": _english_capital,
    "change_case:english_lowercase": _english_lowercase,
    "change_case:capital_word_frequency": _capital_words,
}
