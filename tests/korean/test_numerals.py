import pytest

from korbench_dagster.korean.numerals import find_numerals, parse_numeral

ONES = ["", "한", "두", "세", "네", "다섯", "여섯", "일곱", "여덟", "아홉"]
TENS = ["", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔"]


def native(number):
    return "스무" if number == 20 else TENS[number // 10] + ONES[number % 10]


def sino(number):
    for size, name in ((10**8, "억"), (10**4, "만"), (1000, "천"), (100, "백"), (10, "십")):
        if number >= size:
            times, rest = divmod(number, size)
            return (sino(times) if times > 1 or name == "억" else "") + name + sino(rest)
    return " 일이삼사오육칠팔구"[number].strip()


def found_in(text):
    return [(numeral.value, numeral.system, numeral.counter) for numeral in find_numerals(text)]


def test_sino_korean_numerals_parse():
    for number in [*range(1, 2000), *range(2000, 10**10, 7_654_321)]:
        assert parse_numeral(sino(number)) == (number, "sino")


@pytest.mark.parametrize("counter", ["명", "마리", "권"])
@pytest.mark.parametrize(("spell", "system"), [(native, "native"), (sino, "sino")])
def test_every_number_to_99_is_found_in_a_sentence(spell, system, counter):
    for number in range(3, 100):
        assert found_in(f"어제 모두 {spell(number)} {counter} 있었다.") == [(number, system, counter)]


@pytest.mark.parametrize("word", ["", "일이", "십백", "열열", "십다섯", "조사", "바다"])
def test_other_words_do_not_parse(word):
    assert parse_numeral(word) is None


@pytest.mark.parametrize(
    ("text", "numerals"),
    [
        ("귤 열두 개를 오천 원에 샀다", [(12, "native", "개"), (5000, "sino", "원")]),
        ("닷새째 비가 온다", [(5, "native", "일")]),
        ("이튿날 떠났다", [(2, "native", "일")]),
        ("십일 동안 쉬었다", [(10, "sino", "일")]),
        ("삼십일 일에 만나자", [(31, "sino", "일")]),
        ("양 백스물세 마리", [(123, "native", "마리")]),
        ("만 스무 살이다", [(20, "native", "살")]),
        ("제삼 장을 펴라", [(3, "sino", "장")]),
        ("둘이서 걸었다", [(2, "native", None)]),
        ("3만 원을 냈다", [(30_000, "digits", "원")]),
        ("천사 두 명", [(2, "native", "명")]),
        ("이 분은 네가 한 일을 안다", []),
        ("만일 문을 열 때 사이가 멀면", []),
        ("네, 오늘 오이 사 와", []),
    ],
)
def test_numerals_in_running_text(text, numerals):
    assert found_in(text) == numerals


def test_the_original_settles_an_ambiguous_numeral():
    (found,) = find_numerals("이번 만났다", expected=find_numerals("두 번 만났다"))
    assert (found.value, found.system) == (2, "sino")
    assert not find_numerals("이번 만났다")
