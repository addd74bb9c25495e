"""Counting GPUs and leasing them. None is needed: a lease is a lock on a device's name."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from korbench_dagster.backends.local import devices
from korbench_dagster.backends.local.devices import Lease

GPUS = {0: "a", 1: "b"}
HOLDER = f"""
import sys
from korbench_dagster.backends.local.devices import Lease
lease = Lease({GPUS}, 1, print)
print(*lease.indices, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("KORBENCH_DEVICE_LOCKS", str(tmp_path / "locks"))


@contextmanager
def holder():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=Path(__file__).parents[3], **pipes) as process:
        yield process, int(process.stdout.readline())


def wait_for(count):
    """Starts a lease that has to wait. Returns a function that gives the lease once it is granted."""
    waiting, granted = threading.Event(), []
    thread = threading.Thread(
        target=lambda: granted.append(Lease(GPUS, count, lambda _: waiting.set())), daemon=True
    )
    thread.start()
    assert waiting.wait(30)
    assert not granted
    return lambda: (thread.join(30), granted[0])[1]


def test_processes_get_a_device_each_and_a_killed_one_frees_its_own():
    with holder() as (_, first), holder() as (process, second):
        assert (first, second) == (0, 1)
        granted = wait_for(1)
        process.kill()
        assert granted().indices == [1]


def test_a_large_model_holds_no_device_while_it_waits_for_all():
    with holder():
        granted = wait_for(2)
        small = Lease(GPUS, 1, print)
        assert small.indices == [1]
        small.release()
    assert granted().indices == [0, 1]


def test_devices_are_told_apart_by_name_since_processes_may_number_them_differently():
    with holder():
        assert Lease({0: "a", 5: "c"}, 1, pytest.fail).indices == [5]


@pytest.mark.parametrize(("visible", "count"), [(None, 2), ("1", 1), ("", 0), ("-1", 0), ("0,1,2", 2)])
def test_gpus_are_counted_without_torch(tmp_path, monkeypatch, visible, count):
    tool = tmp_path / "nvidia-smi"
    tool.write_bytes(b"#!/bin/sh\necho 'GPU 0: X (UUID: a)'\necho 'GPU 1: X (UUID: b)'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(devices, "version", lambda _: "2.13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.gpu_count.__wrapped__() == count
