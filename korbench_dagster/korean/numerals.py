"""Native (하나, 둘) and Sino-Korean (일, 이) numerals in running text.

The analyser cannot do this alone: it gives both systems one tag, and calls 사흘 a noun. So the numerals are
parsed here, and it is asked only whether an ambiguous one, such as 이 or 네, is a numeral at all.
"""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from korbench_dagster.korean.morphology import HANGUL, NOUN_TAIL, morphemes

System = Literal["native", "sino", "digits"]


def _words(text: str) -> set[str]:
    return set(re.split("[ /]", text))


def _numbered(words: str, step: int = 1) -> dict[str, int]:
    return {form: step * n for n, forms in enumerate(words.split(), 1) for form in forms.split("/")}


_SINO = _numbered("일 이 삼 사 오 육/륙 칠 팔 구")
_POWERS = {"십": 10, "백": 100, "천": 1000}
_MYRIADS = {"만": 10**4, "억": 10**8, "조": 10**12}
_HANJA = str.maketrans("零一二三四五六七八九十百千萬万億兆", "영일이삼사오육칠팔구십백천만만억조")
_ONES = _numbered("하나/한 둘/두 셋/세/석 넷/네/넉 다섯 여섯 일곱 여덟 아홉")
_TENS = _numbered("열 스물/스무 서른 마흔 쉰 예순 일흔 여든 아흔", 10)
_DAYS = _numbered("하루 이틀 사흘 나흘 닷새 엿새 이레 여드레 아흐레 열흘")
_DAYS |= _numbered("하룻 이튿 사흗 나흗 닷샛 엿샛 이렛 여드렛 아흐렛")  # before 날
_WHOLE: dict[str, tuple[int, System]] = {"영": (0, "sino"), "첫": (1, "native"), "보름": (15, "native")}

_NATIVE = re.compile(f"({'|'.join(_TENS)})?({'|'.join([*_ONES, *_DAYS])})?$")
_PARTS = "|".join([*_DAYS, *_TENS, *_ONES, *_WHOLE, *_SINO, *_POWERS, *_MYRIADS])
_RUN = re.compile(
    rf"(?:(?<![가-힣\d])|(?<=제)(?<![가-힣]제))(?:(?:{_PARTS}) ?){{1,24}}"
    r"|\d{1,18}(?:,\d{3}){0,5}[십백천]?[만억]?"
)

# Each group counts the same thing. A conversion often swaps them: 서른 살 is 삼십 세.
_SYNONYMS = "명/사람/인 살/세 번/회/차례/차 일/날 달/개월 해/년 페이지/쪽 가지/종류/종/개 마리/두 번째/째"
# These never follow 이 "this", 네 "your" or 한 "done", so what comes before them is a number.
ONLY_COUNTERS = _words("명 마리 개월 살 번째 송이 그루 켤레 인분 퍼센트 층 년 월 학년")
COUNTERS = ONLY_COUNTERS | _words(
    f"{_SYNONYMS} 시 시간 분 초 주 주일 박 원 달러 호 등 위 점 도 배 권 장 대 잔 병 벌 채 척 통 편 곡 곳 "
    "군데 자루 조각 과목 그릇 접시 봉지 상자 바퀴 걸음 줄 칸 판 알 끼 모금 쌍 학기 건 "
    "미터 킬로미터 센티미터 그램 킬로그램 킬로 리터 톤 평"
)
_SINO_COUNTERS = _words(
    "년 월 개월 분 초 세 원 달러 층 호 등 위 도 학년 인 인분 회 차 박 주 주일 퍼센트 "
    "미터 킬로미터 센티미터 그램 킬로그램 킬로 리터 톤"
)
_AMBIGUOUS = {*_SINO, *_MYRIADS} | _words("백 천 영 한 네 세 석 열 쉰 첫")
_SPAN_OF_TIME = re.compile(r" ?(?:동안|간|째|후|뒤|전|만에|이내|치)")


class Numeral(NamedTuple):
    value: int
    system: System  # 백스물, which mixes the two, is native
    counter: str | None  # 일 for a day word such as 사흘
    text: str  # with its counter


def parse_numeral(word: str) -> tuple[int, System] | None:
    """The value and system of one whole numeral, however it is spaced. None if it is not one."""
    word = word.translate(_HANJA).replace(" ", "")
    if digits := re.fullmatch(r"(\d[\d,]{0,40})([십백천]?)([만억]?)", word):
        number, power, myriad = digits.groups()
        return int(number.replace(",", "")) * _POWERS.get(power, 1) * _MYRIADS.get(myriad, 1), "digits"
    if word in _WHOLE:
        return _WHOLE[word]
    native = _NATIVE.search(word)
    assert native  # Both of its parts are optional.
    tens, ones = native.groups()
    small = _TENS.get(tens, 0) + (_ONES | _DAYS).get(ones, 0)
    large = _parse_sino(word[: native.start()])
    if word.startswith(("억", "조")):  # Unlike 만, these need a number before them; 조사 is no numeral.
        return None
    if large is None or not word or (small and large % 100) or (tens and ones == "열흘"):
        return None
    return large + small, "native" if small else "sino"


def _parse_sino(word: str) -> int | None:
    total = group = digit = 0
    power, myriad = 10**4, 10**16
    for syllable in word:
        if syllable in _SINO and not digit:
            digit = _SINO[syllable]
        elif _POWERS.get(syllable, power) < power:
            power = _POWERS[syllable]
            group, digit = group + (digit or 1) * power, 0
        elif _MYRIADS.get(syllable, myriad) < myriad:
            myriad = _MYRIADS[syllable]
            total, group, digit, power = total + (group + digit or 1) * myriad, 0, 0, 10**4
        else:
            return None
    return total + group + digit


def spelt(value: int, system: System, counter: str | None) -> str | None:
    """A number in words, with its counter. None where the system has none, as for 3월 or 100 in native."""
    if system == "sino":
        word = _sino(value)
    elif not 0 < value < 100 or counter in _SINO_COUNTERS:
        return None
    elif counter == "일":
        return next((form for form, days in _DAYS.items() if days == value), None)
    else:
        forms = (
            [form for form, worth in names.items() if worth == part]
            for names, part in ((_TENS, value - value % 10), (_ONES, value % 10))
        )
        *first, last = (own for own in forms if own)
        # Before a counter the last part is shortened: 스무 살, 스물한 살.
        word = "".join(own[0] for own in first) + last[1 if counter and len(last) > 1 else 0]
    return f"{word} {counter}" if counter else word


def _sino(value: int) -> str:
    for name, unit in reversed((_POWERS | _MYRIADS).items()):
        if value >= unit:
            times, rest = divmod(value, unit)
            return (_sino(times) if times > 1 or unit > 10**4 else "") + name + (_sino(rest) if rest else "")
    return "영일이삼사오육칠팔구"[value]


def count_the_same(a: str | None, b: str | None) -> bool:
    """Whether two counters can stand for each other."""
    return a == b or any({a, b} <= _words(group) for group in _SYNONYMS.split())


def find_numerals(text: str, expected: Collection[Numeral] = ()) -> list[Numeral]:
    """The numerals of a normalised sentence, in order.

    `expected` holds those of a sentence that this one rewords. They settle what grammar alone leaves open,
    such as whether 이 번 is "twice" or "this time".
    """
    spelt = text.translate(_HANJA)
    tags = {found.start: (found.tag, found.end) for found in morphemes(spelt)}
    counters = sorted(
        COUNTERS | {known.counter for known in expected if known.counter}, key=len, reverse=True
    )
    numerals, position = [], 0
    while run := _RUN.search(spelt, position):
        position = run.start() + 1
        # The longest reading wins, but first comes one with a counter: 삼십 일을 is 30 days, not 31.
        for reading in sorted(
            _readings(spelt, run, counters), key=lambda found: found.numeral.counter is None
        ):
            if _is_expected(reading, spelt, expected) or _is_numeral(reading, spelt, tags):
                numerals.append(reading.numeral._replace(text=text[reading.start : reading.counter_end]))
                position = reading.counter_end
                break
    return numerals


class _Reading(NamedTuple):
    numeral: Numeral  # its text is the number alone
    start: int
    end: int
    counter_end: int


def _readings(text: str, run: re.Match[str], counters: list[str]) -> Iterator[_Reading]:
    start = run.start()
    for end in range(run.end(), start, -1):
        word = text[start:end]
        parsed = None if word.endswith((" ", ",")) or text[end : end + 1].isdigit() else parse_numeral(word)
        # 이 천 원 is "these 1,000 won", and 만 스무 살 is "fully twenty".
        if parsed is None or (" " in word and word.split()[0] in (*_SINO, "만")):
            continue
        after = end + text.startswith(" ", end)
        counter = next(
            (c for c in counters if text.startswith(c, after) and NOUN_TAIL.match(text, after + len(c))), None
        )
        if word.endswith((*_DAYS, "보름")):
            if NOUN_TAIL.match(text, end) or text.startswith("날", end):
                yield _Reading(Numeral(*parsed, "일", word), start, end, end)
        elif counter == "일" and after == end and not _may_count_days(word, text, end + 1):
            continue
        elif counter:
            yield _Reading(Numeral(*parsed, counter, word), start, end, after + len(counter))
        elif NOUN_TAIL.match(text, end) or text.startswith("이서", end) or parsed[1] == "digits":
            yield _Reading(Numeral(*parsed, None, word), start, end, end)


def _may_count_days(word: str, text: str, end: int) -> bool:
    """십일 is eleven, unless what follows makes it ten days."""
    return parse_numeral(f"{word}일") is None or bool(_SPAN_OF_TIME.match(text, end))


def _is_expected(reading: _Reading, text: str, expected: Collection[Numeral]) -> bool:
    found = reading.numeral
    for known in expected:
        if known.value != found.value:
            continue
        # 개 can stand in for most counters.
        if found.counter == "개" or (found.counter and not known.counter):
            return True
        if found.counter and count_the_same(known.counter, found.counter):
            return True
        # With no counter on either side, only its place before a pause tells 배 이, from 이 배.
        if known.counter is None and not re.match(" [가-힣]", text[reading.end : reading.end + 2]):
            return True
    return False


def _is_numeral(reading: _Reading, text: str, tags: dict[int, tuple[str, int]]) -> bool:
    word, counter = reading.numeral.text, reading.numeral.counter
    tag, tag_end = tags.get(reading.start, ("", 0))
    stands_alone = not HANGUL.match(text, reading.end)
    if reading.numeral.system == "digits" or (counter == "째" and reading.numeral.system == "native"):
        return True
    if reading.numeral.system == "sino" and len(word) == 2 and "십" not in word:  # 천사, 만일, 구조
        return tag == "NR"
    if word not in _AMBIGUOUS:
        # 하나 may be the verb, and 둘 or 십 the start of a longer word.
        return bool(counter and (stands_alone or len(word) > 1)) or (
            tag_end <= reading.end and (tag.startswith(("N", "MM")) or (len(word) > 1 and word != "하나"))
        )
    if counter is None:
        return tag_end == reading.end and (tag == "NR" or (tag == "MM" and word == "세"))
    if stands_alone:
        if word == "한" and counter == "일":  # "what was done"; one day is 하루
            return False
        if word == "이":
            return counter in ONLY_COUNTERS or tag == "NR"
        return counter in ONLY_COUNTERS or not tag.startswith(("V", "X", "IC", "NP"))
    # Written solid, most of these are other words: 사명, 이번, 오일, 세대.
    if counter == "일" and _SPAN_OF_TIME.match(text, reading.counter_end):
        return True
    return tag_end == reading.end and (tag == "NR" or (tag == "MM" and word != "이"))
