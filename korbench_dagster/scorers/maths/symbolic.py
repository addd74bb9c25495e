"""The algebra, by math-verify. It runs in the process that `algebra` starts, since it may never finish.

Formulas go through the LaTeX grammar alone. math-verify's other parser hands text to `eval`, and is not used.
"""

import json
import logging
import os
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

CPU_SECONDS = 10  # for one question. Time spent waiting for a busy core does not count.
_MEMORY = 2 << 30
_MOST_DIGITS = 20_000
_PRECISION = 60  # digits


def describe(formula: str) -> dict[str, str] | None:
    """One spelling for equal formulas and, for a real number, its `ratio` or its `digits`."""
    import sympy

    expression = _parsed(formula)
    if expression is None or _is_huge(expression):
        return None
    value = _evaluated(expression)
    if isinstance(value, sympy.Rational):
        return {"text": sympy.latex(value), "ratio": f"{value.p:x}/{value.q:x}"}
    described = {"text": sympy.latex(value)}
    number = _number(value)
    if number is not None and number.is_Float and abs(sympy.log(abs(number))) < _MOST_DIGITS:
        described["digits"] = str(number)
    return described


def equivalent(gold: str, given: str) -> bool:
    from math_verify import verify

    expected, found = _parsed(gold), _parsed(given)
    if expected is None or found is None:
        return False
    if _is_huge(expected) or _is_huge(found):
        return bool(expected == found)
    a, b = _number(expected), _number(found)
    # math-verify takes any two tiny numbers for equal, and is slow to give up on unequal ones.
    if (
        a is not None
        and b is not None
        and min(abs(a), abs(b))
        and abs(a - b) > abs(a) / 10 ** (_PRECISION - 10)
    ):
        return False
    return any(
        verify(*pair, timeout_seconds=None, allow_set_relation_comp=True)
        for pair in ((expected, found), (_evaluated(expected), _evaluated(found)))
    )


def parsed_alike(gold: str, given: str) -> bool:
    """Whether sympy's own, stricter grammar gives both one syntax tree. HRM8K's authors compare so."""
    from sympy.parsing.latex import _parse_latex_antlr as grammar

    # It asks for ANTLR 4.11, which Dagster rules out. Later runtimes read the same tables.
    grammar.version = lambda _: "4.11"
    return bool(grammar.parse_latex(gold) == grammar.parse_latex(given))


@lru_cache(maxsize=256)
def _parsed(formula: str) -> Any:
    import sympy
    from latex2sympy2_extended import NormalizationConfig, latex2sympy

    # Its list of units would take the t from "2 t", so they are left to `mentions`.
    config = NormalizationConfig(units=False, malformed_operators=True, nits=True, boxed="none")
    try:
        expression = latex2sympy(formula, normalization_config=config)
        exact = {number: sympy.Rational(str(number)) for number in expression.atoms(sympy.Float)}
        exact = {number: ratio for number, ratio in exact.items() if 10**5 % ratio.q == 0}
        exact |= {symbol: sympy.I for symbol in expression.free_symbols if str(symbol) == "i"}
        if not exact or _is_huge(expression):
            return expression
        return expression.xreplace(exact)
    except Exception:  # The parser raises the bare class.
        return None


def _is_huge(expression: Any) -> bool:
    """Whether working it out would take more digits than any answer has, as 9^9^9 would."""
    import sympy

    for node in sympy.postorder_traversal(expression):
        if isinstance(node, sympy.Pow | sympy.exp):
            base, power = map(_number, node.as_base_exp())
            if (
                power is not None
                and abs(power) * (abs(sympy.log(abs(base), 10)) if base else 1) > _MOST_DIGITS
            ):
                return True
        elif isinstance(node, sympy.factorial | sympy.gamma | sympy.binomial):
            size = _number(node.args[-1])
            if size is not None and abs(size) > _MOST_DIGITS / 4:
                return True
    return False


def _number(expression: Any) -> Any:
    """The value of a finite constant, or None."""
    import sympy

    if not isinstance(expression, sympy.Expr) or not expression.is_number or expression.has(sympy.Float):
        return None
    value = expression.evalf(_PRECISION)
    is_known = all(part.is_Number and part.is_finite and part.is_comparable for part in value.as_real_imag())
    return value if is_known else None


def _evaluated(expression: Any) -> Any:
    import sympy

    with suppress(Exception):
        expression = expression.doit()
        if isinstance(expression, sympy.Expr) and expression.is_number:
            return sympy.expand(sympy.radsimp(expression))
    return expression


def serve() -> None:
    """Answers one line of JSON with another, until the parent closes the pipe or dies."""
    import antlr4  # noqa: F401  # Named, like mpmath, because its version can move a verdict.
    import math_verify  # noqa: F401
    import mpmath  # noqa: F401
    from sympy.core.random import seed

    logging.disable()
    sys.set_int_max_str_digits(0)
    replies = os.fdopen(os.dup(1), "w", encoding="ascii", buffering=1)
    os.dup2(2, 1)  # The parser prints.
    # The timer's default action ends the process even inside one long multiplication.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    for limit, size in ((resource.RLIMIT_AS, _MEMORY), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError, OSError):  # already lower, or not supported
            resource.setrlimit(limit, (size, size))
    tasks: dict[str, Any] = {task.__name__: task for task in (describe, equivalent, parsed_alike)}
    print("ready", file=replies)
    for line in sys.stdin:
        seconds, name, *formulas = json.loads(line)
        seed(0)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            result = tasks[name](*formulas)
        except Exception:
            result = None
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), file=replies)
