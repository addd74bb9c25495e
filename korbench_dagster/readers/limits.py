"""Bounds on what is read, so that a wrong or hostile file is refused before it fills the memory."""

from pathlib import Path

from korbench_dagster.core.errors import KorbenchError

FILE_BYTES = 256 * 2**20
EXPANDED_BYTES = 512 * 2**20  # of an XLSX or Parquet file, once decompressed
ROWS = 2_000_000
COLUMNS = 16_384
CELLS = 50_000_000
CONTAINERS = 8_000_000  # lists and objects in a JSON file
CELL_CHARACTERS = 1_000_000
NESTING = 32
HEADER_SEARCH_ROWS = 50


def check_bytes(path: Path, size: int, *, expanded: bool = False) -> None:
    limit, verb = (EXPANDED_BYTES, "expands to") if expanded else (FILE_BYTES, "is")
    if size > limit:
        raise KorbenchError(
            f"{path} {verb} more than the size limit of {limit // 2**20} MiB. Split the file."
        )


def check_shape(path: Path, *, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    if rows <= ROWS and columns <= COLUMNS and cells <= CELLS:
        return
    limit, unit = (
        (ROWS, "rows") if rows > ROWS else (COLUMNS, "columns") if columns > COLUMNS else (CELLS, "cells")
    )
    raise KorbenchError(f"{path} has more than the limit of {limit:,} {unit}. Split the file.")


def long_cell() -> str:
    return f"a cell is longer than the limit of {CELL_CHARACTERS:,} characters. Shorten it."


def deep_nesting() -> str:
    return f"lists and objects are nested deeper than the limit of {NESTING} levels. Flatten them."
