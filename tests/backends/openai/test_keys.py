import logging
import traceback

import pytest

from korbench_dagster.backends.openai.keys import find_key
from korbench_dagster.core.errors import KorbenchError
from tests.backends.openai.harness import answered, attempt, backend_for, questions, settings_for
from tests.scripted_server import Reply, chat, error

KEY = "sk-madeup-4f9Qz81LmN0pR7sT2vXw"


@pytest.mark.parametrize(
    "content",
    [
        f"MY_KEY={KEY}".encode(),
        f'export MY_KEY="{KEY} " # mine\n'.encode(),
        f"MY_KEY = {KEY}\r\nOTHER=1\r\n".encode("utf-8-sig"),
        f"MY_KEY={KEY}\r\n".encode("utf-16"),
        f"# 연구실 키\nMY_KEY={KEY}\n".encode("cp949"),
    ],
)
def test_the_key_comes_from_the_projects_env_file(serve, tmp_path, content):
    (tmp_path / ".env").write_bytes(content)
    server = serve()
    answered(backend_for(tmp_path, server.url, api_key_env="MY_KEY"), questions(1))
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("preset", "variable"), [("upstage", "UPSTAGE_API_KEY"), ("clova", "CLOVASTUDIO_API_KEY")]
)
def test_a_preset_names_its_variable_and_the_environment_wins(serve, tmp_path, monkeypatch, preset, variable):
    server = serve()
    backend = backend_for(tmp_path, server.url, preset=preset)
    assert f"{variable} is not set" in str(attempt(backend, questions(1)).error)
    (tmp_path / ".env").write_text(f"{variable}=older", encoding="utf-8")
    monkeypatch.setenv(variable, f"{KEY}\n")
    answered(backend, questions(1))
    assert [call.headers["authorization"] for call in server.calls] == [f"Bearer {KEY}"]
    assert set(server.calls[0].body) == {"model", "messages", "max_tokens", "temperature"}


@pytest.mark.parametrize("settings", [{}, {"preset": "openai"}, {"api_key_env": "MY_KEY"}, {"batch": True}])
def test_nothing_of_openais_reaches_another_server(serve, tmp_path, monkeypatch, settings):
    server, elsewhere = serve(), serve()
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Team: {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", elsewhere.url)
    monkeypatch.setenv("MY_KEY", "its-own")
    answered(backend_for(tmp_path, server.url, **settings), questions(2))
    assert KEY not in repr(server.all_calls)
    expected = "Bearer its-own" if "api_key_env" in settings else None
    assert {call.headers.get("authorization") for call in server.all_calls} == {expected}
    assert elsewhere.all_calls == []


def test_openais_key_under_another_name_is_refused(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve()
    run = attempt(backend_for(tmp_path, server.url, api_key_env="MY_KEY"), questions(1))
    assert "sent only to OpenAI" in str(run.error)
    assert server.all_calls == []


def test_openai_base_url_is_neither_followed_nor_silently_ignored(serve, tmp_path):
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": serve().url}
    with pytest.raises(KorbenchError, match="Add `base_url`"):
        find_key(settings_for(), variables, tmp_path)
    assert find_key(settings_for(preset="openai"), variables, tmp_path).value == KEY


def test_a_redirect_is_not_followed(serve, tmp_path):
    elsewhere = serve()
    server = serve(Reply(b"", 307, {"Location": f"{elsewhere.url}/chat/completions"}))
    assert "Redirects" in str(attempt(backend_for(tmp_path, server.url), questions(1)).error)
    assert elsewhere.all_calls == []


@pytest.mark.parametrize(
    "reply",
    [
        error(401, f"Wrong key: {KEY}"),
        error(401, f"Wrong key: {KEY[:14]}..."),
        error(401, f"Wrong key: {KEY[:7]}*********{KEY[-4:]}."),
        error(429, "x" * 585 + f" {KEY}"),
        error(200, "Oops", KEY),
        Reply(f"<pre>Authorization: Bearer {KEY}</pre>".encode(), 500),
        Reply({"detail": [{"headers": {"authorization": KEY}}]}, 422),
        chat(f"Your key is {KEY}", reasoning=KEY, model=KEY),
        chat(None, refusal=KEY),
    ],
)
def test_a_key_that_the_server_echoes_is_hidden(serve, tmp_path, monkeypatch, caplog, reply):
    monkeypatch.setenv("MY_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    run = attempt(backend_for(tmp_path, serve(reply).url, api_key_env="MY_KEY", max_retries=0), questions(1))
    told = repr(run) + caplog.text + "".join(traceback.format_exception(run.error) if run.error else [])
    assert "[key]" in told
    assert KEY[:7] not in told and KEY[-4:] not in told


def test_a_placeholder_key_does_not_alter_replies(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "A")
    assert answered(backend_for(tmp_path, serve(chat("A")).url, api_key_env="MY_KEY"), questions(1)).each(
        "text"
    ) == ["A"]


def test_a_mangled_key_is_refused_without_being_shown(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\u200b")
    message = str(attempt(backend_for(tmp_path, serve().url, api_key_env="MY_KEY"), questions(1)).error)
    assert "Copy the key again" in message and KEY not in message
