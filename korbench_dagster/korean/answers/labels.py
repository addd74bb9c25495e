"""Finding the labels in a reply: 2, 2번, (B), ②, 두 번째, ㄴ."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from korbench_dagster.korean.answers.phrases import (
    ANSWER_CUE,
    BEGINS_CLAUSE,
    CUE_CONTEXT,
    ENDS_LINE,
    WORD_END,
)

_ALPHABETS = {
    "letter": ascii_uppercase,
    "circled": "".join(chr(ord("①") + n) for n in range(20)),
    "consonant": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ",
    "circled consonant": "㉠㉡㉢㉣㉤㉥㉦㉧㉨㉩",
    "syllable": "가나다라마바사아자차",
    "circled syllable": "㉮㉯㉰㉱㉲㉳㉴㉵㉶㉷",
}
_SYMBOLS = {symbol: (family, n) for family, symbols in _ALPHABETS.items() for n, symbol in enumerate(symbols)}
_CIRCLED = frozenset(symbol for symbol, (family, _) in _SYMBOLS.items() if family.startswith("circled"))
_ORDINALS = {
    word: n
    for words in (
        "첫 두 세 네 다섯 여섯 일곱 여덟 아홉 열",
        "첫 둘 셋 넷",
        "first second third fourth fifth sixth seventh eighth ninth tenth",
        "1st 2nd 3rd 4th 5th 6th 7th 8th 9th 10th",
    )
    for n, word in enumerate(words.split())
}
_ORDINAL = "|".join(_ORDINALS)
_NOUN = r"(?:선택지|보기|옵션|항목|답안)"
_SYMBOL = rf"\d{{1,2}}|[a-z{''.join(_SYMBOLS)}]"
_LABEL = re.compile(
    rf"(?P<noun>(?:{_NOUN}(?![가-힣])|(?<!\w)제(?=\d{{1,2}}번)|(?i:\boption|\bchoice|\bnumber|\bno\.)) ?#?)?"
    rf"(?:(?P<bracket>[(\[<] ?)(?P<inside>{_SYMBOL}) ?[)\]>]"
    rf"|(?:(?P<korean>(?<!\w)(?:{_ORDINAL}|\d{{1,2}})) ?번?째(?: ?(?:{_NOUN}|것))?"
    rf"|(?i:\b(?:the )?(?P<english>{_ORDINAL}) (?:option|choice|one|answer)\b))"
    rf"|(?<![A-Za-z\d])(?P<symbol>{_SYMBOL})(?P<close>\))?)"
    rf"(?P<counter>(?:번| 번(?={WORD_END}))(?: ?{_NOUN})?"
    rf"|(?<=[A-J)]) ?{_NOUN}(?={WORD_END})(?! ?\(?[A-J\d]))?"
)
_PART_OF_MORE = re.compile(
    r"[.:/]\d|,\d{3}|[-.&'][A-Za-z\d]|[%°^+]| [-+×÷/<>] ?[\d(]"
    r"|(?:\(\w{1,6}\))? ?[=≈×÷≤≥∪∩](?! ?[가-힣])|\([\da-z+-]{1,6}, ?[\da-z+-]{1,6}\)"  # A = 3r, C(4,2)
)
_ENDS_MORE = re.compile(
    r"(?:\d[.:/]|[A-Za-z\d][-&']|[A-Za-z]\.|[-+×÷^]|(?<![a-z]{2})=|[\d)] [-+×÷/=] |\b[a-z] = "
    r"|\b[A-Za-z]\((?:\w{1,2}, ?)?)\Z"
)
_AFTER_LETTER = re.compile(r"(?<![A-Za-z])[A-J](?:[).:]? |:)\Z")  # Then a number is its value: C) 40 mm
_QUANTITY = re.compile(
    rf" (?:년|월|일|개|가지|명|세기|시간|분|초|원|배|회|차|위|점|살|단계|종류|퍼센트){WORD_END}"
    r"| (?!(?:is|was|because|since|as|and|or|seems|would|looks|fits|but|not|being)\b|isn't)[a-z]"
)
_NOT_AN_OPTION = re.compile(r" ?(?:문제|문항|문단|단락|문장|질문|이상|정도|씩|(?:더|만에|넘게)(?!\w))")
_NUMERIC_OPTION = re.compile(r"[-+]?\d{1,2}(?:[./]\d+)?(?: ?[^\d\s]{1,3})?")
_ONLY_SYMBOLS = re.compile(r"(?:[A-Za-z①-⑳][가-힣]{0,2}(?![A-Za-z가-힣])|\W)+")
_WORD_END = re.compile(WORD_END)
_STANDS_ALONE = re.compile(r"[.:]?(?:\n|$)|[.:] | ?입니다|이다|예요|(?<=[a-z])[야요임가]")


class Label(NamedTuple):
    start: int
    end: int
    position: int  # may lie beyond the last option
    family: str
    marked: bool  # brackets, 번 or a circle show that it is a label
    native: bool  # written in the family that the prompt used

    @property
    def may_mark_passage(self) -> bool:
        """Questions use ㄱ and (가) for their own statements, so a reply may too."""
        return not self.native and self.family.endswith(("consonant", "syllable"))


def family_of(label: str) -> str | None:
    symbol = label.strip("()[]<>.: 번")
    return _place(symbol)[0] if re.fullmatch(_SYMBOL, symbol) else None


def find_labels(text: str, options: Sequence[str], labels: Sequence[str]) -> Iterator[Label]:
    native = family_of(labels[0]) if labels else "number"
    taken = _families_inside(options) - {native}
    # Where the options are symbols, as in "A, C", a lone A may be half an answer. Among sentences it cannot.
    ambiguous = taken & _families_inside([option for option in options if _ONLY_SYMBOLS.fullmatch(option)])
    ambiguous |= taken - {"letter", "circled"}
    # A prompt may count from 0, or list its labels out of order.
    given = {label.strip("()[]<>.: 번").upper(): position for position, label in enumerate(labels)}
    for match in _LABEL.finditer(text):
        enclosed = match["bracket"] or match["close"] or match["symbol"] in _CIRCLED
        if not (enclosed or _WORD_END.match(text, match.end())):
            continue
        if _NOT_AN_OPTION.match(text, match.end()) and (match["counter"] or match["korean"]):
            continue
        if ordinal := match["korean"] or match["english"]:
            position = int(ordinal) - 1 if ordinal.isdecimal() else _ORDINALS.get(ordinal.lower(), -1)
            # "첫째," and "두 번째로" order an argument, and "두 번째 도시" counts something else.
            if not (match[0].endswith("째") and re.match(r"[,:로 ]", text[match.end() : match.end() + 1])):
                yield Label(match.start(), match.end(), position, "ordinal", True, False)
            continue
        symbol = match["inside"] or match["symbol"]
        family, position = _place(symbol)
        named = bool(match["noun"] or match["counter"])
        marked = named or bool(match["bracket"] or match["close"]) or symbol in _CIRCLED
        if family == native:
            position = given.get(symbol.upper(), len(options))
        if family in taken and not match["counter"] and (family in ambiguous or not _is_set_apart(match)):
            continue
        if family == "letter" and _place(symbol)[1] >= max(len(options), 8) and symbol.upper() not in given:
            continue  # too late in the alphabet for a label, like the marks O and X
        own_text = options[position] if family == "letter" and position < len(options) else None
        is_given = own_text and text.startswith((f"={own_text}", f" = {own_text}"), match.end())  # B = 18
        if is_given or _is_label(match, family, marked, family == native):
            yield Label(match.start(), match.end(), position, family, marked, family == native)


def _place(symbol: str) -> tuple[str, int]:
    return ("number", int(symbol) - 1) if symbol.isdecimal() else _SYMBOLS[symbol.upper()]


def _is_set_apart(match: re.Match[str]) -> bool:
    """Whether it is the reply's first line or follows '정답:', and so is no part of an explanation."""
    text, start, end = match.string, match.start(), match.end()
    if start == 0:
        return bool(ENDS_LINE.match(text, end))
    is_subject = BEGINS_CLAUSE.match(text, end) or text[end : end + 1] in ("와", "과")
    return not is_subject and bool(ANSWER_CUE.search(text[max(start - CUE_CONTEXT, 0) : start]))


def _families_inside(options: Sequence[str]) -> set[str]:
    """The families that the options use for things of their own, as in 'ㄱ, ㄴ' or 'A는 B보다 크다'."""
    found = {"number"} if any(_NUMERIC_OPTION.fullmatch(option) for option in options) else set()
    symbols = {
        match["inside"] or match["symbol"]
        for option in options
        for match in _LABEL.finditer(option)
        if match["inside"] or (match["symbol"] and _is_symbol_in_option(match))
    }
    families = [_place(symbol)[0] for symbol in symbols if not (symbol.isdecimal() or symbol in "xyz")]
    return found | {family for family in families if families.count(family) > 1}


def _is_symbol_in_option(match: re.Match[str]) -> bool:
    text, start = match.string, match.start()
    if "." in (text[start - 1 : start], text[match.end() : match.end() + 1]) and " " not in text:
        return False  # an initial, as in U.S.A.
    if match["symbol"] in _ALPHABETS["syllable"] and (text[start - 1 : start].isalpha() or len(text) > 20):
        return False
    return bool(_WORD_END.match(text, match.end()))


def _is_label(match: re.Match[str], family: str, marked: bool, native: bool) -> bool:
    """Tells a label from a quantity, an article, an initial or a syllable of a word."""
    text, start, end = match.string, match.start(), match.end()
    before = text[max(start - 7, 0) : start]
    if match["bracket"] or match["symbol"] in _CIRCLED:
        return not re.search(r"[a-zP]\Z", before)  # f(2), P(A)
    if not match["noun"] and (_ENDS_MORE.search(before) or _joins_a_word(before, family)):
        return False
    if marked and not (family == "syllable" and match["noun"] and not _STANDS_ALONE.match(text, end)):
        return True  # but not in "보기 다 틀렸다"
    if _PART_OF_MORE.match(text, end):
        return False
    symbol = match["symbol"]
    if family == "syllable" and not native:
        return False  # 나 and 다 are words too
    if family == "syllable" or symbol.islower():
        return bool(_STANDS_ALONE.match(text, end)) or (
            native and family == "syllable" and text[end] in ",가와"
        )
    if family == "number" and _AFTER_LETTER.search(before):
        return False
    return not ((family == "number" or symbol in "AI") and _QUANTITY.match(text, end))


def _joins_a_word(before: str, family: str) -> bool:
    return before[-1:].isalpha() and (
        family == "syllable" or not before.endswith(("은", "는", "답", "제", "是"))
    )
