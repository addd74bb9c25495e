"""Local models as a user runs them."""

import pytest
import torch

from tests.backends.transformers.support import direct_logprobs, scoring
from tests.projects import haerae_project
from tests.tiny_models import save_scripted_model, save_tiny_model, tiny_model, tiny_tokenizer


def local(model, **settings):
    return {"backend": "transformers", "model": model, "device": "cpu", **settings}


def assert_scored_by(project, name, model):
    rows = project.sql(f"select prompt, choice_logprobs from predictions where model = '{name}'")
    assert len(rows) == 3
    for row in rows:
        request = scoring(row["prompt"], tuple(f" ({letter})" for letter in "ABCDE"))
        expected = direct_logprobs(model, tiny_tokenizer(), request)
        assert row["choice_logprobs"] == pytest.approx(expected, abs=1e-3)


def test_checkpoints_are_evaluated_as_they_are_finished_or_overwritten(tmp_path):
    project = haerae_project(tmp_path, {"run": local("out/step-*")}, rows=3)
    save_tiny_model(tmp_path / "out/step-1", seed=1)
    weights = save_tiny_model(tmp_path / "out/step-2", seed=2) / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-100])
    project.run()
    assert [model for model, _, _ in project.status()] == ["run@step-1"]
    assert_scored_by(project, "run@step-1", tiny_model(seed=1))

    weights.write_bytes(whole)
    save_tiny_model(tmp_path / "out/step-1", seed=3)
    project.run()
    assert_scored_by(project, "run@step-1", tiny_model(seed=3))
    assert_scored_by(project, "run@step-2", tiny_model(seed=2))


def test_only_what_follows_the_thinking_is_graded(tmp_path):
    save_scripted_model(tmp_path / "model", ["<think>", "정답: 1번", "</think>", "2번"])
    project = haerae_project(tmp_path, {"thinker": local("model")}, rows=3, protocol="generate")
    project.run()
    assert project.sql("select distinct answer from scores") == [{"answer": 1}]


def test_an_overflow_fails_the_cell_and_is_never_cached(tmp_path):
    model = tiny_model()
    with torch.no_grad():
        model.model.norm.weight.fill_(60000)
    model.save_pretrained(save_tiny_model(tmp_path / "model"))
    project = haerae_project(tmp_path, {"half": local("model", dtype="float16")}, rows=3)
    for _ in range(2):
        assert "NaN" in project.run(code=1).text
