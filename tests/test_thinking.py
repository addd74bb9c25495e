import re

import pytest

from korbench_dagster.core.thinking import THINKING_TOKEN, Split, opens_thinking, split_thinking

MARKERS = [
    ("<think>", "</think>"),
    ("<THINKING>", "</THINKING>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<think:opensource>", "</think:opensource>"),
    ("[unused16]", "[unused17]"),
    ("[Start thinking]\n", "[End thinking]"),
    ("<|channel|>analysis<|message|>", "<|channel|>final <|constrain|>json<|message|>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|think|>", "<|content|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_each_family_of_markers(opening, closing):
    assert split_thinking(f"{opening}음.\n\n음{closing}\n\nB") == Split("음.\n\n음", "B", False)
    assert split_thinking(f"음{closing}B") == Split("음", "B", False)
    assert split_thinking(f"{opening}정답: A") == Split("정답: A", "", True)
    assert all(THINKING_TOKEN.search(token) for token in re.findall("<.*?>", opening + closing))


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<생각>", "</생각>"), ("Thinking...\n", "...done thinking."), ("## Thinking\n", "## Final Response")],
)
def test_ordinary_words_mark_thinking_only_before_an_answer(opening, closing):
    assert split_thinking(f"{opening}정답: A{closing}\nB") == Split("정답: A", "B", False)
    for text in (f"{opening}B", f"B {opening}음{closing} 끝", f"{opening}B{closing}"):
        assert split_thinking(text) == Split(None, text, False)


@pytest.mark.parametrize(
    "text", ["", " 그대로 둔다.\n", "analysis of the text", "I think <b>B</b>", "<<Thinking>>\n본문"]
)
def test_a_reply_without_thinking_is_untouched(text):
    assert split_thinking(text) == Split(None, text, False)


def test_only_the_text_after_the_last_block_is_the_answer():
    assert split_thinking("<think>가</think>A<think>나</think>B").answer == "B"


def test_thinking_that_opens_again_and_never_ends_leaves_no_answer():
    assert split_thinking("<think>가</think>B\n<think>정답: A")[1:] == ("", True)


def test_an_answer_may_come_before_its_reasoning():
    assert split_thinking("B\n<reasoning>가</reasoning>\n") == Split("가", "B", False)
    assert split_thinking("<think>정답: A</think>") == Split("정답: A", "", False)
    assert split_thinking("정답: A</think>") == Split("정답: A", "", False)


def test_a_block_that_the_prompt_opened():
    assert opens_thinking("<|im_start|>assistant\n<think>\n")
    assert not opens_thinking("<|im_start|>assistant\n<think>\n\n</think>\n\n")
    assert split_thinking("정답: A", already_open=True) == Split("정답: A", "", True)
    assert split_thinking("A <think>음</think>", already_open=True).answer == ""


@pytest.mark.parametrize(
    "text",
    [
        "/think\n정답: A<|im_end|>\n<|im_start|>assistant\nB",
        "/think\n정답: A<|im_end|>\n<|im_start|>assistant\nB<|im_end|><|endofturn|>C",
        "<|im_start|>assistant/think\n정답: A<|im_end|>\n<|im_start|>assistant\nB<|stop|>",
        "정답: A<|im_end|>\n<|im_start|>assistant\nB",
        "/think\n정답: A\nassistant\nB",
        "Here is my thought process:\n정답: A\nHere is my response:\nB",
    ],
)
def test_thinking_without_tags(text):
    assert split_thinking(text) == Split("정답: A", "B", False)


def test_thinking_without_tags_may_be_unfinished_or_opened_by_the_prompt():
    for text in ("/think\n정답: A", "/think\n정답: A<|im_end|>\n", "Here is my thought process: 정답: A"):
        assert split_thinking(text) == Split("정답: A", "", True)
    assert opens_thinking("<|im_start|>assistant/think\n")
    assert not opens_thinking("질문입니다. /think")


@pytest.mark.parametrize(
    "text",
    [
        "/think 명령을 쓰세요.",
        "역할은 둘입니다.\nassistant\nuser",
        "B<|im_end|>\n<|im_start|>user\n왜?<|im_end|>\n<|im_start|>assistant\nC",
    ],
)
def test_what_only_resembles_a_message_of_thinking_is_an_answer(text):
    assert split_thinking(text) == Split(None, text, False)
