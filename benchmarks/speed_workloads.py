"""The requests that speed.py times, built from real items by korbench's own benchmarks."""

from dataclasses import dataclass
from pathlib import Path

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.core.records import Protocol, Request
from korbench_dagster.project.registry import benchmark_class


@dataclass(frozen=True)
class Workload:
    title: str
    target: float  # times the peer's speed
    type: str
    folder: str
    subset: str
    shots: int
    protocol: Protocol
    items: int
    batch_sizes: tuple[int, ...]  # those that the peer tries
    trial_items: int | None  # how many items it tries them on; None for all

    def requests(self, data: Path, items: int | None, max_tokens: int) -> list[Request]:
        folder, kind = data / self.folder, benchmark_class(self.type)
        settings = kind.settings_type(
            type=self.type, path=str(folder), subsets=(self.subset,), max_tokens=max_tokens
        )
        benchmark = kind(self.type, settings)
        names = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]
        listing = Listing(names, folder.joinpath, str(folder), is_local=True, is_single_file=False)
        pool = benchmark.read({name: folder / name for name in benchmark.select_files(listing)})
        scored = [item for item in pool if item.subset == self.subset and not item.is_example]
        return benchmark.requests(scored[: items or self.items], pool, self.shots, self.protocol)


_HAERAE = ("haerae", "haerae", "general_knowledge")
_KMMLU = ("kmmlu", "kmmlu", "accounting")
_KITE = ("kite_general", "kite", "general")
WORKLOADS = {
    "haerae0": Workload("HAE-RAE label, 0 shots", 7.5, *_HAERAE, 0, "label", 16, (1, 2, 5, 10), 2),
    "haerae3": Workload("HAE-RAE label, 3 fixed shots", 16, *_HAERAE, 3, "label", 16, (1, 2, 5), 1),
    "kmmlu5": Workload("KMMLU, 5 shots", 4, *_KMMLU, 5, "label", 12, (1, 2, 4), 4),
    "kite0": Workload("KITE generation, 0 shots", 1.2, *_KITE, 0, "generate", 16, (4, 8, 16), None),
    "kite5": Workload("KITE generation, 5 shots", 2, *_KITE, 5, "generate", 8, (2, 4, 8), None),
}
