"""Runs a command, and ends it and all that it started once korbench is gone, even by kill -9.

It is run as a script, as the leader of a process group. korbench holds the other end of its standard input.
The kernel's parent-death signal would not do: it follows a thread, and does not reach a server's workers.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

GRACE_SECONDS = 3


def keep(command: list[str]) -> None:
    parent = os.getppid()
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        sys.exit(f"Error: {error}")
    # A forked child of korbench could hold the pipe open, so the parent is watched as well.
    while server.poll() is None and not stops and os.getppid() == parent:
        if select.select([sys.stdin], [], [], 0.05)[0]:
            break
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired, OSError):
        code = server.wait(GRACE_SECONDS)
        print(f"\n(exit status {code})" if code >= 0 else f"\n({signal.strsignal(-code)})", flush=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    keep(sys.argv[1:])
