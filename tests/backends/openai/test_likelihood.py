import re

import pytest

from korbench_dagster.core.records import Request
from tests.backends.openai.harness import answered, attempt, backend_for
from tests.scripted_server import completion, echo, error


def by_word(call):
    """A BOS, then one token per word, each costing its length."""
    tokens = ["<s>", *re.findall(r" ?\S+|\s", call.prompt)]
    return echo(call.prompt, tokens, [-float(len(token)) for token in tokens])


def by_byte(fragment):
    """One token per byte at a cost of 1. A piece of a syllable has no text of its own."""

    def step(call):
        tokens = [token for character in call.prompt for token in fragment(character)]
        return echo(call.prompt, tokens, [-1.0] * len(tokens))

    return step


def request(prompt, *continuations):
    return Request(item_id="s/0", prompt=prompt, continuations=continuations)


def test_only_the_continuation_is_summed(serve, tmp_path):
    server = serve(by_word)
    backend = backend_for(tmp_path, server.url, system_prompt="unused", temperature=0.7)
    response = answered(backend, [request("수도는? 정답:", " 서울", " 부산 광역시", " 서울")]).responses[0]
    assert (response.logprobs, response.prompt) == ((-3, -7, -3), "수도는? 정답:")
    assert (response.input_tokens, response.output_tokens) == (4 + 5, 2)
    assert [call.path for call in server.calls] == ["/v1/completions"] * 2
    assert all(call.body["echo"] and call.body["temperature"] == 0 for call in server.calls)


def test_a_token_that_spans_the_join_is_scored_whole(serve, tmp_path):
    run = answered(
        backend_for(tmp_path, serve(by_word).url), [request("The Ans", "wer", " no"), request("정답: ", "A")]
    )
    assert run.each("logprobs") == [(-len(" Answer"), -len(" Ans no")), (-2,)]


@pytest.mark.parametrize(
    "fragment",
    [
        lambda character: [character] if character.isascii() else ["\ufffd"] * 3,
        lambda character: [character] if character.isascii() else ["", "", character],
        lambda character: [f"token_id:{byte}" for byte in character.encode()],
    ],
)
def test_tokens_that_hold_part_of_a_syllable(serve, tmp_path, fragment):
    requests = [request("정답은", " 서울", " A"), request("정답은", "가", "나다")]
    run = answered(backend_for(tmp_path, serve(by_byte(fragment)).url), requests)
    assert run.each("logprobs") == [(-7, -2), (-3, -6)]


@pytest.mark.parametrize(
    "step",
    [
        completion({"text": "!", "logprobs": {"tokens": ["!"], "token_logprobs": [-0.5]}}, (10, 1)),
        completion({"text": "!", "logprobs": {"content": [{"token": "!", "logprob": -0.5}]}}, (10, 1)),
        lambda call: completion(
            {"text": call.prompt, "logprobs": {"tokens": ["!"], "token_logprobs": [-1]}}, (10, 1)
        ),
        lambda call: completion({"text": call.prompt, "logprobs": None}),
        lambda call: echo(call.prompt, list(call.prompt)[-3:], [-1.0] * 3),
    ],
)
def test_a_server_that_ignores_echo_fails_the_cell(serve, tmp_path, step):
    server = serve(step)
    run = attempt(
        backend_for(tmp_path, server.url), [request(f"{n} 더하기 일은? 정답:", " A", " B") for n in range(9)]
    )
    assert "do not cover the prompt" in str(run.error)
    assert (run.responses, len(server.calls)) == ({}, 1)


@pytest.mark.parametrize("value", [None, float("nan"), float("-inf")])
def test_a_score_that_is_not_a_number_is_never_kept(serve, tmp_path, value):
    server = serve(
        lambda call: echo(call.prompt, list(call.prompt), [-1.0] * (len(call.prompt) - 1) + [value])
    )
    run = attempt(backend_for(tmp_path, server.url), [request("정답:", " A", " B")])
    assert "not a number" in str(run.error)
    assert run.responses == {}


def test_a_chat_only_server_is_told_apart(serve, tmp_path):
    run = attempt(backend_for(tmp_path, serve(error(404, "Not found")).url), [request("정답:", " A")])
    assert "protocol: generate" in str(run.error)


@pytest.mark.parametrize(
    ("settings", "supported", "preferred"),
    [
        ({}, True, False),
        ({"prompt_logprobs": True}, True, True),
        ({"prompt_logprobs": False}, False, False),
        ({"chat_template": True}, False, False),
        ({"preset": "clova"}, False, False),
    ],
)
def test_likelihoods_are_used_only_when_asked_for(serve, tmp_path, settings, supported, preferred):
    backend = backend_for(tmp_path, serve().url, **settings)
    assert (backend.supports("likelihood", "b"), backend.prefers("likelihood", "b")) == (supported, preferred)
    assert backend.prefers("generate", "b")
