"""Keeping text from being run as a formula or changed on its way through a spreadsheet."""

import re
import unicodedata

# Some spreadsheets skip leading space, and take the full-width forms too.
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CELL_LIMIT = 32_000  # Excel's is 32,767 UTF-16 units
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
CUT_NOTICE = "\n[셀에 다 들어가지 않아 잘림 / cut to fit the cell]"


def as_plain_text(text: str) -> str:
    """Puts an apostrophe before whatever would be a formula."""
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def as_cell_text(text: str) -> str:
    """For a workbook's cell that people will read, and may save again in any format."""
    text = without_controls(text)
    # Invisible spaces keep it from becoming a formula even once saved as CSV, and _x0041_ from reading as A.
    text = re.sub(r"^(?=\s*[=+\-@＝＋－＠])|(?<=_)(?=x[0-9A-Fa-f]{4}_)", "\u200b", text)
    units = text.encode("utf-16-le")
    if len(units) > 2 * _CELL_LIMIT:
        return units[: 2 * _CELL_LIMIT].decode("utf-16-le", "ignore") + CUT_NOTICE
    return text


def without_controls(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def bare_word(cell: str) -> str:
    """Without full-width forms, invisible characters, padding, or the apostrophe that marks text."""
    return re.sub("[\u200b-\u200d\ufe0f\ufeff]", "", unicodedata.normalize("NFKC", cell)).strip().lstrip("'")
