"""Morphemes, particles, words and sentences of Korean text, by way of kiwipiepy.

Text is analysed lazily and in short pieces, since the analyser's time grows faster than the length of its input.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

HANGUL = re.compile("[가-힣]")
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
# These are no other word, so they are particles even after a stray space.
_ONLY_PARTICLES = {"을", "를", "는", "의", "에", "에서", "에게", "한테", "께서", "으로", "부터", "까지", "처럼"}
_QUOTES = "'\"‘’“”"
_CASED = "A-Za-zÀ-ÖØ-öø-ɏͰ-ϿЀ-ӿ"

_SENTENCE_END = re.compile(r"""(?:(?<![.\d])\.|[?!])["'”’)\]]{0,3}\s+|[。！？]+""")
_ABBREVIATION = re.compile(rf"(?<![{_CASED}\d])(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|Sr|vs|Inc|Ltd|Co)\.\s+$")
_CONNECTIVES = ("고", "며", "면", "서", "지만", "도록", "려고", "듯", "듯이", "다가", "어도", "으나")


class Morpheme(NamedTuple):
    form: str
    tag: str  # from the Sejong tag set: J* particle, E* ending, N* noun, V* predicate, S* symbol
    start: int
    end: int
    opens_sentence: bool


def normalise(text: str) -> str:
    """The text as a reader sees it: composed syllables, one kind of line break, nothing invisible."""
    visible = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    # Sorting a long run of combining marks is quadratic, and no script stacks this many.
    if not unicodedata.is_normalized("NFC", visible):
        return "".join(unicodedata.normalize("NFC", piece) for piece in re.findall(r"\s+|\S{1,2000}", visible))
    return visible


def morphemes(text: str) -> Iterator[Morpheme]:
    """The morphemes of normalised text, with their offsets."""
    for offset, piece in _pieces(text):
        for found in _analyse(piece):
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
    for _, piece in _pieces(text):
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


def words_with_particles(text: str, *, case_only: bool = False) -> Iterator[str]:
    """Each word that holds a particle, contracted ones (난, 그걸) included. The copula is not counted."""
    for _, piece in _pieces(text):
        for found in _analyse(piece) if HANGUL.search(piece) else ():
            if found.tag.startswith("JK" if case_only else "J") and _is_used_as_particle(found, piece):
                before, after = piece[: found.start], piece[found.start :]
                yield re.split(r"\s", before)[-1] + re.split(r"\W", after)[0]


def _is_used_as_particle(found: Morpheme, text: str) -> bool:
    before, after = text[found.start - 1 : found.start] or " ", text[found.end : found.end + 1] or " "
    if before in _QUOTES and after in _QUOTES:  # named, as in '는'
        return False
    if before.isdigit() and found.form in ("도", "만"):  # degrees, or ten thousand
        return False
    is_own_word = before.isspace() and text[found.start : found.end] == found.form
    return not is_own_word or found.form in _ONLY_PARTICLES


def word_pattern(word: str) -> re.Pattern[str]:
    """Finds the word, ignoring case, but not `ink` in `think` or `88` in `1988`. Hangul may touch it."""

    def kind(character: str) -> str | None:
        return r"\d" if character.isdigit() else f"[{_CASED}]" if re.match(f"[{_CASED}]", character) else None

    left, right = kind(word[0]), kind(word[-1])
    body = (r"\s*" if HANGUL.search(word) else r"\s+").join(map(re.escape, word.split()))
    return re.compile((f"(?<!{left})" if left else "") + body + (f"(?!{right})" if right else ""), re.IGNORECASE)


def uses_of(word: str, text: str) -> Iterator[int]:
    """Where the word stands as a word, with or without particles: 달 is in 달이, and not in 달리기."""
    for match in word_pattern(word).finditer(text):
        start, end = match.span()
        offset = max(start - 20, 0)
        if not HANGUL.search(word) or _is_word(text[offset : end + 20], start - offset, end - offset):
            yield start


@lru_cache(maxsize=1024)
def _is_word(text: str, start: int, end: int) -> bool:
    opens_word = not HANGUL.match(text[start - 1 : start])
    # One syllable and a would-be particle are too often another word: 별로, 달고.
    if opens_word and (not HANGUL.match(text, end) or (end - start > 1 and NOUN_TAIL.match(text, end))):
        return True
    inside = [found for found in _analyse(text) if found.start < end and found.end > start]
    if not inside or inside[0].start != start or inside[-1].end != end:
        return False
    return inside[-1].tag.startswith(("NN", "NP")) if end - start == 1 else not inside[0].tag.startswith(("E", "J"))


def sentences(text: str) -> Iterator[str]:
    """Splits at full stops, and at line ends unless the clause runs on. Bare list numbers are left out."""
    unfinished: list[str] = []
    for line in text.split("\n"):
        last = None
        for sentence in _sentences_of_line(line.strip()):
            if last is not None:
                yield " ".join([*unfinished, last])
                unfinished = []
            last = sentence
        if last is not None:
            unfinished.append(last)
        if unfinished and (last is None or not _runs_on(last)):
            yield " ".join(unfinished)
            unfinished = []
    if unfinished:
        yield " ".join(unfinished)


def _sentences_of_line(line: str) -> Iterator[str]:
    start = 0
    for mark in _SENTENCE_END.finditer(line):
        end = mark.end()
        near = max(mark.start() - 5, 0)
        quoted = mark.group().rstrip()[-1] in _QUOTES and line.startswith(("라고", "라며", "하고", "하며"), end)
        if not quoted and not _ABBREVIATION.search(line[near:end]):
            yield from _split_further(line[start:end].strip())
            start = end
    yield from _split_further(line[start:])


def _split_further(text: str) -> Iterator[str]:
    """Finds the ends that have no space after them or, where the writer uses none, no punctuation."""
    if not LETTER.search(text):
        return
    punctuated = text.rstrip("\"'”’)]").endswith((".", "?", "!"))
    cuts = [0]
    if HANGUL.search(text) and (not punctuated or re.search(r"[.?!…]\s*[가-힣]", text)):
        for found in morphemes(text):
            after_mark = text[max(found.start - 3, 0) : found.start].rstrip().endswith((".", "?", "!", "…"))
            if found.opens_sentence and (after_mark or not punctuated):
                cuts.append(found.start)
    parts = (text[start:end].strip() for start, end in pairwise([*cuts, len(text)]))
    yield from filter(LETTER.search, parts)


def _runs_on(line: str) -> bool:
    if not HANGUL.match(line[-1]):
        return line.endswith(",")
    last = _analyse(line[-40:])[-1]
    return last.tag.startswith(("JK", "JC", "ETM")) or (last.tag == "EC" and last.form.endswith(_CONNECTIVES))


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(text):
        end = start + _PIECE
        if end < len(text):
            breaks = (text.rfind(mark, start + _PIECE // 2, end) for mark in ("\n", ". ", " "))
            end = next((found + 1 for found in breaks if found > 0), end)
        yield start, text[start:end]
        start = end


@lru_cache(maxsize=1024)
def _analyse(piece: str) -> tuple[Morpheme, ...]:
    found, sentence = [], 0
    for token in _kiwi().tokenize(piece):
        found.append(Morpheme(token.form, token.tag, token.start, token.end, token.sent_position != sentence))
        sentence = token.sent_position
    return tuple(found)


@cache
def _kiwi() -> Any:
    from kiwipiepy import Kiwi

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It warns that 0 now means no threads, as wanted.
        # The dictionary of phrases would take a film's title for one noun, particles and all.
        return Kiwi(num_workers=0, load_multi_dict=False)
