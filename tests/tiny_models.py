"""Real architectures with tiny random weights. Needs only torch and transformers."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

VOCABULARY = 400
WINDOW = 8
_COMMON = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # large enough that a wrong mask or position moves the scores
}
_SLIDING = {
    **_LLAMA,
    "head_dim": 8,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
}
_NEOX = {key: value for key, value in _LLAMA.items() if key != "num_key_value_heads"}
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 40,
}
FAMILIES = {
    "llama": _LLAMA,
    "gpt_neox": _NEOX,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 4096, "initializer_range": 0.2},
    "xglm": {"d_model": 32, "ffn_dim": 48, "num_layers": 2, "attention_heads": 4, "init_std": 0.2},
    "qwen2": _LLAMA,
    "qwen3": {**_LLAMA, "head_dim": 8},
    "qwen3_moe": {**_LLAMA, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "mistral": {**_LLAMA, "sliding_window": WINDOW},
    "phi3": {**_LLAMA, "original_max_position_embeddings": 40, "rope_parameters": _LONGROPE},
    "gemma2": {**_SLIDING, "attn_logit_softcapping": 2.0},
    "gemma3_text": _SLIDING,
    "exaone4": _SLIDING,
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2},
    "falcon_h1": {
        **_LLAMA,
        "mamba_d_ssm": 32,
        "mamba_n_heads": 4,
        "mamba_d_head": 8,
        "mamba_d_state": 8,
        "mamba_chunk_size": 16,
    },
    "jamba": {
        **_LLAMA,
        "attn_layer_period": 2,
        "attn_layer_offset": 1,
        "num_experts": 1,
        "mamba_d_state": 4,
    },
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.2},
    "umt5": {
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 48,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    },
}
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def tiny_model(family="llama", seed=0, **overrides):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **(_COMMON | FAMILIES[family] | overrides))
    loader = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    return loader.from_config(config).eval()


def tiny_tokenizer(chat_template=None, frame="<s> $A", **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<pad>", "<s>", "</s>", "<think>", "</think>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    corpus = (
        "다음 질문을 읽고 정답으로 가장 알맞은 것을 고르시요.\n"
        "### 질문: 선택지 정답 참고 무엇입니까 한국 사람\nAnswer"
    )
    tokenizer.train_from_iterator([corpus] * 3, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=frame, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
        chat_template=chat_template,
        **options,
    )


def save_tiny_model(folder, family="llama", seed=0, chat_template=None, **overrides):
    transformers.logging.disable_progress_bar()
    tiny_model(family, seed, **overrides).save_pretrained(folder)
    tiny_tokenizer(chat_template, "$A </s>" if family == "umt5" else "<s> $A").save_pretrained(folder)
    return folder


def save_scripted_model(folder, pieces, chat_template=CHAT_TEMPLATE):
    """A real Llama that answers any prompt with these distinct pieces, one token each, and then ends."""
    tokenizer = tiny_tokenizer(chat_template)
    tokenizer.add_tokens([piece for piece in pieces if piece not in tokenizer.get_vocab()])
    script = [*tokenizer.convert_tokens_to_ids(pieces), tokenizer.eos_token_id]
    model = tiny_model(vocab_size=len(tokenizer), tie_word_embeddings=False).requires_grad_(False)
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    # Each token's embedding says how far into the script it is, and the head names the next piece.
    embeddings, head = model.get_input_embeddings().weight.zero_(), model.lm_head.weight.zero_()
    embeddings[:, 0] = 1
    for place, token in enumerate(script):
        embeddings[token] = torch.eye(embeddings.shape[1])[place + 1]
        head[token, place] = 10
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_adapter(folder, base, seed=1, **overrides):
    import peft

    config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    model = tiny_model(**overrides)
    torch.manual_seed(seed)
    adapted = peft.get_peft_model(model, config)
    adapted.peft_config["default"].base_model_name_or_path = base
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.eval()
