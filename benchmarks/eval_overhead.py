"""The time that `korbench eval` and `lm_eval` spend outside inference, on the same HAE-RAE items.

    python benchmarks/eval_overhead.py [DATA] [--items 20] [--rounds 2]

DATA holds haerae/HAERAE-Bench-v1-KGK.csv. It exits with 1 if korbench takes longer, or if the scores differ.

Method:
- Each side is its real command in a new process, offline, in float32, and keeps every item's result.
  korbench starts a new project each time. lm_eval gets korbench's prompts, as a task in a local file.
- Inference is the time inside the call that tokenizes and scores the requests. The rest of the process's wall
  time is outside it: imports, reading the data, loading and checking the model, and writing the results.
- Each side first runs once on one item, to warm the disk's caches. Then they take turns, and the best counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import yaml

_CLOCK = "inference-seconds"


class Times(NamedTuple):
    outside: float
    inference: float


def _clocked(work: Callable[[], Any]) -> Any:
    started = time.perf_counter()
    result = work()
    with Path(_CLOCK).open("a", encoding="utf-8") as file:
        print(time.perf_counter() - started, file=file)
    return result


def be_korbench() -> None:
    from korbench_dagster.backends.transformers.runner import Runner
    from korbench_dagster.cli.main import main

    score = Runner._score

    def clocked(runner: Runner, requests: Any) -> Iterator[Any]:
        _ = runner.engine.scorer  # Checking the fast path against the plain one counts as outside.
        return iter(_clocked(lambda: list(score(runner, requests))))

    Runner._score = clocked
    main()


def be_lm_eval() -> None:
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.models.huggingface import HFLM

    score = HFLM.loglikelihood
    HFLM.loglikelihood = lambda *arguments, **options: _clocked(lambda: score(*arguments, **options))
    cli_evaluate()


def measure(side: str, arguments: list[str], folder: Path) -> Times:
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "datasets")}
    (folder / _CLOCK).unlink(missing_ok=True)
    started = time.perf_counter()
    command = [sys.executable, __file__, side, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr[-3000:]}")
    inference = sum(map(float, (folder / _CLOCK).read_text(encoding="utf-8").split()))
    return Times(seconds - inference, inference)


def write_task(folder: Path, project: str) -> float:
    """From what korbench asked. Returns its score."""
    import korbench

    results = korbench.open(folder / project)
    query = "SELECT prompt, gold FROM predictions JOIN items USING (benchmark, item_id)"
    rows = results.sql(query).to_arrow_table().to_pylist()
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    task = {
        "task": "same_items",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "items.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "prompt",
        "doc_to_choice": [f" ({letter})" for letter in "ABCDE"],
        "doc_to_target": "gold",
        "target_delimiter": "",
        "metric_list": [{"metric": "acc"}],
    }
    (folder / "tasks").mkdir(exist_ok=True)
    (folder / "tasks/same_items.yaml").write_text(yaml.safe_dump(task), encoding="utf-8")
    return results.leaderboard()[0]["value"]


def main() -> int:
    from huggingface_hub import snapshot_download

    reference = Path(
        os.environ.get("KORBENCH_REFERENCE_DIR") or Path(__file__).resolve().parents[2] / "shared"
    )
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", default=reference / "data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--items", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    if find_spec("lm_eval") is None:
        sys.exit("The peer is not installed. In korbench's folder: pip install '.[bench]'")
    if not Path(given.model).is_dir():
        snapshot_download(
            given.model, allow_patterns=["*.json", "*.safetensors", "*.txt"], ignore_patterns="*/*"
        )
    source = given.data.resolve() / "haerae/HAERAE-Bench-v1-KGK.csv"
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for turn, items in enumerate([1, *[given.items] * given.rounds]):
            line = ["eval", given.model, "-b", str(source), "--dtype", "float32", "--device", "cpu"]
            ours.append(
                measure("korbench", [*line, "--limit", str(items), "--project", f"ours{turn}"], folder)
            )
            score = write_task(folder, f"ours{turn}")
            line = [
                "--model",
                "hf",
                "--model_args",
                f"pretrained={given.model},dtype=float32",
                "--device",
                "cpu",
            ]
            line += ["--tasks", "same_items", "--include_path", "tasks", "--log_samples"]
            theirs.append(measure("lm_eval", [*line, "--output_path", f"theirs{turn}"], folder))
        (written,) = (folder / f"theirs{turn}").rglob("results_*.json")
        their_score = json.loads(written.read_bytes())["results"]["same_items"]["acc,none"]
    best = {"korbench eval": min(ours[1:]), f"lm_eval {version('lm_eval')}": min(theirs[1:])}
    print(f"{given.model} on {given.items} items: accuracy {score:.3f} and {their_score:.3f}")
    for name, times in best.items():
        print(f"  {name:<16}{times.outside:6.1f} s outside inference, and {times.inference:.1f} s in it")
    ratio = min(ours[1:]).outside / min(theirs[1:]).outside
    verdict = "met" if ratio <= 1 else "MISSED"
    print(f"  korbench takes {ratio:.2f} of lm_eval's time outside inference: {verdict}")
    return int(ratio > 1 or abs(score - their_score) > 1e-9)


if __name__ == "__main__":
    if side := {"korbench": be_korbench, "lm_eval": be_lm_eval}.get("".join(sys.argv[1:2])):
        del sys.argv[1]
        side()
    else:
        sys.exit(main())
