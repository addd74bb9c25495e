"""Words and letters that a response must use or avoid."""

from itertools import islice

from korbench_dagster.korean.morphology import HANGUL, uses_of, word_pattern
from korbench_dagster.scorers.instructions.answer import PAST_LIMIT, Answer, Verdict, cite, counted


def existence(answer: Answer, keywords: list[str]) -> Verdict:
    missing = [word for word in keywords if not _occurrences(answer, word, most=1)]
    return (
        Verdict(False, f"{cite(missing[0])} is missing.")
        if missing
        else Verdict(True, "Each keyword is there.")
    )


def frequency(answer: Answer, keyword: str, frequency: int, relation: str) -> Verdict:
    count = _occurrences(answer, keyword, most=frequency + PAST_LIMIT)
    return counted(f"Uses of {cite(keyword)}", count, frequency, relation)


def _occurrences(answer: Answer, word: str, most: int) -> int:
    text = answer.searchable_for(word)
    # 자유 is in 자유로운, but one syllable is mostly there by chance: 물 is not in 선물.
    is_syllable = HANGUL.fullmatch(word)
    uses = uses_of(word, text) if is_syllable else word_pattern(word).finditer(text)
    return sum(1 for _ in islice(uses, most))


def forbidden_words(answer: Answer, forbidden_words: list[str]) -> Verdict:
    for word in forbidden_words:
        if next(uses_of(word, answer.searchable_for(word)), None) is not None:
            return Verdict(False, f"It uses {cite(word)}.")
    return Verdict(True, "It uses no forbidden word.")


def letter_frequency(answer: Answer, letter: str, let_frequency: int, let_relation: str) -> Verdict:
    return counted(
        f"Uses of {cite(letter)}", answer.own.lower().count(letter.lower()), let_frequency, let_relation
    )
