"""What all steps share: how they fail and log, and how they describe their tables."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dagster as dg

from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.pipeline.work import Listener, Work
from korbench_dagster.project import Cell
from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.database import View
from korbench_dagster.warehouse.schema import BASE_TABLES
from korbench_dagster.warehouse.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

_LOG_EVERY_SECONDS = 15
_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 3, 120
_MOST_BYTES_TO_COUNT = 200_000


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


def table_metadata(store: Store, *files: str, comments: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The row count and a preview; with `comments`, the columns too."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(store.path(files[0]))
    first = next(parquet.iter_batches(_PREVIEW_ROWS, use_threads=False), None)
    count = parquet.metadata.num_rows + sum(pq.read_metadata(store.path(file)).num_rows for file in files[1:])
    return {"dagster/row_count": count} | _described(first or parquet.schema_arrow.empty_table(), comments)


def view_metadata(store: Store, views: Mapping[str, View], name: str) -> dict[str, Any]:
    """A table that is computed when it is read gets a row count and a preview only while it is small."""
    view, needed = views[name], database.only(views, name)
    if not view.query:
        return table_metadata(store, *view.files, comments=view.columns)
    size = sum(store.path(file).stat().st_size for own in needed.values() for file in own.files)
    with database.connect() as connection:
        for own in needed:
            database.create_view(connection, own, needed[own], store.files_folder)
        if size > _MOST_BYTES_TO_COUNT:
            return _described(connection.table(name).limit(0).to_arrow_table(), view.columns)
        rows = connection.table(name).to_arrow_table()
    return {"dagster/row_count": len(rows)} | _described(rows.slice(0, _PREVIEW_ROWS), view.columns)


def _described(first: "pa.Table | pa.RecordBatch", comments: Mapping[str, str] | None) -> dict[str, Any]:
    # A table, since Markdown would let a model's text load images.
    records = [dg.TableRecord({k: _previewed(v) for k, v in row.items()}) for row in first.to_pylist()]
    metadata: dict[str, Any] = {}
    if records:
        names = dg.TableSchema([dg.TableColumn(name) for name in first.schema.names])
        metadata["preview"] = dg.MetadataValue.table(records, names)
    if comments is not None:
        columns = [_column(f.name, str(f.type), comments.get(f.name)) for f in first.schema]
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
