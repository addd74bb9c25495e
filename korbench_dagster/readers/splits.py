"""Which config and split each file of a Hugging Face dataset holds."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.formats import table_names
from korbench_dagster.readers.text import compose_hangul, read_text

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)
_SHARD = re.compile(r"-\d{5}-of-\d{5}(-[0-9a-f]+)?$")
_SPLIT_NAME = re.compile(r"(?:(?P<config>.+)[-_. ])?(?P<split>test|dev|train|validation)", re.IGNORECASE)


class SplitFile(NamedTuple):
    config: str  # "" where nothing names it
    split: str
    name: str

    @property
    def unsharded_name(self) -> str:
        path = PurePosixPath(self.name)
        return str(path.with_stem(_SHARD.sub("", path.stem)))


def files_in_card(card: Path, names: Iterable[str]) -> list[SplitFile]:
    """The files that a dataset card's `configs` point to. A path that matches nothing is kept as it is."""
    limits.check_bytes(card, card.stat().st_size)
    front_matter = _FRONT_MATTER.match(read_text(card, None))
    tables = sorted(table_names(names))
    try:
        configs = (yaml.safe_load(front_matter[1]) or {}).get("configs") or [] if front_matter else []
        return [
            SplitFile(str(config.get("config_name", "default")), split, name)
            for config in configs
            for split, pattern in _patterns(config)
            for name in [name for name in tables if _matches(name, pattern)] or [pattern]
        ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise KorbenchError(
            f"The `configs` in the dataset card {card} cannot be read ({error!r}). "
            "Correct the card, or choose another `revision`."
        ) from None


def _patterns(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    entries = config.get("data_files") or []
    if isinstance(entries, dict):
        entries = [{"split": split, "path": path} for split, path in entries.items()]
    for entry in _listed(entries):
        split, paths = ("train", entry) if isinstance(entry, str) else (entry["split"], entry["path"])
        for path in _listed(paths):
            yield str(split), str(PurePosixPath(config.get("data_dir") or "", path))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matches(name: str, pattern: str) -> bool:
    if "**" in pattern:
        return fnmatchcase(name, pattern.replace("**/", "*"))
    return name == pattern or (fnmatchcase(name, pattern) and name.count("/") == pattern.count("/"))


def file_by_name(name: str) -> SplitFile:
    """Reads `Math-test.csv`, `boolq/test.jsonl` or `Math/test-00000-of-00001.parquet`."""
    path = PurePosixPath(compose_hangul(name))
    stem = _SHARD.sub("", path.stem)
    if found := _SPLIT_NAME.fullmatch(stem):
        return SplitFile(found["config"] or path.parent.name, found["split"].lower(), name)
    return SplitFile(stem, "", name)
