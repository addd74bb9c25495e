"""The checks on a benchmark's items. Each is an asset check on curated/<benchmark>."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.pipeline.facts import Finding

# These stop the evaluation when they fail with the severity "error". A benchmark's defects only warn.
BLOCKING = {
    "row_counts": "Each subset has its published number of rows. For a local path, a difference only warns.",
    "unique_ids": "No two items share an id.",
    "gold_in_range": "Each right answer is one of its item's options.",
}


def run_checks(
    benchmark: AnyBenchmark, items: Sequence[Item], defects: Sequence[Defect], *, is_sample: bool
) -> dict[str, Finding]:
    """`items` are those of the selected subsets, before `limit`."""
    repeated = [item_id for item_id, count in Counter(item.item_id for item in items).items() if count > 1]
    outside = [
        item.item_id for item in items if item.gold is not None and not 0 <= item.gold < len(item.choices)
    ]
    findings = {
        "row_counts": _row_counts(benchmark, items, is_sample),
        "unique_ids": _finding("error", repeated, "The id is used twice. Correct the source."),
        "gold_in_range": _finding("error", outside, "The right answer is not an option. Correct the source."),
    }
    for kind in benchmark.defect_kinds:
        found = [defect for defect in defects if defect.kind == kind]
        advice = f"{found[0].reason} The table errata lists them." if found else ""
        findings[kind] = _finding("warning", list(dict.fromkeys(defect.item_id for defect in found)), advice)
    return findings


def _finding(severity: Literal["warning", "error"], item_ids: Sequence[str], advice: str) -> Finding:
    which = f"{len(item_ids)} items, such as {item_ids[0]}" if len(item_ids) > 1 else "".join(item_ids)
    return Finding(severity=severity, count=len(item_ids), message=f"{which}: {advice}" if item_ids else "")


def _row_counts(benchmark: AnyBenchmark, items: Sequence[Item], is_sample: bool) -> Finding:
    counts, published = Counter(item.subset for item in items), {} if is_sample else benchmark.published_rows
    wrong = [f"{s} has {n} rows, not {published[s]}" for s, n in counts.items() if published.get(s, n) != n]
    total = None if is_sample or benchmark.settings.subsets else benchmark.published_total
    if total not in (None, len(items)):
        wrong.append(f"there are {len(items)} rows, not {total}")
    message = f"The rows differ from the published {benchmark.title}: {'; '.join(wrong)}." if wrong else ""
    if benchmark.settings.path or benchmark.settings.revision:
        return Finding(severity="warning", count=len(wrong), message=message)
    fix = " The dataset may have changed. To accept it, set `revision` to the commit in korbench.lock."
    return Finding(severity="error", count=len(wrong), message=message and message + fix)
