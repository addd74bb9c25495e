"""Which number in a checkpoint's name is its step."""

import shutil

import pytest

from korbench_dagster.backends.local.steps import steps_of
from korbench_dagster.backends.transformers.backend import TransformersBackend
from tests.backends.transformers.support import make_backend, make_settings
from tests.tiny_models import save_tiny_model


@pytest.mark.parametrize(
    "name",
    [
        "iter_{:07}_hf_bf16",
        "checkpoint-{}",
        "global_step{}-hf-fp32",
        "step{}-tokens4B",
        "llama3-8b-{}-v2",
        "{}-qwen2.5-0.5b",
        "ckpt-7b-{}",
        "epoch=0-step={}-val_loss=0.25",
        "checkpoint-{}-seed42-lr1e-5",
        "sft-{}-Q4_0.gguf",
    ],
)
def test_a_step_is_the_same_alone_and_among_siblings(name):
    first, second = name.format(1000), name.format(2000)
    assert steps_of([first, second], "*", None) == {first: 1000, second: 2000}
    assert steps_of([second], "*", None) == {second: 2000}


@pytest.mark.parametrize(
    ("steps", "glob", "pattern"),
    [
        ({"a_100_2024": 100, "a_200_2024": 200}, "*", None),
        ({"step-500": 500, "step-1.5k": 1500, "step-10K": 10000}, "*", None),
        ({"epoch_0.5": None, "epoch_1.0": None, "epoch_1.5-300": 300}, "*", None),
        ({"a_100_2024": 100}, "a_*_2024", None),
        ({"ckpt-2024-5": 5, "ckpt-2024-6": 6}, "*", None),
        ({"step100-epoch1": 100, "step200-epoch2": 200, "final_bf16": None}, "*", None),
        ({"checkpoint-9-seed1": 9, "checkpoint-9-seed2": 9}, "*", None),
        ({"v1": 1, "v2": 2, "9" * 30: None}, "*", None),
        ({"step100-epoch1": 1, "step200": None}, "*", r"epoch(\d+)"),
        ({"step100-epoch1": 1}, "*", r"epoch\d+"),
    ],
)
def test_siblings_the_glob_or_a_pattern_decide_what_a_name_does_not(steps, glob, pattern):
    assert steps_of(steps, glob, pattern) == steps


def test_a_glob_lists_its_checkpoints_by_step(tmp_path):
    folder = save_tiny_model(tmp_path / "iter_best")
    for step in (1000, 200):
        shutil.copytree(folder, tmp_path / f"iter_{step}_hf_bf16")
    models = TransformersBackend.expand("run", make_settings("iter_*"), tmp_path)
    assert [(name, own.metadata.step) for name, own in models.items()] == [
        ("run@iter_200_hf_bf16", 200),
        ("run@iter_1000_hf_bf16", 1000),
        ("run@iter_best", None),
    ]
    plain, told = (make_backend(tmp_path, "iter_best", **more) for more in ({}, {"step_pattern": r"(\d+)"}))
    assert plain.identity("generate") == told.identity("generate")


@pytest.mark.parametrize("pattern", ["(", r"(\d)_(\d)"])
def test_a_pattern_that_cannot_find_one_step_is_refused(pattern):
    with pytest.raises(ValueError, match="step_pattern"):
        make_settings(step_pattern=pattern)
