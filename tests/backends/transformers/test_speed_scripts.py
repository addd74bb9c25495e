"""The speed benchmarks work, on tiny models. Their timings are not judged here."""

import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers

from tests.reference import reference
from tests.tiny_models import CHAT_TEMPLATE, save_tiny_model


@pytest.fixture
def run_script(monkeypatch, capsys):
    """In this process, which has imported torch already."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        assert not import_module(name).main()
        return capsys.readouterr().out

    verbosity = transformers.logging.get_verbosity()
    yield run
    transformers.logging.set_verbosity(verbosity)


def test_both_sides_of_the_gpu_benchmark_give_the_same_answers(run_script):
    options = ["--items", 2, "--replies", 3, "--longest", 20]
    output = run_script("gpu", "--shapes", "tiny", "--device", "cpu", *options)
    differences = re.findall(r"prefix_tree path, largest difference (\S+)", output)
    assert [float(difference) < 1e-3 for difference in differences] == [True, True]
    assert "3 of 3 replies the same" in output


@pytest.mark.skipif(find_spec("lm_eval") is None, reason="the `bench` extra is not installed")
def test_both_sides_of_the_speed_benchmark_give_the_same_answers(run_script, monkeypatch, tmp_path):
    monkeypatch.setattr("speed.in_fresh_process", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr("speed_sides.MATRIX_SIZES", (64,))
    model = save_tiny_model(tmp_path, chat_template=CHAT_TEMPLATE)
    options = ["--model", model, "--items", 2, "--threads", torch.get_num_threads()]
    assert re.search(r"answers +met", run_script("speed", reference("data"), "--rows", "haerae0", *options))


def test_each_side_runs_in_a_process_of_its_own(run_script):
    assert import_module("speed").in_fresh_process(os.getpid) != os.getpid()


def test_the_comparison_with_vllm_says_how_to_install_it(run_script, monkeypatch):
    monkeypatch.delenv("KORBENCH_VLLM", raising=False)
    assert "export KORBENCH_VLLM=" in run_script("versus_vllm")
