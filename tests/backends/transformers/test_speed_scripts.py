"""The speed benchmarks work, on tiny models. Their timings are not judged here."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.reference import reference
from tests.tiny_models import CHAT_TEMPLATE, save_tiny_model

SCRIPTS = Path(__file__).parents[3] / "benchmarks"


def run_script(name, *arguments):
    command = [sys.executable, SCRIPTS / name, *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_both_sides_of_the_gpu_benchmark_give_the_same_answers():
    output = run_script(
        "gpu.py", "--shapes", "tiny", "--device", "cpu", "--items", "3", "--replies", "3", "--longest", "40"
    )
    differences = re.findall(r"prefix_tree path, largest difference (\S+)", output)
    assert [float(difference) < 1e-3 for difference in differences] == [True, True]
    assert "3 of 3 replies the same" in output


@pytest.mark.skipif(find_spec("lm_eval") is None, reason="the `bench` extra is not installed")
def test_both_sides_of_the_speed_benchmark_give_the_same_answers(tmp_path):
    model = save_tiny_model(tmp_path, chat_template=CHAT_TEMPLATE)
    options = ["--model", model, "--items", "2", "--threads", "1"]
    output = run_script("speed.py", reference("data"), "--rows", "haerae0", *options)
    assert re.search(r"answers +met", output)


def test_the_comparison_with_vllm_says_how_to_install_it(monkeypatch):
    monkeypatch.delenv("KORBENCH_VLLM", raising=False)
    assert "export KORBENCH_VLLM=" in run_script("versus_vllm.py")
