"""Reading a survey's shares from one cell, in each spelling that a program or a person would give them."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from korbench_dagster.benchmarks.kornat.scale import options_named

_ROUNDING = Decimal("0.03")  # Five shares at two decimals can miss 1 by 0.025.
_LONGEST = 5000
_NUMBER = re.compile(r"""(['"]?)((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?) ?(%?)\1""")
_WRAPPED_NUMBER = re.compile(r"(?:(?:np|numpy)\.(?:float|int)[0-9]*|Decimal)\(([^()]*)\)")
_BARE_PERCENT = re.compile(r"(?<=:)\s*([0-9.]+) ?%(?=\s*[,}])")


def parse_distribution(value: Any, choices: Sequence[str]) -> tuple[float, ...]:
    """Each option's share as a fraction, never rescaled. Raises ValueError with the cause."""
    entries = _parse(value) if isinstance(value, str) else value
    if isinstance(entries, dict):
        entries = list(entries.items())
    if not isinstance(entries, list):
        raise ValueError("it is neither a list nor a mapping")
    if len(entries) != len(choices):
        raise ValueError(f"it has {len(entries)} shares for {len(choices)} options")
    if all(isinstance(entry, list | tuple) and len(entry) == 2 for entry in entries):
        entries = _in_option_order(entries, choices)
    return tuple(map(float, as_fractions([str(entry) for entry in entries])))


def as_fractions(shares: Sequence[str]) -> list[Decimal]:
    """Shares written as fractions or as percentages. Their sum tells which."""
    numbers, marked = [], set()
    for share in shares:
        found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", share).strip())
        if not found:
            raise ValueError(f"{share[:40]!r} is not a number of 0 or more")
        numbers.append(Decimal(found[2]))
        if numbers[-1]:
            marked.add(bool(found[3]))
    if len(marked) > 1:
        raise ValueError("only some of the shares have a percent sign")
    total = sum(numbers, Decimal(0))
    for whole in (100,) if True in marked else (1, 100):
        if abs(total / whole - 1) <= _ROUNDING and max(numbers) <= whole:
            return [number / whole for number in numbers]
    raise ValueError(f"the shares add up to {float(total):g}{'%' * (True in marked)}, not to 1 or 100%")


def _parse(text: str) -> Any:
    if len(text) > _LONGEST:
        raise ValueError("it is too long")
    text = _WRAPPED_NUMBER.sub(r"\1", text).strip()
    if text.startswith("{"):
        return _pairs(_BARE_PERCENT.sub(r"'\1%'", text))
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip()
    text = re.sub(r"(?<=[0-9]) %", "%", text.rstrip(",;"))
    if ";" in text:  # where the decimal mark may be a comma
        return text.replace(",", ".").split(";")
    return re.split(r"\s*[,|]\s*|\s+", text) if text else []  # NumPy prints no commas


def _pairs(text: str) -> list[tuple[str, str]]:
    """A mapping in JSON or Python, of which a repeated key keeps both entries. Nothing is evaluated."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about unknown escapes
            mapping = ast.parse(text, mode="eval").body
        if isinstance(mapping, ast.Dict):
            return [
                (_text(key), _text(share)) for key, share in zip(mapping.keys, mapping.values, strict=True)
            ]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise ValueError("it is not a mapping in JSON or Python")


def _text(node: ast.expr | None) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node) if node else ""


def _in_option_order(pairs: Sequence[Sequence[Any]], choices: Sequence[str]) -> list[Any]:
    keys = [str(key).strip() for key, _ in pairs]
    first = 0 if set(keys) == set(map(str, range(len(choices)))) else 1
    shares = {}
    for key, (_, share) in zip(keys, pairs, strict=True):
        named = options_named(key, choices, first=first)
        if len(named) != 1:
            raise ValueError(f"the key {key[:40]!r} names {'more than one' if named else 'no'} option")
        shares[named.pop()] = share
    if len(shares) < len(choices):
        raise ValueError("two keys name the same option")
    return [shares[index] for index in range(len(choices))]
