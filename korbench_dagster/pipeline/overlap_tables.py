"""What a scan says of today's items: the table `overlaps`, and the subsets that it adds to `metrics`.

They are worked out on publication, so a scan makes no result stale, and an outdated verdict is never shown.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.aggregation import metric_rows
from korbench_dagster.pipeline.facts import ItemFacts, MetricFacts
from korbench_dagster.pipeline.overlap_scan import (
    SCAN,
    ScanFacts,
    files_matching,
    load_scan,
    stamp_of,
    text_key,
)
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.project import Project
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Key, Result, Store

CLEAN, CONTAMINATED = "overlap:clean", "overlap:contaminated"
TOO_SHORT = "overlap:too_short"  # those of the clean items that could not be looked for


class VerdictFacts(TypedDict):
    n_items: int
    n_unscanned: int  # items that some file of the corpus has not been searched for
    too_short: list[str]
    contaminated: list[str]


class Overlaps(NamedTuple):
    plans: list[CellPlan]  # whose `metrics` have the subsets, where the verdicts are current
    files: dict[str, list[str]]  # of `overlaps`, by benchmark
    notices: list[str]


def verdicts_key(benchmark: str) -> Key:
    return *SCAN, benchmark


def with_overlaps(planner: Planner, plans: list[CellPlan]) -> Overlaps:
    project, store = planner.project, planner.project.store
    if not store.record_path(SCAN).exists():
        return Overlaps(plans, {}, [])
    scan, shown = load_scan(store), Overlaps([], {}, [])
    if scan is None:
        return Overlaps(plans, {}, [_withheld("every benchmark", "its scan is damaged or out of date")])
    present = (name for pattern in scan.facts["patterns"] for name in files_matching(project.root, pattern))
    corpus, scans = sorted({*scan.facts["corpus"], *present}), scan.facts["scans"]
    # A file that has been deleted or unmounted was still trained on, and keeps its verdicts.
    current = [
        name
        for name in corpus
        if name in scans and stamp_of(project.root / scans[name]["path"]) in (None, scans[name]["stamp"])
    ]
    subsets: dict[str, str] = {}
    lacking = []
    for name in project.benchmarks:
        if isinstance(curated := planner.benchmark(name), Result):
            verdicts = _verdicts(store, name, curated, scan, current, is_whole=current == corpus)
            shown.files[name] = [verdicts.files["overlaps"]]
            if verdicts.facts["n_unscanned"]:
                lacking.append(name)
            else:
                own = [plan for plan in plans if plan.cell.benchmark == name and plan.stale_reason is None]
                subsets |= _split_metrics(project, name, curated, verdicts, own)
    for plan in plans:
        if plan.result and (split := subsets.get(plan.result.files["metrics"])):
            plan = replace(plan, result=replace(plan.result, files=plan.result.files | {"metrics": split}))
        shown.plans.append(plan)
    if changed := sorted(set(corpus) - set(current)):
        shown.notices.append(_withheld("every benchmark", f"{changed[0]} has not been scanned as it is now"))
    elif lacking:
        shown.notices.append(_withheld(", ".join(lacking), "some items are new or have changed"))
    return shown


def _withheld(benchmarks: str, reason: str) -> str:
    return f"{CLEAN} is left out for {benchmarks}, since {reason}. `korbench overlap` brings it up to date."


def _verdicts(
    store: Store,
    benchmark: str,
    curated: Result[ItemFacts],
    scan: Result[ScanFacts],
    current: Sequence[str],
    *,
    is_whole: bool,
) -> Result[VerdictFacts]:
    import pyarrow as pa
    import pyarrow.compute as pc

    now = {
        "the items": curated.version,
        "the scan": fingerprint([scan.version, current, is_whole]),
        "the code": code_version(_verdicts).digest,
    }
    last = store.load(verdicts_key(benchmark))
    if last and last.inputs == now:
        return last
    ids = defaultdict(list)
    for item in store.get(curated.files["items"], ["item_id", "question", "passage", "choices"]).to_pylist():
        ids[text_key(item["question"], item["passage"], item["choices"])].append(item["item_id"])
    scanned, too_short = set(ids) if is_whole else set(), set()
    for file in {scan.facts["scans"][name]["texts"] for name in current}:
        texts = store.get(file)
        scanned &= set(texts["text"].to_pylist())
        too_short |= set(texts.filter(~pc.field("is_sought"))["text"].to_pylist())
    findings = store.get(scan.files["findings"])
    for column, wanted in (("file", current), ("text", list(ids))):
        findings = findings.filter(pc.is_in(findings[column], pa.array(wanted, pa.string())))
    rows = [row | {"item_id": item_id} for row in findings.to_pylist() for item_id in ids[row["text"]]]
    rows.sort(key=lambda row: (row["item_id"], row["file"]))
    contaminated = {row["item_id"] for row in rows if row["is_contaminated"]}
    facts = VerdictFacts(
        n_items=sum(map(len, ids.values())),
        n_unscanned=sum(len(own) for text, own in ids.items() if text not in scanned),
        too_short=sorted({item for text in too_short & set(ids) for item in ids[text]} - contaminated),
        contaminated=sorted(contaminated),
    )
    files = (last.files if last else {}) | {
        "overlaps": store.put(build_table("overlaps", rows, benchmark=benchmark))
    }
    return store.save(verdicts_key(benchmark), Result(now, files["overlaps"], files, facts))


def _split_metrics(
    project: Project,
    benchmark: str,
    curated: Result[ItemFacts],
    verdicts: Result[VerdictFacts],
    plans: Sequence[CellPlan],
) -> dict[str, str]:
    """For each cell's file of metrics, one with the subsets too. The record of the verdicts keeps them."""
    split = {}
    situation = fingerprint([verdicts.facts, curated.version, verdicts.inputs["the code"]])
    files = {"overlaps": verdicts.files["overlaps"]}
    for plan in plans:
        assert plan.result is not None
        key = fingerprint([situation, plan.result.version])
        files[key] = split[plan.result.files["metrics"]] = verdicts.files.get(key) or _with_subsets(
            project, benchmark, curated, plan.result, verdicts.facts
        )
    if files != verdicts.files:
        project.store.save(verdicts_key(benchmark), replace(verdicts, files=files))
    return split


def _with_subsets(
    project: Project,
    benchmark: str,
    curated: Result[ItemFacts],
    cell: Result[MetricFacts],
    verdicts: VerdictFacts,
) -> str:
    import pyarrow as pa
    import pyarrow.compute as pc

    store = project.store
    rows = store.get(cell.files["metrics"]).to_pylist()
    pooled: dict[str, list[dict[str, Any]]] = {CLEAN: rows}
    members = {CONTAMINATED: verdicts["contaminated"], TOO_SHORT: verdicts["too_short"]}
    chosen = {name: pc.field("item_id").isin(pa.array(ids)) for name, ids in members.items() if ids}
    if CONTAMINATED in chosen:
        chosen[CLEAN] = ~chosen[CONTAMINATED]
    if chosen:
        stored = {name: cell.files.get(name) for name in ("scores", "instruction_checks")}
        tables = {name: store.get(file) for name, file in stored.items() if file}
        tables["items"] = store.get(curated.files["items"])
        pooled |= {
            subset: metric_rows(
                project.benchmarks[benchmark], {name: table.filter(is_in) for name, table in tables.items()}
            )
            for subset, is_in in chosen.items()
        }
    added = [
        rows[0] | row | {"subset": subset}
        for subset, own in pooled.items()
        for row in own
        if row["subset"] == "all"
    ]
    return store.put(build_table("metrics", [*rows, *added]))
