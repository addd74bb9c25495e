"""People's ratings: filled sheets in the project's ratings/ folder, joined to the keys that unblind them."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.spreadsheets import bare_word
from korbench_dagster.readers import Row, compose_hangul, read_table
from korbench_dagster.readers.formats import sheets_below
from korbench_dagster.warehouse.schema import build_table

if TYPE_CHECKING:
    import pyarrow as pa

FOLDER = "ratings"
KEY_SUFFIX = ".key.json"
KEY_FIELDS = (
    *("model", "benchmark", "shots", "protocol", "item_id", "variant"),
    *("question", "response", "exported_metrics", "exported_values"),
)
_ALIASES = {"rating": ("평가", "점수"), "rater": ("평가자",), "note": ("notes", "비고", "메모")}
_WORDS = {
    **dict.fromkeys(("o", "○", "◯", "⭕", "y", "yes", "true", "right", "예", "네", "맞음"), 1.0),
    **dict.fromkeys(("pass", "통과", "합격"), 1.0),
    **dict.fromkeys(("fail", "실패", "불합격"), 0.0),
    **dict.fromkeys(("△", "partly", "부분"), 0.5),
    **dict.fromkeys(("x", "×", "✕", "❌", "n", "no", "false", "wrong", "아니오", "아니요", "틀림"), 0.0),
}


def rating_files(root: Path) -> list[Path]:
    """The sheets and keys."""
    return sheets_below(root / FOLDER)


def read_ratings(root: Path) -> "pa.Table":
    files = rating_files(root)
    key_files = [path for path in files if path.name.endswith(KEY_SUFFIX)]
    keys = {code: rated for path in key_files for code, rated in _read_key(path).items()}
    ratings: dict[tuple[str, str], dict[str, Any]] = {}
    for path in (path for path in files if path not in key_files):
        for row, rating in _read_sheet(path, root / FOLDER, keys):
            first = ratings.setdefault((rating["rating_id"], rating["rater"]), rating)
            if first["rating"] != rating["rating"]:
                raise row.error(
                    f"{rating['rater']} already gave {rating['rating_id']} the rating {first['rating']:g} in "
                    f"{first['sheet']}. Remove one, or give each rater a file with a name of its own."
                )
    return build_table("ratings", (ratings[key] for key in sorted(ratings)))


def _read_key(path: Path) -> dict[str, dict[str, Any]]:
    try:
        rows = json.loads(path.read_bytes())
        key = {code: {name: row[name] for name in KEY_FIELDS} for code, row in rows.items()}
        build_table("ratings", key.values())  # for the types
        for code, row in rows.items():
            if "scale" in row:
                bottom, top = map(float, row["scale"])
                key[code]["scale"] = bottom / top, top
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ArithmeticError):
        raise KorbenchError(
            f"{path} is not a readable key. Restore it as `korbench ratings` wrote it, or move it and its "
            f"sheets out of {FOLDER}/."
        ) from None
    return key


def _read_sheet(path: Path, folder: Path, keys: Mapping[str, Any]) -> Iterator[tuple[Row, dict[str, Any]]]:
    sheet = Path(compose_hangul(str(path.relative_to(folder))))
    for row in read_table(path, required=("id", "rating"), aliases=_ALIASES).rows:
        if not row.text("rating").strip():
            continue
        code = bare_word(row.text("id")).upper()
        if code not in keys:
            raise row.error(
                f"the id {code[:40]!r} is in no key. Put the id back as it was, or the sheet's "
                f"*{KEY_SUFFIX} file back in {FOLDER}/."
            )
        own = {
            "rating_id": code,
            "rater": row.text("rater").strip() or sheet.with_suffix("").as_posix(),
            "rating": _points(row, *keys[code]["scale"]) if "scale" in keys[code] else _rating(row),
            "note": row.text("note").strip() or None,
            "sheet": sheet.as_posix(),
        }
        yield row, keys[code] | own


def _points(row: Row, lowest_fraction: float, top: float) -> float:
    number = re.fullmatch(rf"(\d+(?:[.,]\d+)?) ?(?:점|/ ?{top:g})?", bare_word(row.text("rating")))
    if number and lowest_fraction <= (fraction := float(number[1].replace(",", ".")) / top) <= 1:
        return fraction
    raise row.error(
        f"the rating {row.text('rating')[:40]!r} is not on the scale. Write a number from "
        f"{lowest_fraction * top:g} to {top:g}, or leave it empty."
    )


def _rating(row: Row) -> float:
    text = bare_word(row.text("rating")).casefold()
    if text in _WORDS:
        return _WORDS[text]
    if number := re.fullmatch(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?(%?)", text):
        value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if value <= 1:
            return value
    raise row.error(
        f"the rating {row.text('rating')[:40]!r} is not on the scale. Write 1 (right), 0.5 (partly) or "
        "0 (wrong), or leave it empty."
    )
