import random
import unicodedata
from collections import Counter

import pytest
from rapidfuzz.distance import Levenshtein

from korbench_dagster.benchmarks.vocabulary import Vocabulary, distractors
from korbench_dagster.core.errors import KorbenchError
from tests.office_files import configure, delimited, load, write


def made_up(count):
    draw = random.Random(0)
    syllables = [chr(code) for code in draw.sample(range(ord("가"), ord("힣")), 150)]
    words = {}
    while len(words) < count:
        words["".join(draw.choices(syllables, k=draw.randint(2, 4)))] = None
    return [[word, f"뜻 {number}"] for number, word in enumerate(words)]


def build(tmp_path, entries, header=("단어", "뜻풀이"), **settings):
    return load(Vocabulary, write(tmp_path, "words.csv", delimited([header, *entries])), **settings)[1]


def wrong_options(item):
    return {choice for index, choice in enumerate(item.choices) if index != item.gold}


@pytest.mark.parametrize(("distance", "form"), [("syllable", "NFC"), ("jamo", "NFD")])
def test_wrong_options_are_the_nearest_words(tmp_path, monkeypatch, distance, form):
    monkeypatch.setattr(distractors, "_BLOCK_BYTES", 1000)
    entries = made_up(123)
    for (word, definition), item in zip(entries, build(tmp_path, entries, distance=distance), strict=True):
        gaps = {
            other: Levenshtein.distance(unicodedata.normalize(form, word), unicodedata.normalize(form, other))
            for other, _ in entries
            if other != word
        }
        assert (item.item_id, item.choices[item.gold]) == (f"default/{word}", word)
        assert item.question == definition
        assert sorted(gaps[other] for other in wrong_options(item)) == sorted(gaps.values())[:4]


def test_no_wrong_option_is_also_right(tmp_path):
    entries = [
        ["배", "과일"],
        ["배", "탈것"],
        ["선박", "탈 것"],
        ["띄어쓰기", "규칙"],
        ["띄어 쓰기", "표기"],
        ["밤", "때"],
        ["밤", "때"],
    ]
    items = build(tmp_path, entries, options=3)
    assert len({item.item_id for item in items}) == len(items) == 6
    assert all(len({choice.replace(" ", "") for choice in item.choices}) == 3 for item in items)
    assert "선박" not in items[1].choices
    assert "배" not in items[2].choices


@pytest.mark.parametrize(
    ("task", "header", "question"),
    [
        ("loan_words", ("다듬을 말", "다듬은 말"), "리플의 순화어로 알맞은 것은?"),
        (
            "standard_nomenclature",
            ("대상 용어", "표준화 용어"),
            "리플의 올바른 표준 전문 용어로 알맞은 것은?",
        ),
    ],
)
def test_a_term_is_asked_once_with_no_other_right_word(tmp_path, task, header, question):
    entries = [
        ["리플", "댓글, 덧글"],
        ["리플", "답글"],
        ["코멘트", "댓글"],
        ["헤더", "머리글(제목, 날짜)"],
        ["덧글", "붙임글"],
        ["네티즌", "누리꾼"],
    ]
    path = write(tmp_path, "terms.csv", delimited([header, *entries]))
    benchmark, items = load(Vocabulary, path, task=task, options=4)
    by_term = {item.item_id.removeprefix("default/"): item for item in items}
    assert {term: item.choices[item.gold] for term, item in by_term.items()} == {
        "리플": "댓글",
        **dict(entries[2:]),
    }
    assert wrong_options(by_term["리플"]) == {"머리글(제목, 날짜)", "붙임글", "누리꾼"}
    assert "덧글" not in by_term["덧글"].choices
    assert question in benchmark.prompt(by_term["리플"], "label", 0)


@pytest.mark.parametrize(("count", "options"), [(5, 5), (23, 4), (101, 2), (99, 10)])
def test_gold_positions_are_balanced(tmp_path, count, options):
    golds = Counter(item.gold for item in build(tmp_path, made_up(count), options=options))
    assert len(golds) == options
    assert max(golds.values()) - min(golds.values()) <= 1


def test_only_the_seed_changes_the_result(tmp_path):
    entries = made_up(60)
    items = build(tmp_path, entries)
    assert build(tmp_path, entries[::-1])[::-1] == items
    assert sum(a != b for a, b in zip(items, build(tmp_path, entries, seed=1), strict=True)) > 50


def test_an_edit_changes_few_other_items(tmp_path):
    entries = made_up(1000)
    before = {item.item_id: item for item in build(tmp_path, entries)}

    def changed(edited):
        return [item for item in build(tmp_path, edited) if item != before.get(item.item_id)]

    assert len(changed([[entries[0][0], "고친 뜻"], *entries[1:]])) == 1
    moved = [item for item in changed([["새낱말", "새 뜻"], *entries]) if "새낱말" not in item.choices]
    assert len(moved) < 5


def test_twenty_thousand_words(tmp_path):
    items = build(tmp_path, made_up(20_000))
    assert Counter(item.gold for item in items) == dict.fromkeys(range(5), 4_000)
    assert all(len(set(item.choices)) == 5 for item in items)


def test_columns_template_and_defects(tmp_path):
    path = write(tmp_path, "words.csv", "말,새김\n사과,사과나무의 열매\n사자,큰 짐승\n")
    columns = {"word": "말", "definition": "새김"}
    benchmark, items = load(Vocabulary, path, columns=columns, options=2, template="{question}?\n{options}")
    assert benchmark.prompt(items[1], "label", 0).startswith("큰 짐승?\nA. 사")
    assert "문제: 다음 뜻을 가진 단어로 가장 알맞은 것은?\n큰 짐승\nA. 사" in configure(
        Vocabulary, path="x"
    ).prompt(items[1], "label", 0)
    assert [(d.item_id, d.kind) for d in benchmark.defects(items)] == [("default/사과", "word_in_definition")]


@pytest.mark.parametrize(
    ("entries", "header", "message"),
    [
        (made_up(4), ("word", "definition"), "line 2: only 3 words .*lower `options`"),
        ([["가", " "]], ("word", "definition"), "line 2: 'definition' must hold one text"),
        ([], ("word", "definition"), "has 0 words"),
        (made_up(9), ("말", "새김"), "columns: "),
    ],
)
def test_refusals(tmp_path, entries, header, message):
    with pytest.raises(KorbenchError, match=message):
        build(tmp_path, entries, header)
