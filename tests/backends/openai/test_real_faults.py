"""Errors and odd replies, in the wordings that real servers use."""

import threading
from dataclasses import replace

import pytest

from korbench_dagster.backends.openai.faults import Cause, fault_of
from korbench_dagster.backends.openai.keys import ApiKey
from korbench_dagster.backends.openai.settings import Prices
from korbench_dagster.core.records import Request, Response, Shot
from tests.backends.openai.harness import answered, attempt, backend_for, job_for, parrot, questions
from tests.scripted_server import Reply, chat, completion, error

WINDOW = "This model's maximum context length is 4096 tokens"
# Each with the sizes of a prompt and of a cap that do not fit a window of 4096 together.
SUMS = [
    WINDOW + ". However, you requested {total} tokens ({prompt} in the messages, {cap} in the completion).",
    WINDOW + ". However, you requested {cap} output tokens and your prompt contains {prompt} input tokens.",
    "'max_tokens' is too large: {cap}. " + WINDOW + " and your request has {prompt} input tokens.",
    "Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total "
    "of {total} tokens: {prompt} tokens from the input messages and {cap} tokens for the completion.",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: {prompt} `inputs` "
    "tokens and {cap} `max_new_tokens`",
    "input length and `max_tokens` exceed context limit: {prompt} + {cap} > 4096, decrease input length",
]
WRONG_CAPS = [
    "max_tokens=4000 cannot be greater than max_model_len=2048. Please request fewer output tokens.",
    "max_completion_tokens=4000 cannot be greater than max_model_len=max_total_tokens=2048.",
    "max_tokens is too large: 4000. This model supports at most 2048 completion tokens.",
    "`max_tokens` must be less than or equal to `2048`, which is less than the `context_window`",
    "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]",
    "max_tokens: 4000 > 2048, which is the maximum allowed number of output tokens",
    "Invalid request: Your request exceeded model token limit: 4096 (requested: 4200)",
    "Please reduce the length of the messages or completion. Current length is 4200 while limit is 4096",
    "The sum of prompt length (200) and max_new_tokens (4000) should not exceed max_seq_len (4096)",
    *(wording.format(prompt=200, cap=4000, total=4200) for wording in SUMS),
]
LONG_PROMPTS = [
    *((wording.format(prompt=4000, cap=256, total=4256), 256) for wording in SUMS),
    *((wording.format(prompt=5000, cap=4000, total=9000), 4000) for wording in SUMS),
    (WINDOW + ". However, your messages resulted in 5,000 tokens.", 4000),
    ("prompt is too long: 5000 tokens > 4096 maximum", 4000),
    ("request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4000),
    ("The input token count (5000) exceeds the maximum number of tokens allowed (4096).", 256),
    ("Input length (5000 tokens) exceeds the maximum allowed length (4096 tokens).", 256),
    ("prompt token count of 5000 exceeds the limit of 4096", 4000),
    ("Input tokens exceed the configured limit of 4096 tokens. Your messages resulted in 5000 tokens.", 4000),
    ("Input validation error: `inputs` must have less than 4096 tokens. Given: 5000", 256),
    ("max_tokens must be at least 1, got -904.", 256),
    ("This model's maximum prompt length is 4096 but the request contains 5000 tokens.", 256),
]


def cached_too_long(message):
    return Response(status="too_long", detail=f"HTTP 400: {message}.")


@pytest.mark.parametrize("message", WRONG_CAPS)
def test_a_mistaken_cap_fails_the_cell_and_is_no_result_even_if_cached(serve, tmp_path, message):
    server = serve(error(400, message))
    run = attempt(backend_for(tmp_path, server.url, max_tokens=4000), questions(5))
    assert "`max_tokens` leaves no room" in str(run.error)
    assert (run.responses, len(server.calls)) == ({}, 1)
    assert not backend_for(tmp_path, server.url, max_tokens=4000).trusts(cached_too_long(message))


@pytest.mark.parametrize(("message", "cap"), LONG_PROMPTS)
def test_a_prompt_that_is_too_long_is_the_models_result(serve, tmp_path, message, cap):
    backend = backend_for(tmp_path, serve(error(400, message), chat("A")).url, max_tokens=cap)
    run = answered(backend, questions(2))
    assert run.each("status") == ["too_long", "ok"]
    assert backend.trusts(run.responses[0])


def test_shots_make_way_for_a_large_cap(serve, tmp_path):
    server = serve(error(400, SUMS[0].format(prompt=1200, cap=3000, total=4200)), chat("A"))
    run = answered(backend_for(tmp_path, server.url, max_tokens=3000), questions(1, shots=(Shot("예", "B"),)))
    assert (run.each("status"), run.each("shots_dropped")) == (["ok"], [1])


def test_where_the_server_names_no_window_a_short_prompt_shows_whose_fault_it_is(serve, tmp_path):
    vague = Reply({"status": {"code": "40003", "message": "Context length exceeded"}}, 400)
    server = serve(
        lambda call: vague if call.body["max_tokens"] > 500 or "질문" in call.prompt else chat("2")
    )
    run = attempt(backend_for(tmp_path, server.url, max_tokens=9000), questions(20))
    assert "`max_tokens`" in str(run.error)
    assert (run.responses, len(server.calls)) == ({}, 4)
    assert answered(backend_for(tmp_path, server.url), questions(5)).each("status") == ["too_long"] * 5


@pytest.mark.parametrize("field", ["context_length", "content_filter"])
def test_a_field_that_the_server_does_not_know_is_no_result(serve, tmp_path, field):
    server = serve(error(400, f"Unrecognized request argument supplied: {field}"))
    run = attempt(backend_for(tmp_path, server.url, extra_body={field: 1}), questions(2))
    assert field in str(run.error) and run.responses == {}


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (403, "Your account has been suspended for violating our content policy"),
        (403, "<html>This site is blocked by your company's content filter</html>"),
        (400, "Content moderation service unavailable"),
        (400, "property 'content_filter' is unsupported"),
    ],
)
def test_trouble_with_the_account_or_the_service_is_no_refusal(serve, tmp_path, status, message):
    backend = backend_for(tmp_path, serve(error(status, message)).url)
    run = attempt(backend, questions(2))
    assert message in str(run.error) and run.responses == {}
    assert not backend.trusts(Response(status="refused", detail=f"HTTP {status}: {message}."))


REACHED = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (error(400, f"{REACHED} Please try again with higher max_tokens."), "cut_off"),
        (error(400, "Could not finish the message because max_tokens was reached."), "cut_off"),
        (chat("", "model_length"), "cut_off"),
        (chat("", "MAX_TOKENS"), "cut_off"),
        (Reply([{"error": {"code": 400, "message": "Request blocked: PROHIBITED_CONTENT"}}], 400), "refused"),
        (error(400, "Content Exists Risk"), "refused"),
        (error(400, "Input data may contain inappropriate content.", "data_inspection_failed"), "refused"),
        (error(400, "The request was rejected because it was considered high risk"), "refused"),
        (error(403, 'This model requires moderation. Your input was flagged for "violence"'), "refused"),
        (Reply({"error": {"message": "Provider error", "metadata": {"raw": "blockReason"}}}), "refused"),
        (completion({"finish_reason": "content_filter: PROHIBITED_CONTENT"}), "refused"),
        (chat("", "sensitive"), "refused"),
        (error(400, "max completion tokens reached before generating a valid document"), "cut_off"),
        (completion({"finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}), "cut_off"),
        (error(400, "Your request was rejected as a result of our safety system."), "refused"),
        (error(500, "request blocked by Gemini API: PROHIBITED_CONTENT"), "refused"),
        (Reply({"choices": [], "promptFeedback": {"blockReason": "SAFETY"}}), "refused"),
        (chat([{"type": "refusal", "refusal": "No."}]), "refused"),
        (error(500, f"{WINDOW}. However, your messages resulted in 5000 tokens."), "too_long"),
    ],
)
def test_a_result_that_comes_as_an_error_is_kept_and_the_rest_go_on(serve, tmp_path, reply, status, batch):
    server = serve(lambda call: reply if call.prompt[-1] in "03" else chat("A"))
    backend = backend_for(tmp_path, server.url, batch=batch)
    run = answered(backend, questions(4))
    assert run.each("status") == [status, "ok", "ok", status]
    assert backend.finish(questions(1)[0], run.responses[0]).status == status
    assert len(server.calls + server.batched_calls) == 4


def test_a_reply_that_the_server_withheld_at_the_cap_is_paid_for(serve, tmp_path):
    backend = backend_for(tmp_path, serve(error(400, REACHED)).url, prices=Prices(input=0, output=1e6))
    assert answered(backend, questions(1, max_tokens=50)).each("cost") == [50]


@pytest.mark.parametrize(
    "trouble",
    [
        chat({"text": "A"}),
        chat(7),
        chat(["A"]),
        chat([{"type": "text", "text": 7}]),
        chat(None, finish_reason=None),
        completion({"message": {}, "finish_reason": "stop"}),
        completion({"message": None, "finish_reason": "stop"}),
        chat("A", usage=(2**70, 1)),
        chat("A", usage=(1, 2**70)),
        chat("정답은", "insufficient_system_resource"),
        chat("정답은", "ERROR"),
        chat([{"type": "image_url"}]),
        error(500, "'NoneType' object has no attribute 'block_reason'"),
        error(500, "Context size has been exceeded."),
        Reply(b"[" * 100_000),
    ],
)
def test_a_malformed_reply_is_retried_and_then_failed(serve, tmp_path, trouble):
    server = serve(lambda call: trouble if call.prompt == "질문 1" else chat("B"))
    run = answered(backend_for(tmp_path, server.url, max_retries=1), questions(3))
    assert (run.each("status"), len(server.calls)) == (["ok", "failed", "ok"], 4)


def test_content_that_comes_in_parts(serve, tmp_path):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "A?"}]}
    server = serve(chat([thinking, {"type": "output_text", "text": "B"}]))
    run = answered(backend_for(tmp_path, server.url), questions(1))
    assert (run.each("reasoning"), run.each("text")) == (["A?"], ["B"])


def test_an_impossible_count_in_the_cache_is_disowned(tmp_path):
    backend = backend_for(tmp_path, "http://127.0.0.1:1/v1")
    assert [backend.trusts(Response(text="A", output_tokens=n)) for n in (9, 2**70)] == [True, False]


@pytest.mark.parametrize("reply", [chat("A"), error(400, "Odd")])
def test_the_timeout_bounds_a_reply_that_trickles(serve, tmp_path, reply):
    server = serve(replace(reply, trickle=20))
    run = answered(backend_for(tmp_path, server.url, timeout=0.3, max_retries=0), questions(1))
    assert run.each("status") == ["failed"] and "`timeout`" in run.responses[0].detail


QUOTA = "You exceeded your current quota. " + "* Quota exceeded for metric: requests, limit: 10\n" * 20


@pytest.mark.parametrize(
    ("said", "wait"),
    [
        ({"message": QUOTA + "Please retry in 45.5s."}, 45.5),
        ({"message": QUOTA, "details": [{"retryDelay": "5s"}]}, 5),
        ({"message": "Rate limit reached. Please try again in 1m20s."}, 80),
        ({"message": "Rate limit reached. Please try again in 20ms."}, 0.02),
        ({"message": "Please wait 7 seconds before retrying."}, 7),
        ({"message": "Please retry after 6 seconds."}, 6),
    ],
)
def test_a_wait_that_is_asked_for_in_words(said, wait):
    fault = fault_of(429, [{"error": said}], {}, ApiKey())
    assert (fault.cause, fault.wait) == (Cause.RATE, pytest.approx(wait))


def test_such_a_wait_is_kept(serve, tmp_path):
    server = serve(error(429, QUOTA + "Please retry in 0.3s."), chat("A"))
    assert answered(backend_for(tmp_path, server.url), questions(1)).each("text") == ["A"]
    assert server.calls[1].at - server.calls[0].at >= 0.3


def test_a_401_says_what_to_do_about_the_key(serve, tmp_path, monkeypatch):
    url = serve(error(401, "Unauthorized")).url
    assert "Set `api_key_env`" in str(attempt(backend_for(tmp_path, url), questions(1)).error)
    monkeypatch.setenv("MY_KEY", "made-up")
    refusal = attempt(backend_for(tmp_path, url, api_key_env="MY_KEY"), questions(1)).error
    assert "Check the key in MY_KEY" in str(refusal)


@pytest.mark.parametrize("name", ["cache_write_tokens", "cache_creation_tokens"])
@pytest.mark.parametrize(("price", "cost"), [(None, 80 * 4 + 20), (5e6, 50 * 4 + 20 + 30 * 5)])
def test_tokens_written_to_the_providers_cache_have_a_price(serve, tmp_path, name, price, cost):
    reply = chat("A", usage=(100, 2))
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 20, name: 30}
    prices = Prices(input=4e6, output=0, cached_input=1e6, cache_write=price)
    assert answered(backend_for(tmp_path, serve(reply).url, prices=prices), questions(1)).each("cost") == [
        cost
    ]


def caveats(tmp_path, server, prompts):
    backend = backend_for(tmp_path, server.url)
    requests = [Request(item_id="s/0", prompt=prompt) for prompt in prompts]
    responses = answered(backend, requests).responses
    return backend.caveats(requests, [responses[index] for index in range(len(requests))])


@pytest.mark.parametrize(("opening", "marks"), [("", 1), ("<think>", 0)])
def test_thinking_that_the_servers_template_opened_and_the_cap_cut_is_marked(serve, tmp_path, opening, marks):
    server = serve(chat(f"{opening}음</think>B"), chat(f"{opening}정답은 A. 아니", "length"))
    assert ["thinking" in caveat for caveat in caveats(tmp_path, server, "가나")] == [True] * marks


def test_two_served_models_in_one_cell_are_named(serve, tmp_path):
    (caveat,) = caveats(tmp_path, serve(chat("A", model="m-0101"), chat("A", model="m-0601")), "가나다")
    assert "m-0101" in caveat and "m-0601" in caveat
    assert caveats(tmp_path, serve(error(400, "Content Exists Risk"), chat("A")), "가나다") == []


@pytest.mark.parametrize(
    ("tokens_of", "is_marked"),
    [
        (lambda length: 30 + length, False),
        (lambda length: 900 + length // 2, False),
        (lambda length: 10, False),
        (lambda length: min(length, 2048), True),
        (lambda length: length if length < 1024 else 1024 - length % 190, True),
        (lambda length: 100 + length // 100, True),
    ],
)
def test_prompt_tokens_that_stop_growing_are_marked(serve, tmp_path, tokens_of, is_marked):
    server = serve(lambda call: chat("A", usage=(tokens_of(len(call.prompt)), 1)))
    found = caveats(tmp_path, server, ["가" * length for length in range(300, 3000, 131)])
    assert ["stop growing" in caveat for caveat in found] == [True] * is_marked


@pytest.mark.parametrize("is_refused_outright", [False, True])
def test_batches_shrink_to_the_providers_queue_and_go_in_turn(serve, tmp_path, is_refused_outright):
    full = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for my-model."}
    queued = {}

    def three_at_most(call, serve):
        if (call.method, call.path) != ("POST", "/v1/batches"):
            queued.pop(call.path.rpartition("/")[2], None)
            return serve()
        size = len(server.files[call.body["input_file_id"]].splitlines())
        if size + sum(queued.values()) <= 3:
            reply = serve()
            queued[reply.body["id"]] = size
            return reply
        if is_refused_outright:
            return Reply({"error": full}, 400)
        failed = {"id": f"failed-{len(server.batches)}", "status": "failed", "errors": {"data": [full]}}
        server.batches[failed["id"]] = failed
        return Reply(failed)

    def with_own_status(call, serve):
        name = call.path.rpartition("/")[2]
        return Reply(server.batches[name]) if name.startswith("failed-") else three_at_most(call, serve)

    server = serve(parrot)
    server.intercept = with_own_status
    backend = backend_for(tmp_path, server.url, batch=True, prices=Prices(input=0, output=1e6), max_cost=70)
    run = answered(backend, questions(13, max_tokens=10))
    assert run.each("text") == [request.prompt for request in questions(13)]
    assert (len(server.calls), len(server.batched_calls)) == (1, 12)


@pytest.mark.parametrize("is_rate_limited", [False, True])
def test_ctrl_c_ends_the_wait_for_a_batch_on_any_thread(serve, tmp_path, is_rate_limited):
    job, ended = job_for(), []

    def cancel_at_the_first_look(call, serve):
        if not call.path.startswith("/v1/batches/"):
            return serve()
        job.cancelled.set()
        return error(429, "", headers={"Retry-After": 500}) if is_rate_limited else serve()

    def ask():
        with pytest.raises(KeyboardInterrupt):
            list(backend_for(tmp_path, server.url, batch=True).answer(questions(3), job))
        ended.append(True)

    server = serve()
    server.batch_state, server.intercept = {"status": "in_progress"}, cancel_at_the_first_look
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(60)
    assert ended and len(list(tmp_path.rglob("*.json"))) == 1
