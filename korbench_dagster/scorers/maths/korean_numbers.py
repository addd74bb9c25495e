"""Rewriting Korean numbers in digits: 3만 5천, 열두 개, 3분의 2, 영 점 오."""

import re
from decimal import Decimal
from fractions import Fraction

from korbench_dagster.korean.morphology import NOUN_TAIL
from korbench_dagster.korean.numerals import COUNTERS, ONLY_COUNTERS, parse_numeral
from korbench_dagster.scorers.statements import OR

_SINO = "영일이삼사오육칠팔구"
_POWERS = {"십": 10, "백": 100, "천": 1000}
_MYRIADS = {"만": 10**4, "억": 10**8, "조": 10**12, "경": 10**16}
_DAYS = "하루|이틀|사흘|나흘|닷새|엿새|이레|여드레|아흐레|열흘|보름"
_BEFORE_COUNTER = ("한", "두", "세", "석", "네", "넉", "스무")
_NATIVE = "하나|둘|셋|넷|다섯|여섯|일곱|여덟|아홉|열|스물|서른|마흔|쉰|예순|일흔|여든|아흔"
_DIGITS = r"\d{1,30}(?:\.\d{1,30})?"
_PART = re.compile(
    "|".join([rf"{_DIGITS}(?!\d)", _DAYS, _NATIVE, *_BEFORE_COUNTER, *_SINO, *_POWERS, *_MYRIADS])
)
_RUN = re.compile(rf"(?<![가-힣\d.])(?:(?:{_PART.pattern}) ?){{1,40}}")
_COUNTERS = sorted(COUNTERS | {"엔", "위안", "유로", "묶음", "팀"}, reverse=True)  # 번째 before 번
_COUNTER = re.compile(rf" ?({'|'.join(_COUNTERS)})(?={NOUN_TAIL.pattern})")
_PREDICATE = re.compile(
    rf" ?(?:입니다|이다|이에요|예요|이요|이?죠|{OR}|분의|[이가] (?:됩|된|아니|아닙|정?답))|[.!*]{{0,3}}$"
)
_ONLY = re.compile(r"이 (?![됩된])| (?:가능|남|조건|만족|해당|성립|유효|정?답|존재|해[가이]|될|취|선택)")
_INTRODUCED = re.compile(r"(?:^|[답값합]은|[=:]|분의|마이너스|루트|또는)[ *]*$")
_POINT = re.compile(
    rf"(?<![가-힣])([{_SINO}십백천]{{1,8}}) ?[점쩜] ?((?:[{_SINO}공] ?){{1,12}}?)(?=입니|이다|[^가-힣]|$)"
)
_ROOT = re.compile(rf"루트 ?({_DIGITS})")
_TERM = rf"(?:\d{{0,30}} ?\\sqrt\{{{_DIGITS}\}}|\d{{0,30}} ?\\pi|{_DIGITS})"
_FRACTION = re.compile(
    rf"(?:(?<![\d.])(\d{{1,30}}) ?[와과] )?({_TERM}) ?분의 ?(-?{_TERM})(?![\d.]?\d| ?[분초])"
)
_WORDS = [
    (re.compile(pattern), written)
    for pattern, written in {
        r"(?:마이너스|음수|음의|영하) {0,2}(?=[\d\\])": "-",
        r"(?<=\d) ?파이(?!프)": r"\\pi ",
        r"(?<=\d)의 ?(\d{1,9}) ?(?:제곱|승)": r"^{\1}",
        r"(?<=\d)의 ?제곱(?![근수])": "^{2}",
        r"(?<=\d)의 ?세제곱(?![근수])": "^{3}",
        r"(?<=\d) 대 (?=\d)|(?<=\d)대(?=\d)": ":",
        r"(?<![\d.])(\d{1,9}) ?(시간|개|배|년|개월|달|바퀴|컵) 반(?=[^가-힣]|$|[입이을])": r"\1.5\2",
        r"(?<=\d)시 ?반(?=[^가-힣]|$|[입이에])": ":30",
        r"(?<=\d)시 ?(\d)분": r":0\1",
        r"(?<=\d)시 ?(\d\d)분": r":\1",
        r"(?<![가-힣])(?<!의 )절반(?=입니다|이다|\.?$)": "1/2",
    }.items()
]


def in_digits(text: str) -> str:
    """The text with each Korean number in digits or LaTeX. A word that only looks like one is left."""
    text = _POINT.sub(_decimal, re.sub(r"(?<=[가-힣])분의(?=[가-힣])|(?<=루트)(?=[가-힣])", r"\g<0> ", text))
    pieces, position = [], 0
    while run := _RUN.search(text, position):
        end, written = _longest_number(text, run)
        pieces += [text[position : run.start()], written]
        position = end
    text = _ROOT.sub(r"\\sqrt{\1}", "".join(pieces) + text[position:])
    text = _FRACTION.sub(lambda found: rf" {found[1] or ''}\frac{{{found[3]}}}{{{found[2]}}}", text)
    for pattern, written in _WORDS:
        text = pattern.sub(written, text)
    return text


def _decimal(found: re.Match[str]) -> str:
    whole = parse_numeral(found[1])
    places = "".join(str(max(_SINO.find(digit), 0)) for digit in found[2].replace(" ", ""))
    return f"{whole[0]}.{places}" if whole else found[0]


def _longest_number(text: str, run: re.Match[str]) -> tuple[int, str]:
    """Where the number at the start of the run ends, and how to write it."""
    parts: list[re.Match[str]] = []
    for part in _PART.finditer(text, run.start(), run.end()):
        if parts and _value([found[0] for found in (*parts, part)]) is None:
            break
        parts.append(part)
    for count in range(len(parts), 0, -1):
        words, end = [part[0] for part in parts[:count]], parts[count - 1].end()
        if count == 1 and words[0][0].isdigit():
            break
        before, after = text[max(run.start() - 8, 0) : run.start()], text[end : end + 24]
        value = _value(words)
        if value is not None and _is_number(text[run.start() : end], words, before, after):
            days = "일" if re.fullmatch(_DAYS, words[-1]) else ""
            return end, f"{Decimal(value.numerator) / value.denominator:f}{days}"
    return parts[0].end(), parts[0][0]


def _value(words: list[str]) -> Fraction | None:
    total = group = Fraction(0)
    digits: Fraction | None = None
    power, myriad = 10**4, 10**20
    for index, word in enumerate(words):
        if word in _POWERS:
            if _POWERS[word] >= power:
                return None
            power = _POWERS[word]
            group, digits = group + (1 if digits is None else digits) * power, None
        elif word in _MYRIADS:
            size = group + (digits or 0)
            if _MYRIADS[word] >= myriad or (not size and (index or word != "만")):
                return None
            myriad = _MYRIADS[word]
            total, group, digits, power = total + (size or 1) * myriad, Fraction(0), None, 10**4
        elif digits is not None:
            return None
        elif word[0].isdigit():
            digits = Fraction(word)
            if index and digits >= (power if group else myriad):
                return None
        elif word in _SINO:
            digits = Fraction(_SINO.index(word))
        else:
            native = parse_numeral("".join(words[index:]))
            return total + group + native[0] if native and native[0] < 100 else None
    return total + group + (digits or 0)


def _is_number(written: str, words: list[str], before: str, after: str) -> bool:
    counter, is_predicate = _COUNTER.match(after), bool(_PREDICATE.match(after))
    last = words[-1]
    if words[0] == "만" and len(words) > 1 and not {*words} & {*_POWERS}:  # 만 19세 is an age
        return written[1] != " " and bool(counter or is_predicate) and last != "일"
    if last[0].isdigit():
        return True
    if last in _BEFORE_COUNTER:
        # 한 번 더 and 두 번째 방법 are figures of speech, unless they are what the sentence says.
        is_idle = counter and (written == "한" or counter[1] in ("번", "번째", "가지", "해"))
        if counter and is_idle and not _PREDICATE.match(after, counter.end()):
            return counter[1] in ("개", "명", "마리", "시간") and not after[counter.end() :].startswith(
                ("당", "에", "의")
            )
        return bool(counter) and (after[0] == " " or len(words) > 1 or after[0] in "개명마")
    if any(word[0].isdigit() for word in words) and last in _POWERS | _MYRIADS:
        if last == "만" and len(words) == 2 and _ONLY.match(after):  # "only 3"
            return False
        return bool(counter or NOUN_TAIL.match(after) or after.startswith("여"))
    if re.fullmatch(_DAYS, last):
        return is_predicate or (last != "하루" and bool(NOUN_TAIL.match(after)))
    if written.endswith(" 일") and not counter:  # days
        return False
    if (
        len(written) > 1 and last == "이" and after.startswith(("다", "고", "에요", "나", "요", "죠"))
    ):  # the copula
        return False
    if len(written) == 1 and last not in ("둘", "셋", "넷"):
        if not counter or after.startswith("분의"):
            return is_predicate and ("분의" in after[:3] or bool(_INTRODUCED.search(before)))
        if after[0] != " ":  # Written solid, most are other words: 사원, 이번, 만일.
            return last in "십백천만" and counter[1] in ("원", "명", "개")
        return last != "이" or counter[1] in ONLY_COUNTERS or bool(_PREDICATE.match(after, counter.end()))
    if written in ("구조", "천사", "백조", "사조", "구경", "오만", "이만") and not counter:
        return written.endswith("만") and is_predicate
    return bool(counter) or (is_predicate and not before.endswith("중 "))
