"""A small model-written sample of each benchmark, in its real file format. It measures nothing."""

import shutil
from functools import cache
from pathlib import Path

from korbench_dagster.core.hashing import sha256_of

FOLDER = Path(__file__).parent
# A new project's .gitignore.
IGNORED = ".env\n.korbench/\nkorbench.duckdb\nkorbench-databases/\nreport.html\nexports/\n"
# Keeps a copy of the sample marked after someone has edited it.
_MARKER = "KORBENCH_SAMPLE"


def is_sample(path: Path, sha256: str) -> bool:
    return sha256 in _sample_hashes() or path.with_name(_MARKER).exists()


def copy_sample(target: Path) -> None:
    for file in _sample_files():
        copy = target / file.relative_to(FOLDER)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not copy.exists():
            shutil.copyfile(file, copy)
        note = "Results from the files in this folder are marked as sample data.\n"
        copy.with_name(_MARKER).write_text(note, encoding="utf-8")


def _sample_files() -> list[Path]:
    return [path for path in sorted(FOLDER.glob("data/**/*")) if path.is_file()]


@cache
def _sample_hashes() -> set[str]:
    return set(map(sha256_of, _sample_files()))
