"""Reading what drafts are made from: articles, passages and lists, as text files or tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.korean.morphology import normalise
from korbench_dagster.readers import TABLE_SUFFIXES, ReadOptions, Row, Table, as_text, limits, read_table
from korbench_dagster.readers.table import Schema
from korbench_dagster.readers.text import read_text

Aliases = Mapping[str, Sequence[str]]

_TEXT_SUFFIXES = (".txt", ".md")
_LITTER = re.compile(r"(?:^|/)(?:__MACOSX/|thumbs\.db$|desktop\.ini$)", re.IGNORECASE)
COLUMNS: Aliases = {
    "text": ("article", "passage", "body", "content", "context", "본문", "기사", "지문", "제시문", "내용"),
    "id": ("key", "아이디"),
    "title": ("headline", "제목"),
    "date": ("month", "published", "날짜", "일자", "작성일", "발행일"),
    "category": ("subject", "분류", "범주", "과목", "분야"),
}


class Document(NamedTuple):
    key: str  # it stays the same when other documents come, go or change
    text: str  # with its title as the first line
    name: str  # of its file, within the folder
    row: Row | None = None  # where the file is a table
    table: Table | None = None

    def cell(self, column: str) -> str:
        return cell(self.row, column) if self.row else ""


def tidy(text: str) -> str:
    """Without what differs between two savings of one text."""
    return "\n".join(" ".join(line.split()) for line in normalise(text).split("\n")).strip()


def one_line(text: str) -> str:
    return " ".join(normalise(text).split())


def cell(row: Row, column: str) -> str:
    if isinstance(row.get(column), list | dict | bytes):
        raise row.error(f"'{column}' must hold one text.")
    return tidy(row.text(column))


def read_documents(
    files: Mapping[str, Path], options: ReadOptions, columns: Mapping[str, Sequence[str]] = {}
) -> list[Document]:
    """One for each text file, and one for each row of a table."""
    documents: dict[str, Document] = {}
    seen: Counter[str] = Counter()
    for name, path in files.items():
        for document in (
            () if _LITTER.search(name) else _documents_in(normalise(name), path, options, columns)
        ):
            key = document.key
            if key in documents and (document.row is None or document.cell("id")):
                message = f"'{key}' is already the name of a text in {documents[key].name}. Rename one."
                raise document.row.error(message) if document.row else KorbenchError(f"{path}: {message}")
            seen[key] += 1
            key += f"+{seen[key]}" * (seen[key] > 1)
            documents[key] = document._replace(key=key)
    return list(documents.values())


def _documents_in(name: str, path: Path, options: ReadOptions, columns: Aliases) -> Iterator[Document]:
    aliases = {**COLUMNS, **columns}
    if (text := _prose(path, aliases, options, least_columns=2)) is not None:
        if not text:
            raise KorbenchError(f"{path} is empty. Put its text there, or remove the file.")
        yield Document(str(PurePosixPath(name).with_suffix("")), text, name)
        return
    table = read_table(path, required=("text",), aliases=aliases, options=options)
    for row in table.rows:
        if not cell(row, "text"):
            raise row.error("the text is empty. Fill it in, or remove the row.")
        text = f"{cell(row, 'title')}\n\n{cell(row, 'text')}".strip()
        # Without an id, rows are told apart by their content, since their numbers shift.
        key = cell(row, "id").removesuffix(".0") or fingerprint([text, cell(row, "question")])[:10]
        yield Document(key, text, name, row, table)


def listed(path: Path, columns: Aliases, options: ReadOptions) -> Iterator[dict[str, str]]:
    """The filled cells of each row, by column. A text file gives each of its lines, under ""."""
    if (text := _prose(path, columns, options, least_columns=1)) is not None:
        yield from ({"": line} for line in text.split("\n") if line)
        return
    table = read_table(path, aliases=columns, options=options)
    if not set(columns) & set(table.columns):
        names = ", ".join(f"'{name}' (or {others[-1]})" for name, others in columns.items())
        raise KorbenchError(f"{path} needs a header with one of {names}. Or save a plain list as .txt.")
    for row in table.rows:
        # JSON may give a whole column as one value.
        values = (list(own.values()) if isinstance(own, dict) else own for own in map(row.get, columns))
        for cells in zip_longest(*(own if isinstance(own, list) else [own] for own in values)):
            yield {
                name: text
                for name, own in zip(columns, cells, strict=True)
                if (text := one_line(as_text(own)))
            }


def text_of(path: Path, options: ReadOptions) -> str:
    try:
        limits.check_bytes(path, path.stat().st_size)
        return read_text(path, options.encoding)
    except OSError as error:
        raise KorbenchError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None


def _prose(path: Path, columns: Aliases, options: ReadOptions, *, least_columns: int) -> str | None:
    """The text of a file that is not a table."""
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return None
    if suffix not in _TEXT_SUFFIXES:
        raise KorbenchError(
            f"{path} is not in a known format. Save it as one of: "
            f"{', '.join((*_TEXT_SUFFIXES, *TABLE_SUFFIXES))}, or move it out of the folder."
        )
    text = text_of(path, options)
    # Excel saves a table as "Unicode Text" under .txt.
    headers = normalise(text).lstrip().partition("\n")[0].split("\t")
    is_table = suffix == ".txt" and len(headers) >= least_columns and Schema((), columns).known(headers)
    return None if is_table else tidy(text)
