"""JSON, JSON Lines and Parquet, whose records name their own columns."""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.options import ReadOptions
from korbench_dagster.readers.table import (
    Header,
    MissingColumnsError,
    Row,
    Schema,
    Table,
    build_table,
    missing_columns,
)
from korbench_dagster.readers.text import compose_hangul, read_text

_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]')


class _SpeltFloat(float):
    """A JSON number that keeps its spelling, so that the option 1.50 is not shown as 1.5."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = str(spelling)
        return number

    def __str__(self) -> str:
        return self.spelling


def read_json(path: Path, schema: Schema, options: ReadOptions, verbatim: bool) -> Table:
    """Reads one document or one record a line, whatever the suffix says: both are saved under either."""
    text = read_text(path, options.encoding)
    if not text.strip():
        raise KorbenchError(f"{path} is empty. It needs at least one record.")
    _measure(path, text)
    start = len(text) - len(text.lstrip())
    first_line = text.count("\n", 0, start) + 1
    document, rest = _decode(path, text[start:], first_line)
    if rest.strip():
        return record_table(path, _json_lines(path, text), schema, unit="line", verbatim=verbatim)
    if isinstance(document, dict) and path.suffix.lower() == ".json":
        document = (
            _from_columns(document) if _is_record(document, schema) else _unwrap(path, document, schema)
        )
    if not isinstance(document, list):
        return record_table(path, [(first_line, document)], schema, unit="line", verbatim=verbatim)
    limits.check_shape(path, rows=len(document))
    return record_table(path, enumerate(document, 1), schema, unit="record", verbatim=verbatim)


def _measure(path: Path, text: str) -> None:
    """Counts before decoding, since a few bytes of JSON can become a hundred in memory."""
    if text.count(",") < limits.ROWS and text.count("[") + text.count("{") <= limits.CONTAINERS:
        return
    commas = [0]  # for each list or object that is open
    containers = cells = reached = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        start, end = token.span()
        found, reached = text.count(",", reached, start), end
        commas[-1] += found
        cells += found
        if commas[-1] >= limits.ROWS or cells > limits.CELLS:
            break
        if text[start] in "[{":
            commas.append(0)
            containers += 1
            if containers > limits.CONTAINERS:
                raise KorbenchError(
                    f"{path} has more than the limit of {limits.CONTAINERS:,} lists and objects. Split it."
                )
        elif text[start] != '"' and len(commas) > 1:
            commas.pop()
    else:
        commas[-1] += text.count(",", reached)
    limits.check_shape(path, rows=commas[-1] + 1, cells=cells)


def _is_record(document: dict[str, Any], schema: Schema) -> bool:
    return bool(schema.required) and not schema.missing(document)


def _from_columns(document: dict[str, Any]) -> Any:
    """The records of {"question": {"0": ...}}, as pandas saves by default, or of {"question": [...]}."""
    columns = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in document.values()]
    if len(columns) < 2 or not all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return document
    return [dict(zip(document, (cells[row] for cells in columns), strict=True)) for row in columns[0]]


def _unwrap(path: Path, document: dict[str, Any], schema: Schema) -> Any:
    """The records of a file such as {"version": 1, "data": [...]}."""
    keys = [
        key
        for key, value in document.items()
        if value and isinstance(value, list) and isinstance(value[0], dict)
    ]
    # Of several tables, as in our own export, the one with the most expected columns.
    fits = {key: len(schema.known(document[key][0])) for key in keys if _is_record(document[key][0], schema)}
    keys = [key for key in fits if fits[key] == max(fits.values())] or keys
    if len(keys) > 1:
        raise KorbenchError(f"{path} holds several lists of records: {', '.join(keys)}. Keep one to a file.")
    return document[keys[0]] if keys else document


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    limits.check_shape(path, rows=text.count("\n") or text.count("\r"))
    # str.splitlines would also break at U+2028, which JSON allows inside a string.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            record, rest = _decode(path, line.strip(), number)
            if rest:
                raise KorbenchError(
                    f"{path}, line {number}: text follows the record. Write one record a line."
                )
            yield number, record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise KorbenchError(f"an object has the key {key!r} twice. Remove one.")
        record[key] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_SpeltFloat)


def _decode(path: Path, text: str, line: int) -> tuple[Any, str]:
    """The first value in `text`, which starts on `line`, and the text after it."""
    try:
        value, end = _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        problem = f"this is not valid JSON ({error.msg}, column {error.colno}). Correct it."
    except RecursionError:
        problem = limits.deep_nesting()
    except KorbenchError as error:
        problem = str(error)
    except ValueError:
        problem = "a number has too many digits. Put it in quotes."
    else:
        return value, text[end:]
    raise KorbenchError(f"{path}, line {line}: {problem}")


def record_table(
    path: Path, records: Iterable[tuple[int, Any]], schema: Schema, *, unit: str, verbatim: bool
) -> Table:
    headers: dict[tuple[str, ...], Header] = {}
    rows = []
    for number, record in records:
        try:
            if not isinstance(record, dict):
                raise KorbenchError('a record must be an object, such as {"question": "..."}.')
            cells = [_checked(value, 1, verbatim) for value in record.values()]
            keys = tuple(record)
            if keys not in headers:
                headers[keys] = Header(path, [_checked(key, 1, False).strip() for key in keys], schema, unit)
        except KorbenchError as error:
            raise KorbenchError(f"{path}, {unit} {number}: {error}") from None
        limits.check_shape(path, columns=len(cells))
        if any(cell is not None and cell != "" for cell in cells):
            rows.append(Row(number, headers[keys], cells))
    names = list(dict.fromkeys(name for header in headers.values() for name in header.names))
    if not names:
        raise KorbenchError(f"{path} is empty. It needs at least one record.")
    if schema.missing(names):
        raise MissingColumnsError(f"{missing_columns(str(path), names, schema)} Rename the columns.")
    return build_table(path, names, rows, schema)


def _checked(value: Any, depth: int, verbatim: bool) -> Any:
    if isinstance(value, str):
        if len(value) > limits.CELL_CHARACTERS:
            raise KorbenchError(limits.long_cell())
        if _SURROGATE.search(value):
            raise KorbenchError(
                "the text holds half of a surrogate pair, such as \\ud83d. Remove or complete it."
            )
        return value if verbatim else compose_hangul(value)
    if isinstance(value, float) and math.isnan(value):
        return None  # how pandas writes an empty cell
    if not isinstance(value, list | tuple | dict):
        return value
    if depth >= limits.NESTING:
        raise KorbenchError(limits.deep_nesting())
    if isinstance(value, dict):
        return {
            _checked(key, depth, verbatim): _checked(part, depth + 1, verbatim) for key, part in value.items()
        }
    return [_checked(part, depth + 1, verbatim) for part in value]
