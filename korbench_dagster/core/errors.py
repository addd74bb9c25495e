"""The one exception that users are meant to read."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

_FULL_DISK = ("No space left", "disk is full", "disk I/O error", "File too large", "quota exceeded")


class KorbenchError(Exception):
    """A problem that the user can fix. The message names the cause and the fix; no traceback is shown."""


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
    """A sentence that points from a misspelt name to the nearest valid one, and lists them all."""
    names = sorted(valid)
    if not names:
        return "There are none to choose from."
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
    return (f"Did you mean '{by_lower_case[nearest[0]]}'? " if nearest else "") + f"Valid: {listed}."
