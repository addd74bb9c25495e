"""What korbench itself costs when the models cost nothing. Exits 1 if a target is missed.

    python benchmarks/platform_overhead.py [--models 2 20]

The made-up project has random baselines x 5 shot counts x 5 benchmarks of 1,500 items. Each figure is the
wall time of a whole process. A full run is held against the same graph and runs with empty assets, on
Dagster's default storage and on the event log that korbench sets up.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

SHOTS, BENCHMARKS, ITEMS = [0, 1, 2, 3, 5], 5, 1500
KORBENCH = [sys.executable, "-m", "korbench_dagster"]


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[str], folder: Path) -> Usage:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, resources = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()[-3000:]}")
    return Usage(seconds, resources.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def best_of_three(command: list[str], folder: Path) -> float:
    return min(measure(command, folder).seconds for _ in range(3))


def write_config(folder: Path, models: int) -> None:
    benchmarks = {f"exam{n}": {"type": "multiple_choice", "path": f"exam{n}.csv"} for n in range(BENCHMARKS)}
    config = {
        "shots": SHOTS,
        "models": {f"random{seed}": {"backend": "baseline", "seed": seed} for seed in range(models)},
        "benchmarks": benchmarks,
    }
    (folder / "korbench.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")


def write_items(folder: Path, benchmarks: int, items: int) -> None:
    draws = random.Random(0)

    def words(count: int) -> str:
        return " ".join("".join(chr(0xAC00 + draws.randrange(2000)) for _ in range(3)) for _ in range(count))

    for number in range(benchmarks):
        with (folder / f"exam{number}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["category", "question", "A", "B", "C", "D", "answer"])
            for row in range(items):
                writer.writerow(
                    [f"part{row % 6}", words(20), *(words(2) for _ in range(4)), draws.choice("ABCD")]
                )


def run_empty_graph(storage: str) -> None:
    """The project's assets, checks, steps and runs, with nothing inside."""
    import dagster as dg

    from korbench_dagster.defs.graph import build_definitions
    from korbench_dagster.defs.instance import open_instance
    from korbench_dagster.defs.partitions import MODELS
    from korbench_dagster.defs.staleness import changes_asset
    from korbench_dagster.project import Project

    def emptied(real: dg.AssetsDefinition) -> dg.AssetsDefinition:
        @dg.multi_asset(name=real.op.name, specs=list(real.specs), check_specs=list(real.check_specs))
        def empty() -> Iterator[Any]:
            for key in graph.toposorted_asset_keys:
                if key in real.keys:
                    yield dg.MaterializeResult(asset_key=key)
            for check in real.check_specs:
                yield dg.AssetCheckResult(asset_key=check.asset_key, check_name=check.name, passed=True)

        return empty

    project = Project(Path.cwd())
    real = build_definitions(project)
    graph = real.resolve_asset_graph()
    assets = [emptied(asset) for asset in real.assets or () if isinstance(asset, dg.AssetsDefinition)]
    keys = [key for asset in assets for key in asset.keys]
    groups = {
        "prepare": [key for key in keys if key.path[0] in ("raw", "curated")],
        "evaluate": [key for key in keys if graph.get(key).is_partitioned],
        "publish": [key for key in keys if len(key.path) == 1 and key.path != ["report"]],
    }
    sources = [dg.AssetSpec("models", partitions_def=MODELS), dg.AssetSpec("ratings"), changes_asset(project)]
    jobs = [dg.define_asset_job(name, selection) for name, selection in groups.items()]
    defs = dg.Definitions([*assets, *sources], jobs=jobs, executor=dg.in_process_executor)
    instance = open_instance(project) if storage == "korbench" else dg.DagsterInstance.local_temp(".")
    instance.add_dynamic_partitions(str(MODELS.name), project.models)
    grid = [dg.MultiPartitionKey({"model": m, "shots": str(s)}) for m in project.models for s in SHOTS]
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    for job, partition in [("prepare", None), *(("evaluate", key) for key in grid), ("publish", None)]:
        defs.resolve_job_def(job).execute_in_process(quiet, instance, partition)


def report(label: str, ratio: float, target: float | None, detail: str) -> bool:
    is_met = target is None or ratio <= target
    verdict = "" if target is None else f"target {target:g}{'' if is_met else ', MISSED'}; "
    print(f"  {label:<50}{ratio:6.2f}x  ({verdict}{detail})", flush=True)
    return is_met


def benchmark(models: int, scratch: Path) -> tuple[Usage, bool]:
    print(f"{models} models x {len(SHOTS)} shot counts x {BENCHMARKS} benchmarks x {ITEMS} items", flush=True)
    folders = {name: scratch / name for name in ("real", "default", "korbench")}
    for folder in folders.values():
        folder.mkdir()
        write_config(folder, models)
    real, met = folders["real"], []
    write_items(real, BENCHMARKS, ITEMS)
    full = measure([*KORBENCH, "run"], real)
    for storage, target in (("default", 2), ("korbench", None)):
        empty = measure([sys.executable, str(Path(__file__).resolve()), "--empty", storage], folders[storage])
        detail = f"{full.seconds:.0f} s against {empty.seconds:.0f} s"
        met.append(
            report(
                f"full run / empty assets, {storage} storage", full.seconds / empty.seconds, target, detail
            )
        )
    imports = best_of_three([sys.executable, "-c", "import dagster, duckdb"], real)
    for command, label in (("status", "status"), ("run", "run with nothing to do")):
        seconds = best_of_three([*KORBENCH, command], real)
        met.append(
            report(
                f"{label} / import dagster, duckdb",
                seconds / imports,
                6,
                f"{seconds:.1f} s against {imports:.1f} s",
            )
        )
    return full, all(met)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=int, nargs="+", default=[2, 20], help="the sizes to measure")
    parser.add_argument("--empty", choices=["default", "korbench"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.pop("DAGSTER_HOME", None)
    os.environ.pop("KORBENCH_PROJECT", None)
    if options.empty:
        run_empty_graph(options.empty)
        return
    usages, met = [], []
    for models in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            usage, is_met = benchmark(models, Path(scratch))
        usages.append(usage)
        met.append(is_met)
    if len(usages) > 1:
        small, large, growth = usages[0], usages[-1], options.models[-1] / options.models[0]
        print(f"With {growth:g} times the data")
        for label, unit, a, b in zip(("time", "peak memory"), ("s", "MB"), small, large, strict=True):
            met.append(report(label, b / a, growth, f"{b:.0f} {unit} against {a:.0f} {unit}"))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
