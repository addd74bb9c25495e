"""korbench sql"""

import csv
import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

import typer

from korbench_dagster.cli.common import ProjectOption, open_results
from korbench_dagster.cli.terminal import as_json, harmless, note, print_json, print_table
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.spreadsheets import as_plain_text

Format = Literal["table", "csv", "json"]
FormatOption = Annotated[Format, typer.Option("--format", help="json is exact; the others show text safely.")]
_WRITES = {"CREATE", "INSERT", "UPDATE", "DELETE", "DROP", "ALTER", "MERGE_INTO"}
_MOST_TABLE_ROWS = 2000


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. SHOW TABLES lists the tables.")],
    output_format: FormatOption = "table",
    project: ProjectOption = None,
) -> None:
    """Query the results."""
    import duckdb

    from korbench_dagster.warehouse.database import users_query, with_overlaps_quoted

    with open_results(project, may_be_empty=True) as connection:
        try:
            statements = connection.extract_statements(with_overlaps_quoted(query))
            if not statements:
                raise KorbenchError("The query is empty. Try: korbench sql 'SHOW TABLES'")
            if any(statement.type.name in ("COPY", "EXPORT") for statement in statements):
                raise KorbenchError("`korbench sql` writes no files. Use --format csv, or `korbench export`.")
            if statements[-1].type.name in _WRITES:
                raise KorbenchError(
                    "`korbench sql` only reads, so that change would be lost. "
                    "To keep a table of your own, put its "
                    "SELECT in the project's sql/ folder, or open korbench.duckdb with a DuckDB client."
                )
            for statement in statements:
                table = users_query(connection, partial(_result_of, connection, statement))
            if table is None:  # as after SET
                return
        except duckdb.Error as error:
            raise KorbenchError(f"The query failed. {error}") from None
    if output_format == "table" and len(table) > _MOST_TABLE_ROWS:
        note(f"Showing {_MOST_TABLE_ROWS:,} of {len(table):,} rows. --format csv or json prints all.")
        table = table.slice(0, _MOST_TABLE_ROWS)
    print_rows(
        table.column_names,
        list(zip(*(column.to_pylist() for column in table.columns), strict=True)),
        output_format,
    )


def _result_of(connection: Any, statement: Any) -> Any:
    relation = connection.sql(statement)
    return None if relation is None else relation.to_arrow_table()


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]], output_format: Format) -> None:
    if output_format == "table":
        print_table(columns, rows)
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows([_csv_cell(value) for value in row] for row in [columns, *rows])
    else:
        names = [
            f"{name}_{columns[:i].count(name)}" if name in columns[:i] else name
            for i, name in enumerate(columns)
        ]
        print_json([dict(zip(names, row, strict=True)) for row in rows])


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return as_json(value)
    return as_plain_text(harmless(value)) if isinstance(value, str) else value
