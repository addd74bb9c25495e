"""When the next call may go out: the configured limits, and the server's own."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from korbench_dagster.backends.openai.faults import Cause, Fault
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.tally import Tally
from korbench_dagster.core.hashing import fingerprint


class Throttle:
    def __init__(self, settings: OpenAISettings, folder: Path, cancelled: threading.Event) -> None:
        self._settings = settings
        self._cancelled = cancelled
        # Cells run in several processes, and a provider counts them together.
        self._next_start = Tally(folder / fingerprint([settings.url, settings.model]))
        self._changed = threading.Condition()
        self._width = float(settings.concurrency)
        self._active = 0
        self._paused_until = 0.0
        self._is_stopped = False
        self.successes = 0

    @contextmanager
    def turn(self, tokens: int, delay: float) -> Iterator[None]:
        """Waits at least `delay` seconds, and then until one more call is allowed."""
        earliest = time.monotonic() + delay
        with self._changed:
            while True:
                if self._is_stopped or self._cancelled.is_set():
                    raise Fault(Cause.FATAL, "The run was stopped.")
                wait = max(earliest, self._paused_until) - time.monotonic()
                if wait <= 0 and self._active + 1 > self._width:
                    self._changed.wait()
                elif wait > 0 or (wait := self._claim_start(tokens)) > 0:
                    self._changed.wait(min(wait, 0.5))
                else:
                    break
            self._active += 1
        try:
            yield
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def speed_up(self) -> None:
        with self._changed:
            self.successes += 1
            self._width = min(self._width + 1 / self._width, self._settings.concurrency)

    def slow_down(self, pause: float) -> bool:
        """Holds every call back, and halves the concurrency once per pause. True if this began one."""
        with self._changed:
            now = time.monotonic()
            is_new = now >= self._paused_until
            if is_new:
                self._width = max(self._width / 2, 1.0)
            self._paused_until = max(self._paused_until, now + pause)
            return is_new

    def stop(self) -> None:
        """Ends every wait. Calls that are already out are left to finish."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def _claim_start(self, tokens: int) -> float:
        """Spaces calls evenly. Returns 0 if this one may start now, else how long to wait."""
        limits = ((1, self._settings.requests_per_minute), (tokens, self._settings.tokens_per_minute))
        gap = max((60 * used / limit for used, limit in limits if limit), default=0.0)
        if not gap:
            return 0.0
        with self._next_start.held() as start:
            now = time.time()
            # Limits are per minute, so a longer wait comes from a changed clock or an oversized request.
            start.value = min(start.value, now + max(gap, 60))
            if start.value > now:
                return start.value - now
            start.value = now + gap
            return 0.0
