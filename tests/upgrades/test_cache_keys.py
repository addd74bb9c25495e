"""Format 1's keys, as ee4fd54 computed them. People have paid for what lies under them."""

from dataclasses import dataclass, replace

import pytest

from korbench_dagster.backends.base import GeneratingSettings
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Request, Shot
from korbench_dagster.models.keys import cache_name, former_cache_names
from tests.backends.openai.harness import backend_for
from tests.backends.transformers.support import make_backend

URL = "http://127.0.0.1:8000/v1"
ASKED = Request(item_id="s/0", prompt="질문?", shots=(Shot("예?", "답"),), plain_stop=("\n\n",))
SCORED = replace(ASKED, continuations=(" A", " B"), plain_format="Q: {prompt}")


def hub_model(root, **settings):
    backend = make_backend(root, "org/name", dtype="float32", **settings)
    backend.workspace.lock.pin("models", "org/name@main", lambda: "0" * 40)
    return backend


def test_request_keys(tmp_path):
    backend = backend_for(tmp_path, URL)
    assert backend.request_key(ASKED) == "ab31dc6f09e7bfc0fff4dc17c6911d95"
    assert backend.request_key(SCORED) == "64f25a3dcaddba0da2289cbe9a52667e"
    assert backend_for(tmp_path, URL, max_tokens=9).request_key(ASKED) == "276aed8a28ad3a52dcb418d24c8baa94"


def test_folder_names(tmp_path):
    assert cache_name(backend_for(tmp_path, URL), "generate") == "c6fdfc8ca33c74afabcebcc564458bd6"
    assert cache_name(backend_for(tmp_path, URL), "likelihood") == "fdd4716bb07d29eb1ce3f975db05a119"
    assert (
        cache_name(backend_for(tmp_path, URL, temperature=0.6, top_p=0.9, seed=1), "generate")
        == "45a97c361a8733bbf3e6b119534f44e2"
    )
    assert cache_name(hub_model(tmp_path), "generate") == "3021b31514f53805f2618d85ba06e85e"
    assert cache_name(hub_model(tmp_path), "likelihood") == "3655014535572184c29a8861aa118307"
    assert (
        cache_name(hub_model(tmp_path, temperature=0.6, top_k=5, seed=2), "generate")
        == "01b140226185dc508f4f885ff2a1622c"
    )
    assert "30d3ce3abaccc155889b67195da03067" in former_cache_names(
        backend_for(tmp_path, URL, max_tokens=9, stop=("끝",)), "generate"
    )


@pytest.mark.parametrize(
    "later",
    [{"repeat": 1}, {"attempt": 1}, {"history": (Shot("앞?", "응"),)}, {"system_prompt": "짧게"}],
)
def test_a_later_field_enters_the_key_when_it_is_set(tmp_path, later):
    backend = backend_for(tmp_path, URL, temperature=1.0)
    assert (
        backend.request_key(replace(ASKED, **later))
        != backend.request_key(ASKED)
        == "ab31dc6f09e7bfc0fff4dc17c6911d95"
    )


def test_what_is_not_sent_does_not(tmp_path):
    greedy, sampling = backend_for(tmp_path, URL), backend_for(tmp_path, URL, temperature=1.0)
    assert (
        greedy.request_key(replace(ASKED, repeat=3, variant=3, item_id="other"))
        == "ab31dc6f09e7bfc0fff4dc17c6911d95"
    )
    assert sampling.request_key(replace(ASKED, temperature=0.7)) == "ab31dc6f09e7bfc0fff4dc17c6911d95"
    assert greedy.request_key(replace(ASKED, temperature=0.7)) != "ab31dc6f09e7bfc0fff4dc17c6911d95"


def test_a_greedy_models_seed_counts_where_a_benchmark_makes_it_sample(tmp_path):
    first, second = (hub_model(tmp_path, seed=seed) for seed in (1, 2))
    warm = replace(ASKED, temperature=0.7)
    assert cache_name(first, "generate") == cache_name(second, "generate")
    assert first.request_key(ASKED) == second.request_key(ASKED)
    assert first.request_key(warm) != second.request_key(warm)


def test_a_new_decoding_setting_counts_only_when_it_is_set(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(GeneratingSettings):
        typical_p: float | None = None

    before = fingerprint(GeneratingSettings(backend="x").decoding())
    monkeypatch.setattr("korbench_dagster.backends.base.GeneratingSettings", Later)
    assert fingerprint(Later(backend="x").decoding()) == before
    assert Later(backend="x", typical_p=0.5).decoding()["typical_p"] == 0.5
