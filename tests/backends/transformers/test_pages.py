"""Generating over pages: what is shared, and what happens when memory is short."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from korbench_dagster.backends.transformers import compiled, paged_batches
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from tests.backends.transformers.support import (
    ask,
    direct_generation,
    generating,
    make_backend,
    make_job,
    scoring,
)
from tests.backends.transformers.token_requests import (
    SAMPLED,
    count_tokens,
    forking_prompts,
    generations,
    mixed_prompts,
    watch_pages,
    worst_shortfall,
)
from tests.tiny_models import VOCABULARY, save_tiny_model, tiny_model

needs_compiler = pytest.mark.skipif(bool(compiled.why_missing()), reason=str(compiled.why_missing()))
BATCHES = [paged_batches.TreeBatch, pytest.param(paged_batches.CompiledBatch, marks=needs_compiler)]


def engine_on(path, model, **options):
    engine = Engine(model, **options)
    engine.batch_type = path
    return engine


@pytest.mark.parametrize("path", BATCHES)
@pytest.mark.parametrize(("family", "batch_tokens"), [("llama", 50), ("gemma2", 999), ("gpt2", 32)])
def test_prompts_that_fork_anywhere_in_a_page_get_their_own_replies(path, family, batch_tokens):
    model, prompts = tiny_model(family), forking_prompts(32)
    expected = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    assert generations(engine_on(path, model, batch_tokens=batch_tokens, batch_size=5), prompts) == expected


@pytest.mark.parametrize("path", BATCHES)
@pytest.mark.parametrize("batch_size", [1, 3, 8])
def test_a_prompt_is_read_once_and_held_once_for_all_its_repeats(monkeypatch, path, batch_size):
    model, tokens = tiny_model(), np.arange(5, 335)
    engine = engine_on(path, model, batch_size=batch_size)
    prompts = [Prompt(tokens, 4 + draw, draw=draw) for draw in range(8)]
    alone = [generations(engine, [prompt], SAMPLED)[0] for prompt in prompts]
    seen, held = count_tokens(model), watch_pages(monkeypatch)
    assert generations(engine, prompts, SAMPLED) == alone
    assert len({tuple(reply[:4]) for reply in alone}) == len(prompts)
    assert sum(seen) == len(tokens) + sum(prompt.max_tokens - 1 for prompt in prompts)
    assert max(held) <= len(tokens) + 32 * (batch_size + 1)


def test_the_back_end_reads_each_request_once_for_all_its_repeats(tmp_path):
    save_tiny_model(tmp_path / "model")
    backend = make_backend(tmp_path, temperature=1.0)
    ask(backend, generating())
    seen = count_tokens(backend._runner.engine.model)
    requests = [
        generating(text * 9, 1, repeat=repeat) for repeat in range(6) for text in ("A 질문", "B 정답")
    ]
    responses = ask(backend, *requests)
    assert sum(seen) == responses[0].input_tokens + responses[1].input_tokens - 1  # one start token
    assert len({response.raw.text for response in responses}) > 2


def test_with_a_quarter_of_the_memory_all_replies_finish_and_no_token_is_generated_twice(monkeypatch):
    model, generated = tiny_model(num_hidden_layers=1), []
    prompts = mixed_prompts(generated.append)
    total = sum(prompt.max_tokens for prompt in prompts)
    engine = Engine(model, held_tokens=total // 4)
    engine.budget.steps_per_sync = 8
    assert engine.batch_type.name == "prefix_tree"
    seen, held = count_tokens(model), watch_pages(monkeypatch)
    replies = generations(engine, prompts, Decoding(frozenset()))
    assert list(map(len, replies)) == [prompt.max_tokens for prompt in prompts]
    assert (len(generated), max(held) <= total // 4) == (total, True)
    assert sum(seen) > total + sum(len(prompt.tokens) for prompt in prompts)  # Rows did yield.
    # Each token is the one that the model, run directly with all its memory, would choose.
    assert worst_shortfall(model, prompts, replies) < 1e-4


@pytest.mark.parametrize("path", BATCHES)
def test_yielding_keeps_shared_pages_samples_and_penalties_right(monkeypatch, path):
    monkeypatch.setattr(paged_batches, "_HEADROOM", 8)  # so that short replies outgrow their pages
    model = tiny_model("gemma3_text", tie_word_embeddings=False)
    prompts = [replace(prompt, max_tokens=40) for prompt in forking_prompts(32)[:4]]
    decoding = replace(SAMPLED, repetition_penalty=1.5, presence_penalty=1.0)
    engine, seen = engine_on(path, model), count_tokens(model)
    engine.budget.steps_per_sync = 7
    expected = generations(engine, prompts, decoding)
    unlimited = sum(seen)
    engine.budget.held_tokens = 8 * 32
    assert generations(engine, prompts, decoding) == expected
    assert sum(seen) > 2 * unlimited  # Rows did yield.
    engine.budget.held_tokens = 1  # Not even one row fits.
    assert generations(engine, prompts[1:3], decoding) == expected[1:3]


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("steps_per_sync", [1, 8])
def test_running_out_of_memory_throws_no_token_away(family, steps_per_sync):
    model, generated, said = tiny_model(family), [], []
    prompts = [Prompt(np.arange(5 + i, 20), 30, generated.append) for i in range(3)]
    engine = Engine(model, log=said.append)
    engine.budget.steps_per_sync = steps_per_sync
    expected = generations(engine, prompts, SAMPLED)
    seen = count_tokens(model)

    def run_out_once(*_):
        if len(seen) == 21:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.get_input_embeddings().register_forward_pre_hook(run_out_once)
    generated.clear()
    assert generations(engine, prompts, SAMPLED) == expected
    assert said[-1].startswith("Out of memory")
    assert len(generated) == 90
    assert len(seen) == 30 + 1  # the passes that it takes, and the one that failed


def test_a_short_row_costs_no_more_beside_a_long_one():
    def step_cost(*lengths):
        random = np.random.default_rng(0)
        prompts = [Prompt(random.integers(5, VOCABULARY, length), 2) for length in lengths]
        costs = []
        for steps in (1, 2):
            with FlopCounterMode(display=False) as counter:
                generations(engine, [replace(p, max_tokens=steps) for p in prompts], Decoding(frozenset()))
            costs.append(counter.get_flop_counts()["Global"].get(torch.ops.aten.bmm, 0))
        return costs[1] - costs[0]

    engine = engine_on(paged_batches.TreeBatch, tiny_model(), plain=True)
    assert step_cost(600, 10, 10) == step_cost(600) + 2 * step_cost(10) < 1.2 * step_cost(600)


def test_a_slower_path_is_announced_with_its_reason(tmp_path):
    said = {}
    for family in ("llama", "bloom"):
        save_tiny_model(tmp_path / family, family)
        backend, lines = make_backend(tmp_path, family), said.setdefault(family, [])
        ask(backend, scoring())
        list(backend.answer([generating()], make_job(lines.append)))
    reason = "it has no causal attention interface"
    assert said["bloom"] == [f"Generation takes a slower path, padded batches, because {reason}."]
    assert said["llama"] == [] or compiled.why_missing()
