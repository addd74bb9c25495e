"""Asking `symbolic` from any thread, in a process that can be lost to a formula without harm.

It is a plain subprocess: multiprocessing would import the caller's script again.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.scorers.maths import symbolic

_LONGEST_FORMULA = 1000  # characters
_DEEPEST_BRACKETS = 12
# A formula that runs out of time or of stack ends the process with one of these. Nothing else is its fault.
_DEFEATS = (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT)
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {symbolic.__name__} as module; module.serve()"


class _Helper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, task: str, formulas: tuple[str, ...]) -> Any:
        question = json.dumps([symbolic.CPU_SECONDS, task, *formulas]).encode() + b"\n"
        with self._lock:
            for _ in range(2):
                try:
                    line = self._exchange(question)
                except BaseException:  # After Ctrl-C its next line would answer the wrong question.
                    self.stop()
                    raise
                if line:
                    return json.loads(line)
                status = self._process.wait() if self._process else None
                self.stop()
                if status in _DEFEATS:
                    return None
        raise KorbenchError(
            f"The process that compares formulas ended twice, with status {status}. "
            "Check that the machine has memory to spare, and run again."
        )

    def _exchange(self, question: bytes) -> bytes:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            while question:
                question = question[process.stdin.write(question) :]
        return process.stdout.readline()

    def _start(self) -> subprocess.Popen[bytes]:
        paths = [*filter(None, map(str, sys.path)), str(Path(__file__).parents[3])]
        self._process = process = subprocess.Popen(
            [sys.executable, "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,  # A buffer has a lock, which a fork could copy while it is held.
            env={**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent.
        )
        assert process.stdout
        while (line := process.stdout.readline()) != b"ready\n":
            if not line:
                raise KorbenchError(
                    "The process that compares formulas could not start. "
                    f"See why with: {sys.executable} -c 'import math_verify'"
                )
        return process

    def stop(self) -> None:
        if self._process:
            with self._process as process:
                self._process = None
                process.kill()

    def disown(self) -> None:
        """After a fork. The child's copies of the pipes would keep the parent's helper alive."""
        for pipe in (self._process.stdin, self._process.stdout) if self._process else ():
            if pipe:
                pipe.close()
        self._lock, self._process = threading.Lock(), None


_HELPER = _Helper()
atexit.register(_HELPER.stop)
os.register_at_fork(after_in_child=_HELPER.disown)


@lru_cache(maxsize=20_000)
def _ask(task: str, *formulas: str) -> Any:
    return _HELPER.ask(task, formulas) if all(map(_is_modest, formulas)) else None


def _is_modest(formula: str) -> bool:
    depths = accumulate((character in "({[") - (character in ")}]") for character in formula)
    return len(formula) <= _LONGEST_FORMULA and max(depths, default=0) <= _DEEPEST_BRACKETS


def describe(formula: str) -> dict[str, str]:
    """Empty for what is no formula, or is too large to work out."""
    return _ask("describe", formula) or {}


def equivalent(gold: str, given: str) -> bool:
    return bool(_ask("equivalent", gold, given))


def parsed_alike(gold: str, given: str) -> bool:
    return bool(_ask("parsed_alike", gold, given))
