"""A survey's forms, and how many people must answer them. Nothing here makes up an answer."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

from korbench_dagster.benchmarks.kornat.prompts import language_of
from korbench_dagster.benchmarks.kornat.scale import SCALES
from korbench_dagster.benchmarks.survey.questions import read_checks_of
from korbench_dagster.benchmarks.survey.responses import drafted_id
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.drafts.base import Record
from korbench_dagster.drafts.documents import one_line
from korbench_dagster.readers import ReadOptions

_CHECKS_PER_OPINION = 1 / 8  # of each kind, which makes it a tenth of the form
_LEAST = {"attention": 1, "consistency": 3}  # what the screening of a survey asks for
_ATTENTION = {
    "ko": (
        "성실한 응답을 확인하는 문항입니다. 여기에는 {}번 '{}' 항목을 고르십시오.",
        "내용을 읽고 계신다면 이 문항의 답으로 {}번 '{}' 항목을 선택해 주십시오.",
    ),
    "en": (
        "This question checks that you are reading. Choose option {}, '{}'.",
        "To show that you have read this, answer it with option {}, '{}'.",
    ),
}
# One claim in ten wordings, as the screening expects. They are model-written.
_CONSISTENCY = {
    "ko": (
        "세금이 늘더라도 복지를 확대해야 한다.",
        "복지를 넓히기 위해서라면 세금을 더 걷어도 된다.",
        "세 부담이 커지더라도 복지 혜택은 늘어나야 한다.",
        "더 많은 복지를 위한 증세에 찬성한다.",
        "세금을 올려서라도 복지 제도를 강화하는 것이 옳다.",
        "낮은 세금보다 넉넉한 복지가 더 중요하다.",
        "복지 확충에 필요하다면 세금 인상을 받아들여야 한다.",
        "국가는 세금을 더 거두어 복지에 더 써야 한다.",
        "세금을 더 내고 복지를 더 받는 사회가 바람직하다.",
        "증세가 따르더라도 복지 수준을 높여야 한다.",
    ),
    "en": (
        "Welfare should be expanded even if taxes rise.",
        "It is acceptable to collect more tax in order to widen welfare.",
        "Welfare benefits should grow even if the tax burden does.",
        "I support higher taxes for more welfare.",
        "It is right to strengthen welfare, even by raising taxes.",
        "Generous welfare matters more than low taxes.",
        "We should accept a tax rise if more welfare requires it.",
        "The state should tax more and spend more on welfare.",
        "A society with higher taxes and more welfare is the better one.",
        "The level of welfare should be raised even if that brings higher taxes.",
    ),
}


def question(text: str, kind: str, expected: str = "") -> dict[str, Any]:
    """A row of the survey's questions."""
    text = one_line(text)
    return {"id": drafted_id(kind, text), "question": text, "kind": kind, "expected": expected}


def usual_checks(opinions: Sequence[str]) -> list[Record]:
    """In the language of most of the opinion questions."""
    language = "en" if 2 * [*map(language_of, opinions)].count("en") > len(opinions) else "ko"
    attention = [
        question(wording.format(number, option), "attention", str(number))
        for wording in _ATTENTION[language]
        for number, option in enumerate(SCALES[language], 1)
    ]
    return [*attention, *(question(text, "consistency") for text in _CONSISTENCY[language])]


def read_checks(path: Path, options: ReadOptions) -> list[Record]:
    rows = (
        question(text, kind, ",".join(str(option + 1) for option in expected))
        for text, kind, expected in read_checks_of(path, options)
    )
    checks: list[Record] = list({row["id"]: row for row in rows}.values())
    counts = Counter(row["kind"] for row in checks)
    for kind, least in _LEAST.items():
        if counts[kind] < least:
            raise KorbenchError(f"{path} has {counts[kind]} {kind} questions. A form needs at least {least}.")
    return checks


def deal(questions: Sequence[Record], most: int, seed: int) -> list[list[Record]]:
    """Each opinion question goes on one form. A form does not show which of its questions are checks."""

    def shuffled(rows: Sequence[Record], salt: object) -> list[Record]:
        return sorted(rows, key=lambda row: fingerprint([seed, salt, row["id"]]))

    by_kind = {kind: [row for row in questions if row["kind"] == kind] for kind in ("opinion", *_LEAST)}
    opinions = shuffled(by_kind["opinion"], "deal")
    count, forms = math.ceil(len(opinions) / most), []
    for number in range(count):
        own = opinions[number::count]
        share = round(len(own) * _CHECKS_PER_OPINION)
        for kind, least in _LEAST.items():
            own += shuffled(by_kind[kind], f"draw {number}")[: max(share, least)]
        forms.append([_line(row) for row in shuffled(own, f"order {number}")])
    return forms


def _line(row: Record) -> Record:
    """With the columns of a survey's responses, so that a filled form can be read as it is."""
    scale = "  ".join(f"{n}. {name}" for n, name in enumerate(SCALES[language_of(row["question"])], 1))
    return {"participant": "", "question": row["id"], "text": row["question"], "scale": scale, "answer": ""}


def responses_needed(population: Mapping[str, Mapping[str, float]], bound: float, forms: int) -> list[Record]:
    """By group, in proportion to the population. `bound` is a survey's `error_bound`."""
    total = math.ceil((NormalDist().inv_cdf(0.975) * 0.5 / bound) ** 2)
    groups = [(variable, *group) for variable, shares in population.items() for group in shares.items()]
    return [
        {
            "variable": variable,
            "group": group,
            "share": round(share, 6),
            "responses_per_question": (count := math.ceil(round(total * share, 9))),
            "participants": count * forms,
        }
        for variable, group, share in (("all", "all", 1.0), *groups)
    ]
