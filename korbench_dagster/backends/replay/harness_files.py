"""The files in an output folder of lm-evaluation-harness: a log for each task, and the run's results."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from korbench_dagster.core.errors import KorbenchError

FAMILIES = ("haerae", "kmmlu", "click", "kobest")
_LAST_FAMILY = re.compile(rf".*_((?:{'|'.join(FAMILIES)})_.+)")
_DATE = re.compile(r"_\d{4}-\d\d-\d\dT[\d.:_-]+")
_HEAD_BYTES = 4 * 2**20  # enough for the first record


def task_of(log: Path) -> str:
    """From samples_<task>_<date>.jsonl or, up to version 0.4.2, <model_args>_<task>.jsonl."""
    name = _DATE.split(log.stem)[0]
    if name.startswith("samples_"):
        return name.removeprefix("samples_")
    tasks = [task for path in _results_beside(log) for task in _shots_by_task(path)]
    if recorded := [task for task in tasks if f"_{name}".endswith(f"_{task}")]:
        return max(recorded, key=len)
    return found[1] if (found := _LAST_FAMILY.fullmatch(name)) else name


def is_harness_log(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        return False
    record = first_record(path)
    return "item_id" not in record and record.keys() >= {"doc_id", "resps"}


def is_results_file(path: Path) -> bool:
    """It is called results_<date>.json, or takes its name from --output_path."""
    if path.suffix != ".json":
        return False
    if not (path.name.startswith("results") or _date_of(path)):
        return first_record(path).keys() >= {"results", "n-shot"}
    return first_record(path).keys() >= {"results"} or (
        path.name.startswith("results") and any(path.parent.glob("samples_*.jsonl"))
    )


def recorded_shots(log: Path) -> set[int]:
    """The shot counts that the results beside a log give for its task. Those of another run are ignored."""
    beside = _results_beside(log)
    date = _date_of(log)
    same_run = [path for path in beside if _date_of(path) == date]
    possible = same_run or [path for path in beside if not (date and _date_of(path))]
    counts = [_shots_by_task(path).get(task_of(log)) for path in possible]
    return {count for count in counts if isinstance(count, int)}


def _results_beside(log: Path) -> list[Path]:
    return [path for path in sorted(log.parent.glob("*.json")) if is_results_file(path)]


def first_record(path: Path) -> dict[str, Any]:
    """Empty if it cannot be read; reading the whole file then says why."""
    try:
        stat = path.stat()
        return _first_record(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except (OSError, ValueError, RecursionError):
        return {}


@lru_cache(maxsize=256)
def _first_record(path: Path, stamp: tuple[int, ...]) -> dict[str, Any]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    text = head.decode(json.detect_encoding(head), "replace").lstrip("[ \r\n\t")
    record = json.JSONDecoder().raw_decode(text)[0]
    return record if isinstance(record, dict) else {}


def _shots_by_task(results: Path) -> dict[str, Any]:
    try:
        return dict((first_record(results) or json.loads(results.read_bytes())).get("n-shot", {}))
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise KorbenchError(
            f"{results} cannot be read for the shot count: {error}. Mend or remove it."
        ) from None


def _date_of(path: Path) -> str | None:
    match = _DATE.search(path.stem)
    return match[0] if match else None
