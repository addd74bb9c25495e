"""Finding and reading files in KorNAT's layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from korbench_dagster.benchmarks.base import HubSource, Listing
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import ReadOptions, Row, column_key, find_by_stem, read_table, table_names

SOURCE = HubSource("datumo/KorNAT")
LETTERS = "ABCDE"
COLUMNS: Mapping[str, Sequence[str]] = {
    "id": ("question_id", "item_id", "번호", "문항번호"),
    "Category": ("분류", "범주", "카테고리"),
    "Question": ("질문", "문제", "문항"),
    **{
        letter: (f"보기{number}", f"선택지{number}", f"option{number}")
        for number, letter in enumerate("ABCDEF", 1)
    },
}
_UNLABELLED = (
    "Nothing can be scored without the labels. Most of the Parquet copies in jiyounglee0523/KorNAT lack "
    "them. Use the files of datumo/KorNAT, which kornat_social and kornat_knowledge download if `path` "
    "is left out, or fill in the column."
)


def published_file(listing: Listing, part: str) -> list[str]:
    """The file of one part, such as `social-values`, under its own name or as a copy names it."""
    if listing.is_single_file:
        return list(listing.names)
    tables = sorted(table_names(listing.names))
    copies = [name for name in tables if column_key(Path(name).stem) == column_key(f"{part}-test")]
    if exact := find_by_stem(listing.narrowed_by_card(copies) or copies, f"{part}-test"):
        return [exact]
    similar = [name for name in tables if column_key(part) in column_key(name)]
    if len(similar) == 1:
        return similar
    found = ", ".join((similar or tables)[:20]) or "none"
    fix = "Point `path` at the file itself" if listing.is_local else "Set `revision`, or `path` to a copy"
    raise KorbenchError(f"{listing.location} has no {part}-test.csv. Tables found: {found}. {fix}.")


def labelled_rows(
    path: Path, count: int, aliases: Mapping[str, Sequence[str]], options: ReadOptions
) -> list[Row]:
    """The rows of a file with `count` options, each of which has something under Answer."""
    required = ("Question", *LETTERS[:count])
    table = read_table(path, required=required, aliases={**COLUMNS, **aliases}, options=options)
    if not table.rows:
        raise KorbenchError(f"{path} has a header but no questions. Add rows below it.")
    if "Answer" not in table.columns:
        raise KorbenchError(f"{path} has no column 'Answer', only {', '.join(table.headers)}. {_UNLABELLED}")
    unlabelled = [row for row in table.rows if not row.text("Answer").strip()]
    if unlabelled:
        raise unlabelled[0].error(
            f"'Answer' is empty in {len(unlabelled):,} of {len(table.rows):,} rows. {_UNLABELLED}"
        )
    return table.rows


def cell(row: Row, column: str) -> str:
    """One text, or "" if the cell is empty or the file has no such column."""
    if isinstance(row.get(column), list | dict | bytes):
        raise row.error(f"'{column}' must hold one text or number, not {row.text(column)[:40]}.")
    return row.text(column)


def filled(row: Row, column: str) -> str:
    text = cell(row, column)
    if not text.strip():
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.")
    return text


def texts_of(row: Row, count: int, *, allow_gaps: bool = False) -> tuple[str, tuple[str, ...]]:
    """The question and the options. One gap in a published row is a defect to report, not an error."""
    beyond = chr(ord("A") + count)
    if row.text(beyond).strip():
        raise row.error(
            f"there is an option {beyond}, but this type has {count} options. Remove it, or correct `type`."
        )
    columns = ("Question", *LETTERS[:count])
    is_one_gap = allow_gaps and sum(not cell(row, column).strip() for column in columns) == 1
    question, *choices = ((cell if is_one_gap else filled)(row, column) for column in columns)
    return question, tuple(choices)
