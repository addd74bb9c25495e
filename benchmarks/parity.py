"""Compares KMMLU, KoBEST and CLIcK with lm-evaluation-harness on local rows. Exits 1 on any difference.

    python benchmarks/parity.py DATA [--model NAME] [--rows N] [--tasks REGEX]

DATA holds kmmlu/<Subject>-{test,dev}.jsonl, kobest/<task>/test.jsonl and CLIcK's folders under click/.
The harness builds its requests from its own task files and its own reading of the rows.
KoBEST is compared at 5 shots too, with the last ten rows of each file standing in for its training split.
"""

import argparse
import json
import logging
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import lm_eval.tasks
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._yaml_loader import load_yaml

from korbench_dagster.backends.base import Job, Workspace
from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.click import Click
from korbench_dagster.benchmarks.kmmlu import Kmmlu
from korbench_dagster.benchmarks.kobest import Kobest
from korbench_dagster.benchmarks.split_dataset import FileSettings, SplitDataset
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Item, Request

TASKS = Path(lm_eval.tasks.__file__).parent
CLICK_TASKS = {
    "popular": "cul_kpop",
    "textual": "lang_text",
    "grammar": "lang_grammar",
    "functional": "lang_function",
}
TOLERANCE = 1e-3


@dataclass
class Pair:
    """One item, as each tool asks it."""

    item: Item
    ours: Request
    theirs: list[Any]  # one instance for each option
    their_gold: int

    def agrees(self) -> bool:
        asked = [(self.ours.text, continuation) for continuation in self.ours.continuations]
        return asked == [instance.args for instance in self.theirs] and self.item.gold == self.their_gold

    def agrees_but_for_option_e(self) -> bool:
        """CLIcK's documented difference: the harness scores a fifth option that it does not print."""
        if len(self.item.choices) != 5:
            return False
        text = self.ours.text.replace("D, E 중에", "D 중에").replace(
            f", E: {self.item.choices[4]}\n정답:", "\n정답:"
        )
        asked = [(text, continuation) for continuation in self.ours.continuations]
        return asked == [instance.args for instance in self.theirs] and self.item.gold == self.their_gold


def rows_of(path: Path) -> list[dict[str, Any]]:
    text = path.read_text(encoding="utf-8")
    return (
        json.loads(text)
        if path.suffix == ".json"
        else [json.loads(line) for line in text.split("\n") if line]
    )


def harness_task(config_file: str, splits: dict[str, list[dict[str, Any]]], shots: int) -> ConfigurableTask:
    rows = datasets.DatasetDict({name: datasets.Dataset.from_list(part) for name, part in splits.items()})
    config = load_yaml(TASKS / config_file) | {"custom_dataset": lambda **_: rows, "num_fewshot": shots}
    config["metric_list"] = config["metric_list"][:1]  # KoBEST's F1 would be fetched from the Hub
    task = ConfigurableTask(config=config)
    task.set_fewshot_seed(1234)
    task.build_all_requests(rank=0, world_size=1)
    return task


def pair_up(
    kind: type[SplitDataset], folder: Path, subset: str, shots: int, task: ConfigurableTask
) -> list[Pair]:
    benchmark = kind("parity", FileSettings(type="parity", path=str(folder), fewshot="per_item"))
    names = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]
    listing = Listing(names, folder.joinpath, str(folder), is_local=True, is_single_file=False)
    pool = benchmark.read({name: folder / name for name in benchmark.select_files(listing)})
    items = [item for item in pool if item.subset == subset and not item.is_example]
    instances: dict[int, list[Any]] = {}
    for instance in task.instances:
        instances.setdefault(instance.doc_id, []).append(instance)
    requests = benchmark.requests(items, pool, shots, benchmark.usual_protocols()[0])
    pairs = []
    for item, request, theirs in zip(items, requests, instances.values(), strict=True):
        target = task.doc_to_target(theirs[0].doc)
        gold = target if isinstance(target, int) else task.doc_to_choice(theirs[0].doc).index(target)
        pairs.append(Pair(item, request, theirs, gold))
    return pairs


def comparisons(data: Path) -> Iterator[tuple[str, int, list[Pair]]]:
    for test in sorted((data / "kmmlu").glob("*-test.jsonl")):
        subject = test.stem.removesuffix("-test")
        subset = subject.lower().replace("-", "_")
        splits = {"test": rows_of(test), "dev": rows_of(test.with_stem(f"{subject}-dev"))}
        for shots in (0, 5):
            task = harness_task(f"kmmlu/default/kmmlu_{subset}.yaml", splits, shots)
            yield f"kmmlu/{subset}", shots, pair_up(Kmmlu, test.parent, subset, shots, task)
    for test in sorted((data / "kobest").glob("*/test.jsonl")):
        subset = test.parent.name
        rows = rows_of(test)
        for shots, scored in ((0, rows), (5, rows[:-10])):
            splits = {"train": rows[-10:], "validation": rows[-10:], "test": scored}
            task = harness_task(f"kobest/kobest_{subset}.yaml", splits, shots)
            with tempfile.TemporaryDirectory() as scratch:
                for split, part in splits.items():
                    Path(scratch, f"{subset}-{split}.json").write_text(json.dumps(part), encoding="utf-8")
                pairs = pair_up(Kobest, Path(scratch), subset, shots, task)
            yield f"kobest/{subset}", shots, pairs
    for folder in sorted((data / "click").glob("*/*/")):
        subset = folder.name.split()[-1].lower()
        name = CLICK_TASKS.get(subset, f"cul_{subset}")
        splits = {"train": [row for file in sorted(folder.glob("*.json")) for row in rows_of(file)]}
        task = harness_task(f"click/click_{name.partition('_')[0]}/click_{name}.yaml", splits, 0)
        yield f"click/{subset}", 0, pair_up(Click, data / "click", subset, 0, task)


def likelihood_gaps(model: str, pairs: list[Pair]) -> list[float]:
    """For each pair, the largest difference between the two tools' log-likelihoods."""
    from lm_eval.models.huggingface import HFLM

    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        lock = LockFile(state / "lock", state / "guard", persist=False)
        workspace = Workspace(Path.cwd(), state, lock, FileHashes(state / "hashes"))
        settings = TransformersSettings(backend="transformers", model=model, dtype="float32", device="cpu")
        backend = TransformersBackend("parity", settings, workspace)
        job = Job(
            benchmark="parity", shots=0, protocol="label", items={}, knows_item=bool, launch_id="", log=print
        )
        ours = dict(backend.answer([pair.ours for pair in pairs], job))
        backend.close()
    harness = HFLM(pretrained=model, dtype="float32", device="cpu", batch_size=1)
    gaps = []
    for index, pair in enumerate(pairs):
        theirs = harness.loglikelihood(pair.theirs, disable_tqdm=True)
        gaps.append(max(abs(a - b) for a, (b, _) in zip(ours[index].logprobs or (), theirs, strict=True)))
    return gaps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="also compare this model's log-likelihoods")
    parser.add_argument("--rows", type=int, help="on only this many rows of each task, the shortest")
    parser.add_argument("--tasks", default="", help="on only the tasks that match, as they are printed")
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    different = 0
    scored: list[tuple[str, Pair]] = []
    for name, shots, pairs in comparisons(arguments.data):
        equal = sorted(filter(Pair.agrees, pairs), key=lambda pair: len(pair.ours.text.encode()))
        documented = sum(name.startswith("click") and pair.agrees_but_for_option_e() for pair in pairs)
        different += len(pairs) - len(equal) - documented
        task = f"{name}, {shots} shots"
        print(f"{task}: {len(equal)} of {len(pairs)} prompts equal, {documented} differ as documented")
        scored += [(task, pair) for pair in equal[: arguments.rows] if re.search(arguments.tasks, task)]
    if not scored:
        sys.exit(f"No rows under {arguments.data} could be compared. See --help for the layout.")
    if arguments.model:
        gaps = defaultdict(list)
        for (task, _), gap in zip(
            scored, likelihood_gaps(arguments.model, [p for _, p in scored]), strict=True
        ):
            gaps[task].append(gap)
        for task, found in gaps.items():
            print(f"{task}: log-likelihoods of {len(found)} rows differ by at most {max(found):.1e}")
            different += not all(gap <= TOLERANCE for gap in found)
    return int(different > 0)


if __name__ == "__main__":
    sys.exit(main())
