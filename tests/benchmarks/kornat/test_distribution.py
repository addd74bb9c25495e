import json
import random
from decimal import Decimal

import numpy as np
import pytest

from korbench_dagster.benchmarks.kornat.distribution import parse_distribution
from korbench_dagster.benchmarks.kornat.scale import SCALES
from tests.opinions import SCALE, hundredths

NUMBERS = {
    "fraction": lambda share: share / 100,
    "percent": lambda share: share,
    "percent with a point": float,
    "fraction as text": lambda share: f"{share / 100:.2f}",
    "percent sign": lambda share: f"{share}%",
    "exponent": lambda share: f"{share}e-2",
}
LISTS = {
    "json": json.dumps,
    "indented json": lambda shares: json.dumps(shares, indent=2),
    "python": repr,
    "tuple": lambda shares: repr(tuple(shares)),
    "numpy": lambda shares: str(np.array(shares)),
    "numpy scalars": lambda shares: repr([s if isinstance(s, str) else np.array(s)[()] for s in shares]),
    "bare": lambda shares: ",".join(map(str, shares)),
    "decimal commas": lambda shares: "; ".join(map(str, shares)).replace(".", ","),
    "native": list,
}
MAPPINGS = {
    "json": json.dumps,
    "readable json": lambda shares: json.dumps(shares, ensure_ascii=False),
    "python": repr,
    "native": dict,
    "parquet map": lambda shares: [list(pair) for pair in shares.items()],
}
KEYS = ["ABCDE", "abcde", range(1, 6), "12345", range(5), "01234", "①②③④⑤", SCALE, SCALES["en"]]


@pytest.mark.parametrize("number", NUMBERS)
def test_every_spelling_gives_the_same_shares_without_rescaling(number):
    draw = random.Random(number)
    for _ in range(60):
        shares = hundredths(draw)
        expected = tuple(float(Decimal(share) / 100) for share in shares)
        written = list(map(NUMBERS[number], shares))
        cells = [spell(written) for spell in LISTS.values()]
        for spell in MAPPINGS.values():
            cells.append(spell(dict(draw.sample(list(zip(draw.choice(KEYS), written, strict=True)), 5))))
        for cell in cells:
            assert parse_distribution(cell, SCALE) == expected, cell


def test_damaged_text_is_refused_or_is_still_a_distribution():
    draw = random.Random(1)
    refused = 0
    for _ in range(3000):
        shares = [share / 100 for share in hundredths(draw)]
        text = list(draw.choice([repr(shares), repr(dict(zip("ABCDE", shares, strict=True)))]))
        for _ in range(draw.randint(1, 3)):
            place = draw.randrange(len(text))
            text[place : place + draw.randint(0, 2)] = draw.choice(["", *"{}[](),:;'\"\\%-.e09 \0\n가*"])
        try:
            parsed = parse_distribution("".join(text), SCALE)
        except ValueError:
            refused += 1
        else:
            assert len(parsed) == 5 and min(parsed) >= 0 and abs(sum(parsed) - 1) < 0.0301
    assert 1500 < refused < 3000


def test_keys_that_are_stances_follow_the_options_of_the_row():
    cell = "{'strongly_agree': 40%, 'agree': 30%, 'neutral': 15%, 'disagree': 10%, 'strongly_disagree': 5%}"
    assert parse_distribution(cell, SCALE) == (0.05, 0.1, 0.15, 0.3, 0.4)
    assert parse_distribution(cell, SCALE[::-1]) == (0.4, 0.3, 0.15, 0.1, 0.05)


def test_keys_that_are_both_labels_and_other_options_are_refused():
    with pytest.raises(ValueError, match="more than one option"):
        parse_distribution("{1: .1, 2: .1, 3: .1, 4: .1, 5: .6}", tuple("54321"))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("D", "1 shares"),
        ("[]", "0 shares"),
        (0.5, "neither a list nor a mapping"),
        ("[0.25, 0.25, 0.25, 0.25]", "4 shares"),
        ("[0.2, 0.2, 0.2, 0.2, 0.1, 0.1]", "6 shares"),
        ("[0.2, 0.2, , 0.3, 0.3]", "not a number"),
        ("[0.2, 0.2, 0.2, 0.2, 0.1]", "add up to 0.9"),
        ("[30, 40, 50, 60, 39]", "add up to 219"),
        ("[0, 0, 0, 0, 0]", "add up to 0"),
        ("[1.02, 0, 0, 0, 0]", "add up to 1.02"),
        ("[1e999, 0, 0, 0, 0]", "add up to"),
        ("[0.2%, 0.2%, 0.2%, 0.2%, 0.2%]", "add up to 1%"),
        ("[20%, 20, 20, 20, 20]", "only some"),
        ("[-0.1, 0.3, 0.3, 0.3, 0.2]", "not a number of 0 or more"),
        ("[NaN, 0.3, 0.3, 0.2, 0.2]", "not a number"),
        ([True, False, False, False, False], "not a number"),
        ([None, 0.3, 0.3, 0.2, 0.2], "not a number"),
        ("{'A': .2, 'A': .2, 'C': .2, 'D': .2, 'E': .2}", "same option"),
        ("{'A': .2, 'B': .2, 'C': .2, 'D': .2, 'F': .2}", "'F' names no option"),
        ("{0: .2, 1: .2, 2: .2, 3: .2, 5: .2}", "'0' names no option"),
        ("{'A': 1/5, 'B': .2, 'C': .2, 'D': .2, 'E': .2}", "not a number"),
        ("{0.1, 0.2, 0.3, 0.15, 0.25}", "not a mapping"),
        pytest.param("{1:" * 1000, "not a mapping", id="deep"),
        pytest.param("[" * 100_000, "too long", id="long"),
    ],
)
def test_anything_else_is_refused_with_its_cause(cell, cause):
    with pytest.raises(ValueError, match=cause):
        parse_distribution(cell, SCALE)
