"""The `transformers` back end beside lm-evaluation-harness's HFLM, on the CPU in float32.

    python benchmarks/speed.py [DATA] [--rows haerae0 haerae3 kmmlu5 kite0 kite5]

DATA holds haerae/HAERAE-Bench-v1-KGK.csv, kmmlu/Accounting-{test,dev}.jsonl and kite/relevant.jsonl. It
defaults to $KORBENCH_REFERENCE_DIR/data. A missed target is printed; differing log-likelihoods exit with 1.

Method:
- A row is the first few items of one subset. Both sides get the same contexts, options, token cap, dtype
  and threads. Each runs once, in a fresh process, after loading the model and one short warm-up request.
  The clock covers tokenizing and inference. Neither side has a response cache.
- The peer tries several batch sizes and keeps the fastest. For scoring it tries them on the first items
  only, and then runs all items.
- Generation is greedy and capped at 128 tokens, against KITE's 1,024. A longer cap makes shared shots a
  smaller part of the work.
- Memory is the peak resident size of the process, loading included. The peer's is taken at batch size 1
  on the trial items, which is the least that it needs.
- Useful arithmetic counts each distinct prefix token once: its linear layers, its attention to earlier
  tokens, and the output head where it predicts an option. It is set against the best rate on square
  matrices of 1,024 and 2,048, for torch.matmul, oneDNN and korbench's kernel. The fastest is the
  machine's rate.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from speed_sides import measure_arithmetic, time_korbench, time_peer
from speed_workloads import WORKLOADS, Workload

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request

TOLERANCE = 1e-3
ARITHMETIC_TARGET = 0.85


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(name: str, figures: str, is_met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "MISSED"}[is_met]
    print(f"  {name:<11}{verdict:<7}{figures}", flush=True)


def compare(workload: Workload, requests: list[Request], model: str, threads: int) -> bool:
    """Prints one row's figures, and returns whether the log-likelihoods agree."""
    print(f"{workload.title} ({len(requests)} items)", flush=True)
    common = (model, threads, requests)
    ours = in_fresh_process(time_korbench, *common)
    if workload.protocol != "generate":
        operations, rates = in_fresh_process(measure_arithmetic, *common)
    peer = in_fresh_process(time_peer, *common, ours.prompts, workload.batch_sizes, workload.trial_items)
    ratio = peer.seconds / ours.seconds
    times = f"{ours.seconds:.1f} s against {peer.seconds:.1f} s at batch size {peer.batch_size}"
    show("speed", f"{ratio:.1f} times the peer (target {workload.target}): {times}", ratio >= workload.target)
    pairs = list(zip(ours.answers, peer.answers, strict=True))
    if workload.protocol == "generate":
        show("answers", f"{sum(a.strip() == b.strip() for a, b in pairs)} of {len(pairs)} texts are the same")
        return True
    rate = operations / ours.seconds
    shares = ", ".join(f"{rate / peak:.0%} of {name}'s {peak / 1e9:.0f}" for name, peak in rates.items())
    is_efficient = rate >= ARITHMETIC_TARGET * max(rates.values())
    show("arithmetic", f"{rate / 1e9:.0f} GFLOP/s: {shares} (target {ARITHMETIC_TARGET:.0%})", is_efficient)
    sizes = f"{ours.peak_bytes >> 20} MiB against {peer.peak_bytes >> 20} MiB"
    show("memory", sizes, ours.peak_bytes < peer.peak_bytes)
    gap = max(abs(a - b) for pair in pairs for a, b in zip(*pair, strict=True))
    show("answers", f"log-likelihoods differ by at most {gap:.1e} (limit {TOLERANCE})", gap <= TOLERANCE)
    return gap <= TOLERANCE


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    reference = Path(
        os.environ.get("KORBENCH_REFERENCE_DIR") or Path(__file__).resolve().parents[2] / "shared"
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument("data", type=Path, nargs="?", default=reference / "data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--items", type=int, help="for every row, instead of its own count")
    parser.add_argument("--threads", type=int, default=cores)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_common_arguments(parser)
    parser.add_argument("--rows", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--max-tokens", type=int, default=128)
    arguments = parser.parse_args()
    if find_spec("lm_eval") is None:
        sys.exit("The peer is not installed. In korbench's folder: pip install '.[bench]'")
    try:
        rows = [
            (WORKLOADS[row], WORKLOADS[row].requests(arguments.data, arguments.items, arguments.max_tokens))
            for row in arguments.rows
        ]
    except KorbenchError as error:
        sys.exit(f"Could not read the items; --help shows the layout of DATA. {error}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "lm_eval"))
    print(f"{arguments.model}, float32, {arguments.threads} threads, {versions}")
    agreed = [compare(workload, requests, arguments.model, arguments.threads) for workload, requests in rows]
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main())
