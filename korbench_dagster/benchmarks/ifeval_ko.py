"""IFEval-Ko: Allganize's translation of IFEval."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from korbench_dagster.benchmarks.base import HubSource, Listing
from korbench_dagster.benchmarks.kite.benchmark import InstructionFollowing
from korbench_dagster.benchmarks.kite.rows import items_of, read_prompts
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Defect, Item
from korbench_dagster.readers import table_names
from korbench_dagster.readers.splits import file_by_name
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.instructions import ifeval_ko_errata

_SUBSET = "ifeval_ko"


class IfevalKo(InstructionFollowing):
    title = "IFEval-Ko"
    source = HubSource("allganize/IFEval-Ko", "54199e3801116897697babf341865741dcd06fc8", branch="main")
    licence = "Apache-2.0"
    published_rows = {_SUBSET: 342}  # noqa: RUF012
    defect_kinds = ifeval_ko_errata.KINDS
    default_max_tokens = 1280

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        tables = [file_by_name(name) for name in sorted(table_names(listing.names))]
        files = [file for file in tables if file.split == "train"] or tables
        candidates = sorted({file.unsharded_name for file in files})
        if len(candidates) != 1:
            found = f"several files ({', '.join(candidates[:5])})" if candidates else "no file"
            raise KorbenchError(
                f"{listing.location} has {found} that could hold IFEval-Ko's prompts. "
                "Point `path` at the one file, or leave it out to download it."
            )
        return [file.name for file in files]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        prompts = (read_prompts(path, self.settings, infer_repeat=False) for path in files.values())
        return items_of(_SUBSET, [prompt for shard in prompts for prompt in shard])

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        return (erratum.of(item) for item in items for erratum in ifeval_ko_errata.errata_of(item).values())

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.instructions.scorer import IfevalKoScorer

        return IfevalKoScorer()
