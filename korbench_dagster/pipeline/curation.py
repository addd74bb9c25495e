"""curated/<benchmark>: source files become typed, checked items."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.benchmarks.groups import with_groups_settled
from korbench_dagster.benchmarks.item_ids import subset_key
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Item
from korbench_dagster.pipeline import inputs, sources
from korbench_dagster.pipeline.facts import Coverage, ItemFacts
from korbench_dagster.pipeline.item_checks import run_checks
from korbench_dagster.project import Project
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Result, Store

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work


@dataclass(frozen=True)
class Items:
    pool: Sequence[Item]  # every row that was read
    selected: Sequence[Item]  # the test rows of the selected subsets
    scored: Sequence[Item]  # those within `limit`


def curate(work: "Work", step: "Step") -> Result[ItemFacts]:
    project, name = work.project, step.cell.benchmark
    files = sources.files_of(project, name)
    drafted = (
        {step.benchmark.draft_file: project.store.path(step.reviews.files["rows"])} if step.reviews else {}
    )
    items = read_items(step.benchmark, files | drafted)
    if sources.describe(project, name, files).version != step.raw.version:
        raise KorbenchError(f"The files of {name} changed while they were being read. Run again.")
    return store_items(project, step, items)


def read_items(benchmark: AnyBenchmark, files: Mapping[str, Path]) -> Items:
    pool = benchmark.read(files)
    present = {item.subset for item in pool if not item.is_example}
    if not present:
        raise KorbenchError(f"There are no items in {', '.join(map(str, files.values()))}. Check `path`.")
    for subset in benchmark.settings.subsets or ():
        if subset_key(subset) not in map(subset_key, present):
            raise KorbenchError(f"{benchmark.name} has no subset '{subset}'. {suggest(subset, present)}")
    for subset in present & {"all", "macro"}:
        raise KorbenchError(
            f"{benchmark.name} has a subset called '{subset}', which names an average. Rename it."
        )
    return _select(
        benchmark, with_groups_settled(pool, benchmark.settings.common("group_by") or (), benchmark.name)
    )


def load_items(store: Store, benchmark: AnyBenchmark, curated: Result[ItemFacts]) -> Items:
    pool = []
    for text in store.get(curated.files["pool"])["item"].to_pylist():
        values = json.loads(text)
        shares = values["distribution"]
        tuples = {"choices": tuple(values["choices"]), "distribution": shares and tuple(shares)}
        pool.append(Item(**values | tuples))
    return _select(benchmark, pool)


def refuse_failed_checks(curated: Result[ItemFacts]) -> None:
    for name, finding in curated.facts["checks"].items():
        if finding["count"] and finding["severity"] == "error":
            raise KorbenchError(f"The check {name} failed. {finding['message']}")


def _select(benchmark: AnyBenchmark, pool: Sequence[Item]) -> Items:
    selected = [item for item in pool if not item.is_example and benchmark.wants(item.subset)]
    limit, scored = benchmark.settings.limit, []
    seen: Counter[str] = Counter()
    for item in selected:
        seen[item.subset] += 1
        if limit is None or seen[item.subset] <= limit:
            scored.append(item)
    return Items(pool, selected, scored)


def store_items(project: Project, step: "Step", items: Items) -> Result[ItemFacts]:
    import pyarrow as pa

    benchmark, raw = step.benchmark, step.raw
    store, is_sample = project.store, raw.facts["is_sample"]
    defects = list(benchmark.defects(items.selected))
    flags: Coverage = {
        "dataset": _dataset_name(project, benchmark),
        "is_sample": is_sample,
        "is_limited": len(items.scored) < len(items.selected),
        "is_partial": _is_partial(benchmark, items),
        "is_unreviewed": bool(step.reviews and step.reviews.facts["is_unreviewed"]),
    }
    rows = map(_item_row, items.scored)
    # ASCII escapes keep the pool exact, whatever its text holds.
    pool = pa.table({"item": [json.dumps(vars(item), default=dict) for item in items.pool]})
    files = {
        "items": store.put(build_table("items", rows, benchmark=benchmark.name, **flags)),
        "pool": store.put(pool),
    }
    version = fingerprint([files, flags])
    files["errata"] = store.put(build_table("errata", map(vars, defects), benchmark=benchmark.name))
    facts: ItemFacts = {
        **flags,
        "rows": dict(Counter(item.subset for item in items.scored)),
        "checks": run_checks(benchmark, items.selected, defects, is_sample=is_sample),
        "data_revision": raw.facts["revision"],
        "data_hashes": raw.facts["sha256"],
    }
    if step.reviews:
        rows_hash = project.hashes.of(store.path(step.reviews.files["rows"]))
        facts["data_hashes"] = {**raw.facts["sha256"], f"reviews/{benchmark.draft}": rows_hash}
    return Result(step.inputs, version, files, facts)


def _item_row(item: Item) -> dict[str, Any]:
    has_gold = item.gold is not None and 0 <= item.gold < len(item.choices)
    return vars(item) | {
        "gold_text": item.choices[item.gold or 0] if has_gold and item.gold_text is None else item.gold_text,
        "groups": [f"{prefix}:{name}" for prefix, name in item.groups.items()],
        "extra": json.dumps(dict(item.extra), ensure_ascii=False),
    }


def _is_partial(benchmark: AnyBenchmark, items: Items) -> bool:
    counts = Counter(item.subset for item in items.selected)
    if benchmark.published_rows:
        return any(counts[subset] < rows for subset, rows in benchmark.published_rows.items())
    if benchmark.published_total:
        return len(items.selected) < benchmark.published_total
    known = {*getattr(benchmark, "subset_names", ()), *(item.subset for item in items.pool)}
    return not known <= set(counts)


def _dataset_name(project: Project, benchmark: AnyBenchmark) -> str:
    """Equal for two entries only if an item id means the same item in both."""
    settings = benchmark.settings
    place = settings.revision or ""
    if settings.path:
        path = Path(os.path.normpath(project.workspace.resolve(settings.path)))
        place = (path.relative_to(project.root) if path.is_relative_to(project.root) else path).as_posix()
    defaults = {field.name: field.default for field in fields(settings)}
    own = {
        key: value
        for key, value in inputs.plain_settings(benchmark, "items").items()
        if key != "type" and value not in (defaults[key], {})
    }
    drafted = benchmark.draft and f"draft {benchmark.draft}"
    return ":".join(filter(None, [settings.type, drafted, place, fingerprint(own)[:8] if own else None]))
