"""Token-level work for the engine. Needs only torch and transformers."""

import numpy as np

from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.tree import Span
from tests.tiny_models import VOCABULARY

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
