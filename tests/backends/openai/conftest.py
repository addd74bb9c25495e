import os
from contextlib import ExitStack

import pytest

from korbench_dagster.backends.openai import batch_api, connection
from tests.scripted_server import ScriptedServer


@pytest.fixture(autouse=True)
def no_keys_and_short_waits(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "UPSTAGE_", "CLOVASTUDIO_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(batch_api, "FIRST_POLL", 0.001)


@pytest.fixture
def serve():
    """Starts scripted servers that last as long as the test."""
    with ExitStack() as servers:
        yield lambda *steps: servers.enter_context(ScriptedServer(*steps))
