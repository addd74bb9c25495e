"""Which type of benchmark a file or folder holds, where no config says."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from korbench_dagster.benchmarks.multiple_choice.columns import Columns, NoOptionsError, read_exam
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import files_below
from korbench_dagster.readers import TABLE_SUFFIXES, ReadOptions, column_key, read_table, table_names


def type_of(
    path: Path,
    settings: Mapping[str, Any],
    *,
    has_judge: bool,
    columns: Columns = Columns(),  # noqa: B008 (frozen)
    options: ReadOptions = ReadOptions(),  # noqa: B008
) -> str:
    """It goes by the columns, never by which type can read the rows, so a faulty exam is still refused."""
    files = [path / name for name in sorted(table_names(files_below(path)))] if path.is_dir() else [path]
    if not files:
        raise KorbenchError(f"{path} has no file in {', '.join(TABLE_SUFFIXES)}. Name another folder.")
    if all(column_key(file.stem).startswith("haeraebenchv1") for file in files):
        return "haerae"
    with suppress(KorbenchError):
        read_table(files[0], required=["instruction_id_list"], options=options)
        return "instructions"
    if "match" in settings:
        return "short_answer"
    if "rubric" in settings:
        return "judged"
    try:
        read_exam(files[0], columns, options)
    except NoOptionsError:
        named = settings.get("columns")
        if not (isinstance(named, Mapping) and "choices" in named):
            return "judged" if has_judge else "short_answer"
    except KorbenchError:
        return "judged" if has_judge else "multiple_choice"  # which will say what is wrong
    return "multiple_choice"
