"""From bytes to text."""

import codecs
import re
import unicodedata
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError

_JAMO_RUN = re.compile("[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?|[가-힣][\u11a8-\u11c2]")
_SYLLABLE = re.compile("[가-힣]")
_SAMPLE = 2**16
# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_FIX = "Save the file as UTF-8, or set `encoding`."


def compose_hangul(text: str) -> str:
    """Joins jamo into syllables. Full NFC would also rewrite some Hanja."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return _JAMO_RUN.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)


def read_text(path: Path, encoding: str | None) -> str:
    """The file's text without a byte-order mark. The encoding is detected unless it is given."""
    data = path.read_bytes()
    chosen = encoding or _detect(data)
    try:
        text = data.decode(chosen)
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].decode(chosen, "replace").count("\n") + 1
        tried = "UTF-8 or cp949" if chosen == "cp949" and not encoding else chosen
        raise KorbenchError(f"{path}, line {line}: the text is not valid {tried}. {_FIX}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise KorbenchError(
            f"{path}, line {line}: a NUL character shows that this is not {chosen} text. {_FIX}"
        )
    if chosen == "cp949" and not encoding and not _is_likely_korean(text):
        raise KorbenchError(f"{path} is not UTF-8, and read as cp949 it does not look like Korean. {_FIX}")
    return text.lstrip("\ufeff")


def _detect(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    head = data[:_SAMPLE]
    if b"\0" in head:
        # Counting zero bytes would mislead: the low byte of 가 is zero too.
        separators = {
            encoding: sum(map(head.decode(encoding, "replace").count, '\n\r,;\t"'))
            for encoding in ("utf-8", "utf-16-le", "utf-16-be")
        }
        best = max(("utf-16-le", "utf-16-be"), key=separators.__getitem__)
        if separators[best] * 4 > separators["utf-8"]:
            return best
    as_utf8 = data.decode("utf-8", "replace")
    faults = as_utf8.count("\ufffd") - data.count("\ufffd".encode())
    # UTF-8 with a few damaged bytes is reported as that, not misread as cp949.
    return "utf-8" if faults == 0 or len(_SYLLABLE.findall(as_utf8[:_SAMPLE])) > faults else "cp949"


def _is_likely_korean(text: str) -> bool:
    """Other code pages decode as cp949 too, but into syllables that are too rare for EUC-KR."""
    syllables = _SYLLABLE.findall(text[:_SAMPLE])
    rare = sum(len(syllable.encode("euc-kr")) > 2 for syllable in syllables)
    return rare * 2 <= len(syllables)
