"""The one exception that users are meant to read."""

import errno
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from unicodedata import normalize

_LIKELY = 0.75  # two swapped letters among four
_FULL_DISK = ("No space left", "disk is full", "disk I/O error", "File too large", "quota exceeded")


class KorbenchError(Exception):
    """A problem that the user can fix. The message names the cause and the fix; no traceback is shown."""


class WaitingError(KorbenchError):
    """Nothing is wrong, but people have yet to do their part."""


def explain(error: BaseException) -> str:
    """One line for any failure, with the fix where it is known."""
    if isinstance(error, KorbenchError):
        return str(error)
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # DuckDB and SQLite report it only in words.
    if is_full or any(words in str(error) for words in _FULL_DISK):
        return (
            "The disk is full, or a file cannot grow. Finished work is kept. "
            "Free some space (`korbench gc` may help) and run again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check that path and its permissions."
    return f"Unexpected {type(error).__name__}: {error}"


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that lists the valid names, and points to one if `name` is a likely slip for it."""
    names = sorted(valid)
    if not names:
        return "There are none to choose from."
    likeness = {candidate: _likeness(name, candidate) for candidate in names}
    nearest = max(names, key=likeness.__getitem__)
    listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
    return (f"Did you mean '{nearest}'? " if likeness[nearest] >= _LIKELY else "") + f"Valid: {listed}."


def _likeness(name: str, candidate: str) -> float:
    """Shared words are set aside: kmmlu_redux and kmmlu_pro are as unlike as redux and pro."""
    typed, meant = (re.findall(r"[^\W_]+", normalize("NFKD", text).casefold()) for text in (name, candidate))
    extra, lacking = (
        "".join(word for word in a if word not in b) for a, b in ((typed, meant), (meant, typed))
    )
    if "".join(typed) == "".join(meant) or not (extra or lacking):
        return 1.0
    is_shortened = len(name) > 2 and "".join(meant).startswith("".join(typed))
    # max_new_tokens is max_tokens with a word too many, but kmmlu_redux is not kmmlu.
    if is_shortened or not extra or (not lacking and len(meant) > 1):
        return _LIKELY + 0.01 if typed else 0.0
    return SequenceMatcher(None, extra, lacking).ratio()
