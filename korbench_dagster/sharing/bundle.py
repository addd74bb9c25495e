"""The bundle: a zip file of manifest.json and, for each model identity, its responses as JSON Lines.

It is read as a stream, and nothing in it ever becomes a path.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.models.cache import Entry
from korbench_dagster.models.keys import Spelling
from korbench_dagster.sharing.offer import (
    Checked,
    Described,
    Offer,
    OfferedCache,
    Pins,
    Text,
    Weights,
    fault_in,
)

FILE_NAME = "responses.zip"
FORMAT = 1
_MANIFEST = "manifest.json"
LONGEST_LINE = 16 * 2**20  # bytes, and of the manifest too
_ALWAYS_ALLOWED, _MOST_EXPANDED = 64 * 2**20, 64 * 2**30
# Deflate reaches about 1,000 to one, and at the level that bundles are written with about 230.
_LEVEL, _HIGHEST_RATIO = 1, 300
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Manifest(Checked):
    korbench_bundle: int = FORMAT
    korbench_version: Text
    project: Text
    made_at: Text
    caches: list[Described]
    responses: list[Annotated[int, Field(ge=0)]]  # how many each cache has
    weights: list[Weights]
    pins: Pins


class BundleWriter:
    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL)

    def add(self, cache: str, entries: Iterable[tuple[str, Entry]]) -> int:
        count = 0
        with self._archive.open(_member(cache), "w", force_zip64=True) as file:
            for key, entry in entries:
                line = json.dumps({"request": key, "response": entry}, ensure_ascii=False) + "\n"
                if len(content := line.encode("utf-8", "surrogatepass")) <= LONGEST_LINE:
                    file.write(content)
                    count += 1
        return count

    def finish(self, manifest: Manifest) -> None:
        self._archive.writestr(_MANIFEST, json.dumps(manifest.model_dump(), indent=1))

    def close(self) -> None:
        self._archive.close()


@contextmanager
def open_bundle(path: Path) -> Iterator[Offer]:
    if not zipfile.is_zipfile(path):
        raise KorbenchError(
            f"{path} is not a bundle, or has been cut short. Write one with "
            "`korbench export --format bundle`. The other exports hold results, and no cached responses."
        )
    with _refusing(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with _refusing(path):
            manifest = _checked_manifest(archive, path.stat().st_size)
            caches = [
                OfferedCache(about, partial(_read, archive, path, about, count))
                for about, count in zip(manifest.caches, manifest.responses, strict=True)
            ]
        origin = f"{path.name}, a bundle of {manifest.project[:60]} made {manifest.made_at[:20]}"
        yield Offer(origin, caches, manifest.weights, manifest.pins)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{_MANIFEST}, {'.'.join(map(str, first['loc']))}: {first['msg']}" if first else str(error)
        raise KorbenchError(
            f"{path} is not a usable bundle: {cause[:300].rstrip('.')}. Nothing was imported. "
            "Write it again with `korbench export --format bundle`."
        ) from None


def _member(cache: str) -> str:
    return f"responses/{cache}.jsonl"


def _checked_manifest(archive: zipfile.ZipFile, size: int) -> Manifest:
    members = archive.infolist()
    if _MANIFEST not in archive.namelist():
        raise ValueError(f"it has no {_MANIFEST}")
    # zipfile gives no more of a member than it declares, but bounds only these two methods while it reads.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed by another method than deflate")
    if any(member.header_offset < 0 for member in members):
        raise ValueError("its table of contents is damaged")
    expanded = sum(member.file_size for member in members)
    if expanded > min(max(_ALWAYS_ALLOWED, size * _HIGHEST_RATIO), _MOST_EXPANDED):
        raise ValueError(
            f"it would expand to {expanded // 2**20:,} MiB, which is over the limit for its size"
        )
    if archive.getinfo(_MANIFEST).file_size > LONGEST_LINE:
        raise ValueError(f"its {_MANIFEST} is over the limit of {LONGEST_LINE // 2**20} MiB")
    with archive.open(_MANIFEST) as file:
        content = json.loads(file.read(LONGEST_LINE))
    found = content.get("korbench_bundle") if isinstance(content, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise KorbenchError(f"{archive.filename} is from a newer korbench. Upgrade korbench to import it.")
    if found != FORMAT:
        raise ValueError(f"its {_MANIFEST} is not korbench's")
    manifest = Manifest.model_validate(content)
    expected = [_MANIFEST, *(_member(about.cache) for about in manifest.caches)]
    held = [member.filename for member in members if member.filename != "responses/"]
    for name in sorted(set(held) ^ set(expected)):
        raise ValueError(f"it {'should not hold' if name in held else 'lacks'} {name!r}")
    if not len(held) == len(expected) == len(set(held)) == len(manifest.responses) + 1:
        raise ValueError(f"its {_MANIFEST} does not list each of its files once")
    return manifest


def _read(
    archive: zipfile.ZipFile, path: Path, about: Described, expected: int, _: Spelling
) -> Iterator[tuple[str, Entry]]:
    name, count = _member(about.cache), 0
    with _refusing(path), archive.open(name) as file:
        while line := file.readline(LONGEST_LINE + 1):
            count += 1
            try:
                yield _checked_row(line, about)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{name}, line {count}: {error}") from None
        if count != expected:
            raise ValueError(f"{name} has {count} responses, and should have {expected}")


def _checked_row(line: bytes, about: Described) -> tuple[str, Entry]:
    if len(line) > LONGEST_LINE:
        raise ValueError(f"it is longer than the limit of {LONGEST_LINE // 2**20} MiB")
    row = json.loads(line.decode("utf-8", "surrogatepass"))
    key = row.get("request") if isinstance(row, dict) else None
    if not (isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key)):
        raise ValueError("it names no request")
    if fault := fault_in(row.get("response"), about.kind):
        raise ValueError(fault)
    return key, row["response"]
