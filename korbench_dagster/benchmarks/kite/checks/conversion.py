"""Rewriting a quoted sentence at another speech level, or with the other numerals.

Only the rewritten sentence is judged. Models wrap it in lead-ins, explanations and copies of the original, so it
is first found: it is whatever most resembles the original without being a copy of it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from korbench_dagster.benchmarks.kite.checks.answer import QUOTED, Answer, Verdict, cite
from korbench_dagster.benchmarks.kite.instructions import words_of
from korbench_dagster.korean.morphology import HANGUL, content_words, says_something, sentences
from korbench_dagster.korean.numerals import Numeral, System, count_the_same, find_numerals
from korbench_dagster.korean.speech import Level, speech_markers

_SEARCHED = 5000  # characters at the start of a response, or four times the original if that is more
_LEAST_OVERLAP = 0.4  # of the original's content words
_LEAST_LIKENESS = 60  # percent, for a rewording to count when a copy of the original is there too

_TITLE = re.compile(r"<<([^<>\n]*)>>")
_GLOSS = re.compile(r"\([^()\n]{0,40}\)")
_DIVIDERS = ("→", "->", "=>", "⇒", ":", "|", " / ", "(", ")", '"', "“", "”")
_COMMENTARY = re.compile(
    r"반말|존댓말|높임말|경어|문장|표현|변환|바[꾸꿔꿨꾼꿀]|다음과 같|도움이 되|^(?:네|예|응|그래|물론\w*|알겠\w+|알았어)\W*(?:알겠\w+|물론\w*)?\W*$"
)
# Changing level changes some words altogether.
_EVERYDAY_WORDS = {
    **{"드시": "먹", "들": "먹", "잡수": "먹", "잡수시": "먹", "계시": "있", "주무시": "자", "드리": "주", "여쭙": "묻"},
    **{"뵙": "만나", "뵈": "만나", "말씀": "말", "얘기": "말", "이야기": "말", "댁": "집", "성함": "이름", "연세": "나이"},
    **{"식사": "밥", "진지": "밥", "감사": "고맙", "죄송": "미안", "수고": "고생", "잠깐": "잠시", "조금": "좀", "진짜": "정말"},
}
_SYSTEM_NAMES = {"native": "native", "sino": "Sino-Korean"}


class _Sentence(NamedTuple):
    text: str
    passage: int  # sentences that were written together share it
    words: set[str]


def honorifics(answer: Answer, direction_to: str) -> Verdict:
    level: Level = "polite" if direction_to == "honorific" else "plain"
    source = _source(answer)
    verdicts = [_judge_level(passages, source, level) for passages in _attempts(answer.body, source)]
    return next((verdict for verdict in verdicts if verdict is not None), Verdict(False, _not_reworded(source)))


def numbers(answer: Answer, direction_to: str) -> Verdict:
    system: System = "sino" if direction_to == "chinese" else "native"
    source = _source(answer)
    body = _GLOSS.sub("", answer.body)  # as in 사(四) 명
    parts = [(part, found) for part in sentences(source) if (found := find_numerals(part))]
    if not parts:
        return _judge_any_numerals(body[:_SEARCHED], system)
    attempts = list(_attempts(body, source))
    for part, expected in parts:
        rewording = next(filter(None, (_closest(passages, part, source) for passages in attempts)), None)
        problem = _numeral_problem(rewording, expected, system) if rewording else _not_reworded(source)
        if problem:
            return Verdict(False, problem)
    return Verdict(True, f"Each number is there as a {_SYSTEM_NAMES[system]} numeral.")


def _source(answer: Answer) -> str:
    """The sentence to convert: the prompt's longest quotation. Empty if it quotes none."""
    demanded = {word for instruction in answer.instructions for word in words_of(instruction)}
    quoted = (match.group()[1:-1].strip() for match in QUOTED.finditer(answer.prompt))
    return max((text for text in quoted if " " in text and text not in demanded), key=len, default="")


def _not_reworded(source: str) -> str:
    return f"It does not reword {cite(source)}." if source else "There is no Korean sentence."


def _attempts(text: str, source: str) -> Iterator[list[str]]:
    """The passages outside titles and then, for a model that put its answer in the title, all of them."""
    text = text[: max(_SEARCHED, 4 * len(source))]
    yield _passages(_TITLE.sub("\n", text), source)
    yield _passages(_TITLE.sub("\n\\1\n", text), source)


def _passages(text: str, source: str) -> list[str]:
    """Lines, cut further at quoted sentences, labels and arrows."""

    def unquote(match: re.Match[str]) -> str:
        inside = match.group()[1:-1]
        if match.group()[0] in source:
            return match.group()
        return f"\n{inside}\n" if inside.count(" ") > 1 or inside.endswith((".", "?", "!")) else inside

    text = QUOTED.sub(unquote, text)
    for divider in _DIVIDERS:
        if divider not in source:
            text = text.replace(divider, "\n")
    return [line.strip() for line in text.split("\n") if HANGUL.search(line)]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _words(text: str) -> set[str]:
    return {_EVERYDAY_WORDS.get(word, word) for word in content_words(text)}


def _wrong_word(sentence: str, level: Level) -> str | None:
    return next((marker.word for marker in speech_markers(sentence) if marker.level != level), None)


def _is_unconverted_copy(passage: str, source: str, level: Level) -> bool:
    said = [text for text in sentences(passage) if text in source or not _COMMENTARY.search(text)]
    return _letters("".join(said)) in _letters(source) and any(_wrong_word(text, level) for text in said)


def _judge_level(passages: list[str], source: str, level: Level) -> Verdict | None:
    """None if nothing here rewords the source."""
    copies = [text for text in passages if _is_unconverted_copy(text, source, level)]
    written = [
        _Sentence(sentence, index, _words(sentence))
        for index, text in enumerate(passages)
        if text not in copies
        for sentence in sentences(text)
    ]
    originals = list(sentences(source))
    matches = [_best_match(written, original, level) for original in originals]
    used = {match.passage for match in matches if match}
    judged = [
        sentence
        for sentence in written
        if sentence in matches or ((sentence.passage in used or not source) and not _COMMENTARY.search(sentence.text))
    ]
    wanted = _words(source)
    kept = wanted & {word for sentence in judged for word in sentence.words}
    if len(kept) < _LEAST_OVERLAP * len(wanted) or not judged:
        return Verdict(False, f"{cite(copies[0])} is unchanged.") if copies else None
    if not source and not says_something(" ".join(sentence.text for sentence in judged)):
        return None
    for sentence in judged:
        if word := _wrong_word(sentence.text, level):
            return Verdict(False, f"{cite(word)} is not {level} speech.")
    for original, match in zip(originals, matches, strict=True):
        # A sentence with none of the same words may have been paraphrased, if there is one to spare.
        if match is None and (len(judged) < len(originals) or _letters(original) in _letters("".join(copies))):
            return Verdict(False, f"{cite(original)} was not converted.")
    if level == "polite" and not any(m.is_ending for sentence in judged for m in speech_markers(sentence.text)):
        return Verdict(False, "No sentence has a polite ending.")
    return Verdict(True, f"The converted text is {level} speech throughout.")


def _best_match(written: Sequence[_Sentence], original: str, level: Level) -> _Sentence | None:
    wanted = _words(original)

    def rank(sentence: _Sentence) -> tuple[bool, float, bool]:
        shared = len(wanted & sentence.words) / len(wanted | sentence.words)
        is_commentary = _COMMENTARY.search(sentence.text) and not _COMMENTARY.search(original)
        return not is_commentary, shared, not _wrong_word(sentence.text, level)

    related = [sentence for sentence in written if 3 * len(wanted & sentence.words) >= max(len(wanted), 1)]
    return max(related, key=rank, default=None)


def _closest(passages: list[str], original: str, source: str) -> str | None:
    """The text that most resembles one sentence of the source, and a copy of it only if nothing else does."""
    wanted = _letters(original)
    candidates = [*(sentence for text in passages for sentence in sentences(text)), *passages, ", ".join(passages)]
    reworded = [text for text in candidates if wanted not in _letters(text) and _letters(text) not in _letters(source)]
    best = max(reworded, key=lambda text: fuzz.ratio(_letters(text), wanted), default=None)
    is_copied = wanted in _letters("".join(passages))
    if is_copied and (best is None or fuzz.ratio(_letters(best), wanted) < _LEAST_LIKENESS):
        return original
    return best


def _numeral_problem(text: str, expected: list[Numeral], system: System) -> str | None:
    found = find_numerals(text, expected)
    has_work = any(numeral.system != system for numeral in expected)
    for wanted in expected:
        given = next((numeral for numeral in found if _stands_for(numeral, wanted)), None)
        if given is None:
            if wanted.system != system or not has_work:
                return f"No numeral stands for {cite(wanted.text)}."
        elif given.value != wanted.value:
            return f"{cite(given.text)} is {given.value}, but {cite(wanted.text)} is {wanted.value}."
        elif given.system != system:
            return f"{cite(given.text)} is not a {_SYSTEM_NAMES[system]} numeral."
        else:
            found.remove(given)
    return None


def _stands_for(given: Numeral, wanted: Numeral) -> bool:
    if wanted.counter is None or count_the_same(given.counter, wanted.counter):
        return True
    # A counter may be dropped (가족은 넷), or give way to an ordinal (삼일째 is 셋째 날).
    return given.value == wanted.value and given.counter in (None, "째", "번째")


def _judge_any_numerals(text: str, system: System) -> Verdict:
    """For a prompt that quotes no sentence with numbers in it."""
    found = find_numerals(text)
    wrong = next((numeral for numeral in found if numeral.system != system), None)
    if wrong:
        return Verdict(False, f"{cite(wrong.text)} is not a {_SYSTEM_NAMES[system]} numeral.")
    return Verdict(bool(found), f"It has {len(found)} {_SYSTEM_NAMES[system]} numerals and no others.")
