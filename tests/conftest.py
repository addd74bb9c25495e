import compileall
import gc
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

# A developer's own settings must not send a test to their project, their history or a paid API.
for name in ("DAGSTER_HOME", "KORBENCH_PROJECT", "KORBENCH_DEBUG", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
    os.environ.pop(name, None)
for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
    del os.environ[name]
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
if "PYTEST_XDIST_WORKER" in os.environ:  # The other cores are busy, so threads would only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

_DESCRIPTIONS = (
    "korbench_dagster.defs.launching.DagsterLauncher.record_tables",
    "korbench_dagster.warehouse.database.comment_on",
)
_OF_DESCRIPTIONS = ("defs", "export", "warehouse")  # folders whose tests all count as `described_tables`
_LONG = ("test_browser.py", "test_cluster.py", "test_slurm.py")


def pytest_configure(config):
    gc.set_threshold(20_000)
    # A job in the background inherits an ignored Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(config, "workerinput"):  # Under PYTHONDONTWRITEBYTECODE, each new process would compile.
        compileall.compile_dir(Path(__file__).parents[1] / "korbench_dagster", quiet=2)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since the tests of servers mostly wait."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """The longest start first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.name not in _LONG)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Describing every table takes a third of a small run, so in this process only marked tests get it."""
    is_wanted = item.get_closest_marker("described_tables") or item.path.parent.name in _OF_DESCRIPTIONS
    with ExitStack() as patches:
        for target in _DESCRIPTIONS if "tests.projects" in sys.modules and not is_wanted else ():
            patches.enter_context(patch(target, lambda *_, **__: None))
        return (yield)


@pytest.fixture
def server():
    """A scripted API on loopback that answers "1"."""
    from tests.scripted_server import ScriptedServer, chat

    with ScriptedServer(chat("1")) as running:
        yield running
