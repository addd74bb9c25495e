"""No reply hangs or crashes a scorer, or runs as code, and the helper process is never left behind."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.scorers.maths import algebra, symbolic
from korbench_dagster.scorers.maths.grading import grade, grade_choice
from korbench_dagster.scorers.maths.official import is_right_officially
from korbench_dagster.scorers.text import grade_text

ENDLESS = r"\boxed{\sum_{k=1}^{10^{9}} \frac{\sin(k^k)}{k!}}"
LOOPS = [
    "1",
    "1,",
    "1 ",
    "{",
    "(",
    "만",
    "일 ",
    "답은 ",
    r"\boxed{",
    r"\frac{1}",
    "\\",
    "$",
    "*",
    " ",
    "\n",
    "a",
    "1.",
    "또는 ",
]
PIECES = [
    *LOOPS, *"0.-/^=}),%~?는이가√²½①٣\ud800", "정답: ",
    "입니다", "분의 ", "천", "열두 ", "개", "시간 ", "30분", r"\boxed{1}", r"\text{", "점 ",
    "아니라 ", "따라서 ", "틀렸", "루트", " or ", "cm", "<answer>", "</answer>", "서울",
]  # fmt: skip


def judge_by_every_rule(reply):
    return [
        grade(reply, ["5"]).is_right,
        grade(reply, ["발산"]).is_right,
        grade_choice(reply, ["7", "참", "9 cm", "5"], 3).is_right,
        grade_text(reply, ["부산"], "어디입니까?").is_right,
        is_right_officially(reply, "5"),
    ]


def helper():
    assert grade(r"\boxed{\sqrt{4}}", ["2"]).is_right
    algebra._ask.cache_clear()
    algebra.describe("x")
    [process] = [
        child for child in psutil.Process().children() if symbolic.__name__ in " ".join(child.cmdline())
    ]
    return process


@pytest.mark.parametrize("loop", LOOPS)
def test_a_reply_that_loops(loop):
    for reply in (loop * 20_000, f"정답은 {loop * 20_000}", rf"\boxed{{{loop * 600}}}"):
        assert not any(judge_by_every_rule(reply))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gets_a_verdict(reply):
    assert not grade(reply, ["987654321"]).is_right
    assert len(judge_by_every_rule(reply)) == 5


@pytest.mark.parametrize(
    "formula", ["9^{9^{9^{9}}}", "(10^{9})!", r"\binom{10^{12}}{10^{9}}", "e^{e^{e^{99}}}"]
)
def test_a_huge_number_is_refused_by_its_size_and_not_by_the_clock(formula):
    process = helper()
    assert not grade(rf"\boxed{{{formula}}}", [r"\pi"]).is_right
    assert process.is_running()


def test_endless_work_is_given_up_on_any_thread(monkeypatch):
    process = helper()
    monkeypatch.setattr(symbolic, "CPU_SECONDS", 1.5)
    replies = [ENDLESS, *(rf"\boxed{{\sqrt{{{n}}}}}" for n in range(22, 28))]
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda reply: grade(reply, ["5"]).is_right, replies))
    assert verdicts == [False, False, False, False, True, False, False]
    assert not process.is_running()


def test_a_helper_killed_from_outside_changes_no_verdict():
    helper().kill()
    assert grade(r"\boxed{\sqrt{121}}", ["11"]).is_right


def test_a_helper_that_cannot_start_is_an_error_and_not_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(algebra, "_HELPER", algebra._Helper())
    monkeypatch.setattr(algebra, "_START", "raise SystemExit(1)")
    with pytest.raises(KorbenchError, match="could not start"):
        grade(r"\boxed{\sqrt{169}}", ["13"])


def test_no_reply_is_run_as_code(tmp_path):
    mark = tmp_path / "ran"
    code = f"__import__('pathlib').Path('{mark}').touch()"
    for shape in (
        "{}",
        r"\boxed{{{}}}",
        r"\boxed{{\text{{{}}}}}",
        "정답은 1+{}",
        r"\boxed{{\operatorname{{{}}}(1)}}",
    ):
        assert not any(judge_by_every_rule(shape.format(code)))
    assert not algebra.equivalent("x", code) and not algebra.parsed_alike("x", code)
    assert not mark.exists()


def test_a_script_needs_no_main_guard_and_its_helper_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from korbench_dagster.scorers.maths.grading import grade\n"
        "print(grade('2^3', ['8']).is_right, flush=True)\n"
        "input()\n",
        encoding="utf-8",
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"True\n"
        [child] = psutil.Process(parent.pid).children()
        os.kill(parent.pid, signal.SIGKILL)
    for _ in range(600):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
            child.wait(0.1)
        except psutil.NoSuchProcess:
            return
        except psutil.TimeoutExpired:
            continue
    pytest.fail("The helper outlived its parent.")
