"""What a project's size costs its everyday commands. Exits 1 if a target is missed.

    python benchmarks/growth.py [--models 10 500] [--items 500]

Each made-up project has random baselines on two benchmarks. They are evaluated through the stages alone,
which is quicker than a run, and Dagster's history then gets an event for each of their steps. One more cell
is a new model on the first benchmark. Each figure is of a whole process, and the best of three.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import yaml
from platform_overhead import KORBENCH, Usage, measure, report, write_items

BENCHMARKS, TRIES = 2, 3
MOST_RATIO, MOST_MEGABYTES = 3, 1000


def write_config(folder: Path, models: int) -> None:
    config = {
        "models": {f"random{seed}": {"backend": "baseline", "seed": seed} for seed in range(models)},
        "benchmarks": {
            f"exam{n}": {"type": "multiple_choice", "path": f"exam{n}.csv"} for n in range(BENCHMARKS)
        },
    }
    (folder / "korbench.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")


def evaluate(folder: Path, benchmark: str) -> None:
    import dagster as dg

    from korbench_dagster.defs.instance import open_instance
    from korbench_dagster.defs.partitions import partition_of
    from korbench_dagster.pipeline.materialization import materialize
    from korbench_dagster.pipeline.plan import Planner
    from korbench_dagster.pipeline.stages import STAGES
    from korbench_dagster.pipeline.work import Work
    from korbench_dagster.project import Project

    project = Project(folder)
    with closing(Work(project)) as work, open_instance(project) as instance:
        for cell in (cell for cell in project.cells() if cell.benchmark == benchmark):
            for stage in Planner(project).cell(cell).stages:
                materialize(work, STAGES[stage], cell)
                if STAGES[stage].per_cell:
                    made = dg.AssetMaterialization([stage, benchmark], partition=partition_of(cell))
                    instance.report_runless_asset_event(made)


def stored_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob(".korbench/files/*"))


def commands_with(models: int, items: int, folder: Path) -> dict[str, Usage]:
    write_items(folder, BENCHMARKS, items)
    write_config(folder, models)
    with ProcessPoolExecutor(BENCHMARKS, get_context("spawn")) as pool:
        list(pool.map(evaluate, [folder] * BENCHMARKS, [f"exam{n}" for n in range(BENCHMARKS)]))
    first = measure([*KORBENCH, "run"], folder)
    print(f"{models} models x {BENCHMARKS} benchmarks x {items} items", flush=True)
    print(f"  publishing all of them at once: {first.seconds:.1f} s, {first.megabytes:.0f} MB", flush=True)
    tries = {
        name: [measure([*KORBENCH, name], folder) for _ in range(TRIES)] for name in ("status", "leaderboard")
    }
    before, tries["one more cell"] = stored_bytes(folder), []
    for seed in range(models, models + TRIES):
        write_config(folder, seed + 1)
        tries["one more cell"].append(
            measure([*KORBENCH, "run", "-m", f"random{seed}", "-b", "exam0"], folder)
        )
    print(f"  one more cell stores {(stored_bytes(folder) - before) / TRIES / 1000:,.0f} kB", flush=True)
    return {
        name: Usage(min(usage.seconds for usage in own), max(usage.megabytes for usage in own))
        for name, own in tries.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=int, nargs=2, default=[10, 500], help="the two sizes to compare")
    parser.add_argument("--items", type=int, default=500, help="in each benchmark")
    options = parser.parse_args()
    os.environ.pop("DAGSTER_HOME", None)
    os.environ.pop("KORBENCH_PROJECT", None)
    sizes, met = [], []
    for models in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            sizes.append(commands_with(models, options.items, Path(scratch)))
    print("With {1} models against {0}".format(*options.models))
    for name in sizes[0]:
        few, many = (size[name] for size in sizes)
        detail = f"{many.seconds:.2f} s against {few.seconds:.2f} s"
        met.append(report(name, many.seconds / few.seconds, MOST_RATIO, detail))
        detail = f"{many.megabytes:.0f} MB, and {few.megabytes:.0f} MB with few"
        met.append(report("  its peak memory / 1 GB", many.megabytes / MOST_MEGABYTES, 1, detail))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
