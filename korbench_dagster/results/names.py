"""Long model names, which often differ only at the end."""

import re
from collections.abc import Iterable
from itertools import groupby, takewhile

_LONG_NAME = 24
_ALIKE = 12  # Names that agree on this many characters are relatives.


def stems_of(names: Iterable[str]) -> dict[str, int]:
    """For each long name, the length of the opening words that its relatives share, less the last of them."""
    stems: dict[str, int] = {}
    for _, group in groupby(sorted(names), lambda name: name[:_ALIKE]):
        if len(relatives := list(group)) > 1:
            columns = zip(*(name[:-1] for name in relatives), strict=False)
            shared = takewhile(lambda letters: len(set(letters)) == 1, columns)
            words = re.match(r".*[-_/ @](?=.*[-_/ @])", "".join(letters[0] for letters in shared))
            stems |= {name: words.end() for name in relatives if words and len(name) > _LONG_NAME}
    return stems
