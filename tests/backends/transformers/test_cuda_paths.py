"""What the CUDA paths ask of a card, checked on the CPU with stand-ins for its kernel and its graphs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import varlen

from korbench_dagster.backends.transformers.budget import budget_for_cards
from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.paged_attention import FusedPass
from korbench_dagster.backends.transformers.paged_batches import CapturedBatch, FusedBatch
from korbench_dagster.backends.transformers.scorers import FusedScorer, TreeScorer
from korbench_dagster.backends.transformers.tree import Span
from tests.backends.transformers.support import direct_generation, direct_score
from tests.backends.transformers.token_requests import (
    SAMPLED,
    count_tokens,
    forking_prompts,
    generations,
    scores,
)
from tests.tiny_models import tiny_model

REAL_KERNEL = varlen.varlen_attn


def documented_kernel(query, keys, values, bounds, key_bounds, most_queries, most_keys, **options):
    """What torch documents for `varlen_attn`, written so that it can be traced."""
    tables, lengths, (left, right) = options["block_table"], options["seqused_k"], options["window_size"]
    assert {bounds.dtype, key_bounds.dtype, tables.dtype, lengths.dtype} == {torch.int32}
    assert all(x.is_contiguous() for x in (query, keys, values, bounds, tables, lengths))
    assert (keys.shape[1] % 256, right, most_keys) == (0, 0, tables.shape[1] * keys.shape[1])
    tokens = torch.arange(len(query))
    rows = (tokens[:, None] >= bounds[1:]).sum(-1)
    behind = (lengths[rows] - bounds[rows + 1] + tokens)[:, None] - torch.arange(most_keys)
    is_seen = (behind >= 0) & (behind <= (most_keys if left < 0 else left))
    is_seen &= (tokens - bounds[rows] < most_queries)[:, None]
    own_keys, own_values = (held[tables].flatten(1, 2)[rows].transpose(1, 2) for held in (keys, values))
    return torch.nn.functional.scaled_dot_product_attention(
        query[:, :, None],
        own_keys,
        own_values,
        is_seen[:, None, None],
        scale=options["scale"],
        enable_gqa=True,
    )[:, :, 0]


def trace(_, work):
    """Like a CUDA graph, a trace freezes what Python decided, and reads the same tensors again."""
    work()
    return make_fx(work)()


@pytest.fixture
def as_on_cuda(monkeypatch):
    monkeypatch.setattr(Engine, "_is_on_cuda", True)
    monkeypatch.setattr(FusedPass, "why_unusable", lambda _: None)
    monkeypatch.setattr(varlen, "varlen_attn", documented_kernel)
    monkeypatch.setattr(CapturedBatch, "_capture", trace)


def quiet_engine(model, said, **options):
    with pytest.MonkeyPatch.context() as patch:  # A trace cannot see into the kernels of the CPU.
        patch.setattr("korbench_dagster.backends.transformers.cpu_kernels.adopt", lambda *_, **__: None)
        return Engine(model, log=said.append, **options)


@pytest.mark.parametrize("held_tokens", [None, 256])
def test_captured_steps_give_the_models_own_replies(as_on_cuda, held_tokens):
    model, prompts, said = tiny_model("exaone4"), forking_prompts(256)[:7], []
    prompts[5] = replace(prompts[5], max_tokens=20)  # It crosses into a new page.
    expected = [direct_generation(model, prompt.tokens, prompt.max_tokens) for prompt in prompts]
    engine = quiet_engine(model, said, batch_size=3, batch_tokens=200, held_tokens=held_tokens)
    engine.budget.steps_per_sync = 4
    assert (engine.batch_type, said) == (CapturedBatch, [])
    assert generations(engine, prompts) == expected


@pytest.mark.parametrize(("family", "batch_tokens"), [("llama", 150), ("exaone4", 9999)])
def test_scoring_takes_one_unmasked_call_a_layer_wherever_the_tree_forks(
    as_on_cuda, monkeypatch, family, batch_tokens
):
    model, said, calls = tiny_model(family), [], []
    spans = [Span(np.append(prompt.tokens, [7, 8]), len(prompt.tokens)) for prompt in forking_prompts(256)]
    expected = [direct_score(model, *span) for span in spans]
    engine = quiet_engine(model, said, batch_tokens=batch_tokens)
    assert (type(engine.scorer), said) == (FusedScorer, [])
    monkeypatch.setattr(varlen, "varlen_attn", lambda *a, **k: calls.append(1) or documented_kernel(*a, **k))
    passes = count_tokens(model)
    assert scores(engine, spans) == pytest.approx(expected, abs=5e-4)
    assert len(calls) == len(passes) * model.config.num_hidden_layers


def test_torch_accepts_the_arguments_of_the_fused_kernel(as_on_cuda, monkeypatch):
    def checked(*arguments, **options):
        def hollow(x):
            return x.to("meta") if isinstance(x, torch.Tensor) else x

        shaped = REAL_KERNEL(*map(hollow, arguments), **{name: hollow(x) for name, x in options.items()})
        return documented_kernel(*arguments, **options).view(shaped.shape)

    monkeypatch.setattr(varlen, "varlen_attn", checked)
    monkeypatch.setattr(CapturedBatch, "_capture", lambda _, work: work)
    engine = Engine(tiny_model())
    assert (engine.batch_type, type(engine.scorer)) == (CapturedBatch, FusedScorer)


def test_a_step_that_cannot_be_captured_falls_back_and_says_why(as_on_cuda, monkeypatch):
    def refuse(*_):
        raise RuntimeError("called a synchronizing CUDA operation")

    monkeypatch.setattr(CapturedBatch, "_capture", refuse)
    said = []
    assert quiet_engine(tiny_model(), said).batch_type is FusedBatch
    assert "without captured steps" in said[0]
    assert "synchronizing" in said[0]


def test_a_kernel_that_is_silently_wrong_is_not_used(as_on_cuda, monkeypatch):
    def first_page_only(*arguments, block_table, **options):
        tables = block_table[:, :1].expand_as(block_table).contiguous()
        return documented_kernel(*arguments, block_table=tables, **options)

    monkeypatch.setattr(varlen, "varlen_attn", first_page_only)
    monkeypatch.setattr(CapturedBatch, "_capture", lambda _, work: work)
    model, prompts, said = tiny_model(), forking_prompts(256)[:2], []
    engine = quiet_engine(model, said)
    replies = generations(engine, prompts, SAMPLED)
    assert "pages in plain torch, because its answers were wrong" in said[0]
    assert replies == generations(Engine(model, plain=True), prompts, SAMPLED)
    assert type(engine.scorer) is TreeScorer
    assert "with masks, because its answers were wrong with fused attention" in said[1]


def test_fused_attention_says_what_it_cannot_take():
    assert "bfloat16" in FusedPass.why_unusable(tiny_model())
    assert "soft-cap" in FusedPass.why_unusable(tiny_model("gemma2").bfloat16())
    assert FusedPass.why_unusable(tiny_model().bfloat16()) is None


def test_each_card_is_budgeted_for_its_own_layers():
    model, cards = tiny_model(num_hidden_layers=4), (torch.device("cpu"), torch.device("meta"))
    alone = budget_for_cards(model, {cards[0]: 1 << 30})
    for module in (*model.model.layers[1:], model.lm_head):
        module.to(cards[1])
    even = budget_for_cards(model, dict(zip(cards, (1 << 30, 3 << 30), strict=True)))
    crowded = budget_for_cards(model, dict(zip(cards, (3 << 30, 3 << 28), strict=True)))
    assert (even.held_tokens, crowded.held_tokens) == (4 * alone.held_tokens, alone.held_tokens)
    assert even.outputs > alone.outputs > crowded.outputs
