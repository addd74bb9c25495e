"""The verdicts that a Korean reader would give, each with a reason.

Each function takes the answer and the instruction's arguments, to which an erratum may have added one.
"""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NoReturn

from korbench_dagster.korean.morphology import HANGUL, LETTER, QUOTES, uses_of
from korbench_dagster.korean.sentences import sentences
from korbench_dagster.scorers.instructions import (
    acrostic,
    honorifics,
    keywords,
    language,
    numbers,
    official,
    postposition,
)
from korbench_dagster.scorers.instructions.answer import (
    PAST_LIMIT,
    Answer,
    Verdict,
    cite,
    counted,
    echo_pattern,
    start_of_ending,
    without_emphasis,
    without_markup,
)
from korbench_dagster.scorers.instructions.kinds import Instruction

_HIGHLIGHT = re.compile(
    r"\*{1,3}[^\s*](?:[^\n*]*[^\s*])?\*{1,3}"
    r"|(?<!\w)_{1,2}[^\W_](?:[^\n_]*[^\s_])?_{1,2}(?![A-Za-z\d_])"
)
_BOLD_ITALIC = re.compile(r"(?<![^\s(\"“])\*{3}([^\s*](?:[^\n*]*[^\s*])?)\*{3}")
_HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*:?|<<[^<>]+>>|[^.?!]+:")
_FIRST_QUOTE_CLOSES = re.compile(r'[^"“”]*[가-힣A-Za-z.?!]["”]')
_ANSWER = re.compile(r"제 대답은 (예|아니오|아니요|아마도) ?입니다")
_ANY_ANSWER = re.compile(
    r"[제내] 대답은 (예|아니오|아니요|아마도) ?입니다|my answer is (yes|no|maybe)\b", re.IGNORECASE
)
_SAME_ANSWER = {"yes": "예", "no": "아니오", "아니요": "아니오", "maybe": "아마도"}


def corrected(instruction: Instruction, answer: Answer) -> Verdict:
    if not answer.whole:
        return Verdict(False, "The response is blank.")
    return CHECKERS[instruction.id](answer, **instruction.arguments)


def _either(passed: object, if_passed: str, if_failed: str) -> Verdict:
    return Verdict(bool(passed), if_passed if passed else if_failed)


def _words(answer: Answer, num_words: int, relation: str, in_characters: bool = False) -> Verdict:
    if in_characters:
        return counted("Characters", len(" ".join(without_markup(answer.own).split())), num_words, relation)
    count = sum(any(map(str.isalnum, token)) for token in without_markup(answer.own).split())
    return counted("Words", count, num_words, relation)


def _sentences(answer: Answer, num_sentences: int, relation: str) -> Verdict:
    lines = ("" if _is_heading(line.strip()) else line for line in answer.own.split("\n"))
    count = len(list(islice(sentences(without_markup("\n".join(lines))), num_sentences + PAST_LIMIT)))
    return counted("Sentences", count, num_sentences, relation)


def _is_heading(line: str) -> bool:
    return bool(_HEADING.fullmatch(line)) and not line.rstrip("*:").endswith((".", "?", "!", "다", "요"))


def _paragraphs(answer: Answer, num_paragraphs: int) -> Verdict:
    text = _BOLD_ITALIC.sub(r"\1", answer.own).replace("* * *", "***")
    pieces = official.pieces_between(text, "***")
    if pieces is None:
        return Verdict(False, "Two dividers have nothing between them.")
    return counted("Paragraphs", len(pieces), num_paragraphs, None)


def _first_word(
    answer: Answer, num_paragraphs: int, nth_paragraph: int, first_word: str, one_line_each: bool = False
) -> Verdict:
    pieces = re.split(r"\n" if one_line_each else r"\n[^\S\n]*\n", answer.own)
    paragraphs = [piece for piece in pieces if any(map(str.isalnum, piece))]
    if len(paragraphs) != num_paragraphs:
        return counted("Paragraphs", len(paragraphs), num_paragraphs, None)
    opening = without_markup(paragraphs[nth_paragraph - 1].strip())[: len(first_word) + 100]
    starts = any(
        next(uses_of(first_word, text), None) == 0 for text in (opening, re.sub(r"^\W+", "", opening))
    )
    return Verdict(
        starts, f"Paragraph {nth_paragraph} starts with {cite(first_word if starts else opening)}."
    )


def _placeholders(answer: Answer, num_placeholders: int) -> Verdict:
    spans = re.findall(r"\[([^\[\]\n]*)\]", answer.own)
    return counted("Placeholders", sum(bool(span.strip()) for span in spans), num_placeholders)


def _postscript(answer: Answer, postscript_marker: str) -> Verdict:
    text = without_emphasis(answer.own).lower()
    marker = re.search(rf"(?<![a-z])(?<!\bp\.){official.postscript_pattern(postscript_marker)}", text)
    has_text = marker and any(map(str.isalnum, text[marker.end() :]))
    return _either(
        has_text, "It has the postscript.", f"No postscript starts with {cite(postscript_marker)}."
    )


def _bullets(answer: Answer, num_bullets: int) -> Verdict:
    return counted(
        "Bullets", sum(_is_bullet(line.strip()) for line in answer.own.split("\n")), num_bullets, None
    )


def _is_bullet(line: str) -> bool:
    if not line.strip("-*+ "):  # a rule
        return False
    # Some prompts show bullets with no space after the asterisk; emphasis closes its asterisks.
    return bool(re.match(r"[-*+]\s|-[^\d>-]", line) or (re.match(r"\*[^*]", line) and line.count("*") % 2))


def _constrained_response(answer: Answer, any_wording: bool = False) -> Verdict:
    text = re.sub(f"[{QUOTES}]", "", without_emphasis(answer.own))
    if "제 답변은" in answer.prompt:  # IFEval-Ko's wording
        text = text.replace("제 대답은", "").replace("제 답변은", "제 대답은")
    any_wording = any_wording or not HANGUL.search(answer.prompt)
    given = {(m[1] or m[2]).lower() for m in (_ANY_ANSWER if any_wording else _ANSWER).finditer(text)}
    return counted("Set answers given", len({_SAME_ANSWER.get(word, word) for word in given}), 1, None)


def _highlights(answer: Answer, num_highlights: int) -> Verdict:
    return counted("Highlights", len(_HIGHLIGHT.findall(answer.own)), num_highlights)


def _sections(answer: Answer, section_spliter: str, num_sections: int) -> Verdict:
    return counted(
        "Sections",
        official.count_sections(answer.searchable_for(section_spliter), section_spliter),
        num_sections,
    )


def _json(answer: Answer) -> Verdict:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        # Numbers stay text, since Python refuses to convert a very long one.
        value = official.read_json(answer.own, parse_int=str, parse_constant=refuse)
    except RecursionError:
        return Verdict(False, "It is nested too deeply to read.")
    except ValueError:
        return Verdict(False, "It is not valid JSON.")
    return _either(isinstance(value, dict | list), "It is valid JSON.", "It is not a JSON object or array.")


def _title(answer: Answer) -> Verdict:
    return _either(
        any(map(official.title_span, answer.own.split("\n"))), "It has a title.", "It has no <<title>>."
    )


def _two_responses(answer: Answer) -> Verdict:
    pieces = [
        without_emphasis(piece).strip() for piece in official.pieces_between(answer.own, "******") or ()
    ]
    if len(pieces) != 2:
        return Verdict(False, "It is not two responses divided by ******.")
    return _either(
        all(pieces) and pieces[0] != pieces[1], "The two responses differ.", "There is only one response."
    )


def _repeat_prompt(answer: Answer, prompt_to_repeat: str, anywhere: bool = False) -> Verdict:
    pattern = echo_pattern(prompt_to_repeat)
    if anywhere:
        return _either(pattern.search(answer.whole), "It repeats the request.", "It lacks the request.")
    repeats = pattern.match(answer.whole.lstrip("*")) or pattern.match(answer.unquoted)
    return _either(
        repeats, "It starts with the request.", "It does not start with the request, word for word."
    )


def _end_phrase(answer: Answer, end_phrase: str) -> Verdict:
    text = answer.searchable_for(end_phrase)
    ends = (
        text.endswith(end_phrase)
        if not LETTER.search(end_phrase)
        else start_of_ending(text, end_phrase) is not None
    )
    return _either(ends, "It ends with the phrase.", f"It does not end with {cite(end_phrase)}.")


def _quotation(answer: Answer) -> Verdict:
    text = answer.whole.strip("*")
    wrapped = text.startswith(('"', "“", "＂")) and text.endswith(('"', "”", "＂")) and text[1:-1].strip()
    if wrapped and _FIRST_QUOTE_CLOSES.match(text[1:-1]):
        return Verdict(False, "Its first quotation closes before the end.")
    return _either(
        wrapped, "It is inside double quotation marks.", "It is not inside double quotation marks."
    )


def _no_comma(answer: Answer) -> Verdict:
    return counted("Commas", len(re.findall("[,，、﹐､،]", answer.own)), 0, None)


CHECKERS: Mapping[str, Callable[..., Verdict]] = {
    "Korean:acrostic_poem": acrostic.acrostic,
    "Korean:postposition_drop": postposition.postposition_drop,
    "Korean:honorifics": honorifics.honorifics,
    "Korean:numbers": numbers.numbers,
    "keywords:existence": keywords.existence,
    "keywords:frequency": keywords.frequency,
    "keywords:forbidden_words": keywords.forbidden_words,
    "keywords:letter_frequency": keywords.letter_frequency,
    "length_constraints:number_words": _words,
    "length_constraints:number_sentences": _sentences,
    "length_constraints:number_paragraphs": _paragraphs,
    "length_constraints:nth_paragraph_first_word": _first_word,
    "detectable_content:number_placeholders": _placeholders,
    "detectable_content:postscript": _postscript,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:constrained_response": _constrained_response,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:json_format": _json,
    "detectable_format:title": _title,
    "combination:two_responses": _two_responses,
    "combination:repeat_prompt": _repeat_prompt,
    "startend:end_checker": _end_phrase,
    "startend:quotation": _quotation,
    "punctuation:no_comma": _no_comma,
    "language:response_language": language.response_language,
    "change_case:english_capital": language.english_capital,
    "change_case:english_lowercase": language.english_lowercase,
    "change_case:capital_word_frequency": language.capital_words,
}
