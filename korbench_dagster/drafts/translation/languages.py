"""The languages that a set can be translated into."""

import re
from typing import NamedTuple


class Language(NamedTuple):
    code: str
    name: str
    script: str | None = None  # the inside of a character class; None for the Latin alphabet

    def is_in(self, text: str) -> bool:
        """Whether the text has one of its letters."""
        return bool(re.search(f"[{self.script or 'A-Za-z'}]", text))


_HAN = "\u3400-\u9fff"
LANGUAGES = {
    language.code: language
    for language in (
        Language("ko", "Korean", "가-힣ㄱ-ㅣ"),
        Language("ja", "Japanese", f"\u3040-\u30ff{_HAN}"),
        Language("zh", "Chinese", _HAN),
        Language("th", "Thai", "\u0e01-\u0e5b"),
        Language("hi", "Hindi", "\u0900-\u097f"),
        Language("ar", "Arabic", "\u0600-\u06ff"),
        Language("en", "English"),
        Language("de", "German"),
        Language("es", "Spanish"),
        Language("fr", "French"),
        Language("id", "Indonesian"),
        Language("vi", "Vietnamese"),
    )
}
