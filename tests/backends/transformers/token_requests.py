"""Token-level work for the engine. Needs only torch and transformers."""

import numpy as np
import torch

from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.pages import Pages
from korbench_dagster.backends.transformers.tree import Span
from tests.tiny_models import VOCABULARY

GREEDY = Decoding(frozenset({2}))
SAMPLED = Decoding(frozenset(), temperature=1.0, top_k=50, seed=5)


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


def forking_prompts(page):
    """They repeat and contain one another, and part before, at and after the end of a page."""
    random = np.random.default_rng(0)
    trunk, twig = random.integers(5, VOCABULARY, 3 * page), random.integers(5, VOCABULARY, 9)
    forks = [
        (2 * page + 5, 9),
        (2 * page + 5, 9),
        (2 * page + 5, 4),
        (2 * page, 0),
        (2 * page, 0),
        (page - 1, 1),
    ]
    forks += [(page, 7), (page + 1, 0), (3 * page, 0), (0, 1), (0, 1), (3, 9)]
    return [
        Prompt(np.concatenate([trunk[:shared], twig[:own]]), 2 + 5 * (index % 3))
        for index, (shared, own) in enumerate(forks)
    ]


def mixed_prompts(on_token=None):
    random = np.random.default_rng(0)
    lengths = (10, 4000, 1500, 60, 1400, 1300, 300, 1200, 1500, 25, 1100, 1400, 700, 1300, 1200)
    return [Prompt(random.integers(5, VOCABULARY, 20), length, on_token) for length in lengths]


def watch_pages(monkeypatch):
    """The tokens that fit in the pages in use, whenever a row has grown."""
    held, extend = [], Pages.extend

    def watched(pages, row, length):
        extend(pages, row, length)
        held.append((pages.count - 1 - pages.free) * pages.size)

    monkeypatch.setattr(Pages, "extend", watched)
    return held


@torch.inference_mode()
def worst_shortfall(model, prompts, replies):
    """How far a greedy token fell below the model's own best. In half precision, near ties may flip."""
    shortfalls = []
    for prompt, reply in zip(prompts, replies, strict=True):
        tokens = torch.tensor([*prompt.tokens, *reply], device=model.device)
        logits = model(tokens[None, :-1]).logits[0, len(prompt.tokens) - 1 :].float()
        shortfalls.append(
            (logits.amax(-1) - logits.gather(1, tokens[-len(reply) :, None])[:, 0]).max().item()
        )
    return max(shortfalls)
