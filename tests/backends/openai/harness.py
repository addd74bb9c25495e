"""Driving the back end as the pipeline does."""

from dataclasses import dataclass, field

from korbench_dagster.backends.base import Job, Workspace
from korbench_dagster.backends.openai.backend import OpenAIBackend
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Request
from tests.scripted_server import chat


@dataclass
class Run:
    responses: dict = field(default_factory=dict)
    error: KorbenchError | None = None
    log: list = field(default_factory=list)

    def each(self, name):
        return [getattr(response, name) for _, response in sorted(self.responses.items())]


def settings_for(**settings):
    return OpenAISettings(**{"backend": "openai", "model": "my-model"} | settings)


def backend_for(root, url, **settings):
    lock = LockFile(root / "korbench.lock", root / "lock", persist=False)
    workspace = Workspace(root, root / "state", lock, FileHashes(root / "hashes"))
    return OpenAIBackend("api", settings_for(base_url=url, **settings), workspace)


def job_for(launch_id="launch", log=print):
    return Job(
        benchmark="b", shots=0, protocol="generate", items={}, knows_item=bool, launch_id=launch_id, log=log
    )


def questions(count, **fields):
    return [Request(item_id=f"s/{n}", prompt=f"질문 {n}", **fields) for n in range(count)]


def parrot(call):
    return chat(call.prompt)


def attempt(backend, requests, launch_id="launch"):
    run = Run()
    try:
        for index, response in backend.answer(requests, job_for(launch_id, run.log.append)):
            assert index not in run.responses
            run.responses[index] = response
    except KorbenchError as error:
        run.error = error
    return run


def answered(backend, requests, launch_id="launch"):
    run = attempt(backend, requests, launch_id)
    assert run.error is None
    assert sorted(run.responses) == list(range(len(requests)))
    return run
