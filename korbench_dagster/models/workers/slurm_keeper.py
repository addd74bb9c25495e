"""Shows a Slurm job that its run lives, and cancels the job once the run is gone, even by kill -9.

It is run as a script, in a session of its own. korbench holds the other end of its standard input.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def keep(alive: Path, parent: int, cancel: list[str]) -> None:
    touched_at = time.monotonic()
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):  # as when all of a login is ended
        signal.signal(number, lambda number, _: stops.append(number))
    # A forked child of korbench could hold the pipe open, so the parent is watched as well.
    while os.getppid() == parent and not stops and not select.select([sys.stdin], [], [], 1)[0]:
        if time.monotonic() - touched_at > 20:
            touched_at = time.monotonic()
            with suppress(OSError):
                os.utime(alive)
    subprocess.run(cancel, check=False)
    alive.unlink(missing_ok=True)  # If Slurm could not be reached, the job sees this.


if __name__ == "__main__":
    keep(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
