"""Every fast path against the model run directly, one sequence at a time."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from korbench_dagster.backends.transformers import scorers
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.tree import Span
from korbench_dagster.errors import KorbenchError
from tests.tiny_models import FAMILIES, VOCABULARY, tiny_model

SLOWER_PATHS = {
    "xglm": ("forked_cache", "padded_batch"),
    "bloom": ("forked_cache", "padded_batch"),
    "falcon_h1": ("forked_cache", "padded_batch"),
    "jamba": ("stepped_cache", "padded_batch"),
    "mamba": ("stepped_cache", "single"),
    "umt5": ("shared_encoder", "padded_batch"),
}
GREEDY = Decoding(frozenset({2}))


def make_spans(seed=0, items=5):
    """Shared shots, a question each, and options that share, repeat and contain one another."""
    random = np.random.default_rng(seed)

    def draw(low, high):
        return random.integers(5, VOCABULARY, random.integers(low, high))

    shots, spans = draw(20, 21), []
    for item in range(items):
        context = np.concatenate([shots[: 20 if item else 3], draw(1, 40)])
        stem = draw(2, 3)
        options = [stem[:1], stem, stem, np.concatenate([stem, draw(1, 5)]), draw(1, 6)]
        spans += [Span(np.concatenate([context, option]), len(context)) for option in options]
    return spans


@torch.inference_mode()
def direct_score(model, span):
    tokens = torch.from_numpy(span.tokens).to(model.device)[None]
    if model.config.is_encoder_decoder:
        logits = model(input_ids=tokens[:, : span.start], labels=tokens[:, span.start :]).logits[0]
    else:
        logits = model(input_ids=tokens[:, :-1]).logits[0, span.start - 1 :]
    return logits.float().log_softmax(-1).gather(1, tokens[0, span.start :, None]).sum().item()


def direct_generation(model, prompt):
    tokens = torch.from_numpy(prompt.tokens).to(model.device)[None]
    output = model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=prompt.max_tokens, do_sample=False
    )
    new = output[0, 1 if model.config.is_encoder_decoder else tokens.shape[1] :].tolist()
    return new[:-1] if new[-1] == 2 else new


def scores(engine, spans):
    found = {index: value for index, value, _ in engine.score(spans)}
    return [found[index] for index in range(len(spans))]


def generations(engine, prompts, decoding=GREEDY):
    found = {index: result.tokens for index, result, _ in engine.generate(prompts, decoding)}
    return [found[index] for index in range(len(prompts))]


def make_prompts():
    spans = make_spans()
    return [Prompt(span.tokens, 3 + 5 * (i % 3)) for i, span in enumerate(spans[:4] + spans[5::4])]


def count_tokens(model):
    seen = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
    return seen


@pytest.mark.parametrize("family", FAMILIES)
def test_fast_scoring_equals_the_model_run_directly(family):
    model, spans = tiny_model(family), make_spans()
    engine = Engine(model, batch_tokens=37)
    assert engine.scorer.name == SLOWER_PATHS.get(family, ("prefix_tree",))[0]
    assert scores(engine, spans) == pytest.approx([direct_score(model, span) for span in spans], abs=5e-4)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "phi3"])
def test_batched_generation_equals_generate(family):
    model, prompts = tiny_model(family), make_prompts()
    engine = Engine(model, batch_tokens=37, batch_size=3)
    assert engine.batch_type.name == SLOWER_PATHS.get(family, ("", "prefix_tree"))[1]
    assert generations(engine, prompts) == [direct_generation(model, prompt) for prompt in prompts]


@pytest.mark.parametrize("seed", range(8))
def test_scores_do_not_depend_on_the_budget_or_on_earlier_calls(seed):
    model = tiny_model("gemma3_text")
    engine = Engine(model, batch_tokens=(1, 5, 64, 999)[seed % 4])
    engine.budget.splits_items = seed < 4
    spans = make_spans(seed, items=3)
    expected = [direct_score(model, span) for span in spans]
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
    assert scores(engine, spans) == pytest.approx([direct_score(model, span) for span in spans], abs=5e-4)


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


def test_running_out_of_memory_at_the_smallest_batch_is_a_clear_error():
    model = tiny_model()
    engine = Engine(model, batch_tokens=4, batch_size=1)
    assert engine.scorer
    limit_memory(model, 0)
    with pytest.raises(KorbenchError, match="max_length"):
        scores(engine, make_spans())
