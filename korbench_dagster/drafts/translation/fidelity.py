"""Checks that compare any text with its translation."""

import re
import unicodedata
from collections.abc import Iterator

from korbench_dagster.drafts.base import Finding
from korbench_dagster.drafts.translation.languages import Language
from korbench_dagster.korean.numerals import find_numerals
from korbench_dagster.scorers.maths.korean_numbers import in_digits

_NUMBER = re.compile(r"(?:(?<![\w)\]%.])[-−])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})\b", re.IGNORECASE)
_WORDS = (
    "zero/none one/once/first/single/january two/twice/second/double/both/couple/pair/february "
    "three/third/thrice/triple/march four/fourth/quarter/april five/fifth/may six/sixth/june "
    "seven/seventh/july eight/eighth/august nine/ninth/september "
    "ten/tenth/decade/teen/teens/teenager/teenagers/october eleven/november twelve/dozen/december "
    "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {word: n for n, words in enumerate(_WORDS.split()) for word in words.split("/")}
_ENGLISH |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_POWERS = {"hundred": 100} | {word: int(value) for word, value in _SCALES.items() if len(word) > 1}
# Code, formulas and addresses stay as they are.
_KEPT = re.compile(
    r"```.*?```|`[^`\n]*`|\$[^$\n]*[\\^_=][^$\n]*\$|\\[a-zA-Z]+|\w+://[!-~]+|[!-~]+@[!-~]+", re.DOTALL
)
_COPIED_WORDS = 6
_OTHER_SCRIPTS = re.compile(
    "[\u0400-\u04ff\u0600-\u06ff\u0900-\u0963\u0e01-\u0e3a\u3041-\u30fa\u3400-\u9fff]+"
)


def compare(name: str, source: str, translated: str, language: Language) -> Iterator[Finding]:
    if left := _left_untranslated(source, translated, language):
        yield Finding(f'{name} is left untranslated: "{shortened(left)}".')
        if not language.is_in(translated):
            return
    if strays := _in_another_script(source, translated, language):
        yield Finding(f'{name} has letters of another language: "{shortened(strays)}".')
    lost = [
        text
        for text, values in _numbers(source)
        if not any(times_said(translated, v, language) for v in values)
    ]
    # "A" and "each" are often rendered by a one.
    known = {1.0, *values_in(source)}
    is_english = source.isascii() or not any(c.isalpha() and c > "\u024f" for c in source)
    added = [text for text, values in _numbers(translated) if is_english and known.isdisjoint(values)]
    if added and language.code == "ko":  # 3만 5천 is one number.
        whole = {text for text, values in _numbers(in_digits(translated)) if known.isdisjoint(values)}
        added = [text for text in added if text in whole] or sorted(whole)
    if lost or added:
        parts = [
            f"{', '.join(dict.fromkeys(own))} {verb}"
            for own, verb in ((lost, "is gone"), (added, "is new"))
            if own
        ]
        yield Finding(f"A number in {name} has changed: {' and '.join(parts)}.")


def values_in(text: str) -> set[float]:
    """Every number that it may name, in digits or English words."""
    values = {value for _, own in _numbers(text) for value in own}
    total = part = 0
    for word in re.findall("[a-z]+|[.,;]", text.casefold()):
        if word in _POWERS:
            part = max(part, 1) * _POWERS[word]
            total, part = (total, part) if word == "hundred" else (total + part, 0)
        elif word in _ENGLISH:
            values.add(_ENGLISH[word])
            part += _ENGLISH[word]
        else:
            total, part = (total, part) if word == "and" else (0, 0)
            continue
        values.add(total + part)
    return values


def times_said(text: str, value: float, language: Language, enough: int = 1) -> int:
    """It stops counting at `enough`. Of number words, the Korean and English ones are known."""
    count = sum(value in values for _, values in _numbers(text))
    count += sum(_ENGLISH.get(word) == value for word in _words(text.casefold()))
    if count < enough and language.code == "ko":
        count += sum(own.value == value and own.system != "digits" for own in find_numerals(text))
        return count or int(value in values_in(in_digits(text)))
    return count or int(value in values_in(text))


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 60 else f"{text[:60]}…"


def _numbers(text: str) -> Iterator[tuple[str, set[float]]]:
    """Each number in digits, with what it may stand for."""
    text = re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
    text = re.sub(r"(?m)^(\s*)-(?=\d)", r"\1", text) if "\n" in text else text  # a bullet
    for found in _NUMBER.finditer(text):
        value, scale = float(found[0].replace(",", "").replace("−", "-")), _SCALE.match(text, found.end())
        yield found[0], {value, round(value * _SCALES[scale[1].lower()], 6)} if scale else {value}


def _left_untranslated(source: str, translated: str, language: Language) -> str | None:
    prose = _KEPT.sub(" ", translated)
    # DNA, H2O and x + y are no words of any language.
    has_words = any(
        not word.isascii() or re.search("[a-z]{3}", word) for word in re.findall(r"[^\W\d_]{2,}", prose)
    )
    if has_words and not language.is_in(translated):
        return translated
    if translated == source.strip() and language.script is None and len(prose.split()) > 2 and has_words:
        return translated
    original = " ".join(_words(source))
    for run in re.split(f"[{language.script}]+" if language.script else "\n", prose):
        words = _words(run)
        for start in range(len(words) - _COPIED_WORDS + 1):
            copied = words[start : start + _COPIED_WORDS]
            # Names and titles have few words in lower case.
            if sum(word.islower() and len(word) > 1 for word in copied) > 3 and " ".join(copied) in original:
                return " ".join(words[start:])
    return None


def _in_another_script(source: str, translated: str, language: Language) -> str:
    """Models drift into Chinese or Russian. Hanja in brackets are a gloss."""
    runs = _OTHER_SCRIPTS.findall(re.sub(r"\([^()]*\)", " ", translated))
    return " ".join(run for run in runs if run not in source and not language.is_in(run))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text)
