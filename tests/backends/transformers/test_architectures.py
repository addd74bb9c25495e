"""Checkpoints that are not a plain causal model with a tokenizer.json."""

import io
import json

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file

from korbench_dagster.core.errors import KorbenchError
from tests.backends.transformers.support import (
    ask,
    direct_generation,
    direct_logprobs,
    generating,
    make_backend,
    make_job,
    scoring,
)
from tests.tiny_models import FAMILIES, VOCABULARY, save_tiny_model, tiny_model, tiny_tokenizer

TOKENS = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
VISION = {"hidden_size": 16, "intermediate_size": 16}
QWEN_VISION = {**VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 32, "fullatt_block_indexes": [0]}
IMAGE_TEXT = {
    "exaone4_5": ("exaone4", FAMILIES["exaone4"], {**QWEN_VISION, "num_key_value_heads": 2}),
    "hyperclovax_vision_v2": (
        "hyperclovax",
        FAMILIES["qwen3"],
        {**QWEN_VISION, "model_type": "qwen2_5_vl_vision"},
    ),
    "mistral3": (
        "mistral",
        FAMILIES["mistral"],
        {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2},
    ),
}


def change_config(folder, **changes):
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | changes), encoding="utf-8")


@pytest.mark.parametrize("family", IMAGE_TEXT)
def test_an_image_text_model_answers_text_on_the_fast_path(tmp_path, family):
    text_family, text, vision = IMAGE_TEXT[family]
    config = transformers.AutoConfig.for_model(
        family, text_config={"model_type": text_family, **TOKENS, **text}, vision_config=dict(vision)
    )
    torch.manual_seed(0)
    model, tokenizer = transformers.AutoModelForImageTextToText.from_config(config).eval(), tiny_tokenizer()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    scored, reply = ask(make_backend(tmp_path), scoring(), generating())
    assert scored.logprobs == pytest.approx(direct_logprobs(model, tokenizer, scoring()), abs=1e-3)
    tokens = direct_generation(model, tokenizer.encode(generating().text), generating().max_tokens)
    assert reply.raw.text == tokenizer.decode(tokens)
    assert (scored.engine, reply.engine) == ("prefix_tree", "prefix_tree")


@pytest.mark.parametrize(
    ("family", "file", "kind", "algorithm"),
    [
        ("umt5", "spiece.model", "T5Tokenizer", "unigram"),
        ("gpt2", "spiece.model", "LlamaTokenizer", "bpe"),
        ("llama", "tokenizer.model", "LlamaTokenizer", "bpe"),
    ],
)
def test_a_tokenizer_saved_only_by_sentencepiece_loads(tmp_path, family, file, kind, algorithm):
    tiny_model(family).save_pretrained(tmp_path / "model")
    request, trained = scoring("질문: 무엇입니까? 정답:"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([request.prompt, "가 a 1", *request.continuations] * 3),
        model_writer=trained,
        model_type=algorithm,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (tmp_path / "model" / file).write_bytes(trained.getvalue())
    (tmp_path / "model" / "tokenizer_config.json").write_text(f'{{"tokenizer_class": "{kind}"}}', "utf-8")
    backend = make_backend(tmp_path)
    assert len(set(ask(backend, request)[0].logprobs)) == len(request.continuations)
    tokenizer = backend._runner.prompter._tokenizer
    expected = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).encode(request.prompt)
    assert tokenizer.encode(request.prompt, add_special_tokens=False) == expected


def test_a_quantized_checkpoint_loads_and_is_another_model(tmp_path):
    folder, model = save_tiny_model(tmp_path / "model"), tiny_model()
    whole = make_backend(tmp_path).identity("likelihood")
    weights = load_file(folder / "model.safetensors")
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        blocks = [size // 16 for size in weights[name].shape]
        weights[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = torch.full(blocks, 1 / 64)
        model.get_parameter(name).data = weights[name].float() / 64
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    quantization = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [16, 16]}
    change_config(folder, quantization_config=quantization)
    backend, said = make_backend(tmp_path), []
    ((_, response),) = backend.answer([scoring()], make_job(said.append))
    assert response.logprobs == pytest.approx(direct_logprobs(model, tiny_tokenizer(), scoring()), abs=1e-3)
    assert "unpacked from fp8" in said[0]
    quantized = backend.identity("likelihood")
    change_config(folder, quantization_config=quantization | {"activation_scheme": "static"})
    assert whole != quantized != make_backend(tmp_path).identity("likelihood")


@pytest.mark.parametrize(
    ("quantization", "message"),
    [
        ({"quant_method": "homemade"}, "quantized with homemade"),
        ({"bits": 4, "group_size": 64}, "quantized with an unnamed method"),
        ({"quant_method": "aqlm"}, "needs a package.*aqlm"),
    ],
)
def test_a_quantization_that_cannot_be_read_is_refused(tmp_path, quantization, message):
    change_config(save_tiny_model(tmp_path / "model"), quantization_config=quantization)
    with pytest.raises(KorbenchError, match=message):
        ask(make_backend(tmp_path), scoring())
