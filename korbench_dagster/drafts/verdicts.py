"""Reading filled review sheets. A row's code names its round and the very text that it showed."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.spreadsheets import bare_word, without_controls
from korbench_dagster.drafts.base import Fields
from korbench_dagster.readers import MissingColumnsError, Row, Table, column_key, compose_hangul, read_table
from korbench_dagster.readers.formats import sheets_below

FOLDER = "reviews"
OWN_COLUMNS = ("code", "item_id", "source", "flags", "earlier", "verdict", "reviewer", "note")
Decision = Literal["accept", "edit", "reject"]
_ALIASES = {"verdict": ("판정",), "reviewer": ("검토자", "검수자"), "note": ("notes", "비고", "메모")}
OWN_KEYS = frozenset(map(column_key, chain(OWN_COLUMNS, *_ALIASES.values())))
_SPELLINGS: Mapping[Decision, str] = {
    "accept": "accept accepted ok o ○ ◯ ⭕ y yes 승인 수락 채택 통과",
    "edit": "edit edited △ 수정",
    "reject": "reject rejected x × ✕ ❌ n no 거부 거절 반려 기각 삭제",
}
_DECISIONS = {word: decision for decision, words in _SPELLINGS.items() for word in words.split()}
_CODE = re.compile(r"(R[0-9]+-(?P<origin>[0-9A-F]{12})-[0-9A-F]{8})(?P<check>[0-9A-F]{3})")


class Verdict(NamedTuple):
    code: str
    decision: Decision | None  # None for a row that has none, but whose cells may have been edited
    reviewer: str
    note: str
    cells: Mapping[str, str]  # the whole row, by `column_key`
    sheet: str = ""  # Only where there is no decision, so that renaming a filled sheet changes nothing.

    @property
    def origin(self) -> str:
        return self.code.split("-")[1]


class Sheet(NamedTuple):
    stem: str
    origins: set[str]  # of the rows whose codes can be read
    verdicts: list[Verdict]
    fault: str | None = None  # why none of its verdicts can be read


def tidy(text: str) -> str:
    """A field's text, in the form that a sheet gives back."""
    return compose_hangul(without_controls(text)).replace("\u200b", "").strip()


def origin_of(source_text: str, purpose: str, fields: Fields, twins_before: int) -> str:
    """Names a draft by its text alone, so that its verdicts follow it to another row, id or draft name."""
    return _digest([tidy(source_text), purpose, _filled(fields), twins_before], 12)


def code_of(origin: str, fields: Fields, round_number: int) -> str:
    code = f"R{round_number}-{origin}-{_digest(_filled(fields), 8)}"
    return code + _digest(code, 3)  # A damaged code must not pass for that of an outdated text.


def read_sheets(root: Path, hash_of: Callable[[Path], str]) -> list[Sheet]:
    folder = root / FOLDER
    return [_read(path, folder, hash_of(path)) for path in sheets_below(folder, ".txt")]


@lru_cache(maxsize=256)
def _read(path: Path, folder: Path, _content_hash: str) -> Sheet:
    name, origins = path.relative_to(folder), set[str]()
    try:
        table = read_table(path, required=("code", "verdict"), aliases=_ALIASES)
        codes = list(map(_code_in, table.rows))
        origins = {code.split("-")[1] for code in codes if code}
        return Sheet(name.stem, origins, list(_verdicts_in(table, codes, name)))
    except MissingColumnsError as error:
        if path.suffix.lower() == ".txt":  # someone's notes, and not Excel's Unicode text
            return Sheet(name.stem, origins, [])
        return Sheet(
            name.stem, origins, [], f"{error} Restore the header, or move the file out of {FOLDER}/."
        )
    except KorbenchError as error:
        # A review has no such setting.
        return Sheet(name.stem, origins, [], str(error).replace("Set `sheet`.", "Save each as its own file."))


def _verdicts_in(table: Table, codes: Sequence[str | None], name: Path) -> Iterator[Verdict]:
    # A name that is typed once stands for the whole sheet.
    names = {tidy(row.text("reviewer")) for row in table.rows} - {""}
    unnamed = names.pop() if len(names) == 1 else tidy(name.with_suffix("").as_posix())
    for row, code in zip(table.rows, codes, strict=True):
        decision = _decision_in(row) if bare_word(row.text("verdict")) else None
        if code is None:
            if decision:
                raise row.error(
                    f"the code {bare_word(row.text('code'))[:40]!r} is not one that korbench wrote. Copy it "
                    "back from a sheet of `korbench review`, or clear the row's verdict."
                )
            continue
        cells = {header: _text_in(row, header, is_needed=bool(decision)) for header in table.headers}
        fields = {header: text for header, text in cells.items() if column_key(header) not in OWN_KEYS}
        if decision or not code.split("-")[2].startswith(_digest(_filled(fields), 8)):
            yield Verdict(
                code,
                decision,
                tidy(row.text("reviewer")) or unnamed,
                tidy(row.text("note")),
                {column_key(header): text for header, text in cells.items()},
                "" if decision else f"{FOLDER}/{name.as_posix()}",
            )


def _text_in(row: Row, header: str, *, is_needed: bool) -> str:
    """A cell with no value, such as #NAME?, holds up nothing until its row has a verdict."""
    try:
        return tidy(row.text(header))
    except KorbenchError:
        if is_needed:
            raise
        return "#"


def _code_in(row: Row) -> str | None:
    code = bare_word(row.text("code")).upper()
    parts = _CODE.fullmatch(code)
    return code if parts and parts["check"] == _digest(parts[1], 3) else None


def _decision_in(row: Row) -> Decision:
    word = bare_word(row.text("verdict")).casefold().rstrip(".")
    if word not in _DECISIONS:
        raise row.error(
            f"the verdict {word[:40]!r} is unknown. Write accept, edit or reject, or leave it empty."
        )
    return _DECISIONS[word]


def _filled(fields: Fields) -> Fields:
    return {name: text for name, text in fields.items() if text}


def _digest(value: object, length: int) -> str:
    return fingerprint(value)[:length].upper()
