from concurrent.futures import ThreadPoolExecutor

import pytest

from korbench_dagster.backends.openai.settings import Prices
from tests.backends.openai.harness import answered, attempt, backend_for, questions
from tests.scripted_server import HANG_UP, chat

# One output token costs 1.
BY_TOKEN = Prices(input=0, output=1e6)


def test_cost_follows_the_reported_tokens(serve, tmp_path):
    reply = chat("A", usage=(1000, 10))
    reply.body["usage"] |= {"prompt_tokens_details": {"cached_tokens": 600}, "total_tokens": 1050}
    backend = backend_for(tmp_path, serve(reply).url, prices=Prices(input=2, output=8, cached_input=0.5))
    response = answered(backend, questions(1)).responses[0]
    assert (response.input_tokens, response.output_tokens) == (1000, 50)
    assert response.cost == pytest.approx((400 * 2 + 600 * 0.5 + 50 * 8) / 1e6)


def test_the_estimate_assumes_full_length_replies(serve, tmp_path):
    server, requests = serve(), questions(3, max_tokens=10)
    assert backend_for(tmp_path, server.url).estimate_cost(requests) is None
    assert backend_for(tmp_path, server.url, prices=BY_TOKEN).estimate_cost(requests) == 30
    assert backend_for(tmp_path, server.url, prices=BY_TOKEN, batch=True).estimate_cost(requests) == 15
    assert server.all_calls == []


def test_the_cap_is_used_up_and_never_passed(serve, tmp_path):
    server = serve(chat("A", usage=(5, 2)))
    backend = backend_for(tmp_path, server.url, prices=BY_TOKEN, max_cost=50)
    run = attempt(backend, questions(100, max_tokens=10))
    assert "42 of max_cost 50" in str(run.error) and "79 are left" in str(run.error)
    assert len(run.responses) == len(server.calls) == 21
    assert attempt(backend, questions(5, max_tokens=10)).responses == {}
    answered(backend, questions(5, max_tokens=10), "another launch")


def test_cells_of_one_launch_share_the_cap(serve, tmp_path):
    server = serve(chat("A", usage=(5, 10)))
    backends = [backend_for(tmp_path, server.url, prices=BY_TOKEN, max_cost=300) for _ in range(3)]
    with ThreadPoolExecutor(3) as cells:
        runs = list(cells.map(attempt, backends, [questions(40, max_tokens=10)] * 3))
    assert sum(sum(run.each("cost")) for run in runs) == 300
    assert len(server.calls) == 30


def test_the_cap_holds_when_requests_cost_more_than_estimated(serve, tmp_path):
    backend = backend_for(tmp_path, serve(chat("A", usage=(5, 100))).url, prices=BY_TOKEN, max_cost=350)
    assert attempt(backend, questions(20, max_tokens=10)).each("cost") == [100] * 3


def test_a_server_that_reports_no_usage_is_not_taken_to_be_free(serve, tmp_path):
    backend = backend_for(tmp_path, serve(chat("A", usage=None)).url, prices=BY_TOKEN, max_cost=30)
    run = attempt(backend, questions(20, max_tokens=10))
    assert run.each("cost") == [10] * 3
    assert ["no token use" in line for line in run.log] == [True]


def test_a_lost_reply_counts_against_the_cap(serve, tmp_path):
    server = serve(HANG_UP, chat("A", usage=(5, 10)))
    run = attempt(
        backend_for(tmp_path, server.url, prices=BY_TOKEN, max_cost=30), questions(9, max_tokens=10)
    )
    assert (len(run.responses), len(server.calls)) == (2, 3)
