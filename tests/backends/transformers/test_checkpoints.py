"""Which files make a model, when it has changed, and what is said when it cannot be loaded."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.core.errors import KorbenchError
from tests.backends.transformers.support import (
    ask,
    direct_logprobs,
    make_backend,
    make_job,
    make_settings,
    scoring,
)
from tests.tiny_models import save_adapter, save_tiny_model, tiny_model, tiny_tokenizer


def identities(root, **settings):
    backend = make_backend(root, **settings)
    return backend.identity("likelihood"), backend.identity("generate")


def expand(root, pattern, **settings):
    return TransformersBackend.expand("run", make_settings(pattern, **settings), root)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-20])


def expected_of(model):
    return pytest.approx(direct_logprobs(model, tiny_tokenizer(), scoring()), abs=1e-3)


def test_identity_is_of_the_content_and_not_of_the_place(tmp_path):
    folder = save_tiny_model(tmp_path / "model")
    before = identities(tmp_path)
    for name in ("trainer_state.json", "training_args.bin", "optimizer.pt", "README.md", "eval_results.json"):
        (folder / name).write_bytes(b"{}")
    folder.rename(tmp_path / "moved")
    assert identities(tmp_path, model="moved", batch_size=2, batch_tokens=9, engine="plain") == before
    assert str(tmp_path) not in json.dumps(before)
    (tmp_path / "moved" / "chat_template.jinja").write_bytes(b"{{ messages }}")
    assert identities(tmp_path, model="moved")[1] != before[1]


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"dtype": "bfloat16"}, (True, True)),
        ({"max_length": 99}, (True, True)),
        ({"chat_template": True}, (True, False)),
        *(({name: 1}, (False, True)) for name in ("temperature", "top_p", "top_k", "seed", "max_tokens")),
        ({"stop": ("\n",)}, (False, True)),
        ({"thinking": False}, (False, True)),
    ],
)
def test_a_setting_makes_stale_only_the_answers_that_it_can_change(tmp_path, settings, changed):
    save_tiny_model(tmp_path / "model")
    pairs = zip(identities(tmp_path), identities(tmp_path, **settings), strict=True)
    assert tuple(before != after for before, after in pairs) == changed


def test_an_unset_dtype_comes_from_the_lock_file(tmp_path):
    save_tiny_model(tmp_path / "model")
    assert identities(tmp_path)[0]["dtype"] == "float32"
    lock = tmp_path / "korbench.lock"
    lock.write_bytes(lock.read_bytes().replace(b"float32", b"bfloat16"))
    backend = make_backend(tmp_path)
    assert backend.identity("likelihood")["dtype"] == "bfloat16"
    assert ask(backend, scoring())[0].logprobs != expected_of(tiny_model())


def test_a_model_is_loaded_once_and_again_after_its_weights_are_overwritten(tmp_path):
    weights = save_tiny_model(tmp_path / "model") / "model.safetensors"
    backend, log = make_backend(tmp_path), []
    before = backend.identity("likelihood")
    for _ in range(2):
        list(backend.answer([scoring()], make_job(log.append)))
    assert len(log) == 1
    weights.write_bytes((save_tiny_model(tmp_path / "new", seed=1) / weights.name).read_bytes())
    assert backend.identity("likelihood") != before
    assert ask(backend, scoring())[0].logprobs == expected_of(tiny_model(seed=1))


@pytest.mark.parametrize(
    ("name", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)]
)
def test_overwriting_the_weights_during_a_cell_does_not_change_its_answers(tmp_path, name, save):
    (save_tiny_model(tmp_path / "model") / "model.safetensors").unlink()
    for seed, file in enumerate((tmp_path / "model" / name, tmp_path / name)):
        save(tiny_model(seed=seed).state_dict(), file)
    answers = make_backend(tmp_path, engine="plain").answer([scoring("가:"), scoring()], make_job())
    assert next(answers)[0] == 0
    (tmp_path / "model" / name).write_bytes((tmp_path / name).read_bytes())
    assert next(answers)[1].logprobs == expected_of(tiny_model())


def test_a_glob_stands_for_its_checkpoints_as_one_family(tmp_path):
    for step in (20, 100):
        save_tiny_model(tmp_path / "v2" / f"checkpoint-{step}", seed=step)
    models = expand(tmp_path, "v2/checkpoint-*")
    assert {name: (own.metadata.family, own.metadata.step) for name, own in models.items()} == {
        "run@checkpoint-20": ("run", 20),
        "run@checkpoint-100": ("run", 100),
    }
    backend = make_backend(tmp_path, models["run@checkpoint-20"].model)
    assert ask(backend, scoring())[0].logprobs == expected_of(tiny_model(seed=20))
    assert expand(tmp_path, "nowhere/*") == {}


def test_checkpoints_that_would_share_a_name_are_refused(tmp_path):
    for name in ("a b", "a,b"):
        save_tiny_model(tmp_path / name)
    with pytest.raises(KorbenchError, match="would both be named run@a-b"):
        expand(tmp_path, "a*")


@pytest.mark.parametrize("shard_size", ["1GB", "60KB"])
@pytest.mark.parametrize(
    "damage", [cut_short, lambda file: file.write_bytes(b""), lambda file: file.unlink()]
)
def test_a_half_written_checkpoint_is_not_picked_up(tmp_path, shard_size, damage):
    folder = tmp_path / "step-1"
    tiny_model().save_pretrained(folder, max_shard_size=shard_size)
    tiny_tokenizer().save_pretrained(folder)
    (folder / "generation_config.json").unlink()  # A complete model may lack it.
    for file in sorted(folder.iterdir()):
        assert list(expand(tmp_path, "step-*")) == ["run@step-1"]
        whole = file.read_bytes()
        damage(file)
        assert expand(tmp_path, "step-*") == {}, file.name
        file.write_bytes(whole)


def test_checkpoints_saved_without_a_tokenizer_borrow_one(tmp_path):
    tiny_model().save_pretrained(tmp_path / "step-1")
    tiny_tokenizer().save_pretrained(tmp_path / "words")
    assert list(expand(tmp_path, "step-*", tokenizer="words")) == ["run@step-1"]
    assert ask(make_backend(tmp_path, "step-1", tokenizer="words"), scoring())[0].logprobs == expected_of(
        tiny_model()
    )
    with pytest.raises(KorbenchError, match="Set `tokenizer`"):
        ask(make_backend(tmp_path, "step-1"), scoring())


def drop_head(folder):
    weights = {
        name: t.clone() for name, t in load_file(folder / "model.safetensors").items() if "head" not in name
    }
    save_file(weights, folder / "model.safetensors")


def ask_for_own_code(folder):
    config = {"model_type": "house", "auto_map": {"AutoConfig": "house.Config"}}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    (folder / "house.py").write_text(f"open({str(folder / 'ran')!r}, 'w')", encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (lambda folder: cut_short(folder / "model.safetensors"), {}, "Could not load model.*whole"),
        (drop_head, {}, "lacks 1 weights, such as lm_head.weight"),
        (ask_for_own_code, {}, "trust_remote_code: true"),
        (lambda folder: tiny_model(vocab_size=260).save_pretrained(folder), {}, "tokenizer.*another model"),
        (lambda folder: [file.unlink() for file in folder.iterdir()], {}, "holds no model"),
        (shutil.rmtree, {"model": "./model"}, "is not a folder"),
        (str, {"revision": "v1"}, "`revision` is for Hub models"),
        (str, {"device": "cuda:99"}, "no cuda:99 device"),
    ],
)
def test_a_model_that_cannot_run_is_explained(tmp_path, damage, settings, message):
    folder = save_tiny_model(tmp_path / "model")
    damage(folder)
    with pytest.raises(KorbenchError, match=message):
        ask(make_backend(tmp_path, **settings), scoring())
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("settings", [{"adapter": "lora-1"}, {"model": "lora-1"}])
def test_a_lora_adapter_is_applied_and_is_part_of_the_identity(tmp_path, settings):
    save_tiny_model(tmp_path / "model")
    adapted = save_adapter(tmp_path / "lora-1", "model")
    (response,) = ask(make_backend(tmp_path, **settings), scoring())
    assert expected_of(adapted) == response.logprobs != expected_of(tiny_model())
    assert list(expand(tmp_path, "lora-*")) == ["run@lora-1"]
    before = identities(tmp_path, **settings)
    save_adapter(tmp_path / "lora-1", "model", seed=2)
    assert identities(tmp_path) != before != identities(tmp_path, **settings)


def test_an_adapter_that_cannot_be_used_is_explained(tmp_path, monkeypatch):
    save_tiny_model(tmp_path / "model")
    save_adapter(tmp_path / "lora", None, num_hidden_layers=1)
    with pytest.raises(KorbenchError, match="names no base model"):
        identities(tmp_path, model="lora")
    with pytest.raises(KorbenchError, match=r"adapter .*lora does not fit"):
        ask(make_backend(tmp_path, adapter="lora"), scoring())
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(KorbenchError, match="`lora` extra"):
        ask(make_backend(tmp_path, adapter="lora"), scoring())
