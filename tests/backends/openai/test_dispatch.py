import signal
import socket
import threading
import time
from email.utils import formatdate

import pytest

from korbench_dagster.backends.openai.faults import fault_of
from korbench_dagster.backends.openai.keys import ApiKey
from tests.backends.openai.harness import answered, attempt, backend_for, job_for, parrot, questions
from tests.scripted_server import HANG_UP, Reply, chat, completion, error


def test_the_first_request_goes_alone_and_the_rest_together(serve, tmp_path):
    everyone = threading.Barrier(32, timeout=60)
    seen_by_the_check = []

    def check(call):
        time.sleep(0.05)
        seen_by_the_check.append(len(server.calls))
        return parrot(call)

    def together(call):
        everyone.wait()
        return parrot(call)

    server = serve(check, together)
    run = answered(backend_for(tmp_path, server.url, concurrency=32), questions(65))
    assert run.each("text") == [request.prompt for request in questions(65)]
    assert (seen_by_the_check, server.most_at_once, len(server.calls)) == ([1], 32, 65)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(401, "Incorrect API key"), "Incorrect API key"),
        (error(404, "The model `x` does not exist"), "does not exist"),
        (Reply({"detail": "Unexpected fields: seed"}, 422), "Unexpected fields: seed"),
        (Reply({"status": {"code": "40001", "message": "잘못된 값"}}, 400), "잘못된 값"),
        (error(429, "You ran out", "insufficient_quota"), "quota is used up"),
        (error(429, "Daily limit", headers={"Retry-After": "86400"}), "86400 s"),
    ],
)
def test_a_wrong_setting_fails_at_once_with_the_reason(serve, tmp_path, reply, reason):
    server = serve(reply)
    run = attempt(backend_for(tmp_path, server.url), questions(20))
    assert reason in str(run.error)
    assert (run.responses, len(server.calls)) == ({}, 1)


def test_a_server_that_is_not_running(tmp_path):
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened.getsockname()[1]}/v1"
        assert "server is running" in str(attempt(backend_for(tmp_path, url), questions(20)).error)


def test_retry_after_is_obeyed(serve, tmp_path):
    server = serve(
        error(429, "", headers={"Retry-After": "0.2"}),
        error(429, "", headers={"retry-after-ms": 100}),
        parrot,
    )
    assert answered(backend_for(tmp_path, server.url), questions(2)).each("status") == ["ok", "ok"]
    first, second, third, _ = (call.at for call in server.calls)
    assert second - first >= 0.2 and third - second >= 0.1


def test_a_quota_that_refills_is_only_a_rate_limit(serve, tmp_path):
    server = serve(error(429, "You exceeded your current quota", headers={"Retry-After": 0}), chat("A"))
    assert answered(backend_for(tmp_path, server.url), questions(1)).each("text") == ["A"]


def test_retry_after_as_a_date_or_as_nonsense():
    def wait(header):
        return fault_of(429, "", {"retry-after": header}, ApiKey()).wait

    assert 0 < wait(formatdate(time.time() + 300, usegmt=True)) <= 300
    assert [wait(header) for header in ("soon", "nan", "-3")] == [None, None, 0]


def test_it_slows_down_to_what_the_server_takes(serve, tmp_path):
    room = threading.Semaphore(2)

    def two_at_a_time(call):
        if not room.acquire(blocking=False):
            return error(429, "Too many at once")
        time.sleep(0.01)
        room.release()
        return parrot(call)

    server = serve(two_at_a_time)
    run = answered(backend_for(tmp_path, server.url, concurrency=16), questions(60))
    assert set(run.each("status")) == {"ok"}
    assert len(server.calls) < 2 * 60


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 1200 * 256}])
def test_a_rate_limit_holds_across_cells(serve, tmp_path, limit):
    server = serve()
    cells = [
        threading.Thread(target=answered, args=(backend_for(tmp_path, server.url, **limit), questions(5)))
        for _ in range(2)
    ]
    started = time.monotonic()
    for cell in cells:
        cell.start()
    for cell in cells:
        cell.join()
    assert len(server.calls) == 10
    assert server.calls[-1].at - started >= 9 * 0.05


@pytest.mark.parametrize(
    "trouble",
    [
        error(500, "Oops"),
        Reply(b"<html>Bad gateway</html>", 502),
        HANG_UP,
        Reply(b'{"choices": [{"mess'),
        Reply({"choices": []}),
        error(200, "Upstream failed"),
        completion({"message": {"content": "A"}, "finish_reason": "abort"}),
    ],
)
def test_passing_trouble_is_retried_and_then_counted_as_failed(serve, tmp_path, trouble):
    assert answered(backend_for(tmp_path, serve(trouble, chat("B")).url), questions(1)).each("text") == ["B"]
    server = serve(lambda call: trouble if call.prompt == "질문 0" else chat("B"))
    run = answered(backend_for(tmp_path, server.url, max_retries=2), questions(3))
    assert run.each("status") == ["failed", "ok", "ok"]
    assert len(server.calls) == 3 + 2


def test_a_timeout_is_a_failed_request(serve, tmp_path):
    done = threading.Event()
    server = serve(lambda call: done.wait(60) and chat("A"))
    run = answered(backend_for(tmp_path, server.url, timeout=0.1, max_retries=0), questions(1))
    done.set()
    assert run.each("status") == ["failed"]
    assert "`timeout`" in run.responses[0].detail


def test_a_later_400_fails_one_request_and_is_not_repeated(serve, tmp_path):
    server = serve(lambda call: error(400, "Odd character") if call.prompt == "질문 1" else chat("A"))
    run = answered(backend_for(tmp_path, server.url), questions(3))
    assert (run.each("status"), len(server.calls)) == (["ok", "failed", "ok"], 3)
    assert "Odd character" in run.responses[1].detail


def test_a_server_that_fails_everything_is_given_up_on(serve, tmp_path):
    server = serve(error(500, "No such model"))
    run = attempt(backend_for(tmp_path, server.url, max_retries=0), questions(100))
    assert "No such model" in str(run.error)
    assert len(server.calls) == 3


def test_an_outage_leaves_the_rest_for_the_next_run(serve, tmp_path):
    server = serve(chat("A"), error(503, "Down"))
    run = answered(backend_for(tmp_path, server.url, max_retries=0), questions(200))
    assert run.each("status") == ["ok"] + ["failed"] * 199
    assert len(server.calls) <= 1 + 16 + 8


def test_replies_in_flight_are_kept_when_the_quota_runs_out(serve, tmp_path):
    all_sent = threading.Barrier(4, timeout=60)

    def running_out(call):
        all_sent.wait()
        if call.prompt == "질문 1":
            return error(429, "You exceeded your current quota")
        time.sleep(0.3)
        return parrot(call)

    spent = error(429, "You exceeded your current quota")
    run = attempt(
        backend_for(tmp_path, serve(parrot, *[running_out] * 4, spent).url, concurrency=4), questions(50)
    )
    assert "quota" in str(run.error)
    assert sorted(run.responses) == [0, 2, 3, 4]


def test_replies_in_flight_are_kept_on_ctrl_c(serve, tmp_path):
    def interrupt():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    all_sent = threading.Barrier(4, action=interrupt, timeout=60)

    def slow(call):
        all_sent.wait()
        time.sleep(0.2)
        return parrot(call)

    server, kept = serve(parrot, slow), []
    # A process started in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        for index, _ in backend_for(tmp_path, server.url, concurrency=4).answer(questions(50), job_for()):
            kept.append(index)
    signal.signal(signal.SIGINT, before)
    assert (sorted(kept), len(server.calls)) == ([0, 1, 2, 3, 4], 5)
