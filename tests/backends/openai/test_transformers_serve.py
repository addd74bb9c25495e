import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from korbench_dagster.core.records import Request
from tests.backends.openai.harness import answered, attempt, backend_for, questions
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
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32", "--max-model-len", "1024"]
    log, environment = tmp_path / "serve.log", os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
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


def test_a_benchmark_on_a_real_server(served, tmp_path):
    folder, url = served
    model = {"backend": "openai", "model": folder, "base_url": url, "max_retries": 8}
    project = haerae_project(tmp_path / "project", {"served": model}, rows=3, max_tokens=4)
    project.run()
    replies = project.sql("select response, input_tokens, output_tokens from predictions")
    assert len(replies) == 3
    assert all(
        row["response"] and row["input_tokens"] > 20 and 0 < row["output_tokens"] <= 4 for row in replies
    )
    assert project.sql("select protocol, n, is_complete from leaderboard") == [
        {"protocol": "generate", "n": 3, "is_complete": True}
    ]

    misnamed = attempt(backend_for(tmp_path, url, model="misnamed"), questions(3))
    assert "HTTP 400" in str(misnamed.error) and "requested 'misnamed'" in str(misnamed.error)
    too_long = Request(item_id="s/0", prompt="가나다 " * 500)
    assert answered(backend_for(tmp_path, url, model=folder), [too_long]).each("status") == ["too_long"]
