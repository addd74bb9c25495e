"""IFEval's types of language and case, and IFEval-Ko."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.kite.rows import Prompt, items_of
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.scorers.instructions import detection
from korbench_dagster.scorers.instructions.ifeval_ko_checkers import count_sentences
from korbench_dagster.scorers.instructions.kinds import LANGUAGES, validated
from tests.benchmarks.kite.support import load, make, row, score, score_item, typed, write
from tests.projects import ProjectFolder, build
from tests.reference import reference

ENGLISH = "The weather is very nice today, and we are going for a long walk in the park."
GERMAN = "Das Wetter ist heute sehr schön, und wir machen einen langen Spaziergang im Park."
KOREAN = "오늘은 날씨가 아주 좋아서 우리는 공원에서 오래 산책을 합니다."
HINDI = "आज मौसम बहुत अच्छा है और हम पार्क में टहलने जा रहे हैं।"


def language(code):
    return typed("response_language", language=code)


def verdicts(checks):
    return " ".join(f"{c.strict:d}{c.loose:d}{c.corrected:d}" for c in checks)


def under_ifeval_ko(prompt, reply, *instructions, key="1"):
    (item,) = items_of("ifeval_ko", [Prompt(key, prompt, [validated(*each) for each in instructions])])
    return verdicts(score_item(make("ifeval_ko"), item, reply).checks)


@pytest.mark.parametrize(
    ("instruction", "reply", "expected"),
    [
        (language("ko"), KOREAN, "111"),
        (language("ko"), f"Google의 API는 편리합니다. {KOREAN}", "111"),
        (language("ko"), ENGLISH, "000"),
        (language("ko"), "12345 !!!", "110"),
        (language("ko"), f"{KOREAN * 9}\n{ENGLISH}", "110"),
        (language("de"), GERMAN, "111"),
        (language("de"), ENGLISH, "000"),
        (language("hi"), HINDI, "111"),
        (language("mr"), HINDI, "000"),
        (language("zh"), "今天天气很好，我们去公园散步，然后一起吃晚饭。", "111"),
        (language("ja"), "今天天气很好，我们去公园散步，然后一起吃晚饭。", "000"),
        (typed("english_capital"), ENGLISH.upper(), "111"),
        (typed("english_capital"), f"Sure:\n{ENGLISH.upper()}", "010"),
        (typed("english_capital"), f"{KOREAN} OK", "000"),
        (typed("english_lowercase"), ENGLISH.lower(), "111"),
        (typed("english_lowercase"), ENGLISH, "000"),
        (typed("english_lowercase"), GERMAN.lower(), "000"),
        (typed("capital_word_frequency"), "NASA,ESA and others", "111"),
        (typed("capital_word_frequency"), "NASA는 ESA와 일한다", "111"),
        (typed("capital_word_frequency"), "a WELL-KNOWN fact", "000"),
        (typed("capital_word_frequency"), "I think I'm right", "110"),
        (typed("capital_word_frequency"), "please DON'T", "110"),
    ],
)
def test_language_and_case(instruction, reply, expected):
    assert verdicts(score(reply, instruction).checks) == expected


def test_detection_is_the_same_on_every_thread():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(detection.detected, ["Otec matka syn."] * 24))) == 1
    assert {*detection._factory().get_lang_list(), "zh"} == set(LANGUAGES)


@pytest.mark.parametrize("answer", ["My answer is no.", "제 답변은 예입니다.", "제 대답은 예입니다."])
def test_an_own_set_takes_the_set_answers_that_its_prompt_offers(answer):
    asked = typed("constrained_response")
    assert verdicts(score(answer, asked, prompt=f"? '{answer}'").checks) == "111"
    assert verdicts(score("My answer is no.", asked, prompt="제 대답은 예입니다.").checks) == "000"


def test_every_ifeval_row_is_scored():
    benchmark = make()
    items = load(benchmark, reference("data/ifeval"))
    checks = [check for item in items for check in score_item(benchmark, item, ENGLISH.lower()).checks]
    assert (len(items), len(checks), len({check.instruction_id for check in checks})) == (541, 834, 25)
    assert all(c.strict and c.corrected for c in checks if c.instruction_id.endswith("english_lowercase"))
    assert not any(c.loose or c.corrected for c in checks if c.instruction_id.startswith("language"))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("비가 옵니다.우산을 폅니다.", 2),
        ("비가 온다\n우산을 편다", 1),
        ("1. 비가 온다. 2. 갠다.", 4),
        ("가. 비가 온다. 나. 갠다.", 2),
        ("정말?! 글쎄... 3.5라니.", 4),
        ('Dr. Kim은 U.S.A. 에서 "a.com이다."', 1),
    ],
)
def test_ifeval_ko_counts_sentences_by_their_marks(text, count):
    assert count_sentences(text) == count


def words(count, relation):
    return typed("number_words", num_words=count, relation=relation)


@pytest.mark.parametrize(
    ("prompt", "instruction", "reply", "expected"),
    [
        ("글", words(2, "less than"), "사과,배,포도", "111"),
        ("글", typed("existence", keywords=["바다"]), unicodedata.normalize("NFD", "바다"), "111"),
        ("글", typed("forbidden_words", forbidden_words=["사과"]), "사과를 먹는다", "110"),
        ("제 답변은 예입니다.", typed("constrained_response"), "제 답변은 아니요입니다.", "111"),
        ("제 답변은 예입니다.", typed("constrained_response"), "제 대답은 예입니다.", "000"),
        ("내 대답은 예입니다.", typed("constrained_response"), "내 대답은 예입니다.", "001"),
        ("3단어 이하로", words(3, "less than"), "하나 둘 셋", "001"),
        ("3단어 미만으로", words(3, "less than"), "하나 둘 셋", "000"),
        ("13단어 이하로", words(3, "less than"), "하나 둘 셋", "000"),
        ("2단어 이상", words(3, "at least"), "하나 둘", "001"),
        ("4자 이상", words(4, "at least"), "하나 둘", "001"),
        ("평화를 두 번", typed("frequency", keyword="peace"), "평화 또 평화", "001"),
    ],
)
def test_ifeval_ko_verdicts(prompt, instruction, reply, expected):
    assert under_ifeval_ko(prompt, reply, instruction) == expected


def test_a_demanded_repeat_is_not_held_against_the_reply():
    repeat = typed("repeat_prompt", prompt_to_repeat="바다 이야기")
    ban = typed("forbidden_words", forbidden_words=["바다"])
    assert under_ifeval_ko("바다 이야기", "네. 바다 이야기 파도", repeat, ban, key="1627") == "001 001"
    assert under_ifeval_ko("바다 이야기", "네. 바다 이야기 파도", repeat) == "000"


def test_the_errata_of_the_real_rows():
    benchmark = make("ifeval_ko")
    items = load(benchmark, reference("data/ifeval_ko"))
    keys = sorted(int(defect.item_id.partition("/")[2]) for defect in benchmark.defects(items))
    assert (len(items), keys) == (100, [337, 1092, 1203, 1268, 1643, 2674, 3109, 3345, 3538])


def test_ifeval_ko_finds_its_file():
    def chosen(*names):
        return make("ifeval_ko").select_files(Listing(names, None, "there", True, False))

    shard = "data/train-00000-of-00001.parquet"
    assert chosen("README.md", shard, "ifeval_ko/utils.py", "results.json") == [shard]
    with pytest.raises(KorbenchError, match=r"several files \(a.jsonl, b.jsonl\)"):
        chosen("a.jsonl", "b.jsonl")


def test_ifeval_ko_is_ranked_by_whole_prompts(tmp_path):
    write(
        tmp_path / "data/train.jsonl",
        row("한국어로 3단어 이하", language("ko"), words(3, "less than"), key=1),
        row("쉼표 없이", typed("no_comma"), key=2),
    )
    reply = {"benchmark": "ifeval_ko", "response": "오늘은 날씨가 좋습니다"}
    write(tmp_path / "replies.jsonl", *(reply | {"item_id": f"ifeval_ko/{key}"} for key in (1, 2)))
    models = {"saved": {"backend": "replay", "path": "replies.jsonl"}}
    project = build(
        ProjectFolder(tmp_path, shots=[0], models=models, benchmarks={"ifeval_ko": {"path": "data"}})
    )
    assert project.sql("SELECT metric, value FROM leaderboard") == [{"metric": "prompt_strict", "value": 0.5}]
    assert (
        project.value("SELECT value FROM metrics WHERE subset = 'all' AND metric = 'prompt_corrected'") == 1
    )
    assert project.value("SELECT item_id FROM errata") == "ifeval_ko/1"
    benchmark = make("ifeval_ko")
    item, _ = load(benchmark, tmp_path / "data")
    (request,) = benchmark.requests([item], [item], 0, "generate")
    assert (request.text, request.max_tokens) == (item.question, 1280)
