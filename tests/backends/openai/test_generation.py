import pytest

from korbench_dagster.benchmarks.base import reply_of
from korbench_dagster.core.records import Request, Shot
from tests.backends.openai.harness import answered, attempt, backend_for, questions
from tests.scripted_server import chat, completion, error

SHOTS = (Shot("하나?", "A"), Shot("둘?", "B"))


def test_a_request_holds_only_what_is_needed(serve, tmp_path):
    server = serve(chat("정답은 B", model="my-model-2026"))
    request = Request(item_id="s/0", prompt="셋?", shots=SHOTS[:1], max_tokens=32, plain_stop=("\n\n",))
    response = answered(backend_for(tmp_path, server.url, system_prompt="간단히"), [request]).responses[0]
    turns = [("system", "간단히"), ("user", "하나?"), ("assistant", "A"), ("user", "셋?")]
    assert [(call.path, call.body) for call in server.all_calls] == [
        (
            "/v1/chat/completions",
            {
                "model": "my-model",
                "messages": [{"role": role, "content": content} for role, content in turns],
                "max_tokens": 32,
                "temperature": 0,
            },
        )
    ]
    assert (response.status, response.text, response.engine) == ("ok", "정답은 B", "my-model-2026")
    assert response.prompt == "[system]\n간단히\n\n[user]\n하나?\n\n[assistant]\nA\n\n[user]\n셋?"


def test_a_reasoning_model_needs_explicit_settings(serve, tmp_path):
    def fussy(call):
        for name in ("max_tokens", "temperature"):
            if name in call.body:
                return error(400, f"Unsupported parameter: '{name}'", "unsupported_parameter")
        return chat("A")

    server = serve(fussy)
    first = attempt(backend_for(tmp_path, server.url, model="o3"), questions(5))
    assert "Unsupported parameter: 'max_tokens'" in str(first.error)
    assert "max_tokens_parameter" in str(first.error)
    renamed = {"max_tokens_parameter": "max_completion_tokens", "max_tokens": 900}
    assert "temperature: null" in str(
        attempt(backend_for(tmp_path, server.url, **renamed), questions(5)).error
    )
    assert len(server.calls) == 2

    options = {"temperature": None, "reasoning_effort": "low", "extra_body": {"top_k": 1}}
    backend = backend_for(tmp_path, server.url, **renamed, **options)
    answered(backend, questions(1))
    sent = {name: value for name, value in server.calls[-1].body.items() if name not in ("model", "messages")}
    assert sent == {"max_completion_tokens": 900, "reasoning_effort": "low", "top_k": 1}
    assert (renamed | options).items() <= backend.identity("generate").items()


@pytest.mark.parametrize(
    ("reply", "status", "stored", "graded"),
    [
        (chat(None, "length"), "cut_off", None, ("", "cut_off")),
        (chat("", "length", reasoning_content="정답: A"), "cut_off", "", ("", "cut_off")),
        (chat("B 왜냐하면", "length"), "cut_off", "B 왜냐하면", ("B 왜냐하면", None)),
        (chat("<think>정답: A"), "cut_off", "<think>정답: A", ("", "cut_off")),
        (chat("생각</think>B"), "ok", "생각</think>B", ("B", None)),
        (chat(None), "ok", None, ("", None)),
        (chat(None, refusal="답할 수 없습니다"), "refused", "답할 수 없습니다", ("", "refused")),
        (chat("A", "content_filter"), "refused", "A", ("", "refused")),
        (completion({"finish_reason": "content_filter"}), "refused", None, ("", "refused")),
        (error(400, "Flagged", "content_filter"), "refused", None, ("", "refused")),
        (chat([{"type": "thinking", "text": "A"}, {"type": "text", "text": "B"}]), "ok", "B", ("B", None)),
        (chat(" \u1100\u1161\n"), "ok", " \u1100\u1161\n", (" \u1100\u1161\n", None)),
    ],
)
def test_every_kind_of_reply_is_counted_and_the_run_goes_on(serve, tmp_path, reply, status, stored, graded):
    run = answered(backend_for(tmp_path, serve(reply, chat("C")).url), questions(3))
    assert run.each("status") == [status, "ok", "ok"]
    assert run.each("text") == [stored, "C", "C"]
    assert reply_of(run.responses[0]) == graded


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "thinking_content"])
def test_an_answer_filed_as_thinking_fails_the_cell(serve, tmp_path, field):
    server = serve(chat("", **{field: "정답: B"}))
    run = attempt(backend_for(tmp_path, server.url), questions(20))
    assert "reasoning_content" in str(run.error)
    assert (run.responses, len(server.calls)) == ({}, 1)


def test_a_cut_off_first_reply_does_not_hide_that_fault(serve, tmp_path):
    server = serve(chat(None, "length", reasoning="음"), chat(None, reasoning="정답: B"))
    run = attempt(backend_for(tmp_path, server.url), questions(20))
    assert "reasoning_content" in str(run.error)
    assert run.each("status") == ["cut_off"]


def test_thinking_is_kept_apart_and_one_empty_answer_is_only_unanswered(serve, tmp_path):
    server = serve(chat("B", reasoning_content="A?"), chat("", reasoning_content="C"))
    run = answered(backend_for(tmp_path, server.url), questions(2))
    assert (run.each("text"), run.each("reasoning")) == (["B", ""], ["A?", "C"])


def test_stops_apply_after_thinking(serve, tmp_path):
    server = serve(chat("<think>음.\n\n음</think>\n\nB\n\n다음 문제", "length"))
    response = answered(backend_for(tmp_path, server.url, stop=("\n\n",)), questions(1)).responses[0]
    assert "stop" not in server.calls[0].body
    assert (response.status, reply_of(response).text) == ("ok", "B")


def test_a_base_model_gets_a_plain_prompt(serve, tmp_path):
    server = serve(completion({"text": "\n\nC\n\n넷?", "finish_reason": "length"}))
    request = Request(item_id="s/0", prompt="셋?", shots=SHOTS[:1], plain_stop=("\n\n",))
    response = answered(backend_for(tmp_path, server.url, chat_template=False), [request]).responses[0]
    assert (server.calls[0].path, server.calls[0].prompt) == ("/v1/completions", "하나? A\n\n셋?")
    assert (response.status, response.text, response.prompt) == ("ok", "\n\nC", "하나? A\n\n셋?")


def test_shots_are_dropped_until_the_prompt_fits(serve, tmp_path):
    def narrow(call):
        fits = len(call.body["messages"]) <= 3 and call.prompt != "긴 지문"
        return chat("A") if fits else error(400, "This model's maximum context length is 512 tokens.")

    requests = [Request(item_id="s/0", prompt=prompt, shots=SHOTS) for prompt in ("긴 지문", "셋?")]
    run = answered(backend_for(tmp_path, serve(narrow).url), requests)
    assert (run.each("status"), run.each("shots_dropped")) == (["too_long", "ok"], [2, 1])
    assert "하나?" in run.responses[1].prompt and "둘?" not in run.responses[1].prompt


def test_a_token_cap_beyond_the_window_is_a_wrong_setting(serve, tmp_path):
    server = serve(error(400, "This model's maximum context length is 512 tokens."))
    run = attempt(backend_for(tmp_path, server.url, max_tokens=4096), questions(3))
    assert "`max_tokens` leaves no room" in str(run.error)
    assert run.responses == {}
