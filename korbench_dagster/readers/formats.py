"""Choosing a file, and the reader for it."""

import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.delimited import read_delimited
from korbench_dagster.readers.options import ReadOptions
from korbench_dagster.readers.structured import read_json
from korbench_dagster.readers.table import Schema, Table, column_key

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")
# These cannot be read. They are listed so that a sheet saved as one is refused, not overlooked.
_OTHER_SHEETS = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".cell")
_OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
_ZIP_MAGIC = b"PK\x03\x04"
_GIT_LFS_POINTER = b"version https://git-lfs"


def read_table(
    path: Path | str,
    *,
    required: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] = {},
    options: ReadOptions = ReadOptions(),  # noqa: B008 (frozen)
    verbatim: bool = False,
) -> Table:
    """Reads a file in any of the `TABLE_SUFFIXES` formats, or raises a KorbenchError that says why not.

    Headers match the `required` names and the `aliases` (name -> other spellings) whatever their case,
    spacing, underscores and Unicode form. Those names also locate the header below a title.
    Unless `verbatim`, Hangul jamo are composed, and cells of a file converted to CRLF get their LF back.
    """
    path = Path(path)  # Never resolved: in the Hub's cache, only the link has a suffix.
    suffix, schema = path.suffix.lower(), Schema(required, aliases)
    try:
        _check_file(path, suffix)
        if suffix == ".xlsx":
            from korbench_dagster.readers.excel import read_excel

            return read_excel(path, schema, options, verbatim)
        if suffix == ".parquet":
            from korbench_dagster.readers.parquet import read_parquet

            return read_parquet(path, schema, verbatim)
        read = read_json if "json" in suffix else read_delimited
        return read(path, schema, options, verbatim)
    except OSError as error:
        raise KorbenchError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None


def _check_file(path: Path, suffix: str) -> None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise KorbenchError(
            f"{path} is not a regular file. Name a file in one of: {', '.join(TABLE_SUFFIXES)}."
        )
    limits.check_bytes(path, status.st_size)
    with path.open("rb") as file:
        start = file.read(len(_GIT_LFS_POINTER))
    if suffix == ".xls" or start.startswith(_OLD_OFFICE_MAGIC):
        raise KorbenchError(
            f"{path} is an old Office file, such as .xls, or has a password. "
            "Save it as .xlsx or CSV, without one."
        )
    # Excel saves its tab-separated "Unicode Text" as .txt.
    if suffix not in (*TABLE_SUFFIXES, ".txt"):
        raise KorbenchError(
            f"{path} is not in a known format. Save it as one of: {', '.join(TABLE_SUFFIXES)}."
        )
    if start == _GIT_LFS_POINTER:
        raise KorbenchError(
            f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
        )
    if start.startswith(_ZIP_MAGIC) and suffix != ".xlsx":
        raise KorbenchError(f"{path} is a workbook or a zip archive. Rename it to .xlsx, or unpack it.")


def table_names(names: Iterable[str]) -> list[str]:
    """The tables in a listing, without hidden files, Excel's lock files and the Hub's metadata."""
    return [
        name
        for name in names
        if PurePosixPath(name).suffix.lower() in TABLE_SUFFIXES
        and PurePosixPath(name).name not in ("dataset_info.json", "dataset_infos.json")
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in PurePosixPath(name).parts)
    ]


def sheet_names(names: Iterable[str], *further_suffixes: str) -> list[str]:
    """What people may have filled in, without hidden files and Excel's lock files."""
    return [
        name
        for name in names
        if PurePosixPath(name).suffix.lower() in (*TABLE_SUFFIXES, *_OTHER_SHEETS, *further_suffixes)
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in PurePosixPath(name).parts)
    ]


def sheets_below(folder: Path, *further_suffixes: str) -> list[Path]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(folder / name for name in sheet_names(names, *further_suffixes))


def find_by_stem(names: Iterable[str], stem: str) -> str | None:
    """The one table in a listing with this stem, in any format, case and sub-folder."""
    found = sorted(
        name for name in table_names(names) if column_key(PurePosixPath(name).stem) == column_key(stem)
    )
    if len(found) > 1:
        raise KorbenchError(
            f"Several files could be '{stem}': {', '.join(found)}. Keep only one in the folder."
        )
    return found[0] if found else None
