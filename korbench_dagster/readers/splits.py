"""Which config and split each file of a dataset holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.readers import limits
from korbench_dagster.readers.formats import table_names
from korbench_dagster.readers.table import column_key
from korbench_dagster.readers.text import compose_hangul, read_text

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)
_SHARD = re.compile(r"-\d{5}-of-\d{5}(-[0-9a-f]+)?$")
_SPLIT_NAME = re.compile(r"(?:(?P<config>.+)[-_. ])?(?P<split>test|dev|train|validation)", re.IGNORECASE)
_EXAMPLE_SPLITS = ("dev", "train", "validation", "valid", "val")  # the first that is there is shown
_OWN_SPLIT_NAME = re.compile(_SPLIT_NAME.pattern.replace("validation", "validation|valid|val"), re.IGNORECASE)
_EXAMPLE_WORD = re.compile(r"(?<![a-z])(dev|few[-_]?shot|train|validation|valid|val)(?=set|[^a-z])")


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


def examples_by_test_file(names: Sequence[str]) -> dict[str, list[str]]:
    """For a user's own folder: each file to score, with the files that hold its few-shot examples."""
    twins = _twins(names)
    files = [_own_file(name) for name in names if name not in twins]
    tests = [file for file in files if file.split not in _EXAMPLE_SPLITS]
    others = [file for file in files if file.split in _EXAMPLE_SPLITS]

    def examples_of(test: SplitFile) -> list[str]:
        for config, split in product((test.config, ""), _EXAMPLE_SPLITS):
            if found := [file.name for file in others if file[:2] == (config, split)]:
                return found
        return [name for name, twin in twins.items() if twin == test.name][:1]

    examples = {test.name: examples_of(test) for test in tests}
    # Where no file has a partner, a name such as web-dev.csv is only a name.
    return examples if any(examples.values()) else {name: [] for name in names}


def _twins(names: Sequence[str]) -> dict[str, str]:
    """Files of examples such as `dev_law.csv`, each with the file that has `test` or `eval` in that place."""
    by_key = {name.lower(): name for name in names}
    twins = {}
    for key, name in sorted(by_key.items()):
        others = (by_key.get(_EXAMPLE_WORD.sub(word, key)) for word in ("test", "eval"))
        twin = next((other for other in others if other not in (None, name)), None)
        file = _own_file(name)
        if twin and not (file.split and file.config in ("", _own_file(twin).config)):
            twins[name] = twin
    return twins


def own_file_key(name: str) -> tuple[str, ...]:
    """Equal for copies of one file, in two formats or folders."""
    return *_own_file(name)[:2], column_key(PurePosixPath(name).stem)


def _own_file(name: str) -> SplitFile:
    """Also reads `dev/math.csv`, and `math_val.csv`. A split's folder names no config."""
    path = PurePosixPath(compose_hangul(name))
    folder = path.parent.name.lower() if path.parent.name.lower() in ("test", *_EXAMPLE_SPLITS) else ""
    stem = _SHARD.sub("", path.stem)
    found = _OWN_SPLIT_NAME.fullmatch(stem)
    if not found:
        return SplitFile(column_key(stem), folder, name)
    config = found["config"] or ("" if folder else path.parent.name)
    return SplitFile(column_key(config), found["split"].lower(), name)
