"""Exact numbers with their units."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

# For each dimension, the spellings of each unit by its size.
_TABLE = {
    "length": {
        1: "mm 밀리미터",
        10: "cm 센티미터 센티 centimeter",
        10**3: "m 미터 meter metre",
        10**6: "km 킬로미터 kilometer",
    },
    "area": {1: "cm^2 제곱센티미터", 10**4: "m^2 제곱미터", 10**10: "km^2 제곱킬로미터"},
    "volume": {1: "ml mL cc cm^3 밀리리터 세제곱센티미터", 10**3: "L 리터 liter", 10**6: "m^3 세제곱미터"},
    "mass": {1: "mg 밀리그램", 10**3: "g 그램 gram", 10**6: "kg 킬로그램 kilogram", 10**9: "톤 ton"},
    "time": {
        1: "초 sec second",
        60: "분 min minute",
        3600: "시간 hr hour",
        86400: "일 day",
        604800: "주일 주 week",
    },
    "calendar": {1: "개월 달 month", 12: "년 year"},
    "feet": {1: "인치 inch inches", 12: "피트 ft feet foot"},
    "speed": {5: "km/h", 18: "m/s"},
    "dollar": {1: "센트 cent", 100: "달러 dollar USD"},
    "won": {1: "원 won KRW"},
    "degree": {1: "° °C °F 도 degree"},
    "percent": {1: "% 퍼센트 프로 percent"},
}


class Unit(NamedTuple):
    dimension: str
    size: int
    name: str


_UNITS = {
    spelling: Unit(dimension, size, spellings.split()[0])
    for dimension, sizes in _TABLE.items()
    for size, spellings in sizes.items()
    for spelling in spellings.split()
}
UNIT = re.compile(
    "(?:"
    + "|".join(
        re.sub(r"\\\^(\d)", r"\\^(?:\1|\\{\1\\})", re.escape(spelling))
        + ("s?(?![A-Za-z^_(])" if spelling.isascii() and spelling[-1].isalpha() else "")
        for spelling in sorted(_UNITS, key=len, reverse=True)
    )
    + ")(?! 수[도가]? )"
)
_DECIMAL = r"(?:\d+(?:\.\d+)?|\.\d+)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<decimal>{_DECIMAL})(?:[eE](?P<power>[-+]?\d{{1,3}}))?"
    rf"|(?:(?P<whole>\d+) ?)?\\frac ?\{{ ?(?P<top>-?{_DECIMAL}) ?\}} ?\{{ ?(?P<bottom>-?{_DECIMAL}) ?\}}"
    rf"|(?:(?P<whole2>\d+) )?(?P<top2>{_DECIMAL}) ?/ ?(?P<bottom2>{_DECIMAL}))"
)
_EULER = re.compile(r"-?[2-9]\d?e[-+][1-9]")  # 2e-2 is twice e, less two
_ROUNDED_FROM = 6  # decimal places, as in math-verify


class Quantity(NamedTuple):
    value: Fraction
    unit: Unit | None = None
    places: int = 0  # decimal places, where it was written with a point

    def __str__(self) -> str:
        """The same for all equal numbers. Decimal has no limit on digits, as int has."""
        top, bottom = self.value.as_integer_ratio()
        for places in range(13):
            if 10**places % bottom == 0:
                sign, digits, _ = Decimal(top * 10**places // bottom).as_tuple()
                return f"{Decimal((sign, digits, -places)):f}"
        return f"{Decimal(top):f}/{Decimal(bottom):f}"


def unit_named(spelling: str) -> Unit:
    name = spelling.replace("{", "").replace("}", "")
    return _UNITS.get(name) or _UNITS[name.removesuffix("s")]


def read_number(text: str, unit: Unit | None = None) -> Quantity | None:
    """The value of an integer, a decimal, a fraction or a mixed number. None for anything else."""
    found = _NUMBER.fullmatch(text)
    if found is None or _EULER.fullmatch(text):
        return None
    sign = -1 if found["sign"] == "-" else 1
    if found["decimal"]:
        power = int(found["power"] or 0)
        places = len(found["decimal"].partition(".")[2].rstrip("0")) - power
        return Quantity(sign * _exact(found["decimal"]) * Fraction(10) ** power, unit, max(places, 0))
    top, bottom = _exact(found["top"] or found["top2"]), _exact(found["bottom"] or found["bottom2"])
    whole = _exact(found["whole"] or found["whole2"] or "0")
    return Quantity(sign * (whole + top / bottom), unit) if bottom else None


def _exact(digits: str) -> Fraction:
    return Fraction(Decimal(digits))


def in_unit_of(gold: Quantity, given: Quantity) -> Quantity:
    """The given quantity in the gold's unit, where one converts into the other."""
    if gold.unit and given.unit and gold.unit.dimension == given.unit.dimension and gold.unit != given.unit:
        return Quantity(given.value * given.unit.size / gold.unit.size, gold.unit)
    return given


def same_quantity(gold: Quantity, given: Quantity) -> bool:
    """A unit on one side alone is ignored. So 25% is 25, and it is also 0.25."""
    given = in_unit_of(gold, given)
    if gold.unit and given.unit:
        return gold.unit == given.unit and _same_number(gold, given)
    return _same_number(gold, given) or _same_number(_as_share(gold), _as_share(given))


def _as_share(quantity: Quantity) -> Quantity:
    if quantity.unit and quantity.unit.dimension == "percent":
        return Quantity(quantity.value / 100, None, quantity.places + 2)
    return quantity


def _same_number(a: Quantity, b: Quantity) -> bool:
    return a.value == b.value or _is_rounded(a, b.value) or _is_rounded(b, a.value)


def _is_rounded(decimal: Quantity, exact: Fraction) -> bool:
    """Whether a long decimal is the other number cut short, or a float's nearest try at it."""
    step, error = Fraction(1, 10**decimal.places), abs(decimal.value - exact)
    if decimal.places < _ROUNDED_FROM or abs(decimal.value) < 10**4 * step:  # too few digits to tell
        return False
    is_float = 10**15 * step <= abs(decimal.value) < 10**17 * step
    return error < step or (is_float and error < abs(exact) / 10**15)
