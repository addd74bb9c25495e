"""One plain spelling for the many ways in which LaTeX, Markdown and Unicode write the same thing."""

import re

from korbench_dagster.scorers.maths.korean_numbers import in_digits
from korbench_dagster.scorers.statements import closing_brace

_SYMBOLS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | {"×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": r"\div ", "±": r"\pm ", "⁄": "/", "∼": "~"}
    | {
        "π": r"\pi ",
        "∞": r"\infty ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "∪": r"\cup ",
        "∅": r"\emptyset ",
    }
    | {"θ": r"\theta ", "α": r"\alpha ", "β": r"\beta ", "≒": "≈", "℃": "°C", "º": "°", "ℓ": "L"}
    | {
        "½": r"\frac{1}{2}",
        "⅓": r"\frac{1}{3}",
        "⅔": r"\frac{2}{3}",
        "¼": r"\frac{1}{4}",
        "¾": r"\frac{3}{4}",
    }
    | {
        "㎝": "cm",
        "㎜": "mm",
        "㎞": "km",
        "㎏": "kg",
        "㎎": "mg",
        "㎖": "mL",
        "㎡": "m²",
        "㎠": "cm²",
        "㎤": "cm³",
    }
    | dict.fromkeys('₩￦€£¥`"“”‘’「」', "")
    | {chr(ord("①") + n): f"{n + 1}번" for n in range(10)}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ", "0123456789-n")
_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|normal)?|math(?:bf|rm|it|sf)|mbox|boldsymbol|bm|underline|boxed|fbox) ?(?=\{)"
)
_RADICAND = r"(?:\(([^()]{1,200})\)|\{([^{}]{1,200})\}|(\d{1,30}(?:\.\d{1,30})?|[a-z]))"
_REWRITES = [
    (re.compile(pattern), written)
    for pattern, written in {
        r"\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?|\\(?:display|text)style|\\!": "",
        r"\\(?:begin|end)\{(?:align|aligned|equation)\*?\}|&(?= ?=)": " ",
        r"(?<=\d)(?:\{,\}|\\,|,\\[,;! ])(?=\d{3}(?!\d))": ",",
        r"(?<!\\)\\[,;: ]|\\q?quad|(?<!\d)~(?=[^\d ])|(?<=\d)~(?=[A-Za-z가-힣\\])": " ",
        r"(?<!\\)\\[()\[\]]|\\?\$": "",
        r"(?<=[\w)])\*\*(?=[\d(])": "^",
        r"\*\*|__|(?<![^\s])\*(?=\S)|(?<=\S)\*(?![\w(\\])": "",
        r"\\[dtc]frac": r"\\frac",
        r"\\%": "%",
        r"\\sim(?![a-z])": "~",
        r"\\approx|\\fallingdotseq": "≈",
        r"\^ ?(?:\\circ|\{ ?\\circ ?\})|\\degree": "°",
        rf"(?:√|(?<![\\a-z])sqrt) ?{_RADICAND}": r"\\sqrt{\1\2\3}",
        r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)(?![A-Za-z])": r"\\\1",
        r"(?<![\\A-Za-z])inf(?:inity)?(?![A-Za-z])|무한대": r"\\infty ",
        r"\\(sin|cos|tan) ?(?:\((\d{1,3})°\)|(\d{1,3})°)": r"\\\1(\\frac{\2\3\\pi}{180})",
        r"(?:\{ ?\})?_\{?(\d{1,4})\}? ?C ?_\{?(\d{1,4})\}?": r"\\binom{\1}{\2}",
        r"\^(-\d{1,30}|\d{2,30})": r"^{\1}",
        "<=": r"\\le ",
        ">=": r"\\ge ",
        r"\s+": " ",
    }.items()
]
_GROUPED = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:(?:,\d{3}){1,2000}|(?: 000){1,9})(?!,?\d)")


def plain(text: str) -> str:
    """Without delimiters, styles or thousands separators, and with Korean numbers in digits."""
    text = _unwrapped(text).translate(_SYMBOLS)
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ]+", lambda raised: f"^{{{raised[0].translate(_RAISED)}}}", text)
    for pattern, written in _REWRITES:
        text = pattern.sub(written, text)
    return in_digits(_GROUPED.sub(_ungrouped, text).strip()).strip()


def squeezed(text: str) -> str:
    """What is left of a plain text when spacing, case and punctuation between words do not count."""
    return re.sub(r"\s|[.,](?!\d)|(?<!\d),|(?<=[_^])\{(\w)\}", r"\1", text).casefold()


def _unwrapped(text: str) -> str:
    position = 0
    for _ in range(100):
        wrapper = _WRAPPER.search(text, position)
        if wrapper is None:
            break
        position, end = wrapper.start(), closing_brace(text, wrapper.end())
        if end is None:
            position = wrapper.end()
            continue
        inner = text[wrapper.end() + 1 : end]
        gap = " " if inner[:1].isascii() and inner[:1].isalpha() else ""  # so that 5\text{m} is not 5m
        text = f"{text[:position]}{gap}{inner}{text[end + 1 :]}"
    return text


def _ungrouped(found: re.Match[str]) -> str:
    before, after = (
        found.string[found.start() - 1 : found.start()],
        found.string[found.end() : found.end() + 1],
    )
    is_pair = (
        before in ("(", "[") and after in (")", "]") and found[0].count(",") == 1 and ",0" not in found[0]
    )
    return found[0] if is_pair else re.sub("[, ]", "", found[0])
