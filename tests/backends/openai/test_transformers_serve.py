import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.projects import haerae_project

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def served(tmp_path):
    """The folder of a real model, and the address at which `transformers serve` offers it."""
    folder = snapshot_download(
        MODEL, allow_patterns=["*.json", "*.safetensors", "merges.txt"], ignore_patterns="*/*"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log, environment = tmp_path / "serve.log", os.environ | {"HF_HUB_OFFLINE": "1"}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while f"http://127.0.0.1:{port}".encode() not in log.read_bytes():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text(encoding="utf-8")
                time.sleep(0.1)
            yield folder, f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_served_model_replies_as_it_does_locally(served, tmp_path):
    folder, url = served
    models = {
        "served": {"backend": "openai", "model": folder, "base_url": url, "max_retries": 8},
        "local": {"backend": "transformers", "model": folder, "dtype": "float32", "device": "cpu"},
    }
    project = haerae_project(tmp_path / "project", models, rows=3, protocol="generate", max_tokens=6)
    project.run()
    query = "select item_id, response, status from predictions where model = '{}' order by item_id"
    replies = project.sql(query.format("served"))
    assert len(replies) == 3 and all(row["response"] for row in replies)
    assert replies == project.sql(query.format("local"))
    assert project.value("select count(*) from leaderboard where is_complete") == 2
