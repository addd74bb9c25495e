"""The engine on CUDA. Needs only torch, transformers and pytest: `pytest --noconftest tests/gpu`.

KORBENCH_TEST_DEVICE=cpu runs those tests that do not depend on CUDA itself, to check the tests.
"""

import os
import warnings

import numpy as np
import pytest
import torch

from korbench_dagster.backends.transformers import attention
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.memory import free_memory
from korbench_dagster.backends.transformers.paged_attention import FusedPass
from korbench_dagster.backends.transformers.paged_batches import CapturedBatch, FusedBatch, TreeBatch
from korbench_dagster.backends.transformers.scorers import FusedScorer
from korbench_dagster.backends.transformers.tree import Span
from tests.backends.transformers.support import (
    ask,
    direct_generation,
    direct_logprobs,
    direct_score,
    generating,
    make_backend,
    scoring,
)
from tests.backends.transformers.token_requests import (
    SAMPLED,
    count_tokens,
    forking_prompts,
    generations,
    make_prompts,
    make_spans,
    mixed_prompts,
    scores,
    watch_pages,
    worst_shortfall,
)
from tests.tiny_models import VOCABULARY, save_tiny_model, tiny_model, tiny_tokenizer

DEVICE = os.environ.get("KORBENCH_TEST_DEVICE", "cuda")
FAMILIES = ["llama", "gpt_neox", "gpt2", "xglm", "qwen3", "gemma2", "gemma3_text", "exaone4", "bloom", "umt5"]
WIDE = {"hidden_size": 256, "intermediate_size": 1024, "initializer_range": 0.05}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="torch finds fewer than two GPUs")
pytestmark = [needs_cuda] if DEVICE == "cuda" else []


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("KORBENCH_DEVICE_LOCKS", str(tmp_path / "locks"))


def long_spans(count, length):
    random = np.random.default_rng(0)
    return [Span(random.integers(5, VOCABULARY, length), length - 2) for _ in range(count)]


def synchronizations(work):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("family", FAMILIES)
def test_float32_answers_equal_the_model_run_directly(family):
    model, spans, prompts = tiny_model(family).to(DEVICE), make_spans(), make_prompts()
    expected_scores = [direct_score(model, *span) for span in spans]
    expected_replies = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model, batch_size=3)
    assert "plain" not in (engine.scorer.name, engine.batch_type.name)
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=1e-3)
    assert generations(engine, prompts) == expected_replies


def test_bfloat16_runs_on_fused_attention_and_stays_close(monkeypatch):
    # Without the unfused kernel to fall back on, the prefix tree would fail its check.
    fused = [kernel for kernel in attention._KERNELS if kernel != torch.nn.attention.SDPBackend.MATH]
    monkeypatch.setattr(attention, "_KERNELS", fused)
    model, spans = tiny_model(**WIDE).to(DEVICE), make_spans()
    expected = [direct_score(model, *span) for span in spans]
    engine = Engine(model.to(torch.bfloat16))
    assert (engine.scorer.name, engine.batch_type.name) == ("prefix_tree", "prefix_tree")
    assert scores(engine, spans) == pytest.approx(expected, abs=0.25)


def fused_model(family="llama"):
    model = tiny_model(family, **WIDE | {"head_dim": 64}).to(DEVICE, torch.float16)
    if reason := FusedPass.why_unusable(model):
        pytest.skip(reason)
    return model


@needs_cuda
@pytest.mark.parametrize("path", [CapturedBatch, FusedBatch, TreeBatch])
@pytest.mark.parametrize("family", ["llama", "exaone4"])
def test_long_replies_over_shared_pages_are_the_models_own(family, path):
    model = fused_model(family)
    prompts = [Prompt(prompt.tokens, 60 * prompt.max_tokens) for prompt in forking_prompts(256)]
    engine = Engine(model, batch_size=5, held_tokens=3000)
    assert engine.batch_type is CapturedBatch
    engine.batch_type = path
    assert worst_shortfall(model, prompts, generations(engine, prompts, Decoding(frozenset()))) < 0.05


@needs_cuda
@pytest.mark.parametrize("batch_tokens", [300, None])
@pytest.mark.parametrize("family", ["llama", "exaone4"])
def test_scoring_without_a_mask_gives_the_models_own_scores(family, batch_tokens):
    model = fused_model(family)
    spans = [Span(np.append(prompt.tokens, [7, 8]), len(prompt.tokens)) for prompt in forking_prompts(256)]
    engine = Engine(model, batch_tokens=batch_tokens)
    assert type(engine.scorer) is FusedScorer
    assert scores(engine, spans) == pytest.approx([direct_score(model, *span) for span in spans], abs=0.05)


@needs_cuda
def test_a_captured_step_does_not_run_python_again():
    engine = Engine(fused_model())
    assert engine.batch_type is CapturedBatch
    passes = count_tokens(engine.model)
    generations(engine, [Prompt(span.tokens, 1000) for span in make_spans()[:4]], SAMPLED)
    assert len(passes) <= 3  # the prompts, a trial step and its capture


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_long_replies_finish_in_a_quarter_of_their_memory(monkeypatch, dtype):
    if DEVICE != "cuda" and dtype == torch.float16:
        pytest.skip("fused attention needs CUDA")
    model, generated = fused_model() if dtype == torch.float16 else tiny_model().to(DEVICE), []
    prompts = mixed_prompts(generated.append)
    total = sum(prompt.max_tokens for prompt in prompts)
    engine = Engine(model, held_tokens=total // 4 + 256)
    assert engine.batch_type.name == "prefix_tree"
    held = watch_pages(monkeypatch)
    replies = generations(engine, prompts, Decoding(frozenset()))
    assert (len(generated), max(held) <= engine.budget.held_tokens) == (total, True)
    assert worst_shortfall(model, prompts, replies) < (0.05 if dtype == torch.float16 else 1e-3)


def test_sampling_and_penalties_choose_as_on_the_cpu():
    decoding = Decoding(
        frozenset(), 0.8, 0.9, seed=1, min_p=0.05, repetition_penalty=1.3, presence_penalty=0.5
    )
    expected = generations(Engine(tiny_model(), plain=True), make_prompts(), decoding)
    assert generations(Engine(tiny_model().to(DEVICE), batch_size=3), make_prompts(), decoding) == expected


@needs_cuda
def test_the_host_waits_per_pass_and_not_per_option_or_token():
    engine, spans = Engine(tiny_model().cuda()), make_spans(items=40)
    assert (engine.scorer.name, engine.batch_type.name) == ("prefix_tree", "prefix_tree")
    passes = count_tokens(engine.model)
    assert 0 < synchronizations(lambda: scores(engine, spans)) <= 4 * len(passes) < len(spans) / 4
    prompts = [Prompt(span.tokens, 128) for span in spans[:4]]
    assert synchronizations(lambda: generations(engine, prompts, Decoding(frozenset()))) < 128 / 2


@needs_cuda
def test_the_token_budget_follows_free_memory():
    model = tiny_model(**WIDE).cuda()
    roomy = Engine(model).budget
    free_memory()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8, device="cuda")
    tight = Engine(model).budget
    del ballast
    free_memory()
    assert tight.tokens < roomy.tokens
    assert tight.held_tokens < roomy.held_tokens


@needs_cuda
def test_really_running_out_of_memory_shrinks_the_batch():
    model, spans = tiny_model(**WIDE).cuda(), long_spans(64, 256)
    expected = [direct_score(model, *span) for span in spans]
    engine = Engine(model, batch_tokens=16384)
    assert engine.scorer.name == "prefix_tree"
    free_memory()
    allowed = torch.cuda.memory_reserved() + (96 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        assert scores(engine, spans) == pytest.approx(expected, abs=1e-3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.budget.tokens < 16384


@needs_cuda
def test_the_back_end_picks_cuda_and_bfloat16_and_gives_the_memory_back(tmp_path):
    save_tiny_model(tmp_path / "model")
    backend = make_backend(tmp_path, device="auto")
    assert backend.identity("likelihood")["dtype"] == "bfloat16"
    assert ask(backend, scoring())[0].engine == "prefix_tree"
    device = backend._runner.engine.model.device
    loaded = torch.cuda.memory_allocated(device)
    backend.close()
    assert torch.cuda.memory_allocated(device) < loaded


@needs_two_gpus
def test_two_models_get_a_gpu_each(tmp_path):
    save_tiny_model(tmp_path / "model")
    backends = [make_backend(tmp_path, device="auto") for _ in range(2)]
    for backend in backends:
        ask(backend, scoring())
    assert {backend._runner.engine.model.device.index for backend in backends} == {0, 1}
    for backend in backends:
        backend.close()


@needs_two_gpus
def test_a_device_map_spreads_one_model_over_gpus(tmp_path):
    pytest.importorskip("accelerate")
    shape = {**WIDE, "num_hidden_layers": 6}
    save_tiny_model(tmp_path / "model", **shape)
    backend = make_backend(tmp_path, device="auto", device_map="balanced", gpus=2, dtype="float32")
    response, reply = ask(backend, scoring(), generating(max_tokens=300))
    assert len({parameter.device for parameter in backend._runner.engine.model.parameters()}) == 2
    backend.close()
    assert (response.engine, reply.engine) == ("prefix_tree", "prefix_tree")
    tokens = direct_generation(tiny_model(**shape), tiny_tokenizer().encode(generating().text), 300)
    assert reply.raw.text == tiny_tokenizer().decode(tokens)
    expected = direct_logprobs(tiny_model(**shape), tiny_tokenizer(), scoring())
    assert response.logprobs == pytest.approx(expected, abs=1e-3)
