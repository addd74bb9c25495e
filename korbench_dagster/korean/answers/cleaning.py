"""Taking a reply down to plain text. Every repetition is bounded, so that the time stays linear."""

import json
import re
import unicodedata
from collections.abc import Sequence

from korbench_dagster.core.thinking import split_thinking

MARKED_ANSWER_CUE = "최종 정답: "
_SPECIAL_TOKENS = re.compile(
    r"<[|｜][^<>\n]{1,30}[|｜]>|\[\|\w{1,20}\|\]|</s>|<(?:eos|pad|(?:start|end)_of_turn|turn\|)>"
)
_INVISIBLE = re.compile(r"[\u200b-\u200d\u2060\ufeff]")
_FENCE = re.compile(r"```(?:[a-z]{2,10}(?=\r?\n))?")
_JSON_KEYS = (
    "finalanswer",
    "최종정답",
    "최종답",
    "answer",
    "정답",
    "답",
    "답변",
    "choice",
    "선택",
    "option",
    "label",
)
_LATEX_STYLE = re.compile(
    r"\\(?:text(?:bf|it|rm|circled)?|math(?:bf|rm|it)|boldsymbol|underline) ?\{([^{}]{0,500})\}"
)
_MARKED_ANSWER = re.compile(
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]{0,100}\}){0,500})\}"
    r"|<(?:answer|정답)>([^<]{0,500})</(?:answer|정답)>",
    re.IGNORECASE,
)
_ATOM = r"-?(?:[\w.]{1,12}|\\sqrt\{\w{1,6}\})"
# One spelling of a value, for the reply and the options alike.
_NOTATION = (
    (re.compile(r"\\pi(?![a-z]) ?"), "π"),
    (re.compile(r" ?\\times(?![a-z]) ?"), " × "),
    (re.compile(r"\\%"), "%"),
    (re.compile(r"(?<=\^)\{(-?\w{1,6})\}"), r"\1"),
    (re.compile(rf"\\[dt]?frac\{{({_ATOM})\}}\{{({_ATOM})\}}"), r"\1/\2"),
    (re.compile(r"(?<![\w)] )(?<![\w)])–(?=\d)"), "-"),
    (re.compile(r"(?<=\d),(?=\d{3}(?!\d))"), ""),
    (re.compile(r"([A-Za-z]\(-?[\da-z.]{1,8},) (?=-?\d)"), r"\1"),  # C(4, 2) ends no sentence on 2
    (re.compile(r"\\boxed (\w{1,3})(?!\w)"), r"\\boxed{\1}"),
)
_EQUATION_TAG = re.compile(  # x + y = 3 ... (1)
    r"([=≤≥<>][^\n가-힣→]{1,50})(?:\.{2}|[…⋯·—]|--|\\q?quad|\\cdots|\\tag) ?(?:\([\dㄱ-ㅎ]\)|[①-⑨㉠-㉣])$"
)
_AFTERWORD = re.compile(
    r"[-=_─]{3,}|(?:\((?:참고|note)|※).{0,200}|이상입니다\.?|감사합니다[.!]?"
    r"|(?:도움이 되|I hope|hope this|let me know).{0,60}",
    re.IGNORECASE,
)
_STRUCK_OUT = re.compile(r"~~[^~\n]{1,200}~~")
_LINE_BREAK = re.compile(r"\r\n?|<br ?/?>|</(?:p|li|div|h\d)>")
_DECORATION = re.compile(
    r"</?(?:b|i|u|p|em|strong|span|div|code|mark|li|ul|ol|h\d|solution|output|response|result)"
    r"(?: [^<>]{0,100})?>|\\(?:left|right)\b|\\[()\[\],;!]"
    r"|(?<!\d)\*|\*(?!\d)|__|(?<![^\W_])_|_(?![^\W_])|(?<=[A-J\d])_(?=[가-힣])"
    r"|[`$\"“”‘「」『』《》〈〉\ufe0f\u20e3]"
    r"|(?<![A-Za-z])'|'(?![a-z])"
)
_DOUBLE_BRACKETS = re.compile(r"\[\[(\w{1,2})\]\]|\(\((\w{1,2})\)\)|^\{(\w{1,2})\}$")
_LINE_MARKS = re.compile(r"^(?: ?(?:#{1,6}|[-=]?>|[-+](?= )|[•▶►→⇒∴👉])){1,4} ?", re.MULTILINE)

_SAME_CHARACTER = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_SAME_CHARACTER |= {ord(first) + n: chr(ord("①") + n) for first in "❶➀➊⓵⑴" for n in range(10)}
_SAME_CHARACTER |= {ord(first) + n: f"({chr(ord('A') + n)})" for first in "Ⓐⓐ" for n in range(26)}
_SAME_CHARACTER |= {ord(unicodedata.normalize("NFKD", jamo)): jamo for jamo in "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ"}
_SAME_CHARACTER |= {ord(old): new for old, new in zip("’。、【】〔〕−➡➔", "'.,[][]-→→", strict=True)}


def final_text(reply: str) -> str:
    """The reply without thinking or a tokenizer's special tokens, composed and trimmed."""
    answer = _SPECIAL_TOKENS.sub("\n", split_thinking(reply).answer)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", answer)).strip()


def without_fences(text: str) -> str:
    return _FENCE.sub("", text).strip()


def json_answer(text: str) -> str | None:
    """The answer field of a reply that is one JSON object."""
    body = without_fences(text)
    if not body.startswith("{"):
        return None
    try:
        fields = {re.sub(r"[ _-]", "", key.lower()): value for key, value in json.loads(body).items()}
        for key in _JSON_KEYS:
            if key in fields:
                value = fields[key]
                answer = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                return unicodedata.normalize("NFC", answer).strip()
    except (ValueError, RecursionError):
        return None
    return None


def spell_out_marked_answers(text: str) -> str:
    """Turns a boxed or tagged answer into a line that says so."""
    text = _LATEX_STYLE.sub(r"\1", _LATEX_STYLE.sub(r"\1", text))
    return _MARKED_ANSWER.sub(
        lambda match: f"\n{MARKED_ANSWER_CUE}{(match[1] or match[2] or '').strip()}\n", text
    )


def plain(text: str) -> str:
    """Without markup or quotes, with single spaces, and with one spelling of each label."""
    text = without_fences(text).translate(_SAME_CHARACTER)
    for pattern, spelling in _NOTATION:
        text = pattern.sub(spelling, text)
    text = spell_out_marked_answers(text)
    text = _DECORATION.sub("", _LINE_BREAK.sub("\n", _STRUCK_OUT.sub("", text)))
    text = _DOUBLE_BRACKETS.sub(r"(\1\2\3)", text)
    lines = (_EQUATION_TAG.sub(r"\1", _without_table(" ".join(line.split()))) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", _LINE_MARKS.sub("", "\n".join(lines))).strip()


def without_afterword(text: str) -> str:
    """Without the rule, note or farewell that may follow an answer."""
    for _round in range(3):
        body, _, line = text.rpartition("\n")
        if body and _AFTERWORD.fullmatch(line):
            text = body.rstrip()
    return text


def part_numbers(text: str, options: Sequence[str]) -> str:
    """Makes '2. 3월' of '2.3월', where the second option is 3월."""
    for number, option in enumerate(options, 1):
        joined = f"{number}.{option.rstrip('.')}"
        if re.match(r"\d+[^\d.]", option) and not any(joined in other for other in options):
            text = re.sub(rf"(?<![\d.]){number}\.(?={re.escape(option.rstrip('.'))})", f"{number}. ", text)
    return text


def _without_table(line: str) -> str:
    """Turns the row '| B | 정답 |' into 'B: 정답'."""
    if not (line.startswith("| ") and line.endswith(" |")):
        return line
    return ": ".join(cell.strip() for cell in line.strip("|").split("|"))
