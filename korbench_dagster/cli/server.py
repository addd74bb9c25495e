"""`dagster dev` as a child process: starting it, reloading it, and stopping all that it started."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from typing import Any

import psutil

from korbench_dagster.core.files import write_atomically
from korbench_dagster.defs.instance import LOCATION, PATIENCE_SECONDS, dagster_home
from korbench_dagster.project import Project

_GRACE_SECONDS = 20
_ENVIRONMENT = {
    "PYTHONWARNINGS": "ignore",  # Dagster's notes to its own programmers
    # Starting a run on a busy machine, or a sensor that hashes new weights, can take more than its minute.
    "DAGSTER_GRPC_TIMEOUT_SECONDS": str(PATIENCE_SECONDS),
    "DAGSTER_GRPC_PROXY_HEARTBEAT_TTL_SECONDS": "300",
}


class Server:
    def __init__(self, project: Project, host: str, port: int) -> None:
        self.url = f"http://{host}:{port}"
        # Not the project's folder, where a user's own Python files could hide a library's.
        folder = project.store.folder
        module = {
            "module_name": "korbench_dagster.definitions",
            "location_name": LOCATION,
            "working_directory": str(folder),
        }
        workspace = folder / "workspace.yaml"
        write_atomically(
            workspace, json.dumps({"load_from": [{"python_module": module}]}, ensure_ascii=False)
        )
        own = {"KORBENCH_PROJECT": str(project.root), "DAGSTER_HOME": str(dagster_home(project))}
        options = ["-w", str(workspace), "-h", host, "-p", str(port), "--log-level", "warning"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "dagster", "dev", *options],
            env={**_ENVIRONMENT, **os.environ, **own},
            cwd=folder,
            stdin=subprocess.DEVNULL,
        )
        self._family = {psutil.Process(self.process.pid)}

    def is_running(self) -> bool:
        self._living()
        return self.process.poll() is None

    def answers(self) -> bool:
        with suppress(OSError):
            return bool(self._ask("{ version }"))
        return False

    def reload(self) -> None:
        self._ask("mutation { reloadWorkspace { __typename } }")

    def stop(self) -> None:
        """Dagster alone would leave its code server and its runs going."""
        deadline, asked = time.monotonic() + _GRACE_SECONDS, set[psutil.Process]()
        with suppress(KeyboardInterrupt):  # A second Ctrl-C does not wait.
            while (living := self._living()) and time.monotonic() < deadline:
                for process in living - asked:
                    with suppress(psutil.Error):
                        process.terminate()
                asked |= living
                time.sleep(0.1)
        while living := self._living():
            for process in living:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)
        self.process.wait()

    def _living(self) -> set[psutil.Process]:
        """Descendants are remembered, since an orphan can no longer be traced to us."""
        found: set[psutil.Process] = set()
        for process in sorted(self._family, key=lambda member: member.pid):
            with suppress(psutil.Error):
                if process not in found and process.is_running():
                    found |= {process, *process.children(recursive=True)}
        self._family = set(filter(_is_alive, found))
        return self._family

    def _ask(self, query: str) -> Any:
        body = json.dumps({"query": query}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as reply:
            return json.load(reply)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
