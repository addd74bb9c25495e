"""The one exception that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class KorbenchError(Exception):
    """A problem that the user can fix. The message names the cause and the fix; no traceback is shown."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a misspelt name to the nearest valid one, and lists them all."""
    names = sorted(valid)
    if not names:
        return "There are none to choose from."
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
    return (f"Did you mean '{by_lower_case[nearest[0]]}'? " if nearest else "") + f"Valid: {listed}."
