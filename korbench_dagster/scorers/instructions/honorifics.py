"""Rewording a quoted sentence in polite (존댓말) or plain (반말) speech."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from korbench_dagster.korean.morphology import content_words, says_something
from korbench_dagster.korean.sentences import sentences
from korbench_dagster.korean.speech import Level, deferential_word, speech_markers
from korbench_dagster.scorers.instructions.answer import Answer, Verdict, cite
from korbench_dagster.scorers.instructions.conversion import (
    SEARCHED,
    attempts,
    letters,
    not_reworded,
    source_of,
)

_LEAST_OVERLAP = 0.4  # of the original's content words
_COMMENTARY = re.compile(
    r"반말|존댓말|높임말|경어|어미|말투|문장|표현|변환|바[꾸꿔꿨꾼꿀]|다음과 같"
    r"|도움이 되|도와 ?드릴까|(?:더|또|다른|추가로) (?:필요|궁금|질문|도움|요청)|필요하시면"
    r"|^(?:네|예|응|그래|물론\w*|알겠\w+|알았어)\W*(?:알겠\w+|물론\w*)?\W*$"
)
# Plain speech may still look up to a third person: 할머니가 오셨어.
_ELDER = re.compile(
    r"님|(?<!함)께[서는도 ]|[그이저두] ?분|어르신|어른|선배"
    r"|할머니|어머니|아버지|엄마|아빠|삼촌|[이고]모"
)
# Changing level changes some words altogether.
_EVERYDAY_WORDS = {
    **{
        "드시": "먹",
        "들": "먹",
        "잡수": "먹",
        "잡수시": "먹",
        "계시": "있",
        "주무시": "자",
        "드리": "주",
        "여쭙": "묻",
    },
    **{
        "뵙": "만나",
        "뵈": "만나",
        "말씀": "말",
        "얘기": "말",
        "이야기": "말",
        "댁": "집",
        "성함": "이름",
        "연세": "나이",
    },
    **{
        "식사": "밥",
        "진지": "밥",
        "감사": "고맙",
        "죄송": "미안",
        "수고": "고생",
        "잠깐": "잠시",
        "조금": "좀",
        "진짜": "정말",
        "얼른": "빨리",
        "어서": "빨리",
    },
}


class _Sentence(NamedTuple):
    text: str
    passage: int  # sentences that were written together share it
    words: set[str]


def honorifics(answer: Answer, direction_to: str) -> Verdict:
    level: Level = "polite" if direction_to == "honorific" else "plain"
    source = source_of(answer)
    verdicts = (_judge_level(parts, source, level, answer.body) for parts in attempts(answer.body, source))
    return next(
        (verdict for verdict in verdicts if verdict is not None), Verdict(False, not_reworded(source))
    )


def _words(text: str) -> set[str]:
    return {_EVERYDAY_WORDS.get(word, word) for word in content_words(text)}


def _wrong_word(sentence: str, level: Level) -> str | None:
    return next((marker.word for marker in speech_markers(sentence) if marker.level != level), None)


def _is_unconverted_copy(passage: str, source: str, level: Level) -> bool:
    said = [text for text in sentences(passage) if text in source or not _COMMENTARY.search(text)]
    return letters("".join(said)) in letters(source) and any(_wrong_word(text, level) for text in said)


def _judge_level(passages: list[str], source: str, level: Level, body: str) -> Verdict | None:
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
    # A line straight after the converted text carries it on, unless it is a label or a quotation.
    lines = [line.strip() for line in body[:SEARCHED].split("\n")]
    neighbours = set(pairwise(lines))
    for index, pair in enumerate(pairwise(passages)):
        if index in used and pair in neighbours:
            used.add(index + 1)
    judged = [
        sentence
        for sentence in written
        if sentence in matches
        or ((sentence.passage in used or not source) and not _COMMENTARY.search(sentence.text))
    ]
    wanted = _words(source)
    kept = wanted & {word for sentence in judged for word in sentence.words}
    if len(kept) < _LEAST_OVERLAP * len(wanted) or not judged:
        return Verdict(False, f"{cite(copies[0])} is unchanged.") if copies else None
    if not source and not says_something(" ".join(sentence.text for sentence in judged)):
        return None
    defers_to_nobody = level == "plain" and source and not _ELDER.search(source)
    for sentence in judged:
        if word := _wrong_word(sentence.text, level):
            return Verdict(False, f"{cite(word)} is not {level} speech.")
        if (
            defers_to_nobody
            and not _ELDER.search(sentence.text)
            and (word := deferential_word(sentence.text))
        ):
            return Verdict(False, f"{cite(word)} still honours the listener.")
    for original, match in zip(originals, matches, strict=True):
        # A sentence with none of the same words may have been paraphrased, if there is one to spare.
        if match is None and (len(judged) < len(originals) or letters(original) in letters("".join(copies))):
            return Verdict(False, f"{cite(original)} was not converted.")
    if level == "polite" and not any(
        m.is_ending for sentence in judged for m in speech_markers(sentence.text)
    ):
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
