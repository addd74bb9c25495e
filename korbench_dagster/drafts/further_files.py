"""Keeping drafts/<name>/ in step with the further files of a draft, such as survey forms."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TypedDict

from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint, sha256_of
from korbench_dagster.drafts.base import Record
from korbench_dagster.drafts.sheets import table_bytes

FOLDER = "drafts"
Content = str | Sequence[Record]


class Written(TypedDict):
    content: str  # A workbook's bytes differ each time that it is written.
    sha256: str


def bytes_of(name: str, content: Content) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else table_bytes(name, content)


def write_files(
    folder: Path, files: Mapping[str, Content], before: Mapping[str, Written]
) -> dict[str, Written]:
    """A file that someone has changed is moved aside, once the draft has a new one for its place."""

    def is_ours(name: str) -> bool:
        return (
            name in before
            and (folder / name).is_file()
            and sha256_of(folder / name) == before[name]["sha256"]
        )

    for name in filter(is_ours, before.keys() - files.keys()):
        (folder / name).unlink()
    written = {}
    for name, content in files.items():
        path, digest = folder / name, fingerprint(content)
        if path.exists() and name in before and before[name]["content"] == digest:
            written[name] = before[name]
            continue
        new = bytes_of(name, content)
        if path.exists() and not is_ours(name) and path.read_bytes() != new:
            asides = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
            path.rename(next(aside for aside in asides if not aside.exists()))
        write_atomically(path, new)
        written[name] = Written(content=digest, sha256=sha256_of(path))
    return written
