"""The compiled kernels against torch, and the engine without them."""

import copy
from dataclasses import replace
from functools import cache

import pytest
import torch
from torch.nn.functional import rms_norm, silu

from korbench_dagster.backends.transformers import compiled, cpu_kernels, whole_layers
from korbench_dagster.backends.transformers.attention import Layer
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.paged_attention import CompiledPass
from korbench_dagster.backends.transformers.pages import Pages, Plan
from tests.backends.transformers.support import direct_generation, direct_score
from tests.backends.transformers.token_requests import (
    forking_prompts,
    generations,
    make_prompts,
    make_spans,
    scores,
)
from tests.tiny_models import tiny_model

pytestmark = pytest.mark.skipif(bool(compiled.why_missing()), reason=str(compiled.why_missing()))


@pytest.fixture
def unbuilt(monkeypatch, tmp_path):
    monkeypatch.setattr(compiled, "_library", cache(compiled._library.__wrapped__))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("tokens", "width", "outputs"),
    [(0, 8, 8), (1, 1, 1), (9, 33, 50), (17, 130, 7), (150, 64, 101), (70, 1500, 49)],
)
def test_layers_of_any_shape_equal_torchs(tokens, width, outputs):
    torch.manual_seed(0)
    rows, scales = torch.randn(width, tokens).T, torch.randn(width)
    gate, up, down = torch.randn(3, outputs, width) * width**-0.5
    down = down.T.contiguous()
    torch.testing.assert_close(compiled.linear(rows, up), rows @ up.T)
    expected = (silu(rows @ gate.T) * (rows @ up.T)) @ down.T
    torch.testing.assert_close(compiled.feed_forward(rows, gate, up, down), expected)
    torch.testing.assert_close(compiled.rms_norm(rows, scales, 0.1), rms_norm(rows, (width,), scales, 0.1))


@pytest.mark.parametrize(
    ("heads", "key_heads", "size", "value_size"), [(9, 3, 64, 64), (2, 2, 7, 40), (7, 1, 128, 128)]
)
def test_attention_of_any_shape_equals_torchs(heads, key_heads, size, value_size):
    torch.manual_seed(0)
    query, keys = torch.randn(heads, 45, size) * 3, torch.randn(key_heads, 101, size)
    values, mask = torch.randn(key_heads, 101, value_size), torch.full((45, 101), -torch.inf).triu(57)
    expected = torch.nn.functional.scaled_dot_product_attention(query, keys, values, mask, enable_gqa=True)
    plan = replace(Plan.of([([1, 2, 3, 4], 56, 101)], 32), slots=torch.arange(101) + 32)
    seen = CompiledPass(Pages(32, 4), plan).attend(Layer(0, False, None, None, None), query, keys, values)
    torch.testing.assert_close(seen, expected.transpose(0, 1))


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("llama", {"attention_bias": True, "head_dim": 22, "hidden_size": 100, "intermediate_size": 330}),
        ("mistral", {}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}),
        ("qwen3", {"head_dim": 40}),
    ],
)
def test_whole_layers_give_the_models_own_answers(family, shape):
    model, spans, prompts, said = tiny_model(family, **shape), make_spans(items=2), make_prompts()[:2], []
    for parameter in model.parameters():
        if parameter.dim() == 1:  # Norms start as ones and biases as zeros, which would hide a mix-up.
            parameter.data += torch.randn_like(parameter) * 0.3
    expected_scores = [direct_score(model, *span) for span in spans]
    expected_replies = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model, log=said.append)
    assert whole_layers.suits(model)
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=5e-4)
    assert (generations(engine, prompts), said) == (expected_replies, [])


def test_a_llama_that_differs_from_the_kernels_runs_its_own_layers():
    hooked = tiny_model()
    hooked.model.layers[1].self_attn.register_forward_hook(lambda *_: None)
    changes = ({"hidden_act": "gelu"}, {"mlp_bias": True}, {"sliding_window": 999})
    for model in (hooked, *(tiny_model(**change) for change in changes)):
        cpu_kernels.adopt(model, pack=True)
        assert not whole_layers.suits(model)


def test_a_module_that_only_looks_familiar_keeps_its_own_code():
    def fused(model):
        cpu_kernels.adopt(model, pack=True)
        return {
            name.rpartition(".")[2] for name, module in model.named_modules() if "forward" in vars(module)
        }

    assert {"mlp", "norm"} <= fused(tiny_model())
    assert "mlp" not in fused(tiny_model(hidden_act="gelu"))
    assert not fused(tiny_model("gemma2"))


def test_a_layer_with_a_packed_weight_and_its_own_code_is_left_alone():
    model, spans = tiny_model(), make_spans(items=1)
    layer = model.model.layers[0].mlp.up_proj
    packed = (layer.weight.data * 64).round().to(torch.int8)
    del layer.weight
    layer.forward = lambda rows: rows @ packed.float().T / 64
    expected = [direct_score(model, *span) for span in spans]
    assert scores(Engine(model), spans) == pytest.approx(expected, abs=5e-4)


def test_a_model_can_still_be_trained_and_copied_afterwards():
    model, span = tiny_model(), make_spans()[0]
    scores(Engine(model), [span])
    twin, tokens = copy.deepcopy(model), torch.tensor(span.tokens)[None]
    twin(tokens, labels=tokens).loss.backward()
    assert all(parameter.grad.any() for parameter in twin.parameters())


@pytest.mark.parametrize(
    ("compiler", "reason"), [("no-such-cc", "Install gcc"), ("false", "could not build")]
)
def test_without_a_compiler_the_answers_are_the_same_and_the_run_says_so(
    unbuilt, monkeypatch, compiler, reason
):
    monkeypatch.setenv("CC", compiler)
    model = tiny_model(hidden_size=256, intermediate_size=512, initializer_range=0.05)
    prompts, said = forking_prompts(64)[:3], []
    spans = [make_spans()[0]._replace(tokens=prompt.tokens) for prompt in prompts]
    expected_scores = [direct_score(model, *span) for span in spans]
    expected_replies = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model, log=said.append)
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=1e-3)
    assert generations(engine, prompts) == expected_replies
    assert [line.split()[0] for line in said if reason in line] == ["Scoring", "Generation"]


def test_the_kernels_are_built_once_and_again_if_damaged(unbuilt, monkeypatch, tmp_path):
    assert compiled.why_missing() is None
    (library,) = tmp_path.glob("korbench/kernels/*")
    built = library.stat().st_mtime_ns
    compiled._library.cache_clear()
    assert (compiled.why_missing(), library.stat().st_mtime_ns) == (None, built)

    damaged = tmp_path / "other" / library.relative_to(tmp_path)
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(b"")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    compiled._library.cache_clear()
    assert compiled.why_missing() is None
    assert damaged.stat().st_size == library.stat().st_size
