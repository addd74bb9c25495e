"""Log-likelihoods from saved models, and the ways in which other tools have got them wrong."""

import csv
import json
import subprocess
import sys

import pytest
import torch

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Shot
from tests.backends.transformers.support import (
    ask,
    direct_logprobs,
    direct_score,
    generating,
    make_backend,
    make_job,
    scoring,
)
from tests.reference import reference
from tests.tiny_models import CHAT_TEMPLATE, save_tiny_model, tiny_model, tiny_tokenizer

FAMILIES = [
    "llama",
    "gpt_neox",
    "gpt2",
    "xglm",
    "qwen3",
    "gemma3_text",
    "exaone4",
    "bloom",
    "falcon_h1",
    "umt5",
]
SHOTS = tuple(Shot(f"질문 {number}: 다음 중 알맞은 것은 무엇입니까?\n정답:", "(A)") for number in range(5))
HAERAE_PROMPT = (
    "다음 질문을 읽고 정답으로 가장 알맞은 것을 고르시요.\n    \n### 질문: \n{question}\n\n"
    "### 선택지: \n(A) {a}\n(B) {b}\n(C) {c}\n(D) {d}\n(E) {e}\n\n### 정답:"
)


def close_to(expected):
    return pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_model_scores_as_it_does_when_run_directly(tmp_path, family):
    save_tiny_model(tmp_path / "model", family)
    model, tokenizer = tiny_model(family), tiny_tokenizer(frame="$A </s>" if family == "umt5" else "<s> $A")
    requests = [scoring("가:"), scoring(shots=SHOTS[:2]), scoring("나:", shots=SHOTS[:2])]
    for request, response in zip(requests, ask(make_backend(tmp_path), *requests), strict=True):
        assert response.logprobs == close_to(direct_logprobs(model, tokenizer, request))
        assert response.prompt == request.text
        assert response.engine != "plain"


def test_smollm2_agrees_with_lm_evaluation_harness(tmp_path):
    expected = json.loads(reference("expected/haerae_smollm2.json").read_bytes())
    with reference("data/haerae/HAERAE-Bench-v1-KGK.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[:3]
    labels = tuple(f" ({letter})" for letter in "ABCDE")
    requests = [
        scoring(HAERAE_PROMPT.format(**row).replace(" ### 참고:", "\n### 참고:"), labels) for row in rows
    ]
    for number, response in enumerate(ask(make_backend(tmp_path, expected["model"]), *requests)):
        assert response.logprobs == close_to(expected["choice_logprobs"][f"general_knowledge/{number}"])
        assert response.engine == "prefix_tree"


def test_a_token_across_the_join_is_scored_from_the_last_shared_one(tmp_path):
    save_tiny_model(tmp_path / "model")
    model, tokenizer = tiny_model(), tiny_tokenizer()
    assert len(tokenizer.tokenize("Answer")) == 1
    # The long prompt takes the short cut of tokenizing only its tail again for each option.
    for opening in ("", "질문\n", "한국 사람 " * 60 + "\n"):
        (response,) = ask(make_backend(tmp_path), scoring(f"{opening}Ans", ("wer", "x")))
        start = len(tokenizer.encode(opening))
        wholes = [tokenizer.encode(f"{opening}{word}") for word in ("Answer", "Ansx")]
        assert response.logprobs == close_to([direct_score(model, whole, start) for whole in wholes])


def test_trailing_space_belongs_to_the_option(tmp_path):
    save_tiny_model(tmp_path / "model")
    moved, usual = ask(make_backend(tmp_path), scoring("정답: ", ("한국",)), scoring("정답:", (" 한국",)))
    assert moved.logprobs == usual.logprobs


@pytest.mark.parametrize("family", ["llama", "umt5"])
def test_an_empty_option_or_prompt_is_never_certain(tmp_path, family):
    save_tiny_model(tmp_path / "model", family)
    tiny_tokenizer(frame="$A </s>" if family == "umt5" else "$A").save_pretrained(tmp_path / "model")
    responses = ask(make_backend(tmp_path), scoring("정답:", ("", " 가")), scoring("", ("가",)))
    assert all(value < -1 for response in responses for value in response.logprobs)


@pytest.mark.parametrize(
    ("frame", "chat_template", "count"),
    [("<s> $A", None, 1), ("<s> $A", True, 1), ("$A", True, 1), ("$A", None, 0), ("<s> $A </s>", None, 1)],
)
def test_the_start_token_is_neither_missing_nor_doubled(tmp_path, frame, chat_template, count):
    save_tiny_model(tmp_path / "model")
    tokenizer = tiny_tokenizer(CHAT_TEMPLATE, frame)
    tokenizer.save_pretrained(tmp_path / "model")
    (response,) = ask(make_backend(tmp_path, chat_template=chat_template), scoring("정답:", (" 한국",)))
    context, option = ("[user]정답:</s>[assistant]", "한국") if chat_template else ("정답:", " 한국")
    tokens, whole = (
        [1] * count + tokenizer.encode(t, add_special_tokens=False) for t in (context, context + option)
    )
    assert response.logprobs == close_to([direct_score(tiny_model(), whole, len(tokens))])


def test_thinking_is_turned_off_before_options_are_scored(tmp_path):
    template = CHAT_TEMPLATE + "{% if enable_thinking is not false %}<think>\n{% endif %}"
    save_tiny_model(tmp_path / "model", chat_template=template)
    (response,) = ask(make_backend(tmp_path, chat_template=True, thinking=True), scoring())
    assert response.prompt.endswith("[assistant]")


def test_options_are_not_scored_inside_a_thinking_block(tmp_path):
    save_tiny_model(tmp_path / "model", chat_template=CHAT_TEMPLATE + "<think>\n{{ '' }}")
    with pytest.raises(KorbenchError, match=r"thinking block.*protocol: generate"):
        ask(make_backend(tmp_path, chat_template=True), scoring())


def test_a_score_is_the_same_alone_and_in_company(tmp_path):
    save_tiny_model(tmp_path / "model")
    requests = [scoring("가:"), scoring("한국 사람 " * 100 + ":")]
    together = ask(make_backend(tmp_path), *requests)
    for settings in ({}, {"batch_tokens": 17}, {"engine": "plain"}):
        for request, expected in zip(requests, together, strict=True):
            assert ask(make_backend(tmp_path, **settings), request)[0].logprobs == close_to(expected.logprobs)


@pytest.mark.parametrize(("config", "settings"), [({"n_positions": 128}, {}), ({}, {"max_length": 128})])
def test_whole_shots_are_dropped_to_fit_the_window(tmp_path, config, settings):
    save_tiny_model(tmp_path / "model", "gpt2", **config)
    backend = make_backend(tmp_path, **settings)
    fitted, too_long, short = ask(backend, scoring(shots=SHOTS), scoring("뷁" * 50, shots=SHOTS), scoring())
    assert 0 < fitted.shots_dropped < len(SHOTS)
    kept = scoring(shots=SHOTS[: -fitted.shots_dropped])
    assert fitted.prompt == kept.text
    assert fitted.logprobs == close_to(direct_logprobs(tiny_model("gpt2", **config), tiny_tokenizer(), kept))
    assert len(tiny_tokenizer().encode(scoring(shots=SHOTS[: len(kept.shots) + 1]).text + " (A)")) > 128
    assert (too_long.status, too_long.logprobs, too_long.shots_dropped) == ("too_long", None, 5)
    assert (short.status, short.shots_dropped) == ("ok", 0)


@pytest.mark.parametrize("request_", [scoring(), generating()], ids=["scoring", "generating"])
def test_an_overflow_is_an_error_and_gives_no_answer(tmp_path, request_):
    model = tiny_model()
    with torch.no_grad():
        model.model.norm.weight.fill_(60000)
    model.save_pretrained(save_tiny_model(tmp_path / "model"))
    assert ask(make_backend(tmp_path, dtype="float32"), request_)
    with pytest.raises(KorbenchError, match=r"NaN.*float16.*bfloat16"):
        next(make_backend(tmp_path, dtype="float16").answer([request_], make_job()))


def test_token_type_ids_never_reach_the_model(tmp_path):
    # GPT-2 would add an embedding for them without complaint.
    tokenizer = tiny_tokenizer(model_input_names=["input_ids", "token_type_ids", "attention_mask"])
    assert "token_type_ids" in tokenizer("가")
    tokenizer.save_pretrained(save_tiny_model(tmp_path / "model", "gpt2"))
    scored, generated = ask(make_backend(tmp_path), scoring(), generating())
    assert scored.logprobs == close_to(direct_logprobs(tiny_model("gpt2"), tokenizer, scoring()))
    assert generated.output_tokens > 0


def test_one_very_long_item_shrinks_the_batch_and_the_rest_go_on(tmp_path):
    save_tiny_model(tmp_path / "model")
    requests = [scoring("가:"), scoring("한국 사람 " * 200 + ":"), scoring("힣:")]
    refused = []

    def limit_memory(module, inputs):
        if isinstance(module, torch.nn.Embedding) and inputs[0].numel() > 100:
            refused.append(inputs[0].numel())
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes.")

    with torch.nn.modules.module.register_module_forward_pre_hook(limit_memory):
        responses = ask(make_backend(tmp_path), *requests)
    assert refused
    for request, response in zip(requests, responses, strict=True):
        assert response.logprobs == close_to(direct_logprobs(tiny_model(), tiny_tokenizer(), request))


def test_it_needs_only_torch_and_transformers_and_only_once_it_runs(tmp_path):
    save_tiny_model(tmp_path / "model")
    script = """
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys("dagster duckdb pydantic pyarrow openai accelerate peft scipy".split()))
from korbench_dagster.backends.transformers import backend, settings
from korbench_dagster.backends import base
root = Path(sys.argv[1])
lock = base.LockFile(root / "lock", root / "guard", persist=False)
workspace = base.Workspace(root, root, lock, base.FileHashes(root / "hashes"))
model = backend.TransformersBackend("m", settings.TransformersSettings(backend="", model="model"), workspace)
model.identity("generate")
assert not {"torch", "transformers"} & set(sys.modules)
from tests.backends.transformers.support import ask, scoring
print(len(ask(model, scoring())[0].logprobs))
"""
    root = __file__.rpartition("tests")[0]
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, cwd=root
    )
    assert result.stdout == "3\n", result.stderr
