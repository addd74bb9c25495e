"""Lists that were flattened into one cell on the way to CSV or XLSX."""

import ast
import json
import re
import tokenize
import warnings
from io import StringIO
from typing import Any

from korbench_dagster.readers.text import compose_hangul

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_list(value: Any) -> list[Any] | None:
    """A list, or the flat list that a cell spells in JSON or as Python and NumPy print it. Otherwise None."""
    if isinstance(value, list):
        return value
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return None
    try:
        parts = json.loads(value, parse_float=str)
    except (ValueError, RecursionError):
        parts = _printed_list(value.strip())
    if parts is None or any(isinstance(part, list | dict) or _SURROGATE.search(str(part)) for part in parts):
        return None
    return [compose_hangul(part) if isinstance(part, str) else part for part in parts]


def _printed_list(text: str) -> list[Any] | None:
    # Token by token: NumPy prints no commas, and Python would join its neighbouring strings into one.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about unknown escapes
            tokens = [
                token for token in tokenize.generate_tokens(StringIO(text).readline) if token.string.strip()
            ]
            inner = [token for token in tokens[1:-1] if token.string != ","]
            if tokens[-1].string != "]" or any(token.string[0] not in "'\"" for token in inner):
                return None
            return [ast.literal_eval(token.string) for token in inner]
    except (tokenize.TokenError, SyntaxError, ValueError):
        return None
