"""Sampling against a sort of the whole vocabulary, and against transformers' own processors."""

import numpy as np
import pytest
import torch
import transformers

from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.sampling import Decoding, Sampler
from tests.backends.transformers.token_requests import generations, make_prompts
from tests.tiny_models import tiny_model


def logits_and_draws(spread):
    torch.manual_seed(0)
    return torch.randn(48, 3000) * spread, torch.rand(48)


def by_sorting(logits, decoding, draws):
    shares, order = (logits.double() / decoding.temperature).sort(dim=-1, descending=True, stable=True)
    shares = shares[:, : decoding.top_k].softmax(-1)
    is_kept = shares.cumsum(-1) - shares < (decoding.top_p or 2)
    totals = (shares * (is_kept & (shares >= (decoding.min_p or 0) * shares[:, :1]))).cumsum(-1)
    return order.gather(-1, (totals < draws[:, None] * totals[:, -1:]).sum(-1, keepdim=True))[:, 0]


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("spread", [0.3, 2, 6])
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"top_p": 0.9},
        {"top_k": 20},
        {"top_k": 9000},
        {"min_p": 0.02},
        {"top_k": 99, "top_p": 0.8, "min_p": 0.1},
    ],
)
def test_a_draw_picks_the_token_that_a_full_sort_would(limits, spread, has_ties):
    (logits, draws), decoding = logits_and_draws(spread), Decoding(frozenset(), 0.8, **limits)
    logits = logits.round() if has_ties else logits
    assert Sampler(decoding).choose(logits, draws).tolist() == by_sorting(logits, decoding, draws).tolist()


@pytest.mark.parametrize("limits", [{}, {"top_p": 0.95}, {"top_k": 20}, {"min_p": 0.05}])
def test_only_the_likeliest_tokens_are_put_in_order(limits):
    with torch.profiler.profile(record_shapes=True) as profile:
        Sampler(Decoding(frozenset(), 0.6, **limits)).choose(*logits_and_draws(6))
    widths = [event.input_shapes[0][-1] for event in profile.events() if event.name == "aten::sort"]
    assert 0 < max(widths) < 100


def test_min_p_keeps_the_tokens_that_transformers_keeps():
    logits = logits_and_draws(3)[0][:1]
    kept = transformers.MinPLogitsWarper(0.1)(None, logits / 2)[0].isfinite().nonzero()[:, 0]
    sampler = Sampler(Decoding(frozenset(), 2.0, min_p=0.1))
    assert set(sampler.choose(logits.expand(999, -1), torch.linspace(0, 1, 999)).tolist()) == set(
        kept.tolist()
    )


@pytest.mark.parametrize("factor", [0.6, 1.8])
def test_the_repetition_penalty_is_that_of_transformers(factor):
    model, prompts = tiny_model(), make_prompts()
    model.generation_config.eos_token_id = None
    expected = [
        model.generate(torch.tensor(p.tokens)[None], max_new_tokens=p.max_tokens, repetition_penalty=factor)
        for p in prompts
    ]
    engine = Engine(model, batch_size=3)
    replies = generations(engine, prompts, Decoding(frozenset(), repetition_penalty=factor))
    assert replies == [whole[0, len(p.tokens) :].tolist() for whole, p in zip(expected, prompts, strict=True)]
    assert replies != generations(engine, prompts, Decoding(frozenset()))


def test_the_presence_penalty_counts_the_reply_once_and_the_prompt_not_at_all():
    logits, sampler = torch.tensor([[3.0, 2.5, 1.0]]), Sampler(Decoding(frozenset(), presence_penalty=1.0))
    sampler.admit([(np.array([0]), [])], logits)
    assert [sampler.choose(logits, torch.zeros(1)).item() for _ in range(5)] == [0, 1, 0, 0, 0]
