"""Parquet, measured before it is read so that a file which expands without bound is stopped."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.structured import record_table
from korbench_dagster.readers.table import Schema, Table

_BATCH_ROWS = 128
_MEASURED_ROWS = 4096


def read_parquet(path: Path, schema: Schema, verbatim: bool) -> Table:
    try:
        with path.open("rb") as file:
            return record_table(
                path, enumerate(_records(path, file), 1), schema, unit="record", verbatim=verbatim
            )
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise KorbenchError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def _records(path: Path, source: BinaryIO) -> Iterator[dict[str, Any]]:
    file = pq.ParquetFile(source)
    groups = [file.metadata.row_group(index) for index in range(file.metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    values = sum(chunk.num_values for chunk in chunks)
    limits.check_shape(path, rows=file.metadata.num_rows, columns=file.metadata.num_columns, cells=values)
    limits.check_bytes(path, sum(group.total_byte_size for group in groups), expanded=True)
    widths = {column.path: column.length or 0 for column in file.schema}  # of fixed-width values
    limits.check_bytes(path, sum(c.num_values * widths[c.path_in_schema] for c in chunks), expanded=True)
    names = file.schema_arrow.names
    if len(set(names)) < len(names):
        raise KorbenchError(f"{path} has two columns named '{max(names, key=names.count)}'. Rename one.")
    _measure(path, source, chunks)
    for batch in file.iter_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _measure(path: Path, source: BinaryIO, chunks: Sequence[Any]) -> None:
    """The metadata counts a repeated text once. Reading it as a dictionary sizes it without repeating it."""
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    # Texts that are stored as differences can only be decoded, so few are at a time.
    deltas = [chunk for chunk in texts if any(name.startswith("DELTA") for name in chunk.encodings)]
    as_dictionary = {chunk.path_in_schema for chunk in texts} - {chunk.path_in_schema for chunk in deltas}
    largest = max((chunk.total_uncompressed_size for chunk in deltas), default=1)
    rows = max(1, min(_MEASURED_ROWS, limits.EXPANDED_BYTES // (4 * largest + 1)))
    size = 0
    for batch in pq.ParquetFile(source, read_dictionary=sorted(as_dictionary)).iter_batches(rows):
        sizes = [_sizes(column) for column in batch.columns]
        size += sum(total for total, _ in sizes)
        limits.check_bytes(path, size, expanded=True)
        if any(longest > limits.CELL_CHARACTERS for _, longest in sizes):
            raise KorbenchError(f"{path}: {limits.long_cell()}")


def _sizes(array: Any) -> tuple[int, int]:
    """Its bytes once decoded, and the characters of its longest text."""
    kind = array.type
    if pa.types.is_map(kind):
        return _sizes(array.values)
    if pa.types.is_nested(kind):
        parts = [
            _sizes(part) for part in (array.flatten() if pa.types.is_struct(kind) else [array.flatten()])
        ]
        return sum(total for total, _ in parts), max((longest for _, longest in parts), default=0)
    values = array.dictionary if pa.types.is_dictionary(kind) else array
    is_text = values.type in (pa.string(), pa.large_string())
    if not (is_text or values.type in (pa.binary(), pa.large_binary())):
        return array.nbytes, 0
    lengths = pc.binary_length(values)
    total = pc.sum(lengths if values is array else lengths.take(array.indices)).as_py() or 0
    return total, (pc.max(pc.utf8_length(values)).as_py() or 0) if is_text else 0
