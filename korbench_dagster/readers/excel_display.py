"""The text that Korean Excel displays for a number or a date: 007, 50%, 1,000원, 3월 1일."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

from openpyxl.utils.datetime import from_excel

# Built-in formats that a file gives by number alone, because they depend on the locale.
KOREAN_FORMATS = {
    **dict.fromkeys((14, 34, 35, 52, 53, 55, 56), "yyyy-mm-dd"),
    **dict.fromkeys((27, 36, 50, 57), 'yyyy"年" mm"月" dd"日"'),
    **dict.fromkeys((28, 29, 51, 54, 58), "mm-dd"),
    22: "yyyy-mm-dd h:mm",
    30: "mm-dd-yy",
    31: 'yyyy"년" mm"월" dd"일"',
    32: 'h"시" mm"분"',
    33: 'h"시" mm"분" ss"초"',
}
_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^]]*]|general|g/표준|am/pm|[#?0]*\s?[#?]+/[?\d]+|[#?0][#?0,]*(?:\.[#?0]*)?(?:e[+-]0+)?'
    r"|y+|m+|d+|h+|s+|a{3,4}|.",
    re.IGNORECASE | re.DOTALL,
)
_COLOUR = re.compile(
    r"\[(black|blue|cyan|green|magenta|red|white|yellow|color\s?\d+|빨강|파랑)]", re.IGNORECASE
)
_DATE_PART = re.compile(r"y+|m+|d+|h+|s+|a{3,4}|am/pm|\[h+]", re.IGNORECASE)
_GENERAL = ("general", "g/표준", "@")
_SYSTEM_FORMATS = {"[$-F800]": 'yyyy"년" m"월" d"일" aaaa', "[$-F400]": "[$-412]AM/PM h:mm:ss"}
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


class _UnsupportedError(Exception):
    pass


def display(value: Any, number_format: str, epoch: datetime) -> str | None:
    """None where the format is not understood, since a guess could show a different option."""
    if isinstance(value, bool):
        return str(value).upper()
    number_format = _SYSTEM_FORMATS.get(number_format[:8].upper(), number_format)
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(_COLOUR.sub("", number_format or "General")):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    try:
        is_number = isinstance(value, int | float)
        if any(map(_DATE_PART.fullmatch, sections[0])):
            return _moment(from_excel(value, epoch) if is_number else value, sections[0], epoch).strip()
        return _number(value, sections).strip() if is_number else str(value)
    except (_UnsupportedError, ArithmeticError, ValueError):
        return None


def _literal(token: str) -> str:
    if token[0] == '"':
        return token[1:-1]
    if token[0] in "\\_*":
        return token[1:] if token[0] == "\\" else ""  # the other two only pad
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]  # a currency sign, then a locale
    if token[0] in "[#?0":
        raise _UnsupportedError
    return token


def _number(value: float, sections: list[list[str]]) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    section = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    tokens, sign = sections[section], "-" if number < 0 and section == 0 else ""
    if any(token.startswith("[") for token in sections[0] if not token.startswith("[$")):
        raise _UnsupportedError  # a condition, or numerals in words
    if sum(token[0] in "#?0" for token in tokens) > 1:
        raise _UnsupportedError
    number = abs(number) * 100 ** tokens.count("%")
    return sign + "".join(_number_part(number, token) for token in tokens)


def _number_part(number: Decimal, token: str) -> str:
    if token.lower() in _GENERAL:
        return f"{number:f}"
    if token.lstrip()[:1] not in ("#", "?", "0"):
        return _literal(token)
    if "/" in token:
        return _fraction(number, token.strip())
    pattern, _, exponent = token.upper().partition("E")
    if not exponent:
        return _fixed(number, pattern)
    if pattern.partition(".")[0] != "0":
        raise _UnsupportedError
    rounded = Context(prec=pattern.count("0") + pattern.count("#"), rounding=ROUND_HALF_UP).plus(number)
    power = rounded.adjusted() if rounded else 0
    return f"{_fixed(rounded.scaleb(-power), pattern)}E{power:+0{len(exponent)}d}"


def _fixed(number: Decimal, pattern: str) -> str:
    whole_pattern, point, places = pattern.partition(".")
    thousands = len(whole_pattern) - len(whole_pattern.rstrip(","))
    rounded = _WIDE.quantize(number.scaleb(-3 * thousands), Decimal(1).scaleb(-len(places)))
    whole, _, decimals = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_pattern.count("0"))
    if "," in whole_pattern.rstrip(","):
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    return whole + point + decimals.rstrip("0").ljust(places.count("0"), "0")


def _fraction(number: Decimal, pattern: str) -> str:
    above, _, below = pattern.partition("/")
    whole = int(number) if " " in above else 0
    rest = Fraction(number - whole)
    denominator = int(below) if below.isdigit() else rest.limit_denominator(10 ** len(below) - 1).denominator
    numerator = round(rest * denominator)
    if " " in above and numerator in (0, denominator):
        return str(whole + numerator // denominator)
    return f"{whole or ''} {numerator}/{denominator}".strip()


def _moment(value: Any, tokens: list[str], epoch: datetime) -> str:
    if isinstance(value, timedelta):
        value = epoch + value
    elif isinstance(value, time):
        value = datetime.combine(epoch, value)
    elif not isinstance(value, datetime) and isinstance(value, date):
        value = datetime.combine(value, time())
    codes = [token.lower() if _DATE_PART.fullmatch(token) else "" for token in tokens]
    parts = _date_parts(value, epoch, twelve_hours="am/pm" in codes, korean="[$-412]" in tokens)
    shown = []
    for position, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        before = next(filter(None, reversed(codes[:position])), "")
        after = next(filter(None, codes[position + 1 :]), "")
        if code in ("m", "mm") and ("h" in before or "s" in after):
            shown.append(f"{value.minute:0{len(code)}d}")
        elif code and code not in parts:
            raise _UnsupportedError
        else:
            shown.append(parts[code] if code else _literal(token))
    return "".join(shown)


def _date_parts(moment: datetime, epoch: datetime, *, twelve_hours: bool, korean: bool) -> dict[str, str]:
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    weekday = "월화수목금토일"[moment.weekday()]
    elapsed_hours = (moment - epoch) // timedelta(hours=1)
    return {
        **{code * width: f"{number:0{width}d}" for code, number in numbers.items() for width in (1, 2)},
        "yy": f"{moment:%y}",
        "yyyy": str(moment.year),
        "mmm": f"{moment:%b}",
        "mmmm": f"{moment:%B}",
        "ddd": weekday if korean else f"{moment:%a}",
        "dddd": f"{weekday}요일" if korean else f"{moment:%A}",
        "aaa": weekday,
        "aaaa": f"{weekday}요일",
        "[h]": str(elapsed_hours),
        "[hh]": f"{elapsed_hours:02d}",
        "am/pm": (("오전", "오후") if korean else ("AM", "PM"))[moment.hour >= 12],
    }
