"""Real llama.cpp, on GGUF files made from tiny models."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from korbench_dagster.backends.served.llama_cpp import LlamaCppBackend, LlamaCppSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Shot
from tests.backends.served.support import make_backend, save_gguf, save_gguf_adapter, save_readable_model
from tests.backends.transformers import support as local
from tests.backends.transformers.support import ask, generating
from tests.programs import require_program
from tests.projects import haerae_project
from tests.tiny_models import CHAT_TEMPLATE, save_adapter, save_scripted_model, tiny_tokenizer

DATED_TEMPLATE = CHAT_TEMPLATE + "{{ strftime_now('%Y %B %d') }}"
ONE_THREAD = ("--threads", 1)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("gguf")
    for name, template in (("chat", CHAT_TEMPLATE), ("base", None), ("dated", DATED_TEMPLATE)):
        save_gguf(save_readable_model(root / name, template), root / f"{name}.gguf")
    return root


def served(root, file, server_args=(), **settings):
    require_program("llama-server")
    return closing(make_backend(root, "llama_cpp", file, server_args=(*ONE_THREAD, *server_args), **settings))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("chat", {"system_prompt": "정답"}),
        ("base", {}),
        ("chat", {"repetition_penalty": 1.5}),
        ("chat", {"temperature": 5, "top_k": 1}),
        ("base", {"temperature": 5, "min_p": 1}),
        ("dated", {}),
    ],
)
def test_greedy_replies_are_those_of_transformers(root, name, settings):
    turn = (Shot("질문", "정답"),)
    requests = [generating(), generating("한국 사람", shots=turn), generating("참고", history=turn)]
    with served(root, f"{name}.gguf", **settings) as backend:
        responses = ask(backend, *requests)
    expected = ask(local.make_backend(root, name, **settings), *requests)
    assert [(r.text, r.status, r.prompt, r.input_tokens) for r in responses] == [
        (r.text, r.status, r.prompt, r.input_tokens) for r in expected
    ]


def test_an_adapter_gives_the_replies_that_it_gives_in_transformers(root):
    save_adapter(root / "lora", "chat")
    save_gguf_adapter(root / "lora", root / "chat", root / "lora.gguf")
    with served(root, "chat.gguf", adapter="lora.gguf") as backend:
        (theirs,) = ask(backend, generating())
    (adapted,), (plain,) = (ask(local.make_backend(root, name), generating()) for name in ("lora", "chat"))
    assert theirs.text == adapted.text != plain.text


def test_repeats_differ_and_each_can_be_made_again(root):
    requests = [generating(temperature=3.0, repeat=n) for n in range(3)]
    with served(root, "chat.gguf", concurrency=1) as backend:
        first, again = ([response.text for response in ask(backend, *requests)] for _ in range(2))
    assert first == again and len(set(first)) == 3


def test_shots_are_dropped_to_fit_the_window(root):
    long = "zq " * 120
    with served(root, "chat.gguf", max_length=256) as backend:
        responses = ask(backend, generating(shots=(Shot("질문", "A"), Shot(long, "B"))), generating(long))
    assert [(r.status, r.shots_dropped) for r in responses] == [("cut_off", 1), ("too_long", 0)]


def test_thinking_is_set_apart_even_where_the_template_opens_it(tmp_path):
    template = CHAT_TEMPLATE + "{% if enable_thinking %}<think>{% endif %}"
    save_gguf(
        save_scripted_model(tmp_path / "m", ["hmm(B)", "</think>", "so(A)"], template), tmp_path / "m.gguf"
    )
    with served(tmp_path, "m.gguf", thinking=True) as backend:
        whole, cut = ask(backend, generating(), generating(max_tokens=1))
    assert (whole.status, whole.reasoning, whole.text) == ("ok", "hmm(B)", "so(A)")
    assert (cut.status, cut.reasoning, cut.text) == ("cut_off", "hmm(B)", "")


@pytest.mark.parametrize("template", [CHAT_TEMPLATE, None])
def test_a_reply_with_half_a_syllable_is_still_a_reply(tmp_path, template):
    half = tiny_tokenizer().tokenize("뷁")[0]
    save_gguf(save_scripted_model(tmp_path / "m", ["so(A)", half, "end"], template), tmp_path / "m.gguf")
    with served(tmp_path, "m.gguf") as backend:
        responses = ask(backend, *(generating(max_tokens=cap) for cap in (2, 3, 9)))
    assert [(r.status, r.text.replace("\ufffd", "")) for r in responses] == [
        ("cut_off", "so(A)"),
        ("cut_off", "so(A)end"),
        ("ok", "so(A)end"),
    ]


def test_a_server_that_cannot_start_gives_its_reason(root):
    with served(root, "chat.gguf", ["--no-such-flag"]) as backend, pytest.raises(KorbenchError) as refusal:
        ask(backend, generating())
    assert "invalid argument: --no-such-flag" in str(refusal.value)


def expand(root, pattern):
    return list(LlamaCppBackend.expand("run", LlamaCppSettings(backend="llama_cpp", model=pattern), root))


def test_a_half_written_file_is_passed_over_by_a_glob_and_refused_by_name(root, tmp_path):
    whole = (root / "chat.gguf").read_bytes()
    for size in (0, 10, 2000, len(whole) - 40, len(whole)):
        (tmp_path / "step-1.gguf").write_bytes(whole[:size])
        assert expand(tmp_path, "step-*") == ["run@step-1.gguf"] * (size == len(whole))
    (tmp_path / "half.gguf").write_bytes(whole[:-40])
    with pytest.raises(KorbenchError, match="not a whole GGUF file"):
        ask(make_backend(tmp_path, "llama_cpp", "half.gguf", executable="true"), generating())
    with pytest.raises(KorbenchError, match="Name a GGUF file"):
        make_backend(root, "llama_cpp", "chat").identity("generate")


def test_the_shards_of_a_file_are_one_model(root, tmp_path):
    split = Path(require_program("llama-server")).resolve().with_name("llama-gguf-split")
    subprocess.run([split, "--split-max-tensors", "12", root / "chat.gguf", tmp_path / "s-5"], check=True)
    first, second = sorted(tmp_path.glob("*.gguf"))
    assert expand(tmp_path, "*.gguf") == [f"run@{first.name}"]
    with served(tmp_path, first) as sharded, served(root, "chat.gguf") as single:
        assert ask(sharded, generating())[0].text == ask(single, generating())[0].text
        before = sharded.identity("generate")
        second.write_bytes(second.read_bytes()[:-40])
        assert sharded.identity("generate") != before and expand(tmp_path, "*.gguf") == []


def test_a_glob_of_files_runs_is_cached_and_outlives_a_deleted_file(root, tmp_path):
    require_program("llama-server")
    model = {"backend": "llama_cpp", "model": "step-*.gguf", "max_tokens": 4, "server_args": list(ONE_THREAD)}
    project = haerae_project(tmp_path, {"run": model}, rows=3)
    shutil.copy(root / "chat.gguf", tmp_path / "step-20.gguf")
    shutil.copy(root / "base.gguf", tmp_path / "step-100.gguf")
    project.run()
    scored = "select model, protocol, n from leaderboard order by model"
    expected = [{"model": f"run@step-{n}.gguf", "protocol": "generate", "n": 3} for n in (100, 20)]
    assert project.sql(scored) == expected
    (tmp_path / "step-20.gguf").unlink()
    model["executable"] = "false"
    project.run()
    assert project.sql(scored) == expected
