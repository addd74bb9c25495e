"""Scoring maths replies, against math-verify alone on the same replies. Exits 1 above the target.

    python benchmarks/maths_scoring.py [--replies 8000]

The replies are generated, each with numbers of its own so that no cache helps, and about 900 characters of
working. As in HRM8K, most answers are integers: of every ten, one is a fraction and one a formula. A third
are wrong. korbench gives both of HRM8K's verdicts, on a thread. Each clock includes importing the algebra.
"""

import argparse
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from korbench_dagster.core.records import Item, Request, Response
from korbench_dagster.scorers.base import Case
from korbench_dagster.scorers.maths.scorer import Hrm8kScorer

TARGET = 2.0


def problem(number: int, draw: random.Random) -> tuple[str, str, bool]:
    """A gold answer, a reply, and whether the reply is right."""
    a, b, is_right = number + 2, draw.randrange(2, 30), draw.random() > 1 / 3
    c = a if is_right else a + 1
    formulas = [
        (rf"{a}\sqrt{{{b}}}", rf"\sqrt{{{c * c * b}}}"),
        (rf"\frac{{{a}}}{{{b}}}\pi", rf"\frac{{{c}\pi}}{{{b}}}"),
        (f"x^2+{a}x", f"x(x + {c})"),
    ]
    fraction = (rf"\frac{{{a}}}{{{b}}}", rf"\frac{{{2 * c}}}{{{2 * b}}}")
    gold, given = {0: draw.choice(formulas), 1: fraction}.get(number % 10, (f"{a * b}", f"{c * b:,}"))
    steps = [
        f"{step}. 한 상자에 {b + step}개씩 {a}상자가 있으므로, 이 단계에서 구할 개수는 다음과 같습니다.\n"
        f"\\[\n{a} \\times {b + step} = {a * (b + step)} \\text{{개}}\n\\]\n\n"
        for step in range(1, 11)
    ]
    return gold, "".join(steps) + rf"따라서 최종 답은 $\boxed{{{given}}}$입니다.", is_right


def with_korbench(problems: list[tuple[str, str, bool]]) -> list[bool]:
    def verdict(gold: str, reply: str) -> bool:
        item = Item(item_id="ksm/0", subset="ksm", question="", gold_text=gold)
        case = Case(item, Request(item_id=item.item_id, prompt=""), Response(text=reply), "generate")
        return bool(Hrm8kScorer().score(case).values["accuracy"])

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: [verdict(gold, reply) for gold, reply, _ in problems]).result()


def with_math_verify(problems: list[tuple[str, str, bool]]) -> list[bool]:
    from math_verify import parse, verify

    return [verify(parse(f"${gold}$"), parse(reply)) for gold, reply, _ in problems]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replies", type=int, default=8000)
    draw = random.Random(0)
    problems = [problem(number, draw) for number in range(parser.parse_args().replies)]
    seconds, mistakes = [], []
    for name, side in (("korbench", with_korbench), ("math-verify", with_math_verify)):
        started = time.perf_counter()
        verdicts = side(problems)
        seconds.append(time.perf_counter() - started)
        mistakes.append(sum(found != truth for found, (_, _, truth) in zip(verdicts, problems, strict=True)))
        print(f"{name}: {len(problems)} replies in {seconds[-1]:.1f} s, {mistakes[-1]} misgraded")
    ratio = seconds[0] / seconds[1]
    print(f"korbench takes {ratio:.2f} times as long (target: at most {TARGET:.0f})")
    return int(ratio > TARGET or mistakes[0] > 0)


if __name__ == "__main__":
    sys.exit(main())
