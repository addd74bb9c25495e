"""Replies from saved models: templates, thinking, stop strings and sampling."""

import pytest
import transformers

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Shot
from tests.backends.transformers.support import (
    ask,
    direct_generation,
    generating,
    make_backend,
    make_settings,
    scoring,
)
from tests.tiny_models import CHAT_TEMPLATE, save_scripted_model, save_tiny_model, tiny_model, tiny_tokenizer

THINKING_TEMPLATE = CHAT_TEMPLATE + "{% if enable_thinking is not false %}<think>\n{% endif %}"
SHOTS = (Shot("하나", "1"), Shot("둘", "2"))


@pytest.mark.parametrize("family", ["llama", "bloom", "umt5"])
def test_only_new_tokens_are_the_reply_whatever_the_padding(tmp_path, family):
    # Untied, since a tiny model with tied embeddings only repeats its last token.
    save_tiny_model(tmp_path / "model", family, tie_word_embeddings=False)
    model = tiny_model(family, tie_word_embeddings=False)
    tokenizer = tiny_tokenizer(frame="$A </s>" if family == "umt5" else "<s> $A")
    requests = [generating("가"), generating("한국 사람 " * 20, 5), generating("질문: 무엇입니까?", 9)]
    responses = ask(make_backend(tmp_path), *requests)
    assert any(response.text for response in responses)
    for request, response in zip(requests, responses, strict=True):
        tokens = direct_generation(model, tokenizer.encode(request.text), request.max_tokens)
        assert response.text == tokenizer.decode(tokens, skip_special_tokens=True)
        assert response.output_tokens == len(tokens)


def test_shots_are_turns_of_the_chat_template(tmp_path):
    save_tiny_model(tmp_path / "model", chat_template=CHAT_TEMPLATE)
    (response,) = ask(make_backend(tmp_path, system_prompt="짧게"), generating("셋", shots=SHOTS))
    turns = (
        "[system]짧게</s>[user]하나</s>[assistant]1</s>[user]둘</s>[assistant]2</s>[user]셋</s>[assistant]"
    )
    assert response.prompt == f"<s>{turns}"
    assert response.input_tokens == len(tiny_tokenizer().encode(turns))


@pytest.mark.parametrize(("template", "settings"), [(None, {}), (CHAT_TEMPLATE, {"chat_template": False})])
def test_a_base_model_gets_plain_text_and_stops_at_the_next_question(tmp_path, template, settings):
    save_scripted_model(tmp_path / "model", ["\n\n\n", "삼", "\n\n문", "제"], template)
    request = generating("셋", shots=SHOTS[:1], plain_format="Q: {prompt}\nA:", plain_stop=("\n\n",))
    (response,) = ask(make_backend(tmp_path, **settings), request)
    assert response.prompt == "Q: 하나\nA: 1\n\nQ: 셋\nA:"
    assert (response.text, response.status, response.output_tokens) == ("\n\n\n삼", "ok", 3)


def test_a_chat_model_is_not_stopped_at_a_blank_line(tmp_path):
    save_scripted_model(tmp_path / "model", ["풀이", "\n\n", "답은 3"])
    assert ask(make_backend(tmp_path), generating(plain_stop=("\n\n",)))[0].text == "풀이\n\n답은 3"


def test_a_stop_string_may_lie_across_tokens(tmp_path):
    save_scripted_model(tmp_path / "model", ["셋 끝", "입니다", "더"])
    (response,) = ask(make_backend(tmp_path, stop=("끝입",)), generating())
    assert (response.text, response.status, response.output_tokens) == ("셋 ", "ok", 2)


@pytest.mark.parametrize(
    ("template", "pieces", "expected"),
    [
        (CHAT_TEMPLATE, ["<think>", "생각", "</think>", "B"], ("ok", "생각", "B")),
        (CHAT_TEMPLATE, ["생각", "</think>", "B"], ("ok", "생각", "B")),
        (THINKING_TEMPLATE, ["생각", "</think>", "\n\n", "B"], ("ok", "생각", "B")),
        (CHAT_TEMPLATE, ["<think>", "정답: A"], ("cut_off", "정답: A", "")),
        (THINKING_TEMPLATE, ["정답: A"], ("cut_off", "정답: A", "")),
        (CHAT_TEMPLATE, ["<think>", "음.", "\n\n", "음", "</think>", "B", "\n\nC"], ("ok", "음.\n\n음", "B")),
        (THINKING_TEMPLATE, ["음.", "\n\n", "음", "</think>", "B", "\n\nC"], ("ok", "음.\n\n음", "B")),
    ],
)
def test_thinking_is_kept_apart_and_stops_apply_after_it(tmp_path, template, pieces, expected):
    save_scripted_model(tmp_path / "model", pieces, template)
    (response,) = ask(make_backend(tmp_path, stop=("\n\n",)), generating())
    assert (response.status, response.reasoning, response.text) == expected


def test_thinking_can_be_turned_off_where_the_template_allows_it(tmp_path):
    save_scripted_model(tmp_path / "model", ["B"], THINKING_TEMPLATE)
    (response,) = ask(make_backend(tmp_path, thinking=False), generating())
    assert (response.text, response.reasoning) == ("B", None)
    save_scripted_model(tmp_path / "model", ["B"], CHAT_TEMPLATE + "<think>")
    with pytest.raises(KorbenchError, match="`thinking: false` has no effect"):
        ask(make_backend(tmp_path, thinking=False), generating())


def test_the_token_cap_cuts_a_reply_off(tmp_path):
    save_scripted_model(tmp_path / "model", ["일", "이", "삼"])
    (capped,) = ask(make_backend(tmp_path, max_tokens=2), generating(max_tokens=50))
    (whole,) = ask(make_backend(tmp_path), generating(max_tokens=50))
    assert [(r.status, r.text) for r in (capped, whole)] == [("cut_off", "일이"), ("ok", "일이삼")]


def test_shots_make_room_for_the_reply_and_the_window_ends_it(tmp_path):
    save_tiny_model(tmp_path / "model", "gpt2", n_positions=64)
    requests = generating("가", 999, shots=SHOTS * 4), generating("뷁" * 20, 999), generating("뷁" * 21)
    fitted, crowded, too_long = ask(make_backend(tmp_path), *requests)
    assert fitted.shots_dropped > 0
    assert fitted.input_tokens <= 32
    assert (crowded.status, crowded.input_tokens + crowded.output_tokens) == ("cut_off", 64)
    assert too_long.status == "too_long"


def test_sampling_follows_the_seed_and_not_the_batch(tmp_path):
    save_tiny_model(tmp_path / "model")
    requests = [generating(f"질문 {number}") for number in range(4)]

    def texts(requests, **settings):
        return [response.text for response in ask(make_backend(tmp_path, **settings), *requests)]

    sampled = texts(requests, temperature=0.9, seed=7)
    assert texts(requests[2:], temperature=0.9, seed=7, batch_size=1) == sampled[2:]
    assert texts(requests, temperature=0.9, seed=8) != sampled != texts(requests)


def test_a_checkpoints_own_sampling_defaults_are_not_used(tmp_path):
    folder = save_tiny_model(tmp_path / "model")
    (greedy,) = ask(make_backend(tmp_path), generating())
    defaults = '{"do_sample": true, "temperature": 5.0, "repetition_penalty": 3.0, "eos_token_id": 2}'
    (folder / "generation_config.json").write_text(defaults, encoding="utf-8")
    assert ask(make_backend(tmp_path), generating()) == [greedy]


def test_a_template_gets_its_arguments_and_a_fixed_date(tmp_path):
    save_tiny_model(tmp_path / "model", chat_template="{{ strftime_now('%F') }} {{ effort }}" + CHAT_TEMPLATE)
    (response,) = ask(make_backend(tmp_path, chat_template_kwargs={"effort": "low"}), generating())
    assert response.prompt.startswith("2025-01-01 low")


@pytest.mark.parametrize(
    ("template", "message"),
    [(None, "has no chat template"), ("{{ raise_exception('No system role') }}", "No system role")],
)
def test_a_template_that_cannot_be_used_is_explained(tmp_path, template, message):
    save_tiny_model(tmp_path / "model", chat_template=template)
    with pytest.raises(KorbenchError, match=message):
        ask(make_backend(tmp_path, chat_template=True), generating())


SEED_THINK_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if force_reasoning %}{{ '<|im_start|>assistant/think\\n' }}"
    "{% elif skip_reasoning %}{{ '<|im_start|>assistant\\n' }}{% else %}<|im_start|>assistant{% endif %}"
)
NEXT_MESSAGE = ["<|im_end|>", "\n<|im_start|>assistant\n"]


@pytest.mark.parametrize("ends_messages", [False, True])
@pytest.mark.parametrize(
    ("thinking", "pieces", "prompt_end", "expected"),
    [
        (None, ["/think\n", "A?", *NEXT_MESSAGE, "B", "<|endofturn|>", "C"], "assistant", ("ok", "A?", "B")),
        (True, ["A?", *NEXT_MESSAGE, "B", "<|stop|>", "C"], "assistant/think\n", ("ok", "A?", "B")),
        (True, ["정답: A"], "assistant/think\n", ("cut_off", "정답: A", "")),
        (False, ["B", "<|im_end|>", "<|endofturn|>", "C"], "assistant\n", ("ok", None, "B")),
    ],
)
def test_thinking_in_a_message_of_its_own(tmp_path, ends_messages, thinking, pieces, prompt_end, expected):
    folder = save_scripted_model(tmp_path / "model", [*pieces], SEED_THINK_TEMPLATE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if "<|im_end|>" in pieces:
        tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_end|>"]})
        tokenizer.save_pretrained(folder)
        if ends_messages:
            ends = [2, tokenizer.convert_tokens_to_ids("<|im_end|>")]
            transformers.GenerationConfig(eos_token_id=ends).save_pretrained(folder)
    (response,) = ask(make_backend(tmp_path, thinking=thinking), generating())
    assert response.prompt.endswith(prompt_end)
    assert (response.status, response.reasoning, response.text) == expected
    assert "C" not in response.raw.text


@pytest.mark.parametrize(
    ("template", "thinking"), [(CHAT_TEMPLATE, True), (CHAT_TEMPLATE, False), (None, True)]
)
def test_thinking_is_refused_where_the_template_has_no_switch(tmp_path, template, thinking):
    save_tiny_model(tmp_path / "model", chat_template=template)
    with pytest.raises(KorbenchError, match=f"`thinking: {str(thinking).lower()}` has no effect"):
        ask(make_backend(tmp_path, thinking=thinking), generating())


def test_a_switch_named_thinking_is_found(tmp_path):
    save_scripted_model(
        tmp_path / "model", ["음", "</think>", "B"], CHAT_TEMPLATE + "{{ '<think>' if thinking }}"
    )
    assert ask(make_backend(tmp_path, thinking=True), generating())[0].prompt.endswith("<think>")


def test_min_p_and_penalties_count_only_where_they_have_an_effect(tmp_path):
    save_tiny_model(tmp_path / "model")

    def asked(request=generating(), **settings):  # noqa: B008
        backend = make_backend(tmp_path, **settings)
        return backend.as_sent(backend.identity(request.kind)), backend.request_key(request)

    assert "min_p" not in make_backend(tmp_path).identity("generate")
    assert asked() == asked(min_p=0.1) == asked(repetition_penalty=1, presence_penalty=0)
    assert asked(repetition_penalty=1.2) != asked() != asked(presence_penalty=1)
    assert asked(temperature=1) == asked(temperature=1, min_p=0) != asked(temperature=1, min_p=0.1)
    assert asked(generating(temperature=0.7)) != asked(generating(temperature=0.7), min_p=0.1)
    assert asked(scoring()) == asked(scoring(), temperature=1, min_p=0.1, presence_penalty=1)


def test_min_p_and_penalties_reach_the_engine(tmp_path):
    save_tiny_model(tmp_path / "model")

    def text(**settings):
        return ask(make_backend(tmp_path, **settings), generating(max_tokens=60))[0].raw.text

    assert text(temperature=1) != text(temperature=1, min_p=1) == text()
    assert text(repetition_penalty=2) != text() != text(presence_penalty=2)


@pytest.mark.parametrize(
    "setting", [{"min_p": 1.5}, {"repetition_penalty": 0}, {"presence_penalty": 3}, {"cache_tokens": 0}]
)
def test_a_setting_out_of_its_range_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        make_settings(**setting)
