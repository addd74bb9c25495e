"""Splitting text into sentences, whether or not it is Korean and whether or not it is punctuated."""

import re
from collections.abc import Iterator

from korbench_dagster.korean.morphology import CASED, HANGUL, LETTER, QUOTES, analyse, morphemes

_SENTENCE_END = re.compile(r"""(?:(?<![.\d])\.|[?!])["'”’)\]]{0,3}\s+|[。！？।؟]+""")
_ABBREVIATION = re.compile(rf"(?<![{CASED}\d])(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|Sr|vs|Inc|Ltd|Co)\.\s+$")
_CONNECTIVES = ("고", "며", "면", "서", "지만", "도록", "려고", "듯", "듯이", "다가", "어도", "으나")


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
        quoted = mark.group().rstrip()[-1] in QUOTES and line.startswith(
            ("라고", "라며", "하고", "하며"), end
        )
        if not quoted and not _ABBREVIATION.search(line[near:end]):
            yield from _split_further(line[start:end].strip())
            start = end
    yield from _split_further(line[start:])


def _split_further(text: str) -> Iterator[str]:
    """Finds the ends that have no space after them or, where the writer uses none, no punctuation."""
    if not LETTER.search(text):
        return
    punctuated = text.rstrip("\"'”’)]").endswith((".", "?", "!"))
    start = 0
    if HANGUL.search(text) and (not punctuated or re.search(r"[.?!…]\s*[가-힣]", text)):
        for found in morphemes(text):
            after_mark = text[max(found.start - 3, 0) : found.start].rstrip().endswith((".", "?", "!", "…"))
            if found.opens_sentence and (after_mark or not punctuated):
                yield from filter(LETTER.search, [text[start : found.start].strip()])
                start = found.start
    yield from filter(LETTER.search, [text[start:].strip()])


def _runs_on(line: str) -> bool:
    if not HANGUL.match(line[-1]):
        return line.endswith(",")
    last = analyse(line[-40:])[-1]
    return last.tag.startswith(("JK", "JC", "ETM")) or (last.tag == "EC" and last.form.endswith(_CONNECTIVES))
