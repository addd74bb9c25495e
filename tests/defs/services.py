"""Redis and PostgreSQL of a test's own, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.defs.running_ui import free_port
from tests.programs import require_program
from tests.projects import wait_until

_PASSWORD = "only-for-this-test"


@contextmanager
def redis_server(folder):
    """Yields its URL."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", _PASSWORD]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with _running([require_program("redis-server"), *options], cwd=folder):
        wait_until(listens, "Redis")
        yield f"redis://:{_PASSWORD}@127.0.0.1:{port}/0"


@contextmanager
def postgres_server():
    """Yields the PG* variables that reach it."""
    # Debian keeps the server's programs off PATH.
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    with patch.dict(os.environ, PATH=os.pathsep.join(folders)):
        programs = Path(require_program("initdb")).resolve().parent
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        own = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses root.
            shutil.chown(folder, "nobody")
            own["user"] = "nobody"
        secret = Path(folder, "password")
        secret.write_text(_PASSWORD, encoding="utf-8")
        secret.chmod(0o644)
        create = ["-D", "data", "-U", "korbench", "-A", "password", "--pwfile", secret, "-E", "UTF8"]
        subprocess.run([programs / "initdb", *create, "--no-locale", "--no-sync"], check=True, **own)
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
        with _running(
            [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"], **own
        ):
            wait_until(lambda: subprocess.run(probe, check=False).returncode == 0, "PostgreSQL")
            yield {
                "PGHOST": "127.0.0.1",
                "PGPORT": port,
                "PGDATABASE": "postgres",
                "PGUSER": "korbench",
                "PGPASSWORD": _PASSWORD,
            }


@contextmanager
def _running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield
        finally:
            process.send_signal(signal.SIGINT)
