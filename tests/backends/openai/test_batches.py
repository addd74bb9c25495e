import itertools

import pytest

from korbench_dagster.backends.openai import batch_api
from korbench_dagster.backends.openai.settings import Prices
from korbench_dagster.core.records import Shot
from tests.backends.openai.harness import answered, attempt, backend_for, job_for, parrot, questions
from tests.scripted_server import HANG_UP, chat, error

BY_TOKEN = Prices(input=0, output=1e6)


def prompts(requests):
    return [request.prompt for request in requests]


def is_creation(call):
    return (call.method, call.path) == ("POST", "/v1/batches")


def abandon_while_waiting(server, backend, requests):
    """Leaves a submitted batch behind, and returns the requests that are in it."""

    def leave(line):
        if "in_progress" in line:
            raise KeyboardInterrupt

    server.batch_state = {"status": "in_progress"}
    with pytest.raises(KeyboardInterrupt):
        list(backend.answer(requests, job_for("earlier", leave)))
    server.batch_state = {"status": "completed"}
    return requests[1:]


def test_the_check_goes_directly_and_the_rest_at_the_batch_price(serve, tmp_path):
    server = serve(parrot)
    run = answered(backend_for(tmp_path, server.url, batch=True, prices=BY_TOKEN), questions(6))
    assert (run.each("text"), run.each("cost")) == (prompts(questions(6)), [2, 1, 1, 1, 1, 1])
    assert (len(server.calls), len(server.batches)) == (1, 1)
    assert {call.path for call in server.batched_calls} == {"/v1/chat/completions"}
    assert list(tmp_path.rglob("*.json")) == []


def test_a_wrong_setting_submits_nothing(serve, tmp_path):
    server = serve(error(400, "Unknown parameter"))
    assert "Unknown parameter" in str(
        attempt(backend_for(tmp_path, server.url, batch=True), questions(6)).error
    )
    assert len(server.all_calls) == 1


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 2), ("MAX_BYTES", 550)])
def test_batches_are_split_at_the_limits(serve, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(batch_api, limit, value)
    server = serve(parrot)
    assert answered(backend_for(tmp_path, server.url, batch=True), questions(6)).each("text") == prompts(
        questions(6)
    )
    assert len(server.batches) == 3


@pytest.mark.parametrize("still_batching", [True, False])
def test_a_restart_picks_the_batch_up(serve, tmp_path, still_batching):
    server = serve(parrot)
    submitted = abandon_while_waiting(server, backend_for(tmp_path, server.url, batch=True), questions(6))
    backend = backend_for(tmp_path, server.url, batch=still_batching, prices=BY_TOKEN, max_cost=0)
    for part in (submitted[:2], submitted[2:]):
        assert answered(backend, part).each("text") == prompts(part)
    assert (len(server.calls), len(server.batched_calls)) == (1, 5)


def test_only_new_requests_are_added_after_a_restart(serve, tmp_path):
    server = serve(parrot)
    backend = backend_for(tmp_path, server.url, batch=True)
    abandon_while_waiting(server, backend, questions(4))
    assert answered(backend, questions(8)[1:]).each("text") == prompts(questions(8)[1:])
    assert sorted(call.prompt for call in server.calls + server.batched_calls) == prompts(questions(8))


def test_other_settings_do_not_take_an_old_batch(serve, tmp_path):
    server = serve(lambda call: chat(str(call.body["temperature"])))
    submitted = abandon_while_waiting(server, backend_for(tmp_path, server.url, batch=True), questions(4))
    assert (
        answered(backend_for(tmp_path, server.url, batch=True, temperature=1), submitted).each("text")
        == ["1"] * 3
    )


@pytest.mark.parametrize("was_created", [True, False])
@pytest.mark.parametrize("max_retries", [0, 2])
def test_a_lost_reply_to_the_submission_makes_one_batch(serve, tmp_path, was_created, max_retries):
    def lose_once(call, serve):
        if not is_creation(call):
            return serve()
        server.intercept = lambda call, serve: serve()
        if was_created:
            serve()
        return HANG_UP

    server = serve(parrot)
    server.intercept = lose_once
    backend = backend_for(tmp_path, server.url, batch=True, max_retries=max_retries)
    run = attempt(backend, questions(5))
    assert (run.error is None) == (max_retries > 0)
    answered(backend, [request for n, request in enumerate(questions(5)) if n not in run.responses])
    assert sorted(call.prompt for call in server.calls + server.batched_calls) == prompts(questions(5))


def test_an_expired_batch_keeps_its_finished_part(serve, tmp_path):
    server = serve(chat("A"), chat("B"), error(500, "Oops"), HANG_UP, chat("C"))
    server.batch_state = {"status": "expired"}
    backend = backend_for(tmp_path, server.url, batch=True)
    run = answered(backend, questions(4))
    assert run.each("status") == ["ok", "ok", "failed", "failed"]
    assert "Oops" in run.responses[2].detail and "expired" in run.responses[3].detail
    assert answered(backend, questions(4)[2:]).each("text") == ["C", "C"]


def test_a_failed_batch_says_why_and_is_forgotten(serve, tmp_path):
    server = serve()
    errors = {"data": [{"code": "token_limit_exceeded", "message": "Too many tokens are queued"}]}
    server.batch_state = {"status": "failed", "errors": errors, "output_file_id": None}
    backend = backend_for(tmp_path, server.url, batch=True)
    assert "Too many tokens are queued" in str(attempt(backend, questions(4)).error)
    server.batch_state = {"status": "completed"}
    assert answered(backend, questions(4)[1:]).each("status") == ["ok"] * 3


def test_a_queue_that_another_cell_fills_is_waited_for(serve, tmp_path):
    def full_until_the_third_look(call, serve):
        if call.path.startswith("/v1/batches/") and next(looks) == 2:
            server.batch_state = {"status": "completed"}
        is_full = is_creation(call) and server.batch_state["status"] != "completed"
        return error(400, "Enqueued token limit reached", "token_limit_exceeded") if is_full else serve()

    server, looks = serve(parrot), itertools.count()
    backend = backend_for(tmp_path, server.url, batch=True)
    abandon_while_waiting(server, backend, questions(4))
    server.batch_state, server.intercept = {"status": "in_progress"}, full_until_the_third_look
    assert answered(backend, questions(12)[4:]).each("text") == prompts(questions(12)[4:])
    assert len(server.batches) == 2


@pytest.mark.parametrize("missing", ["/v1/files", "/v1/batches"])
def test_a_server_without_batches(serve, tmp_path, missing):
    server = serve()
    server.intercept = lambda call, serve: error(404, "Not found") if call.path == missing else serve()
    assert "remove `batch: true`" in str(
        attempt(backend_for(tmp_path, server.url, batch=True), questions(4)).error
    )
    assert answered(backend_for(tmp_path, server.url), questions(4)[1:]).each("status") == ["ok"] * 3


def test_a_batch_that_cannot_be_found_is_not_paid_for_again_unasked(serve, tmp_path):
    server = serve()
    backend = backend_for(tmp_path, server.url, batch=True)
    submitted = abandon_while_waiting(server, backend, questions(4))
    server.batches.clear()
    (record,) = tmp_path.rglob("*.json")
    assert f"delete {record}" in str(attempt(backend, submitted).error)
    record.write_bytes(b"{")
    assert "damaged" in str(attempt(backend, submitted).error)
    assert (len(server.calls), len(server.batched_calls)) == (1, 3)


def test_the_cap_limits_what_is_submitted(serve, tmp_path):
    server = serve(chat("A", usage=(5, 4)))
    backend = backend_for(tmp_path, server.url, batch=True, prices=BY_TOKEN, max_cost=30)
    run = attempt(backend, questions(100, max_tokens=10))
    assert "spending cap" in str(run.error)
    assert sum(run.each("cost")) == 4 + 2 * len(server.batched_calls) == 26


def test_a_line_that_is_too_long_is_asked_again_with_fewer_shots(serve, tmp_path):
    too_long = error(400, "Too many tokens", "context_length_exceeded")
    server = serve(
        lambda call: too_long if len(call.body["messages"]) > 1 and "2" in call.prompt else chat("A")
    )
    run = answered(backend_for(tmp_path, server.url, batch=True), questions(3, shots=(Shot("예", "B"),)))
    assert (run.each("status"), run.each("shots_dropped")) == (["ok"] * 3, [0, 0, 1])
