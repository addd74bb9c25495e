"""Asking a project's model, and looking at what that took."""

from contextlib import closing

from korbench_dagster.backends.base import Job
from korbench_dagster.core.records import Request
from korbench_dagster.pipeline.work import Work
from korbench_dagster.project import Project
from tests.projects import wait_until
from tests.workers.backends import calls

ECHO = {"backend": "echo"}


def questions(count):
    return [Request(item_id=str(n), prompt=f"{n}번 질문", max_tokens=4) for n in range(count)]


def ask(folder, model, *rounds, log=lambda message: None):
    """The responses of all rounds, which one Asker asks in turn."""
    folder.save()
    with closing(Work(Project(folder.root))) as work:
        return [response for requests in rounds for response in work.asker.ask(model, requests, Job(log=log))]


def asked_once(folder):
    """How many requests were answered. None may have been answered twice."""
    made = [(call["model"], call["key"]) for call in calls(folder.root)]
    assert len(made) == len(set(made))
    return len(made)


def held_job(folder, has_ended=lambda: False):
    """Waits until a back end is held in mid-cell."""
    path = folder.root / "held"

    def is_held():
        assert not has_ended()
        return path.exists() and path.read_text(encoding="utf-8")

    job = wait_until(is_held, "a job to be in mid-cell")
    path.unlink()
    return job
