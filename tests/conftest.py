import os

import pytest

# A developer's own settings must not send a test to their project, their history or a paid API.
for name in ("DAGSTER_HOME", "KORBENCH_PROJECT", "KORBENCH_DEBUG", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
    os.environ.pop(name, None)


@pytest.fixture
def server():
    """A scripted API on loopback that answers "1"."""
    from tests.scripted_server import ScriptedServer, chat

    with ScriptedServer(chat("1")) as running:
        yield running
