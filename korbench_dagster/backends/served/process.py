"""The life of one server on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.served import keeper
from korbench_dagster.core.errors import KorbenchError

HOST = "127.0.0.1"
_TELLING = re.compile(r"(Error|Exception): |\berror\b[: ]|\b[Ff]ailed\b|out of memory")
_PREFIX = re.compile(r"\x1b\[[\d;]*m|\(\w+ pid=\d+\) |(ERROR|INFO|WARNING) [\d: -]+\[\S+\] ")
_LOG_BYTES = 200_000
_LINES = 4


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


class ServerProcess:
    def __init__(
        self, command: Sequence[str], port: int, environment: Mapping[str, str], folder: Path, log: Path
    ) -> None:
        self.port = port
        self._program = Path(command[0]).name
        self._log = log
        self._has_failed = False
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=environment,
                start_new_session=True,  # Ctrl-C must leave it time to finish what is in flight.
            )

    def wait_until_ready(self, seconds: float, job: Job) -> None:
        deadline = time.monotonic() + seconds
        while not self.is_healthy():
            if self._keeper.poll() is not None:
                raise self.failure("did not start")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready within the `startup_timeout` of {seconds:g} s")
            if job.cancelled.wait(0.05):
                raise KeyboardInterrupt

    def is_healthy(self) -> bool:
        with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, self.port, timeout=1)) as line:
            line.request("GET", "/health")
            return line.getresponse().status < 500
        return False

    def post(self, route: str, body: Mapping[str, Any], *, key: str, timeout: float) -> Any:
        """The JSON reply to a request that is no item's, and so is neither cached nor counted."""
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        try:
            with closing(HTTPConnection(HOST, self.port, timeout=timeout)) as line:
                line.request("POST", route, json.dumps(body), headers)
                return json.load(line.getresponse())
        except (OSError, HTTPException, ValueError):
            raise self.failure("did not answer its first request") from None

    def has_ended(self, within: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(within)
        return self._keeper.poll() is not None

    def failure(self, what: str) -> KorbenchError:
        """With the server's own reason, which is often far above its last lines."""
        self._has_failed = True
        with self._log.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
            text = log.read().decode(errors="replace")
        lines = list(dict.fromkeys(filter(None, (_PREFIX.sub("", s).strip() for s in text.splitlines()))))
        telling = [line for line in lines if _TELLING.search(line)]
        shown = dict.fromkeys([*telling[:_LINES], *telling[-_LINES:], *lines[-_LINES:]])
        said = "".join(f"\n  {line[:600]}" for line in lines if line in shown)
        return KorbenchError(f"{self._program} {what}:{said or ' it said nothing.'}\nIts log is {self._log}.")

    def stop(self) -> None:
        if self._keeper.stdin:
            self._keeper.stdin.close()
        self.has_ended(within=keeper.GRACE_SECONDS + 2)
        with suppress(ProcessLookupError, PermissionError):  # in case the keeper itself was killed
            os.killpg(self._keeper.pid, signal.SIGKILL)
        self._keeper.wait()
        if not self._has_failed:
            self._log.unlink(missing_ok=True)
