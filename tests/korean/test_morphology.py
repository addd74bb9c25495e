"""Words, particles and sentences."""

import unicodedata

import pytest

from korbench_dagster.korean.morphology import morphemes, normalise, uses_of
from korbench_dagster.korean.particles import words_with_particles
from korbench_dagster.korean.sentences import sentences


def test_normalise_composes_and_drops_what_is_invisible():
    assert normalise(unicodedata.normalize("NFD", "바\u200b다\r\n물\ud800")) == "바다\n물"


def test_offsets_hold_across_the_pieces_of_a_long_text():
    text = "😀 고양이가 창밖을 본다. " * 100
    found = [text[each.start : each.end] for each in morphemes(text) if each.form == "고양이"]
    assert found == ["고양이"] * 100


@pytest.mark.parametrize(
    ("word", "text", "count"),
    [
        ("달", "달이 뜨고 달을 본다", 2),
        ("달", "달리기 뒤에 배달을 시켰다", 0),
        ("별", "오늘은 별로 안 춥다", 0),
        ("가족", "가족들과 함께", 1),
        ("연인", "자연인으로 산다", 0),
        ("art", "Art라는 말, start, arts", 1),
        ("88", "1988년의 88번", 1),
    ],
)
def test_uses_of_a_word(word, text, count):
    assert len(list(uses_of(word, text))) == count


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("동생에게 책만 줬다", ["동생에게", "책만"]),
        ("널 기다린다", ["널"]),
        ("바다 푸른 건 빛 때문", ["건"]),
        ("사고 두 건 발생", []),
        ("책을읽는다", ["책을읽는다"]),
        ("귀여운 고양이 많이 먹는다", []),
        ("내 동생 학생이다", []),
        ("기온 30도 넘는다", []),
        ("과자 오히려 비만 부른다", []),
        ("조사 '는' 설명", []),
    ],
)
def test_particles(text, words):
    assert list(words_with_particles(text)) == words


def test_case_particles_alone():
    assert list(words_with_particles("나는 빵도 우유를 샀다", case_only=True)) == ["우유를"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("1. 씻는다.\n2. 자른다.", 2),
        ("2020. 3. 1. 문을 열었다. 값은 3.5배다.", 2),
        ("비가 와요 우산을 펴요", 2),
        ("비가 오고\n바람이 분다", 1),
        ('그가 "좋다." 하고 말했다.', 1),
        ("Mr. Lee came. He sat down.", 2),
        ("...\n\n", 0),
    ],
)
def test_sentences(text, count):
    assert len(list(sentences(text))) == count
