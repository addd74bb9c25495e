"""korbench ui"""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from korbench_dagster.cli.common import ProjectOption, open_project
from korbench_dagster.cli.terminal import note, say
from korbench_dagster.errors import KorbenchError
from korbench_dagster.files import write_atomically

_HOST = "127.0.0.1"  # The UI has no login, and can spend money.


def ui(
    port: Annotated[int, typer.Option("--port", "-p", min=1, max=65535)] = 3000,
    project: ProjectOption = None,
) -> None:
    """Start the Dagster UI and daemon on loopback, with the same history as `run`."""
    from korbench_dagster.defs.instance import dagster_home, fail_dead_runs, open_instance
    from korbench_dagster.defs.observation import sync_partitions

    opened = open_project(project)
    _require_free(port)
    with open_instance(opened) as instance:
        fail_dead_runs(instance)
        sync_partitions(instance, opened)
    workspace = opened.store.folder / "workspace.yaml"
    location = {"module_name": "korbench_dagster.definitions", "location_name": "korbench"}
    # Not the project's folder, where a user's own Python files could hide a library's.
    location["working_directory"] = str(opened.store.folder)
    write_atomically(workspace, json.dumps({"load_from": [{"python_module": location}]}, ensure_ascii=False))
    environment = os.environ | {
        "KORBENCH_PROJECT": str(opened.root),
        "DAGSTER_HOME": str(dagster_home(opened)),
    }
    environment["PYTHONWARNINGS"] = "ignore"  # Dagster's notes to its own programmers
    options = ["-w", str(workspace), "-h", _HOST, "-p", str(port), "--log-level", "warning"]
    say(f"The UI is starting at http://{_HOST}:{port}. Ctrl-C stops it.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = subprocess.Popen(
        [sys.executable, "-m", "dagster", "dev", *options], env=environment, cwd=workspace.parent
    )
    try:
        _reload_on_change(server, opened.root, port)
    except KeyboardInterrupt:
        server.terminate()
        server.wait()
        return
    if server.returncode:
        raise KorbenchError(f"Dagster stopped with code {server.returncode}. Its messages above say why.")


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, port))
        except OSError as error:
            raise KorbenchError(
                f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
            ) from None


def _reload_on_change(server: "subprocess.Popen[bytes]", root: Path, port: int) -> None:
    """The asset graph follows korbench.yaml and sql/. Returns when the server has stopped."""
    query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"}).encode()
    request = urllib.request.Request(
        f"http://{_HOST}:{port}/graphql", query, {"Content-Type": "application/json"}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    loaded = _stamps(root)
    while server.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            server.wait(2)
        with suppress(OSError):  # The server is still starting, or an editor is replacing a file.
            if (now := _stamps(root)) != loaded:
                direct.open(request, timeout=120).close()
                loaded = now
                note("Reloaded the project.")


def _stamps(root: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in (root / "korbench.yaml", *root.glob("sql/*.sql"))}
