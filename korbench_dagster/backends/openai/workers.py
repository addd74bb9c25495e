"""The threads that make the calls."""

import threading
from queue import SimpleQueue

from korbench_dagster.backends.openai.connection import Connection
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.core.records import Response


class Workers:
    """Unlike a ThreadPoolExecutor's, these are daemons: a hung server cannot keep a stopped process alive."""

    def __init__(self, connection: Connection) -> None:
        self.finished: SimpleQueue[tuple[Exchange, Response | Exception]] = SimpleQueue()
        self._connection = connection
        self._line: SimpleQueue[Exchange | None] = SimpleQueue()
        self._count = 0

    def submit(self, exchange: Exchange, at_once: int) -> None:
        self._line.put(exchange)
        if self._count < at_once:
            self._count += 1
            threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._count):
            self._line.put(None)

    def _work(self) -> None:
        while exchange := self._line.get():
            try:
                self.finished.put((exchange, exchange.ask(self._connection)))
            except Exception as error:
                self.finished.put((exchange, error))
