"""Keeping text from being run as a formula when a CSV file is opened in a spreadsheet."""

import re

# Some spreadsheets skip leading space, and take the full-width forms too.
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_plain_text(text: str) -> str:
    """Puts an apostrophe before whatever would be a formula."""
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text
