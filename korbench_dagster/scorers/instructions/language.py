"""Which language a response is in, and its letter case."""

import re
import unicodedata

from korbench_dagster.scorers.instructions.answer import Answer, Verdict, cite, counted, without_markup
from korbench_dagster.scorers.instructions.detection import detected

_SCRIPTS = {
    "ARABIC": "ar fa ur",
    "BENGALI": "bn",
    "CJK": "ja zh zh-cn zh-tw",
    "CYRILLIC": "bg mk ru uk",
    "DEVANAGARI": "hi mr ne",
    "GREEK": "el",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "HANGUL": "ko",
    "HEBREW": "he",
    "KANNADA": "kn",
    "MALAYALAM": "ml",
    "TAMIL": "ta",
    "TELUGU": "te",
    "THAI": "th",
}
_SCRIPT_OF = {code: script for script, codes in _SCRIPTS.items() for code in codes.split()}
_READ = 20_000  # characters at the start of a response
_PROSE = 6  # words. A shorter run in another script may be a name, and a detector errs on a shorter reply.
_NOT_PROSE = re.compile(r"```(?!json).*?```|https?://\S+|\$[^$\n]+\$", re.DOTALL | re.IGNORECASE)
_KANA = re.compile("[ぁ-ヿ]")
_LATIN_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ÿ]+(?:[-'’.][A-Za-z]+)*")


def response_language(answer: Answer, language: str) -> Verdict:
    script = _SCRIPT_OF.get(language, "LATIN")
    text = without_markup(answer.own[:_READ])
    # The prompt may demand words in another language.
    for demanded in answer.demanded_words:
        text = text.replace(demanded, " ")
    own_words, n_words = [], 0
    for sentence in re.split(r"\n|(?<=[.?!।。])\s", _NOT_PROSE.sub("\n", text)):
        words = [word for word in sentence.split() if any(map(str.isalpha, word))]
        own = [word for word in words if script in _scripts(word)]
        if not own and len(words) >= _PROSE:
            return Verdict(False, f"{cite(sentence)} is in another language.")
        own_words += own
        n_words += len(words)
    if not own_words or 3 * len(own_words) < n_words:
        return Verdict(False, f"Little or none of it is in the script of '{language}'.")
    found = _language_of(own_words, script, language)
    return Verdict(found == language, f"Its language is '{found}'.")


def _scripts(word: str) -> set[str]:
    names = (unicodedata.name(letter, "?").split()[0] for letter in set(word) if letter.isalpha())
    return {"CJK" if name.startswith(("HIRAGANA", "KATAKANA")) else name for name in names}


def _language_of(words: list[str], script: str, wanted: str) -> str:
    text = " ".join(words).lower()  # The detector skips words in capitals.
    if script == "CJK":
        return "ja" if _KANA.search(text) else "zh" if wanted == "ja" else wanted
    if script != "LATIN":
        return detected(text, among=_SCRIPTS[script].split()) or wanted
    return detected(text, among=(wanted, "en") if 2 * len(words) <= _PROSE else ()) or "unknown"


def english_capital(answer: Answer) -> Verdict:
    return _in_english(answer, next((w for w in answer.own.split() if w != w.upper()), None), "capitals")


def english_lowercase(answer: Answer) -> Verdict:
    text = answer.own.replace(answer.argument("postscript_marker") or "\n", "\n")
    return _in_english(answer, next((w for w in text.split() if w != w.lower()), None), "lower case")


def _in_english(answer: Answer, wrong_word: str | None, case: str) -> Verdict:
    if wrong_word:
        return Verdict(False, f"{cite(wrong_word)} is not in {case}.")
    language = response_language(answer, "en")
    return Verdict(True, f"It is English in {case}.") if language.passed else language


def capital_words(answer: Answer, capital_frequency: int, capital_relation: str) -> Verdict:
    words = ["", *_LATIN_WORD.findall(answer.own), ""]
    # `I` and `A` are capitals in any text, so they count only beside a word in capitals.
    count = sum(
        word.isupper() and any(len(near) > 1 and near.isupper() for near in words[n - 1 : n + 2])
        for n, word in enumerate(words)
    )
    return counted("Words in capitals", count, capital_frequency, capital_relation)
