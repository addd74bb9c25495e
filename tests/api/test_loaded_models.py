import copy
import logging
import os
import random
import signal
import threading

import korbench
import numpy as np
import pytest
import torch
import transformers

from korbench_dagster.backends.transformers.borrowing import Borrowed
from tests.projects import command
from tests.tiny_models import save_tiny_model, tiny_model, tiny_tokenizer


def process_state():
    return {
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "threads": (torch.get_num_threads(), set(threading.enumerate())),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "transformers": (
            transformers.logging.get_verbosity(),
            transformers.logging.is_progress_bar_enabled(),
        ),
        "environment": {name for name in os.environ if "DAGSTER" in name or "CACHE_CAPACITY" in name},
    }


def logprobs(results, model):
    query = "SELECT choice_logprobs FROM predictions WHERE model = ? ORDER BY item_id"
    return np.array([row[0] for row in results.sql(query, [model]).fetchall()])


def test_a_loaded_model_scores_as_its_folder_does_and_comes_back_as_it_was(here):
    folder = save_tiny_model(here / "tiny", attention_dropout=0.5)
    model, tokenizer = tiny_model(attention_dropout=0.5).train(), tiny_tokenizer()
    model.model.norm.eval()
    model.lm_head.requires_grad_(False)
    twin = copy.deepcopy(model)
    transformers.logging.set_verbosity_warning()
    transformers.logging.enable_progress_bar()
    before = process_state()

    with torch.autocast("cpu"):
        results = korbench.evaluate(model, "exam.csv", tokenizer=tokenizer, name="live", quiet=True)
    korbench.evaluate(folder, ["exam.csv"], quiet=True)

    assert process_state() == before
    assert logprobs(results, "live") == pytest.approx(logprobs(results, "tiny"), abs=1e-4)
    for ours, untouched in zip(model.modules(), twin.modules(), strict=True):
        assert (type(ours), ours.training, vars(ours).keys()) == (
            type(untouched),
            untouched.training,
            vars(untouched).keys(),
        )
    for own in (model, twin):
        torch.manual_seed(0)
        tokens = torch.arange(8)[None]
        own(tokens, labels=tokens).loss.backward()
        torch.optim.SGD(own.parameters(), 0.1).step()
    assert all(map(torch.equal, model.parameters(), twin.parameters())) and model.lm_head.weight.grad is None

    # The weights say which model it is, and not the object.
    again = korbench.evaluate(tiny_model(attention_dropout=0.5), "exam.csv", tokenizer=tokenizer, quiet=True)
    assert again.last_run.ledger.model_calls == 0 and again.leaderboard()[0]["model"] == "live"
    trained = korbench.evaluate(model, "exam.csv", tokenizer=tokenizer, quiet=True)
    assert trained.last_run.ledger.model_calls == 6
    assert results.sql("SELECT count(*) FROM leaderboard WHERE NOT is_stale").fetchall() == [(3,)]

    with (here / "exam.csv").open("a", encoding="utf-8") as file:
        file.write("새 문제?,하늘,바다,나무,A\n")
    assert "was in a program's memory" in command("run", "-m", "live", code=1).stderr


def test_whatever_changes_the_answers_changes_the_identity():
    from peft import LoraConfig, get_peft_model

    def digests(model, tokenizer=None):
        borrowed = Borrowed(model, tokenizer or tiny_tokenizer())
        return borrowed.weights_digest(), borrowed.tokenizer_digest()

    plain, used, nudged = digests(tiny_model()), tiny_tokenizer(), tiny_model()
    used(["가", "가나"], padding=True, truncation=True, max_length=4)
    assert digests(tiny_model(use_cache=False).train(), used) == plain
    nudged.model.norm.weight.data[-1] += 1e-6
    adapted = get_peft_model(tiny_model(), LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
    others = [nudged, tiny_model().bfloat16(), tiny_model(rms_norm_eps=0.1), adapted]
    found = [plain, *map(digests, others), digests(tiny_model(), tiny_tokenizer("{{ messages }}"))]
    with adapted.disable_adapter():
        found.append(digests(adapted))
    assert len(set(found)) == len(found)


def test_the_twin_shares_the_weights_and_keeps_an_adapter_but_no_hook():
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(
        tiny_model(), LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    ).eval()
    tokens = torch.arange(8)[None]
    expected = model(tokens).logits
    model.get_output_embeddings().register_forward_hook(lambda module, inputs, output: output * 0)
    borrowed = Borrowed(model, tiny_tokenizer())
    twin, _ = borrowed.twins()
    assert borrowed.has_own_hooks and torch.allclose(twin(tokens).logits, expected)
    assert {weight.data_ptr() for weight in twin.parameters()} == {w.data_ptr() for w in model.parameters()}
    assert not model(tokens).logits.any()


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (tiny_model, {"tokenizer": None}, "needs its tokenizer"),
        (tiny_model, {"dtype": "bfloat16"}, "Leave out `dtype`"),
        (lambda: tiny_model().model, {}, "AutoModelForCausalLM"),
        (lambda: tiny_model().to("meta"), {}, "evaluate its folder"),
        (lambda: 7, {}, "`model` is a int"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(here, make, options, words):
    with pytest.raises(korbench.KorbenchError, match=words):
        korbench.evaluate(make(), "exam.csv", **{"tokenizer": tiny_tokenizer()} | options)
