"""KITE's real rows, against its own scorer's verdicts and against model-labelled ones."""

import hashlib
import json
from collections import Counter
from pathlib import PurePosixPath

import pytest

from korbench_dagster.scorers.instructions import errata
from korbench_dagster.scorers.instructions.kinds import instructions_of
from tests.benchmarks.kite.support import load, make, score_item
from tests.reference import reference

KINDS = ("kite_general", "kite_korean")


@pytest.fixture(scope="module")
def items():
    return {item.item_id: item for kind in KINDS for item in load(make(kind), reference("data/kite"))}


def checked(items, name):
    benchmark = make("kite_korean")
    for line in reference(f"expected/{name}.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        yield case, score_item(benchmark, items[f"{case['subset']}/{case['key']}"], case["response"]).checks


def test_the_pinned_hashes_and_counts_are_those_of_the_files(items):
    for kind in KINDS:
        for name, digest in make(kind).source.sha256.items():
            content = reference(f"data/kite/{PurePosixPath(name).name}").read_bytes()
            assert hashlib.sha256(content).hexdigest() == digest
    counts = Counter(item.subset for item in items.values() for _ in instructions_of(item))
    assert counts == {"general": 562, "acrostic": 59, "honorifics": 45, "numbers": 45, "postposition": 48}


def test_strict_and_loose_equal_the_official_scorer(items):
    for case, checks in checked(items, "kite_official"):
        assert [check.strict for check in checks] == case["strict"], case
        assert [check.loose for check in checks] == case["loose"], case


def test_corrected_agrees_with_the_labels(items):
    agrees = [
        [check.corrected for check in checks] == case["expected"]
        for case, checks in checked(items, "kite_corrected")
        if not case["policy"]
    ]
    assert sum(agrees) / len(agrees) >= 0.95


@pytest.mark.parametrize(
    ("reply", "general", "korean"), [("네", 143, 57), (None, 295, 67)], ids=["yes", "echo"]
)
def test_empty_strategies_score_as_under_the_official_scorer(items, reply, general, korean):
    benchmark, passed = make("kite_korean"), Counter()
    for item in items.values():
        checks = score_item(benchmark, item, reply or item.question).checks
        passed[item.subset == "general"] += sum(check.strict for check in checks)
        if reply:
            assert not any(check.corrected for check in checks if check.instruction_id.startswith("Korean:"))
    assert passed == {True: general, False: korean}


def test_every_erratum_finds_its_rows(items):
    for erratum in errata.ERRATA:
        for key in (entry.partition("=")[0] for entry in erratum.rows.split()):
            assert erratum in errata.errata_of(items[f"{erratum.subset}/{key}"]).values()
    kinds = Counter(defect.kind for defect in make("kite_general").defects(list(items.values())))
    assert set(kinds) == set(errata.KINDS) and kinds["non_korean_argument"] == 150
