"""A limit on a whole call. The HTTP client's own is on each read, which a trickle of bytes never reaches."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class TimedCall(threading.Thread, Generic[T]):
    def __init__(self, action: Callable[[], T]) -> None:
        super().__init__(daemon=True)
        self._action = action
        self._outcome: Future[T] = Future()
        self._socket: socket.socket | None = None

    @staticmethod
    def watch(response: Any) -> None:
        """The client's hook for a response whose body is yet to be read."""
        call, stream = threading.current_thread(), response.extensions.get("network_stream")
        if isinstance(call, TimedCall) and stream is not None:
            call._socket = stream.get_extra_info("socket")

    def within(self, seconds: float) -> T:
        """Raises TimeoutError, and hangs up so that the server stops its work."""
        self.start()
        try:
            return self._outcome.result(min(seconds, threading.TIMEOUT_MAX))
        finally:
            if not self._outcome.done() and self._socket is not None:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        try:
            self._outcome.set_result(self._action())
        except Exception as error:
            self._outcome.set_exception(error)
