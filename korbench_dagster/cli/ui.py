"""korbench ui"""

import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from korbench_dagster.cli.common import ProjectOption, open_project
from korbench_dagster.cli.terminal import note, say, warn
from korbench_dagster.core.errors import KorbenchError

if TYPE_CHECKING:
    from korbench_dagster.cli.server import Server
    from korbench_dagster.project import Project

_HOST = "127.0.0.1"  # The UI has no login, and can spend money.


def ui(
    port: Annotated[int, typer.Option("--port", "-p", min=1, max=65535, help="On 127.0.0.1.")] = 3000,
    project: ProjectOption = None,
) -> None:
    """Start the Dagster UI and daemon on loopback, with the same history as `run`."""
    opened = open_project(project)
    with _only_ui_of(opened):
        _require_free(port)
        _serve(opened, port)


def _serve(project: "Project", port: int) -> None:
    from korbench_dagster.cli.server import Server
    from korbench_dagster.defs.automation import definition_files
    from korbench_dagster.defs.instance import fail_abandoned_runs, open_instance
    from korbench_dagster.defs.observation import sync_partitions
    from korbench_dagster.defs.one_machine import only_machine_of

    loaded = definition_files(project.root)
    with only_machine_of(project), open_instance(project) as instance:
        fail_abandoned_runs(instance)
        sync_partitions(instance, project)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        note("Starting Dagster...")
        server = Server(project, _HOST, port)
        try:
            while server.is_running() and not server.answers():
                time.sleep(0.5)
            if server.is_running():
                say(f"The UI is at {server.url}. Ctrl-C stops it.")
                say(f"Results, what is stale and costs: {server.url}/assets/project/overview")
            _follow(server, project.root, loaded)
        except KeyboardInterrupt:
            note("Stopping. Finished work is kept, and queued runs go on when the UI next starts.")
            return
        finally:
            server.stop()
            fail_abandoned_runs(instance)
    raise KorbenchError(f"Dagster stopped with code {server.process.returncode}. Its messages above say why.")


@contextmanager
def _only_ui_of(project: "Project") -> Iterator[None]:
    """Two daemons would both launch the queued runs."""

    def refuse() -> None:
        raise KorbenchError(f"`korbench ui` is already running for {project.root}. Use that one, or stop it.")

    with project.store.locked(("ui",), refuse):
        yield


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, port))
        except OSError as error:
            raise KorbenchError(
                f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
            ) from None


def _follow(server: "Server", root: Path, loaded: dict[str, int]) -> None:
    """The asset graph follows korbench.yaml and sql/. Returns when the server has stopped."""
    from korbench_dagster.defs.automation import definition_files

    while server.is_running():
        time.sleep(1)
        with suppress(OSError):  # An editor is replacing a file, or the server is stopping.
            if (now := definition_files(root)) != loaded:
                _reload(server, root)
                loaded = now


def _reload(server: "Server", root: Path) -> None:
    """A broken project is loaded too, so that the UI says what is wrong and shows no outdated graph."""
    server.reload()
    try:
        open_project(root)
    except KorbenchError as error:
        warn(f"The UI cannot load the project, and queued runs wait until this is fixed. {error}")
    else:
        note("Reloaded the project.")
