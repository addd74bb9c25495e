"""vLLM's command line and a server's life, through a stand-in."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.local.devices import Lease
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Shot
from tests.backends.served.support import is_alive, lines_of, make_backend, write_program, write_stand_in
from tests.backends.transformers.support import ask, generating, scoring
from tests.projects import haerae_project, wait_until
from tests.tiny_models import CHAT_TEMPLATE, save_adapter, save_tiny_model

THINKING_TEMPLATE = CHAT_TEMPLATE + "{% if enable_thinking %}<think>{% endif %}"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), chat_template=THINKING_TEMPLATE)


class Lab:
    def __init__(self, root, monkeypatch, backends):
        self.root, self._monkeypatch, self._backends = root, monkeypatch, backends
        self.executable = write_stand_in(root)

    def script(self, **script):
        self._monkeypatch.setenv("STAND_IN", json.dumps(script))

    def backend(self, model="model", **settings):
        backend = make_backend(self.root, "vllm", model, **{"executable": self.executable} | settings)
        return self._backends.enter_context(closing(backend))

    def project(self, model="model", **settings):
        entry = {"backend": "vllm", "model": model, "executable": "bin/vllm", **settings}
        return haerae_project(self.root, {"run": entry}, rows=3)

    @property
    def starts(self):
        return lines_of(self.root / "starts.jsonl")

    @property
    def calls(self):
        return lines_of(self.root / "calls.jsonl")

    def flag(self, name):
        arguments = self.starts[-1]["arguments"]
        return arguments[arguments.index(name) + 1]

    def wait_for_all_to_end(self):
        pids = [pid for start in self.starts for pid in start["pids"]]
        assert pids
        wait_until(lambda: not any(map(is_alive, pids)), "the server and its worker to end", 60)


@pytest.fixture
def lab(tmp_path, checkpoint, monkeypatch):
    shutil.copytree(checkpoint, tmp_path / "model")
    with ExitStack() as backends:
        yield Lab(tmp_path, monkeypatch, backends)


def test_the_command_line_follows_the_settings(lab):
    (lab.root / "lora").mkdir()
    (lab.root / "lora" / "adapter_config.json").write_text('{"r": 48}')
    shutil.copytree(lab.root / "model", lab.root / "words")
    settings = {
        "adapter": "lora",
        "tokenizer": "words",
        "dtype": "float16",
        "max_length": 99,
        "device": "cpu",
    }
    ask(lab.backend(**settings, server_args=("--max-num-seqs", 4)), generating())
    arguments = lab.starts[0]["arguments"]
    assert arguments[:2] == ["serve", str(lab.root / "model")] and "--enable-lora" in arguments
    expected = {
        "--host": "127.0.0.1",
        "--generation-config": "vllm",
        "--dtype": "float16",
        "--max-model-len": "99",
        "--tokenizer": str(lab.root / "words"),
        "--lora-modules": f"{lab.calls[-1]['model']}={lab.root / 'lora'}",
        "--max-lora-rank": "64",
        "--max-num-seqs": "4",
    }
    assert {name: lab.flag(name) for name in expected} == expected
    assert lab.flag("--served-model-name") != lab.calls[-1]["model"]


def test_an_adapter_that_the_server_passes_over_is_refused_unless_it_is_untrained(lab):
    adapted = save_adapter(lab.root / "lora", "model")
    assert ask(lab.backend(adapter="lora"), generating())[0].text == "(A)"
    lab.script(ignores_adapter=True)
    with pytest.raises(KorbenchError, match="lora changes nothing in vLLM"):
        ask(lab.backend(adapter="lora"), generating())
    assert not is_alive(lab.starts[-1]["pids"][0])
    for name, tensor in adapted.named_parameters():
        if "lora_B" in name:
            tensor.data.zero_()
    adapted.save_pretrained(lab.root / "lora", save_embedding_layers=False)
    assert ask(lab.backend(adapter="lora"), generating())[0].text == "(A)"


def test_requests_carry_the_conversation_and_every_decoding_setting(lab):
    decoding = {"top_k": 5, "top_p": 0.9, "min_p": 0.1, "repetition_penalty": 1.1, "presence_penalty": 0.5}
    backend = lab.backend(**decoding, thinking=False)
    ask(backend, generating("둘", history=(Shot("하나", "답"),), temperature=0.7))
    (call,) = lab.calls
    assert [turn["content"] for turn in call["messages"]] == ["하나", "답", "둘"]
    sent = decoding | {"temperature": 0.7, "chat_template_kwargs": {"enable_thinking": False}}
    assert sent.items() <= call.items()
    drawn = [generating(prompt, temperature=0.7, repeat=n) for prompt in "가나" for n in range(2)]
    ask(backend, *drawn, *drawn)
    assert len({call["seed"] for call in lab.calls[1:]}) == len(set(map(backend.request_key, drawn))) == 4


def test_a_base_model_gets_plain_prompts_and_options_are_scored(lab):
    (lab.root / "model" / "chat_template.jinja").unlink()
    lab.script(text=" (A)\n\n다음 문제", ending="length")
    backend = lab.backend()
    (reply,) = ask(backend, generating("문제", plain_stop=("\n\n",)))
    assert (lab.calls[0]["prompt"], reply.status, reply.text) == ("문제", "ok", " (A)")
    assert ask(backend, scoring(continuations=(" A", " B")))[0].logprobs == (-2, -1.5)
    assert len(lab.starts) == 1


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({"text": "음 (B)</think>(A)</s>"}, ("ok", "음 (B)", "(A)")),
        ({"text": "음 (B)", "ending": "length"}, ("cut_off", "음 (B)", "")),
        ({"text": "(A)", "reasoning": "음 (B)"}, ("ok", "음 (B)", "(A)")),
    ],
)
def test_thinking_that_the_template_opens_is_never_the_answer(lab, script, expected):
    lab.script(**script)
    (response,) = ask(lab.backend(thinking=True), generating())
    assert (response.status, response.reasoning, response.text) == expected


def test_thinking_uses_the_templates_own_switch_and_is_refused_without_one(lab):
    template = lab.root / "model" / "chat_template.jinja"
    template.write_text(CHAT_TEMPLATE)
    with pytest.raises(KorbenchError, match="no switch for thinking"):
        ask(lab.backend(thinking=False), generating())
    assert lab.starts == []
    template.write_text(CHAT_TEMPLATE + "{% generation %}{{ 'x' if skip_reasoning }}{% endgeneration %}")
    ask(lab.backend(thinking=False), generating())
    assert lab.calls[0]["chat_template_kwargs"] == {"skip_reasoning": True}


def test_a_model_is_its_weights_and_what_can_change_its_answers(lab):
    def identity(**settings):
        return lab.backend(**settings).identity("generate")

    fast = ("--gpu-memory-utilization=0.5", "--enforce_eager")
    assert identity(executable="other", gpus=2, concurrency=3, server_args=fast) == identity()
    assert identity(server_args=("--quantization", "fp8")) == identity(server_args=("--quantization=fp8",))
    changes = [{}, {"server_args": ("--quantization", "fp8")}, {"min_p": 0.1}, {"presence_penalty": 1}]
    identities = [identity(**change) for change in changes]
    for text in ("one", "two"):
        (lab.root / "t.jinja").write_text(text)
        identities.append(identity(server_args=("--chat-template", "t.jinja")))
    assert len(set(map(json.dumps, identities))) == 6 and str(lab.root) not in json.dumps(identities)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"server_args": ("--host", "0.0.0.0")}, "must not hold --host"),
        ({"server_args": ("--max_model_len=9",)}, "from `max_length`"),
        ({"server_args": ("--max-num-seqs 4",)}, "single words"),
        ({"executable": "nowhere/vllm"}, "no program 'nowhere/vllm'"),
    ],
)
def test_a_wrong_setting_is_explained(lab, settings, message):
    with pytest.raises((ValueError, KorbenchError), match=message):
        ask(lab.backend(**settings), generating())


def test_a_server_outlives_the_thread_that_started_it_until_it_is_closed(lab):
    backend = lab.backend()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ask, backend, generating()).result()
    assert ask(backend, generating())[0].text == "(A)" and len(lab.starts) == 1
    (lab.root / "model" / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    ask(backend, generating())
    assert len(lab.starts) == 2
    backend.close()
    lab.wait_for_all_to_end()


@pytest.mark.parametrize(
    ("script", "settings", "message"),
    [
        (
            {"failure": "No room for the KV cache"},
            {},
            "did not start:\n  ValueError: No room for the KV cache",
        ),
        ({"delay": 600}, {"startup_timeout": 0.01}, "`startup_timeout`"),
    ],
)
def test_a_server_that_does_not_start_gives_its_reason(lab, script, settings, message):
    lab.script(**script)
    with pytest.raises(KorbenchError, match=message):
        ask(lab.backend(**settings), generating())
    assert not any(is_alive(start["pids"][0]) for start in lab.starts)


def test_a_crash_keeps_finished_replies_and_the_next_cell_starts_anew(lab):
    lab.script(fatal_prompt="나")
    backend, kept = lab.backend(), {}
    with pytest.raises(KorbenchError, match=r"(?s)stopped while.*CUDA out of memory"):
        kept.update(backend.answer([generating("가"), generating("나")], Job()))
    assert {index: response.status for index, response in kept.items()} == {0: "ok"}
    assert ask(backend, generating("다"))[0].status == "ok"


def test_ctrl_c_ends_the_wait_for_a_server(lab):
    lab.script(delay=600)
    job = Job()
    threading.Thread(target=lambda: wait_until(lambda: lab.starts, "a start") and job.cancelled.set()).start()
    with pytest.raises(KeyboardInterrupt):
        list(lab.backend().answer([generating()], job))
    lab.wait_for_all_to_end()


def test_the_server_gets_leased_gpus_and_gives_them_back(lab, monkeypatch):
    listing = "".join(f"GPU {n}: Card (UUID: GPU-u{n})\n" for n in range(4))
    write_program(lab.root / "bin" / "nvidia-smi", f"echo '{listing}'")
    monkeypatch.setenv("PATH", f"{lab.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KORBENCH_DEVICE_LOCKS", str(lab.root))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,GPU-u2,3")
    other_model, backend = Lease({1: "u1"}, 1, print), lab.backend(gpus=2)
    ask(backend, generating())
    assert (lab.starts[0]["gpus"], lab.flag("--tensor-parallel-size")) == ("2,3", "2")
    assert lab.flag("--dtype") == "bfloat16"
    impatient = Job()
    impatient.cancelled.set()
    with pytest.raises(KeyboardInterrupt):
        list(lab.backend().answer([generating()], impatient))
    backend.close()
    other_model.release()
    Lease({n: f"u{n}" for n in range(4)}, 4, print, impatient.cancelled).release()
    with pytest.raises(KorbenchError, match="this machine has 3"):
        ask(lab.backend(gpus=4), generating())


def test_the_server_dies_with_korbench(lab):
    lab.script(delay=600, is_stubborn=True)
    with lab.project().spawn("run") as process:
        try:
            wait_until(lambda: lab.starts or process.poll() is not None, "the server")
        finally:
            process.send_signal(signal.SIGKILL)
        lab.wait_for_all_to_end()


def test_a_glob_runs_by_step_with_one_server_for_each_checkpoint(lab):
    for seed, name in enumerate(("a_100_2024", "a_20_2024")):
        save_tiny_model(lab.root / name, seed=seed)
    project = lab.project("a_*")
    project.config["shots"] = [0, 1]
    project.run()
    assert [Path(start["arguments"][1]).name for start in lab.starts] == ["a_20_2024", "a_100_2024"]
    lab.wait_for_all_to_end()
    assert project.sql("select distinct protocol from leaderboard") == [{"protocol": "label"}]

    shutil.rmtree(lab.root / "a_20_2024")
    project.config["models"]["run"]["concurrency"] = 2
    project.run()
    assert len(lab.starts) == 2
    assert project.sql("select distinct step from checkpoint_curves order by 1") == [
        {"step": 20},
        {"step": 100},
    ]
    assert [model for model, _, shots in project.status() if not shots] == ["run@a_20_2024", "run@a_100_2024"]

    save_tiny_model(lab.root / "a_100_2024", seed=5)
    project.run()
    assert len(lab.starts) == 3
