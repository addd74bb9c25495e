"""Morphemes and words of Korean text, by way of kiwipiepy.

Text is analysed lazily and in short pieces, since the analyser's time grows faster than its input.
"""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

HANGUL = re.compile("[가-힣]")
CASED = "A-Za-zÀ-ÖØ-öø-ɏͰ-ϿЀ-ӿ"  # Latin, Greek and Cyrillic letters, for a character class
QUOTES = "'\"‘’“”"
LETTER = re.compile(r"[^\W\d_]")
# What may follow a noun inside its word: a plural or other suffix, particles, the copula.
NOUN_TAIL = re.compile(
    "(?:들|째|씩|쯤|간|짜리|동안)?"
    "(?:(?:에서|에게|한테|께서|으로|부터|까지|처럼|보다|마다|밖에|조차|마저|하고|[이가은는을를의에와과로도만랑나뿐요]){0,3}"
    "|(?:이[에었다고며면니야라란지죠네잖랑]|입니|인[데가지]|예요|였|라[고는서면]|[야다죠고며인임])[가-힣]{0,4})(?![가-힣])"
)

_PIECE = 400
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\u200b\u2060\ufeff\ud800-\udfff]")
_CONTENT_TAGS = ("NNG", "NNP", "VV", "VA", "XR", "MAG")
_CONTEXTS = 20  # how often one spelling is analysed anew in one text


class Morpheme(NamedTuple):
    form: str
    tag: str  # from the Sejong tag set: J* particle, E* ending, N* noun, V* predicate, S* symbol
    start: int
    end: int
    opens_sentence: bool


def normalise(text: str) -> str:
    """The text as a reader sees it: composed syllables, one kind of line break, nothing invisible."""
    visible = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    # Sorting a long run of combining marks is quadratic, and no script stacks this many.
    if not unicodedata.is_normalized("NFC", visible):
        return "".join(
            unicodedata.normalize("NFC", piece) for piece in re.findall(r"\s+|\S{1,2000}", visible)
        )
    return visible


def morphemes(text: str) -> Iterator[Morpheme]:
    """The morphemes of normalised text, with their offsets."""
    for offset, piece in pieces(text):
        for found in analyse(piece):
            yield found._replace(start=found.start + offset, end=found.end + offset)


def content_words(text: str) -> set[str]:
    """The nouns, adverbs and stems of predicates."""
    return {found.form for found in morphemes(text) if found.tag.startswith(_CONTENT_TAGS)}


def is_korean(text: str) -> bool:
    """Whether Hangul is the main script. A syllable says about as much as three Latin letters."""
    syllables = len(HANGUL.findall(text))
    return 3 * syllables > len(LETTER.findall(text)) - syllables


def says_something(text: str) -> bool:
    """Whether there are two different content words, which a bare 네 or 알겠습니다 lacks."""
    seen: set[str] = set()
    for _, piece in pieces(text):
        if HANGUL.search(piece):
            seen |= content_words(piece)
        if len(seen) > 1:
            return True
    return False


def completes_word(syllable: str, text: str) -> bool:
    """Whether the text reads better with the syllable joined to its front, as 유로운 does after 자."""
    opening = text[:40]
    joined, score = _kiwi().analyze(syllable + opening)[0]
    return bool(joined[0].len > 1 and score > _kiwi().analyze(opening)[0][1])


def word_pattern(word: str) -> re.Pattern[str]:
    """Finds the word, ignoring case, but not `ink` in `think` or `88` in `1988`. Hangul may touch it."""

    def kind(character: str) -> str | None:
        return r"\d" if character.isdigit() else f"[{CASED}]" if re.match(f"[{CASED}]", character) else None

    left, right = kind(word[0]), kind(word[-1])
    body = (r"\s*" if HANGUL.search(word) else r"\s+").join(map(re.escape, word.split()))
    return re.compile(
        (f"(?<!{left})" if left else "") + body + (f"(?!{right})" if right else ""), re.IGNORECASE
    )


def uses_of(word: str, text: str) -> Iterator[int]:
    """Where the word stands as a word, with or without particles: 달 is in 달이, and not in 달리기."""
    refused: Counter[str] = Counter()
    for match in word_pattern(word).finditer(text):
        start, end = match.span()
        offset = max(start - 20, 0)
        spelling = text[max(start - 1, 0) : end + 1]
        if refused[spelling] == _CONTEXTS:
            continue
        if not HANGUL.search(word) or _is_word(text[offset : end + 20], start - offset, end - offset):
            yield start
        else:
            refused[spelling] += 1


@lru_cache(maxsize=1024)
def _is_word(text: str, start: int, end: int) -> bool:
    opens_word = not HANGUL.match(text[start - 1 : start])
    # One syllable and a would-be particle are too often another word: 별로, 달고.
    if opens_word and (not HANGUL.match(text, end) or (end - start > 1 and NOUN_TAIL.match(text, end))):
        return True
    inside = [found for found in analyse(text) if found.start < end and found.end > start]
    # The analyser will cut a word such as 배달 in two. Only a missing space puts one syllable inside a word.
    before = next((found for found in analyse(text) if found.start < start == found.end), None)
    if end - start == 1 and not opens_word and not (before and before.tag.startswith(("J", "E", "MM"))):
        return False
    if not inside or inside[0].start != start or inside[-1].end != end:
        return False
    return (
        inside[-1].tag.startswith(("NN", "NP"))
        if end - start == 1
        else not inside[0].tag.startswith(("E", "J"))
    )


def pieces(text: str) -> Iterator[tuple[int, str]]:
    """Parts that are short enough to analyse, each with its offset."""
    start = 0
    while start < len(text):
        end = start + _PIECE
        if end < len(text):
            breaks = (text.rfind(mark, start + _PIECE // 2, end) for mark in ("\n", ". ", " "))
            end = next((found + 1 for found in breaks if found > 0), end)
        yield start, text[start:end]
        start = end


@lru_cache(maxsize=1024)
def analyse(piece: str) -> tuple[Morpheme, ...]:
    """The likeliest reading of a short text."""
    return _as_morphemes(_kiwi().tokenize(piece))


def close_readings(piece: str, margin: float) -> list[tuple[Morpheme, ...]]:
    """The readings whose log-likelihood is within the margin of the best one's."""
    readings = _kiwi().analyze(piece, top_n=6)
    return [_as_morphemes(tokens) for tokens, score in readings if readings[0][1] - score <= margin]


def joined(parts: list[tuple[str, str]]) -> str:
    """One word from its morphemes, each as form and tag."""
    return str(_kiwi().join(parts)).replace(" ", "")


def _as_morphemes(tokens: list[Any]) -> tuple[Morpheme, ...]:
    found, sentence = [], 0
    for token in tokens:
        found.append(Morpheme(token.form, token.tag, token.start, token.end, token.sent_position != sentence))
        sentence = token.sent_position
    return tuple(found)


@cache
def _kiwi() -> Any:
    from kiwipiepy import Kiwi
    from kiwipiepy_model import get_model_path

    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # It warns that 0 now means no threads, as wanted.
        # The dictionary of phrases would take a film's title for one noun, particles and all.
        return Kiwi(num_workers=0, model_path=get_model_path(), load_multi_dict=False)
