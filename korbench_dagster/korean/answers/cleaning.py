"""Taking a reply down to plain text. Every repetition is bounded, so that the time stays linear."""

import json
import re
import unicodedata

from korbench_dagster.thinking import split_thinking

_SPECIAL_TOKENS = re.compile(
    r"<[|｜][^<>\n]{1,30}[|｜]>|\[\|\w{1,20}\|\]|</s>|<(?:eos|pad|end_of_turn)>|[\u200b-\u200d\u2060\ufeff]"
)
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
    r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|boldsymbol|underline) ?\{([^{}]{0,500})\}"
)
_MARKED_ANSWER = re.compile(
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]{0,100}\}){0,500})\}|<(?:answer|정답)>([^<]{0,500})</(?:answer|정답)>",
    re.IGNORECASE,
)
_STRUCK_OUT = re.compile(r"~~[^~\n]{1,200}~~")
_LINE_BREAK = re.compile(r"\r\n?|<br ?/?>|</(?:p|li|div|h\d)>")
_DECORATION = re.compile(
    r"</?(?:b|i|u|p|em|strong|span|div|code|mark|li|ul|ol|h\d)(?: [^<>]{0,100})?>|\\(?:left|right)\b|\\[()\[\],;!]"
    r"|(?<!\d)\*|\*(?!\d)|__|(?<![^\W_])_|_(?![^\W_])|(?<=[A-J\d])_(?=[가-힣])|[`$\"“”‘「」『』\ufe0f\u20e3]"
    r"|(?<![A-Za-z])'|'(?![a-z])"
)
_LINE_MARKS = re.compile(r"^(?: ?(?:#{1,6}|>|[-+](?= )|[•▶►→⇒👉])){1,4} ?", re.MULTILINE)

_SAME_CHARACTER = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_SAME_CHARACTER |= {ord(first) + n: chr(ord("①") + n) for first in "❶➀➊⓵⑴" for n in range(10)}
_SAME_CHARACTER |= {ord(first) + n: f"({chr(ord('A') + n)})" for first in "Ⓐⓐ" for n in range(26)}
_SAME_CHARACTER |= {ord(unicodedata.normalize("NFKD", jamo)): jamo for jamo in "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ"}
_SAME_CHARACTER |= {ord(old): new for old, new in zip("’。【】〔〕−", "'.[][]-", strict=True)}


def final_text(reply: str) -> str:
    """The reply without thinking or a tokenizer's special tokens, composed and trimmed."""
    return unicodedata.normalize("NFC", _SPECIAL_TOKENS.sub("", split_thinking(reply).answer)).strip()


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
    return _MARKED_ANSWER.sub(lambda match: f"\n최종 정답: {(match[1] or match[2] or '').strip()}\n", text)


def plain(text: str) -> str:
    """Without markup or quotes, with single spaces, and with one spelling of each label."""
    text = spell_out_marked_answers(without_fences(text).translate(_SAME_CHARACTER))
    text = _DECORATION.sub("", _LINE_BREAK.sub("\n", _STRUCK_OUT.sub("", text)))
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", _LINE_MARKS.sub("", "\n".join(lines))).strip()
