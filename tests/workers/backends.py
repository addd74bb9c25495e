"""Plug-in back ends that note each call in the project, and can be held in mid-cell. Jobs import this too."""

import json
import os
import signal
import time
from dataclasses import dataclass

from korbench_dagster.backends.base import Backend, GeneratingSettings
from korbench_dagster.backends.placement import Needs
from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Response


def calls(root):
    path = root / "calls.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def _noted(backend, requests, answers):
    """A file `<what>-<model>-<n>` takes effect, once, when the model has answered n requests."""
    root = backend.workspace.root
    for index, response in answers:
        call = {"model": backend.name, "key": backend.request_key(requests[index]), "pid": os.getpid()}
        seen = ("SLURM_JOB_ID", "HF_HUB_OFFLINE", "CUDA_VISIBLE_DEVICES", "FROM_SETUP")
        with (root / "calls.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(call | {name: os.environ.get(name) for name in seen}) + "\n")
        yield index, response
        count = sum(call["model"] == backend.name for call in calls(root))
        for sign in root.glob(f"*-{backend.name}-{count}"):
            sign.unlink(missing_ok=True)
            if sign.name.startswith("crash"):
                os.kill(os.getpid(), signal.SIGKILL)
            (root / "held").write_text(os.environ.get("SLURM_JOB_ID", "here"), encoding="utf-8")
            time.sleep(600)


class Noted(TransformersBackend):
    def answer(self, requests, job):
        return _noted(self, requests, super().answer(requests, job))


@dataclass(frozen=True, kw_only=True)
class EchoSettings(GeneratingSettings):
    model: str = "1"
    gpus: int = 1
    replicas: int = 1
    company: int = 1  # It waits until so many processes have begun to answer.


class Echo(Backend):
    """It needs no torch. Its model is its reply, or the way in which it fails."""

    settings_type = EchoSettings
    lane = "gpu"

    def identity(self, kind):
        return {"model": self.settings.model, "name": self.name}

    def supports(self, kind, benchmark):
        return kind == "generate"

    def needs(self):
        return Needs(self.settings.gpus, self.settings.replicas)

    def answer(self, requests, job):
        settings, root = self.settings, self.workspace.root
        if settings.model == "dies":
            print("CUDA error: uncorrectable ECC error", flush=True)
            os._exit(3)
        if settings.model == "refuses":
            raise KorbenchError("These weights are damaged.")
        (root / f"{self.name}.{os.getpid()}.began").touch()
        while len(list(root.glob(f"{self.name}.*.began"))) < settings.company:
            time.sleep(0.05)
        replies = (Response(text=settings.model, reasoning=fingerprint(r.text)) for r in requests)
        return _noted(self, requests, enumerate(replies))
