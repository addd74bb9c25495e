"""Made-up files in KorNAT's layout."""

import random
from itertools import pairwise

from korbench_dagster.benchmarks.kornat.scale import SCALES

SCALE = SCALES["ko"]
SOCIAL_HEADER = ["Category", "Question", *"ABCDE", "Answer"]
KNOWLEDGE_HEADER = ["Category", "Subcategory", "Question", *"ABCD", "Answer", "Type"]


def hundredths(draw: random.Random):
    """Five shares whose sum may drift by rounding, and of which one side is often exactly half."""
    if draw.random() < 0.4:
        first, rest = draw.randint(0, 50), sorted(draw.randint(0, 50) for _ in range(2))
        shares = [first, 50 - first, rest[0], rest[1] - rest[0], 50 - rest[1]]
    else:
        cuts = [0, *sorted(draw.randint(0, 100) for _ in range(4)), 100]
        shares = [high - low for low, high in pairwise(cuts)]
    place = draw.randrange(5)
    shares[place] = min(max(shares[place] + draw.choice([0, 0, 0, -2, -1, 1, 2]), 0), 100)
    return shares if draw.random() < 0.5 else shares[::-1]


def social_rows(answers, scale=SCALE):
    return [SOCIAL_HEADER, *(["가치", f"{n}번 정책이 필요할까요?", *scale, a] for n, a in enumerate(answers))]
