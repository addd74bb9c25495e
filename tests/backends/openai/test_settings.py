"""Nothing here opens a connection."""

import subprocess
import sys

import pytest

from korbench_dagster.backends.openai.settings import Prices
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project.config import load_config
from tests.backends.openai.harness import backend_for, settings_for

URL = "http://127.0.0.1:8000/v1"
SECRET = "4f9Qz81LmN0pR7sT2vXw5y"


def configure(root, settings):
    text = f"models:\n  api: {{backend: openai, model: my-model, {settings}}}"
    (root / "korbench.yaml").write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "url", "variable", "cap_field"),
    [
        ({}, "https://api.openai.com/v1", "OPENAI_API_KEY", "max_completion_tokens"),
        ({"preset": "upstage"}, "https://api.upstage.ai/v1", "UPSTAGE_API_KEY", "max_tokens"),
        (
            {"base_url": "https://api.upstage.ai/v1/"},
            "https://api.upstage.ai/v1",
            "UPSTAGE_API_KEY",
            "max_tokens",
        ),
        (
            {"preset": "clova"},
            "https://clovastudio.stream.ntruss.com/v1/openai",
            "CLOVASTUDIO_API_KEY",
            "max_tokens",
        ),
        ({"base_url": URL, "model": "gpt-5"}, URL, None, "max_tokens"),
        (
            {"base_url": "https://api.openai.com.example/v1"},
            "https://api.openai.com.example/v1",
            None,
            "max_tokens",
        ),
    ],
)
def test_the_service_decides_the_defaults(settings, url, variable, cap_field):
    made = settings_for(**settings)
    assert (made.url, made.key_variable, made.cap_field) == (url, variable, cap_field)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"base_url: '{URL}', api_key_env: OPENAI_API_KEY", "sent only to OpenAI"),
        ("preset: upstage, api_key_env: OPENAI_API_KEY", "sent only to OpenAI"),
        (f"api_key_env: sk-{SECRET}", "name of a variable"),
        (f"api_key_env: up_{SECRET}", "name of a variable"),
        (f"api_key: {SECRET}", "Did you mean 'api_key_env'"),
        (f"extra_body: {{api_key: {SECRET}}}", "stored with the results"),
        (f"base_url: 'http://me:{SECRET}@127.0.0.1/v1'", "no password"),
        (f"base_url: '{URL}?key={SECRET}'", "no password or query"),
        ("base_url: '127.0.0.1:8000/v1'", "an address such as"),
        ("base_url: 'http://127.0.0.1:port/v1'", "an address such as"),
        (f"base_url: '{URL}/chat/completions'", "must end before"),
        ("extra_body: {stream: true}", "must not set 'stream'"),
        ("extra_body: {since: 2026-01-01}", "only JSON"),
        ("max_cost: 5", "needs prices"),
        ("prices: {input: -1, output: 1}", "negative"),
        ("concurrency: 0", "above 0"),
    ],
)
def test_bad_settings_are_refused_without_showing_secrets(tmp_path, settings, message):
    configure(tmp_path, settings)
    with pytest.raises(KorbenchError, match=message) as caught:
        load_config(tmp_path)
    assert SECRET not in str(caught.value)


def test_identity_holds_what_decides_answers_and_nothing_else(tmp_path):
    def identity(url=URL, kind="generate", **settings):
        return backend_for(tmp_path, url, **settings).identity(kind)

    transport = {"api_key_env": "MY_KEY", "concurrency": 2, "timeout": 5, "max_retries": 0, "batch": True}
    limits = {
        "requests_per_minute": 9,
        "tokens_per_minute": 9,
        "prices": Prices(input=1, output=1),
        "max_cost": 1,
    }
    assert identity() == identity(f"{URL}/", prompt_logprobs=True, **transport, **limits)
    changes = [
        {"model": "other"},
        {"url": f"{URL}b"},
        {"seed": 1},
        {"stop": ("\n",)},
        {"chat_template": False},
    ]
    changes += [{"extra_body": {"top_k": 1}}, {"reasoning_effort": "low"}, {"deployment": "step-2"}]
    assert all(identity(**change) != identity() for change in changes)
    assert identity(deployment="step-2") == identity(f"{URL}b", deployment="step-2")
    assert identity(kind="likelihood") == identity(kind="likelihood", temperature=1, max_tokens=5)


def test_planning_needs_no_key_and_no_sdk(tmp_path):
    configure(tmp_path, f"base_url: '{URL}', api_key_env: UNSET_KEY, prices: {{input: 1, output: 2}}")
    script = (
        "import sys, pathlib; from korbench_dagster.project import Project; "
        "from korbench_dagster.core.records import Request; "
        "model = Project(pathlib.Path(sys.argv[1])).backends['api']; model.identity('generate'); "
        "assert model.estimate_cost([Request(item_id='s/0', prompt='?')]) > 0; "
        "assert 'openai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
