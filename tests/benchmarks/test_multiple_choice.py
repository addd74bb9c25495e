import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korbench_dagster.benchmarks.multiple_choice import MultipleChoice
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Response
from tests.office_files import FORMS, configure, delimited, load, write

ENGLISH = ["question", "A", "B", "C", "D", "answer", "passage", "category"]
ROWS = [
    ["수도는?", "서울", "부산", "대구", "광주", "A", "", "지리"],
    ["암호명은?", "NA", "0", "007", "", "C", '그는 "007"로, 불렸다.\n끝.', "독해"],
    ["섬인가?", "예", "아니요", "", "", "B", "", "지리"],
]
ITEMS = [
    Item(
        item_id="지리/0", subset="지리", question="수도는?", choices=("서울", "부산", "대구", "광주"), gold=0
    ),
    Item(
        item_id="독해/0",
        subset="독해",
        question="암호명은?",
        choices=("NA", "0", "007"),
        gold=2,
        passage=ROWS[1][6],
    ),
    Item(item_id="지리/1", subset="지리", question="섬인가?", choices=("예", "아니요"), gold=1),
]


def items_of(tmp_path, rows, **options):
    return load(MultipleChoice, write(tmp_path, "exam.csv", delimited(rows)), **options)[1]


def gold_of(tmp_path, written, choices=("서울", "부산", "대구", "광주"), **options):
    header = ["question", *"ABCDEFGHIJ"[: len(choices)], "answer"]
    return items_of(tmp_path, [header, ["어디?", *choices, written]], **options)[0].gold


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "header", [ENGLISH, ["문제", "보기1", "보기2", "보기3", "보기4", "정답", "지문", "분류"]]
)
def test_every_form_gives_the_same_items(tmp_path, form, header):
    assert load(MultipleChoice, write(tmp_path, form, FORMS[form]([header, *ROWS])))[1] == ITEMS


@pytest.mark.parametrize(
    "options",
    [
        "①,②,③,④",
        "1번,2번,3번,4번",
        "(a),(b),(c),(d)",
        "Option 1,Option 2,Option 3,Option 4",
        "가,나,다,라",
        "choice_a,choice_b,choice_c,choice_d",
        "선택지 ㄱ,선택지 ㄴ,선택지 ㄷ,선택지 ㄹ",
    ],
)
def test_option_headers_in_any_style_and_order(tmp_path, options):
    rows = [["질문", *options.split(","), "답", "제시문", "과목"], *ROWS]
    assert items_of(tmp_path, [row[::-1] for row in rows]) == ITEMS


def test_an_explicit_mapping(tmp_path):
    header = ["물음", "갑", "을", "병", "정", "해", "글", "단원"]
    with pytest.raises(KorbenchError, match="columns: "):
        items_of(tmp_path, [header, *ROWS])
    columns = {
        "question": "물음",
        "choices": header[1:5],
        "answer": "해",
        "passage": "글",
        "category": "단원",
    }
    assert items_of(tmp_path, [["제목"], header, *ROWS], columns=columns) == ITEMS
    assert items_of(tmp_path, [ENGLISH, *ROWS], columns={"category": False})[1].item_id == "default/1"


@pytest.mark.parametrize(
    "choices",
    [
        ["서울", "부산"],
        '["서울", "부산"]',
        "['서울', '부산']",
        "① 서울\n② 부산",
        {"B": "부산", "A": "서울"},
        {"label": ["A", "B"], "text": ["서울", "부산"]},
    ],
)
def test_options_in_one_cell(tmp_path, choices):
    path = write(tmp_path, "exam.jsonl", json.dumps({"question": "어디?", "choices": choices, "answer": 2}))
    (item,) = load(MultipleChoice, path)[1]
    assert (item.choices, item.gold) == (("서울", "부산"), 1)


@pytest.mark.parametrize(
    "written",
    [
        "C",
        "c",
        "3",
        " 3 ",
        "3.0",
        "③",
        "❸",
        "3번",
        "③번",
        "(C)",
        "(3)",
        "3)",
        "Ｃ",
        "ㄷ",
        "대구",
        "대구 ",
        "③ 대구",
        "보기3",
    ],
)
def test_gold_in_any_notation(tmp_path, written):
    assert gold_of(tmp_path, written) == 2


def test_any_option_is_found_by_any_label(tmp_path):
    @settings(derandomize=True, database=None, deadline=None, max_examples=60)
    @given(st.lists(st.text("봄여름겨울", min_size=1), min_size=2, max_size=10, unique=True), st.data())
    def check(choices, data):
        gold = data.draw(st.integers(0, len(choices) - 1))
        labels = [str(gold + 1), f"{gold + 1}번", chr(ord("①") + gold), f"({chr(65 + gold)})", choices[gold]]
        assert gold_of(tmp_path, data.draw(st.sampled_from(labels)), choices) == gold

    check()


@pytest.mark.parametrize(
    ("written", "choices", "as_label", "as_text"),
    [("2", "3527", 1, 2), ("2.0", "3527", 1, 2), ("A", ("B", "O", "A"), 0, 2), ("1번", ("2번", "1번"), 0, 1)],
)
def test_ambiguous_gold_is_refused_until_a_setting_settles_it(tmp_path, written, choices, as_label, as_text):
    with pytest.raises(KorbenchError, match=r"exam\.csv, line 2: .*ambiguous.*`gold_format`"):
        gold_of(tmp_path, written, choices)
    assert gold_of(tmp_path, written, choices, gold_format="label") == as_label
    assert gold_of(tmp_path, written, choices, gold_format="text") == as_text


@pytest.mark.parametrize(("written", "gold"), [("NA", 0), ("0", 1), ("007", 2), ("7", 3), ("③", 2)])
def test_cells_stay_text(tmp_path, written, gold):
    assert gold_of(tmp_path, written, ("NA", "0", "007", "7")) == gold


def test_numbers_from_zero_are_never_guessed(tmp_path):
    with pytest.raises(KorbenchError, match="gold_format: zero_based"):
        gold_of(tmp_path, "0")
    rows = [["question", "option0", "option1", "answer"], ["어디?", "서울", "부산", "1"]]
    with pytest.raises(KorbenchError, match="gold_format: zero_based"):
        items_of(tmp_path, rows)
    with pytest.raises(KorbenchError, match="gold_format: zero_based"):
        items_of(tmp_path, [rows[0], ["어디?", "서울", "부산", "１"]])
    assert items_of(tmp_path, rows, gold_format="zero_based")[0].gold == 1
    assert gold_of(tmp_path, "0", gold_format="zero_based") == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,A,B,answer\nq,x,y,C", "line 2: the answer 'C' is not"),
        ("question,A,B,answer\nq,x,y,1번 y", "line 2: the answer '1번 y' is not"),
        ('question,A,B,answer\nq,x,y,"1,2"', "line 2: the answer '1,2' is not"),
        ("question,A,B,answer\nq,x,y,", "line 2: the answer is empty"),
        ("question,A,B,answer\nq,x,x,x", "line 2: .*text of several options"),
        ("question,A,B,answer\n ,x,y,A", "line 2: the question"),
        ("question,A,B,answer\nq,x,,A", "line 2: .*2 to 10 options"),
        ("question,A,B,C,answer\nq,x,,z,A", "line 2: option 2 is empty"),
        ("question,A,B,D,answer\nq,x,y,z,A", "a column is missing among the options"),
        ("question,A,B,answer", "no questions"),
        ("question,문제,A,B,answer\nq,r,x,y,A", "'question', '문제' could each be the question.*columns"),
        ("문제,보기,선택지1,선택지2,정답\nq,ㄱ,x,y,1", "'선택지1', '보기'.*passage: NAME"),
        ("question,x,y,answer\nq,x,y,A", "no option columns"),
        ("question,options,answer\nq,x or y,A", "line 2: 'options' must list the options"),
        ("question,A,B,C,D,E,F,G,H,I,J,K,answer\nq" + ",x" * 11 + ",A", "this one has 11"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(KorbenchError, match=message):
        load(MultipleChoice, write(tmp_path, "exam.csv", text))


@pytest.mark.parametrize(("own_ids", "keys"), [("x y z", "x y z"), ("x x z", "0 1 z"), ("1 2 2", "0 1 2")])
def test_keys_are_own_ids_where_unique(tmp_path, own_ids, keys):
    rows = [["번호", "문제", "A", "B", "정답"], *([own, "q", "x", "y", "A"] for own in own_ids.split())]
    assert [item.item_id for item in items_of(tmp_path, rows)] == [f"default/{key}" for key in keys.split()]


def test_reserved_and_absent_categories(tmp_path):
    rows = [
        ["category", "question", "A", "B", "answer"],
        *([name, "q", "x", "y", "A"] for name in ("all", "all_", "macro", "")),
    ]
    assert [item.subset for item in items_of(tmp_path, rows)] == ["all_", "all__", "macro_", "default"]


def test_a_folder_gives_a_subset_for_each_file(tmp_path):
    for name in ("math.csv", "law.csv"):
        write(tmp_path, name, "question,A,B,answer\nq,x,y,A")
    assert [item.item_id for item in load(MultipleChoice, tmp_path)[1]] == ["law/0", "math/0"]
    write(tmp_path, "law.tsv", "")
    with pytest.raises(KorbenchError, match="Keep only one"):
        load(MultipleChoice, tmp_path)


@pytest.mark.parametrize(
    ("protocol", "text", "continuations"),
    [
        ("label", "문제: 섬인가?\nA. 예\nB. 아니요\n정답:", (" A", " B")),
        ("option_text", "문제: 섬인가?\n정답:", (" 예", " 아니요")),
        (
            "generate",
            "다음 문제를 읽고 정답의 번호만 답하세요.\n\n문제: 섬인가?\n1. 예\n2. 아니요\n정답:",
            (),
        ),
    ],
)
def test_prompts(protocol, text, continuations):
    first, second = configure(MultipleChoice, path="x").requests(ITEMS[1:], ITEMS, 0, protocol)
    assert f"지문: {ROWS[1][6]}\n문제: 암호명은?" in first.text
    assert (second.text, second.continuations) == (text, continuations)


def test_a_written_number_is_scored():
    benchmark = configure(MultipleChoice, path="x")
    (request,) = benchmark.requests(ITEMS[2:], ITEMS, 1, "generate")
    assert request.shots[0].answer == "1"
    assert benchmark.score(ITEMS[2], request, Response(text="2"), "generate").values == {"accuracy": 1}


def test_a_template_only_substitutes():
    benchmark = configure(
        MultipleChoice, path="x", template="[{category}] {question} {{1+1}}\n{options}\n답:\n"
    )
    item = Item(item_id="s/0", subset="s", question="{options}의 뜻은?", choices=("\\1", "{0}"), gold=0)
    assert benchmark.prompt(item, "label", 0) == "[s] {options}의 뜻은? {1+1}\nA. \\1\nB. {0}\n답:"


@pytest.mark.parametrize(
    "template",
    [
        "{question.__class__} {options}",
        "{question!r} {options}",
        "{question:>999999} {options}",
        "{% for x in y %}{question}{options}",
        "{{ question }} {options}",
        "{question}",
    ],
)
def test_templates_that_are_refused(template):
    with pytest.raises(ValueError, match="template"):
        configure(MultipleChoice, path="x", template=template)


def test_a_template_cannot_drop_passages_unnoticed():
    benchmark = configure(MultipleChoice, path="x", template="{question}\n{options}")
    with pytest.raises(KorbenchError, match=r"독해/0 has a passage.*Add \{passage\}"):
        benchmark.requests(ITEMS, ITEMS, 0, "label")
