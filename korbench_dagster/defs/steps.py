"""What all steps share: how they fail and log, and how they describe their tables."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.pipeline.work import Listener, Work
from korbench_dagster.project import Cell
from korbench_dagster.warehouse.schema import BASE_TABLES
from korbench_dagster.warehouse.store import Store

_LOG_EVERY_SECONDS = 15
_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 3, 120


@contextmanager
def failing_plainly() -> Iterator[None]:
    """A problem that the user can fix fails the step with its message. A bug keeps its traceback."""
    try:
        yield
    except (KorbenchError, OSError) as error:
        raise dg.Failure(explain(error), allow_retries=False) from None


def column_schema(table: str) -> dict[str, Any]:
    columns = [_column(name, sql, text) for name, (sql, text) in BASE_TABLES[table].columns.items()]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def table_metadata(store: Store, file: str, comments: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The row count and a preview; with `comments`, the columns too."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(store.path(file))
    first = next(parquet.iter_batches(_PREVIEW_ROWS, use_threads=False), None)
    # A table, since Markdown would let a model's text load images.
    records = (
        [dg.TableRecord({k: _previewed(v) for k, v in row.items()}) for row in first.to_pylist()]
        if first
        else []
    )
    metadata: dict[str, Any] = {"dagster/row_count": parquet.metadata.num_rows}
    if records:
        names = dg.TableSchema([dg.TableColumn(name) for name in parquet.schema_arrow.names])
        metadata["preview"] = dg.MetadataValue.table(records, names)
    if comments is not None:
        columns = [_column(f.name, str(f.type), comments.get(f.name)) for f in parquet.schema_arrow]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    return metadata


def _column(name: str, kind: str, comment: str | None) -> dg.TableColumn:
    # The UI reads it as Markdown, which drops what looks like a tag.
    return dg.TableColumn(name, kind, comment and comment.replace("<", "&lt;"))


def _previewed(value: Any) -> str | None:
    if value is None:
        return None
    text = str(round(value, 4) or float(f"{value:.2g}") if isinstance(value, float) else value)
    return text if len(text) <= _PREVIEW_CHARACTERS else f"{text[:_PREVIEW_CHARACTERS]}…"


class _StepLog(Listener):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        self._log = context.log
        self._logged_at = time.monotonic()

    def log(self, message: str) -> None:
        self._log.info(message)

    def progress(self, cell: Cell, done: int, total: int) -> None:
        if done == 0 or time.monotonic() - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            self.log(f"{cell}: {done} of {total} requests answered.")


@contextmanager
def logged(context: dg.AssetExecutionContext, work: Work) -> Iterator[None]:
    work.listeners.append(_StepLog(context))
    try:
        yield
    finally:
        work.listeners.pop()
