"""Reading tables as offices save them: CSV, TSV, XLSX, JSON, JSON Lines and Parquet."""

from korbench_dagster.readers.cells import as_list
from korbench_dagster.readers.formats import TABLE_SUFFIXES, find_by_stem, read_table, table_names
from korbench_dagster.readers.options import ReadOptions
from korbench_dagster.readers.table import MissingColumnsError, Row, Table, as_text, column_key
from korbench_dagster.readers.text import compose_hangul

__all__ = [
    "TABLE_SUFFIXES",
    "MissingColumnsError",
    "ReadOptions",
    "Row",
    "Table",
    "as_list",
    "as_text",
    "column_key",
    "compose_hangul",
    "find_by_stem",
    "read_table",
    "table_names",
]
