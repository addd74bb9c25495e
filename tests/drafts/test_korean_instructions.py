import json

import pytest

from korbench_dagster.benchmarks.kite.benchmark import InstructionSet
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request, Response
from korbench_dagster.drafts.korean_instructions import KoreanInstructions
from korbench_dagster.korean.numerals import parse_numeral, spelt
from korbench_dagster.korean.rewording import in_level
from tests.drafts.builders import configured, findings, items_of
from tests.office_files import FORMS, load, write

LINES = ["자유", "한국인", "고양이", "사과 세 개를 샀어요.", "책을 오 권 빌렸다.", "그는 '좋다'고 말했다."]


def draft_of(tmp_path, lines=LINES, **settings):
    write(tmp_path, "list.txt", "\n".join(lines))
    return configured(KoreanInstructions, tmp_path, path="list.txt", **settings)


def test_the_benchmark_passes_one_reply_and_fails_the_other(tmp_path):
    types = set()
    for seed in range(4):
        draft = draft_of(tmp_path, seed=seed, max_extras=3)
        items = items_of(draft)
        assert len(items) == 11 and not any(findings(draft, item) for item in items)
        rows = draft.rows(items)
        benchmark, read = load(InstructionSet, write(tmp_path, "set.jsonl", "\n".join(map(json.dumps, rows))))
        for item, own in zip(items, read, strict=True):
            request = Request(item_id=own.item_id, prompt=own.question)
            for column, value in (("passing_reply", 1), ("failing_reply", 0)):
                score = benchmark.score(own, request, Response(text=item.fields[column]), "generate")
                assert set(score.values.values()) == {value}
        types.update(name for row in rows for name in row["instruction_id_list"])
    assert len(types) == 9


def test_only_the_seed_changes_other_items(tmp_path):
    before = items_of(draft_of(tmp_path))
    after = items_of(draft_of(tmp_path, ["바다", "커피 두 잔 주세요.", *LINES[::-1], LINES[0]]))
    assert all(item in after for item in before) and len(after) == len(before) + 4
    assert sum(a != b for a, b in zip(before, items_of(draft_of(tmp_path, seed=1)), strict=True)) > 7


@pytest.mark.parametrize(
    ("sentence", "kind", "reason"),
    [
        ("어디 가?", "honorifics", "fails a reply that obeys"),  # KITE's wants a full stop after 요
        ("같이 갑시다.", "honorifics", "passes a reply that disobeys"),
        ("이 케이크를 스무 조각으로 나눠요.", "numbers", "passes a reply that disobeys"),  # for its 이
    ],
)
def test_what_cannot_be_proved_is_flagged(tmp_path, sentence, kind, reason):
    draft = draft_of(tmp_path, [sentence], kinds=[kind])
    (finding,) = findings(draft, *items_of(draft))
    assert finding.startswith("unusable") and reason in finding


def test_what_makes_no_prompt_is_filtered_with_the_reason(tmp_path):
    draft = draft_of(tmp_path, ["물", "확인 필요", "지금은 삼 월 초예요."])
    reasons = {source.data["kind"]: reason for source in draft.sources() if (reason := draft.screen(source))}
    assert reasons.keys() == {"acrostic", "honorifics", "numbers"}
    with pytest.raises(KorbenchError, match="nothing for the kinds numbers"):
        draft_of(tmp_path, ["자유"], kinds=["numbers"]).sources()


def test_an_edit_is_proved_again(tmp_path):
    draft = draft_of(tmp_path, ["자유"], kinds=["acrostic"], max_extras=0)
    (item,) = items_of(draft)
    assert findings(draft, item, prompt="'자유'로 이행시를 쓰세요.") == []
    for edit, reason in [
        ({"prompt": "'평화'로 이행시를 쓰세요."}, "does not mention"),
        ({"passing_reply": "자전거를 탄다"}, "no verse for 유"),
        ({"failing_reply": item.fields["passing_reply"]}, "failing reply passes"),
        ({"failing_reply": ""}, "proves nothing"),
        ({"instructions": "[1]"}, "JSON list"),
        ({"instructions": '[{"Korean:acrostic_poem": {}}]'}, "lacks 'target_word'"),
    ]:
        assert reason in findings(draft, item, **edit)[0]


def test_a_table_reads_the_same_however_it_was_saved(tmp_path):
    rows = [["단어", "문장"], ["자유", "사과 세 개를 샀어요."], ["", "이것은 책이다."]]
    expected = draft_of(tmp_path, ["자유", "사과 세 개를 샀어요.", "이것은 책이다."]).sources()
    for name, form in FORMS.items():
        write(tmp_path, name, form(rows))
        assert configured(KoreanInstructions, tmp_path, path=name).sources() == expected, name


def test_numerals_are_spelt_as_they_are_parsed():
    for value in (*range(1, 130), 2024, 10_000, 35_000, 10**8 + 1):
        assert parse_numeral(spelt(value, "sino", None)) == (value, "sino")
        native = spelt(value, "native", None)
        assert parse_numeral(native) == (value, "native") if value < 100 else native is None
    counted = [spelt(*case) for case in [(20, "native", "살"), (21, "native", "살"), (3, "native", "일")]]
    assert counted == ["스무 살", "스물한 살", "사흘"]


@pytest.mark.parametrize(
    ("text", "level", "reworded"),
    [
        ("나는 여덟 시에 출근한다.", "polite", "저는 여덟 시에 출근해요."),
        ("노래가 아름답다. 이것은 책이다.", "polite", "노래가 아름다워요. 이것은 책입니다."),
        ("어디에 있습니까? 따뜻하게 입으세요.", "plain", "어디에 있어? 따뜻하게 입어."),
        ("저는 학생입니다.", "plain", "나는 학생이야."),
        ("오늘은 1일이다. 값은 3,000원이다.", "polite", "오늘은 1일입니다. 값은 3,000원입니다."),
    ],
)
def test_speech_levels_are_converted(text, level, reworded):
    assert in_level(text, level) == reworded
