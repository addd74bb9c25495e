"""Parquet, read in small batches so that a file which expands without bound is stopped."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.structured import record_table
from korbench_dagster.readers.table import Schema, Table

_BATCH_ROWS = 128


def read_parquet(path: Path, schema: Schema, verbatim: bool) -> Table:
    try:
        with path.open("rb") as file:
            records = enumerate(_records(path, pq.ParquetFile(file)), 1)
            return record_table(path, records, schema, unit="record", verbatim=verbatim)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise KorbenchError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def _records(path: Path, file: Any) -> Iterator[dict[str, Any]]:
    groups = [file.metadata.row_group(index) for index in range(file.metadata.num_row_groups)]
    values = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
    limits.check_shape(path, rows=file.metadata.num_rows, columns=file.metadata.num_columns, cells=values)
    limits.check_bytes(path, sum(group.total_byte_size for group in groups), expanded=True)
    names = file.schema_arrow.names
    if len(set(names)) < len(names):
        raise KorbenchError(f"{path} has two columns named '{max(names, key=names.count)}'. Rename one.")
    # The metadata counts a repeated value once, so the real size shows only in reading.
    size = 0
    for batch in file.iter_batches(_BATCH_ROWS):
        size += sum(_decoded(column).nbytes for column in batch.columns)
        limits.check_bytes(path, size, expanded=True)
    for batch in file.iter_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
