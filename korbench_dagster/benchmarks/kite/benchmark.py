"""KITE General, KITE Korean, and a user's own instruction sets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import ClassVar

from korbench_dagster.benchmarks.base import Benchmark, BenchmarkSettings, HubSource, Listing, UrlSource
from korbench_dagster.benchmarks.item_ids import subset_of_file
from korbench_dagster.benchmarks.kite.examples import EXAMPLES, read_examples
from korbench_dagster.benchmarks.kite.rows import Prompt, items_of, read_prompts
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Defect, Item, Protocol, Request
from korbench_dagster.core.settings import require, setting
from korbench_dagster.readers import TABLE_SUFFIXES, ReadOptions, column_key, find_by_stem, table_names
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.instructions import errata

_DATA_URL = (
    "https://raw.githubusercontent.com/junkim100/KITE/028ca07acfd15dbdfce2c7d1f9cc21852d4a6a6c"
    "/korean_instruction_following_eval/data"
)
_GENERAL_SHA256 = "1b74c035986bc9a818f6784982ba65eee469a8bd3ecee528b9d6cb205880936f"
_KOREAN_SHA256 = {
    "acrostic": "d4b8f8ec71cf9e3643ec9907e798e6a3e7c3273bfa0547af82f6d5266903cfb1",
    "honorifics": "ba52792eff113ab6abae4ed05eacebc140aaf7b557f05d22c2a36182cf551133",
    "numbers": "79bd557a01f4c87e0388e79bc87f460ace96014387a7750cbbeac624b0ceccd7",
    "postposition": "ead75491076baf6a10b736cce879fa215c624cdd99bf32ad0bd44efb35f04845",
}
_SUBSET_OF_TYPE = {
    "Korean:acrostic_poem": "acrostic",
    "Korean:honorifics": "honorifics",
    "Korean:numbers": "numbers",
    "Korean:postposition_drop": "postposition",
}


@dataclass(frozen=True, kw_only=True)
class InstructionSettings(BenchmarkSettings, ReadOptions):
    """A benchmark's settings, with those for reading its files."""

    examples: str | None = setting(None, affects="prompts", names="file")  # in place of the built-in five


class InstructionFollowing(Benchmark[InstructionSettings]):
    settings_type = InstructionSettings
    default_max_tokens: ClassVar[int] = 1024

    def __init__(self, name: str, settings: InstructionSettings) -> None:
        super().__init__(name, settings)
        require(
            settings.fewshot == "fixed",
            f"fewshot must be 'fixed', since {settings.type} shows set examples",
        )
        require(
            settings.revision is None or isinstance(self.source, HubSource),
            f"revision does not apply to {settings.type}. For other data, set path",
        )

    @cached_property
    def max_shots(self) -> int | None:  # type: ignore[override]
        return None if self.settings.examples else len(EXAMPLES)

    def requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        examples = [example.shot for example in EXAMPLES]
        if self.settings.examples:
            examples = read_examples(self.file("examples"), items)
        if shots > len(examples):
            raise KorbenchError(f"{self.name} has {len(examples)} examples, not {shots}. Lower its `shots`.")
        return [
            Request(
                item_id=item.item_id,
                prompt=item.question,
                shots=tuple(examples[:shots]),
                max_tokens=self.settings.max_tokens or self.default_max_tokens,
                plain_format="Input: {prompt}\nOutput:" if shots else "{prompt}",
                # With the blank line before it, so that no stray line break is left for the acrostic checker.
                plain_stop=("\n\nInput:", "\nInput:") if shots else (),
            )
            for item in items
        ]

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.instructions.scorer import InstructionScorer, KiteScorer

        return KiteScorer() if isinstance(self, _Kite) else InstructionScorer()


class _Kite(InstructionFollowing):
    defect_kinds = errata.KINDS
    stems: ClassVar[Mapping[str, str]]  # subset -> the name of its file

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        # A clone of KITE's repository keeps model responses under the same names as the prompts.
        prompts = [name for name in listing.names if PurePosixPath(name).parent.name == "instruction"]
        stems = [stem for subset, stem in self.stems.items() if self.wants(subset)]
        found = {stem: find_by_stem(prompts, stem) or find_by_stem(listing.names, stem) for stem in stems}
        missing = [f"{stem}.jsonl" for stem, name in found.items() if name is None]
        if missing and (self.settings.subsets or len(missing) == len(stems)):
            raise KorbenchError(
                f"{listing.location} has no {' and no '.join(missing)}. "
                "Point `path` at a folder with KITE's files, or leave it out to download them."
            )
        return [name for name in found.values() if name]

    def defects(self, items: Sequence[Item]) -> Iterable[Defect]:
        return (defect for item in items for defect in errata.defects_of(item))


class KiteGeneral(_Kite):
    title = "KITE General"
    licence = "Apache-2.0"
    source = UrlSource(_DATA_URL, {"translated_and_filtered/instruction/relevant.jsonl": _GENERAL_SHA256})
    published_rows = {"general": 427}  # noqa: RUF012
    stems = {"general": "relevant"}  # noqa: RUF012

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        return items_of(
            "general",
            [p for path in files.values() for p in read_prompts(path, self.settings, infer_repeat=True)],
        )


class KiteKorean(_Kite):
    title = "KITE Korean"
    licence = "Apache-2.0"
    source = UrlSource(
        _DATA_URL, {f"culturally_aware/instruction/{name}.jsonl": sha for name, sha in _KOREAN_SHA256.items()}
    )
    published_rows = dict.fromkeys(_KOREAN_SHA256, 25)
    stems = {subset: subset for subset in _KOREAN_SHA256}  # noqa: RUF012

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        by_subset: dict[str, list[Prompt]] = defaultdict(list)
        for name, path in files.items():
            stem = column_key(PurePosixPath(name).stem)
            for number, prompt in enumerate(read_prompts(path, self.settings, infer_repeat=True), 1):
                # A file under another name, such as culturally_aware.jsonl, may mix the subsets.
                types = (_SUBSET_OF_TYPE.get(instruction.id) for instruction in prompt.instructions)
                subset = stem if stem in self.stems else next(filter(None, types), None)
                if subset is None:
                    raise KorbenchError(
                        f"{path}, row {number}: no instruction is of a `Korean:` type, so it fits no subset. "
                        "Use type kite_general or instructions for this file."
                    )
                by_subset[subset].append(prompt)
        return [item for subset in self.stems for item in items_of(subset, by_subset[subset])]


class InstructionSet(InstructionFollowing):
    """A user's own files in KITE's format. Each is one subset."""

    title = "Instruction following"
    reads_drafts_as = "instructions"

    def select_files(self, listing: Listing) -> list[str]:
        names = list(listing.names) if listing.is_single_file else sorted(table_names(listing.names))
        if not names:
            raise KorbenchError(
                f"{listing.location} has no prompts. Add a file in one of: {', '.join(TABLE_SUFFIXES)}."
            )
        by_subset: dict[str, str] = {}
        for name in names:
            subset = subset_of_file(name)
            if by_subset.setdefault(subset, name) != name:
                raise KorbenchError(
                    f"{by_subset[subset]} and {name} would both be subset '{subset}'. Rename one."
                )
        for subset in self.settings.subsets or ():
            if subset not in by_subset:
                raise KorbenchError(
                    f"{listing.location} has no file for '{subset}'. {suggest(subset, by_subset)}"
                )
        return [name for subset, name in by_subset.items() if self.wants(subset)]

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        subsets = {
            subset_of_file(name): read_prompts(path, self.settings, infer_repeat=False)
            for name, path in files.items()
        }
        return [item for subset, prompts in subsets.items() for item in items_of(subset, prompts)]
