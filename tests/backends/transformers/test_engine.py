"""Every fast path against the model run directly, one sequence at a time."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from korbench_dagster.backends.transformers import compiled, cpu_kernels, scorers
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.tree import Span
from korbench_dagster.core.errors import KorbenchError
from tests.backends.transformers.support import direct_generation, direct_score
from tests.backends.transformers.token_requests import (
    count_tokens,
    generations,
    make_prompts,
    make_spans,
    scores,
)
from tests.tiny_models import FAMILIES, VOCABULARY, tiny_model

SLOWER_PATHS = {
    "xglm": ("forked_cache", "padded_batch"),
    "bloom": ("forked_cache", "padded_batch"),
    "falcon_h1": ("forked_cache", "padded_batch"),
    "jamba": ("stepped_cache", "padded_batch"),
    "mamba": ("stepped_cache", "single"),
    "umt5": ("shared_encoder", "padded_batch"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_fast_scoring_equals_the_model_run_directly(family):
    model, spans = tiny_model(family), make_spans()
    expected = [direct_score(model, *span) for span in spans]
    engine = Engine(model, batch_tokens=37)
    assert engine.scorer.name == SLOWER_PATHS.get(family, ("prefix_tree",))[0]
    assert scores(engine, spans) == pytest.approx(expected, abs=5e-4)
    if engine.scorer.name == "prefix_tree" and not compiled.why_missing():
        assert type(engine.scorer) is scorers.CompiledScorer
        engine.scorer = scorers.TreeScorer(model, engine.budget)
        assert scores(engine, spans) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "phi3"])
def test_batched_generation_equals_generate(family):
    model, prompts = tiny_model(family), make_prompts()
    expected = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model, batch_tokens=37, batch_size=3)
    assert engine.batch_type.name == SLOWER_PATHS.get(family, ("", "prefix_tree"))[1]
    assert generations(engine, prompts) == expected


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "gemma3_text", "exaone4"])
def test_long_shared_shots_change_no_score_and_no_reply(family):
    """Long enough for attention to go through oneDNN, and for generating rows to share the keys."""
    model, random = tiny_model(family), np.random.default_rng(0)
    shots = [random.integers(5, VOCABULARY, length) for length in (300, 260, 2)]
    sequences = [
        np.concatenate([opening, random.integers(5, VOCABULARY, 2 + 9 * own)])
        for opening, count in zip(shots, (9, 8, 2), strict=True)
        for own in range(count)
    ]
    spans = [Span(tokens, len(tokens) - 2) for tokens in sequences]
    prompts = [Prompt(tokens, 2 + index % 3) for index, tokens in enumerate(sequences)]
    expected_scores = [direct_score(model, *span) for span in spans]
    expected_replies = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model, batch_size=4)
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=5e-4)
    engine.scorer = scorers.TreeScorer(model, engine.budget)
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=5e-4)
    assert generations(engine, prompts) == expected_replies


@pytest.mark.parametrize(
    ("family", "size"),
    [
        ("qwen2", {"hidden_size": 256, "intermediate_size": 512, "initializer_range": 0.05}),
        ("gpt2", {"n_embd": 256, "initializer_range": 0.05}),
        ("umt5", {"d_model": 256, "d_ff": 512, "initializer_factor": 0.3}),
    ],
)
def test_layers_wide_enough_for_onednn_give_the_same_answers(family, size):
    model, spans, prompts = tiny_model(family, **size), make_spans(items=2), make_prompts()[:2]
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    expected_scores = [direct_score(model, *span) for span in spans]
    expected_replies = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = Engine(model)
    rerouted = any(type(module).__module__ == cpu_kernels.__name__ for module in model.modules())
    assert rerouted == cpu_kernels.suits(torch.zeros(1))
    assert scores(engine, spans) == pytest.approx(expected_scores, abs=5e-4)
    assert generations(engine, prompts) == expected_replies


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_scores_do_not_depend_on_the_budget_or_on_earlier_calls(seed, has_masks):
    model = tiny_model("gemma3_text")
    engine = Engine(model, batch_tokens=(1, 5, 64, 999)[seed % 4])
    engine.budget.splits_items = seed < 4
    if has_masks:
        engine.scorer = scorers.TreeScorer(model, engine.budget)
    spans = make_spans(seed, items=3)
    expected = [direct_score(model, *span) for span in spans]
    for part in (slice(None), slice(7, 12), slice(3, 9), slice(8, 9), slice(8, 9)):
        assert scores(engine, spans[part]) == pytest.approx(expected[part], abs=5e-4)


@pytest.mark.parametrize("family", ["llama", "exaone4", "bloom", "falcon_h1"])
def test_each_distinct_prefix_token_runs_once(family):
    model, spans = tiny_model(family), make_spans()
    engine = Engine(model, batch_tokens=50)
    assert engine.scorer.name != "plain"
    seen = count_tokens(model)
    scores(engine, spans)
    assert sum(seen) == len({s.tokens[:n].tobytes() for s in spans for n in range(1, len(s.tokens))})


def test_a_later_call_reuses_the_prefix_of_the_last():
    model, spans = tiny_model(), make_spans()
    engine = Engine(model)
    scores(engine, spans[5:6])
    seen = count_tokens(model)
    scores(engine, spans[10:11])
    assert sum(seen) == len(spans[10].tokens) - 1 - 20


def test_finished_sequences_leave_the_batch_and_shots_run_once():
    model = tiny_model()
    engine = Engine(model, batch_size=2)
    assert engine.batch_type.name == "prefix_tree"
    shots = np.arange(10, 60)
    prompts = [Prompt(np.append(shots, 100 + i), cap) for i, cap in enumerate((2, 20, 3, 4))]
    seen = count_tokens(model)
    generations(engine, prompts, Decoding(frozenset()))
    assert sum(seen) == len(shots) + sum(prompt.max_tokens for prompt in prompts)


def test_looking_at_tokens_less_often_changes_nothing():
    model, prompts = tiny_model(), make_prompts()
    engine = Engine(model, batch_size=3)
    ending = Decoding(frozenset(range(0, VOCABULARY, 7)), temperature=1.0, seed=3)
    expected = generations(engine, prompts, ending)
    engine.budget.steps_per_sync = 4
    assert generations(engine, prompts, ending) == expected


def test_sampling_is_seeded_and_independent_of_the_batch():
    model, prompts = tiny_model(), make_prompts()
    sampling = Decoding(frozenset(), temperature=1.0, top_p=0.9, seed=1)
    together = generations(Engine(model), prompts, sampling)
    assert generations(Engine(model, batch_size=1), prompts[::-1], sampling)[::-1] == together
    assert generations(Engine(model), prompts, Decoding(frozenset(), 1.0, 0.9, seed=2)) != together
    greedy = generations(Engine(model), prompts, Decoding(frozenset()))
    assert generations(Engine(model), prompts, Decoding(frozenset(), 1.0, top_k=1)) == greedy != together


def test_a_model_that_ignores_positions_is_caught_when_it_loads():
    model, spans = tiny_model(), make_spans()
    model.model.register_forward_pre_hook(lambda _, a, k: (a, k | {"position_ids": None}), with_kwargs=True)
    engine = Engine(model)
    assert engine.scorer.name == "forked_cache"
    assert scores(engine, spans) == pytest.approx([direct_score(model, *span) for span in spans], abs=5e-4)


def test_plain_is_the_last_resort_and_can_be_asked_for(monkeypatch):
    assert Engine(tiny_model(), plain=True).scorer.name == "plain"
    monkeypatch.setattr(scorers, "copy", SimpleNamespace(deepcopy=lambda cache: cache))
    assert Engine(tiny_model("bloom")).scorer.name == "plain"


def test_bfloat16_keeps_the_fast_path():
    engine = Engine(tiny_model().to(torch.bfloat16))
    assert (engine.scorer.name, engine.batch_type.name) == ("prefix_tree", "prefix_tree")


def limit_memory(model, tokens):
    def refuse(_, inputs):
        if inputs[0].numel() > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")

    return model.get_input_embeddings().register_forward_pre_hook(refuse)


def test_running_out_of_memory_shrinks_the_batch_and_goes_on():
    model, spans, prompts = tiny_model(), make_spans(), make_prompts()
    engine = Engine(model)
    expected = scores(engine, spans), generations(engine, prompts)
    limit_memory(model, 30)
    assert scores(engine, spans) == pytest.approx(expected[0], abs=5e-4)
    assert generations(engine, prompts) == expected[1]
    assert engine.budget.tokens < 50


def test_running_out_of_memory_while_the_paths_are_checked_is_a_clear_error():
    model = tiny_model()
    limit_memory(model, 0)
    with pytest.raises(KorbenchError, match="out of memory"):
        scores(Engine(model, batch_tokens=2, batch_size=1), make_spans())


def test_running_out_of_memory_at_the_smallest_batch_is_a_clear_error():
    model = tiny_model()
    engine = Engine(model, batch_tokens=4, batch_size=1)
    assert engine.scorer
    limit_memory(model, 0)
    with pytest.raises(KorbenchError, match="max_length"):
        scores(engine, make_spans())
    assert engine.budget.tokens == 4
