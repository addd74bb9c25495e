"""The `korbench` command in a process of its own, forked from one that has done its imports already."""

import multiprocessing
import os
import signal
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class ForkedCommand:
    """Like a Popen. It can be killed, but what Python reads as it starts, such as the locale, is not its own.

    `before` is called first in the new process, and must be picklable.
    """

    def __init__(self, arguments, cwd, env=None, before=None):
        with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
            forkserver.ensure_running()
        self._folder = tempfile.TemporaryDirectory()
        self._files = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        for file in self._files:
            file.touch()
        details = (list(map(str, arguments)), cwd, os.environ | (env or {}), self._files, before)
        self._process = _CONTEXT.Process(target=_run, args=details)
        self._process.start()

    @property
    def stdout(self):
        """So far."""
        return self._files[0].read_text(encoding="utf-8", errors="replace")

    @property
    def text(self):
        """All that it has printed so far."""
        return self.stdout + self._files[1].read_text(encoding="utf-8", errors="replace")

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self.poll()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()


def _run(arguments, cwd, env, files, before):
    from korbench_dagster.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = ["korbench", *arguments]
    for descriptor, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    if before:
        before()
    main()


def die_before_placing(kind):
    """For `before`: the command is killed just before it would put a file of this kind in place."""

    def die(event, arguments):
        if event == "os.rename" and kind in str(arguments[1]):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die)
