"""Scanning a corpus for the items of all benchmarks, and remembering what each file held.

A scan is of one state of a file, and speaks for the texts that it looked for. No stage depends on it.
"""

import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from korbench_dagster.core.code_versions import code_version
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.pipeline.curation import load_items
from korbench_dagster.pipeline.plan import Outdated, Planner
from korbench_dagster.project import Project
from korbench_dagster.warehouse.schema import as_stored
from korbench_dagster.warehouse.store import Result, Store

if TYPE_CHECKING:
    from korbench_dagster.overlap.index import Index, Question, Target
    from korbench_dagster.overlap.search import Sightings

SCAN = ("overlap",)
_SAVE_EVERY_SECONDS = 60
_FINDING = {
    **dict.fromkeys(("file", "text", "part", "excerpt"), "string"),
    **{"share": "double", "is_contaminated": "bool", "line": "int64"},
}
Progress = Callable[[int, int], None]  # bytes done, of how many


class FileScan(TypedDict):
    path: str
    stamp: list[int]
    texts: str  # the store's file that lists what was looked for


class ScanFacts(TypedDict):
    patterns: list[str]
    corpus: list[str]  # the files that they matched
    scans: dict[str, FileScan]  # by file, those of earlier corpora too


@dataclass
class ScanSummary:
    files: int
    scanned: int = 0
    scanned_bytes: int = 0
    dropped: int = 0  # files of the last corpus that this one lacks
    unreadable: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # benchmarks, each with the reason


def text_key(question: str, passage: str | None, choices: Sequence[str]) -> str:
    text = as_stored("\0".join([question, passage or "", *choices]))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def load_scan(store: Store) -> Result[ScanFacts] | None:
    """None too for one that other code made."""
    scan = store.load(SCAN)
    return scan if scan and scan.inputs == _matching_code() else None


def stamp_of(path: Path) -> list[int] | None:
    """A corpus is too large to hash. The change time gives away a restored modification time."""
    with suppress(OSError):
        stat = path.stat()
        return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return None


def scan_corpus(
    project: Project,
    patterns: Sequence[str] = (),
    workers: int | None = None,
    progress: Progress = lambda done, total: None,
) -> ScanSummary:
    """Makes `patterns`, from the project's folder, its corpus. With none it keeps the last."""
    import pyarrow as pa

    from korbench_dagster.overlap.index import build_index, recognizable
    from korbench_dagster.overlap.scanning import scan_files, usable_cores

    store = project.store
    with store.locked(SCAN):
        last = store.load(SCAN)
        patterns = patterns or (last.facts["patterns"] if last else ())
        paths = corpus_files(project, patterns)
        summary = ScanSummary(len(paths), dropped=len(set(last.facts["corpus"]) - set(paths)) if last else 0)
        questions = _questions(project, summary.skipped)
        notes = _Notes(project, list(patterns), list(paths))
        stamps = {name: stamp_of(paths[name]) or [0] for name in notes.unscanned(set(questions))}
        names, total = {paths[name]: name for name in stamps}, sum(stamp[0] for stamp in stamps.values())
        notes.save()
        if not stamps:
            return summary
        keys = list(questions)
        index, targets = build_index(list(questions.values()))
        sought = recognizable(targets)
        texts = store.put(pa.table({"text": keys, "is_sought": [n in sought for n in range(len(keys))]}))
        sizes = {path: stamps[name][0] for path, name in names.items()}
        progress(0, total)
        with closing(notes), closing(scan_files(index, sizes, workers or usable_cores())) as results:
            for path, found in results:
                name = names[path]
                if isinstance(found, KorbenchError):
                    summary.unreadable.append(str(found))
                elif stamp_of(path) != stamps[name]:
                    summary.unreadable.append(f"{path} changed while it was being read. Run again.")
                else:
                    notes.add(
                        name,
                        FileScan(path=_name_in(project.root, path), stamp=stamps[name], texts=texts),
                        _rows(index, targets, keys, found),
                    )
                    summary.scanned += 1
                summary.scanned_bytes += sizes[path]
                progress(summary.scanned_bytes, total)
    return summary


def corpus_files(project: Project, patterns: Sequence[str]) -> dict[str, Path]:
    """By the name that the tables show. A folder stands for all that is in it, but for hidden files."""
    if not patterns:
        raise KorbenchError("No corpus has been named yet. Name one, as in --corpus 'corpus/**/*.jsonl.gz'.")
    root, files = project.root, dict[str, Path]()
    for pattern in patterns:
        found = files_matching(root, pattern) | _by_name(root, _closed_folders(root, pattern))
        if not found:
            raise KorbenchError(
                f"No file matches {root / Path(pattern).expanduser()}. Check the corpus's glob."
            )
        files |= found
    return dict(sorted(files.items()))


def files_matching(root: Path, pattern: str) -> dict[str, Path]:
    return _by_name(root, (file for path in _matches(pattern, root) for file in _files_in(path)))


def _by_name(root: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """A name may be in cp949, which no table can hold."""
    return {os.fsencode(_name_in(root, path)).decode(errors="backslashreplace"): path for path in paths}


def _closed_folders(root: Path, pattern: str) -> Iterator[Path]:
    """Those that a glob passes over in silence. They stand among the files, as ones that cannot be read."""
    plain = Path(pattern).expanduser()
    for part in (plain, *plain.parents):
        needed = os.X_OK | os.R_OK * glob.has_magic(part.name)
        folders = filter(os.path.isdir, _matches(str(part.parent), root))
        yield from (folder for folder in folders if not os.access(folder, needed))


def from_root(root: Path, pattern: str) -> str:
    """A glob from the working folder, as the project keeps it. One that finds nothing there is kept."""
    here, plain = Path.cwd(), Path(pattern).expanduser()
    if here == root or plain.is_absolute() or not _matches(pattern, here):
        return _name_in(root, plain) if pattern else pattern
    if (here / plain).exists():
        return _name_in(root, Path(os.path.normpath(here / plain)))
    return str(glob.escape(_name_in(root, here)) / plain)


def _matches(pattern: str, start: Path) -> list[Path]:
    plain = Path(pattern).expanduser()
    is_there = os.path.exists(start / plain)  # noqa: PTH110  Path.exists raises below a closed folder.
    found = [plain] if is_there else glob.glob(str(plain), root_dir=start, recursive=True)  # noqa: PTH207
    return [Path(os.path.normpath(start / path)) for path in found] if pattern else []


def _name_in(root: Path, path: Path) -> str:
    """Relative where it can be, so that the project may move."""
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _files_in(path: Path) -> Iterator[Path]:
    """A broken link or a closed folder is among them, so that it is reported and not passed over."""
    try:
        if not path.is_dir():
            yield from [path] if path.is_file() or path.is_symlink() else []
            return
        parts = [part for part in path.iterdir() if not part.name.startswith(".")]
    except OSError:
        yield path
    else:
        yield from (file for part in parts for file in _files_in(part))


def _matching_code() -> dict[str, str]:
    modules = code_version(modules=("korbench_dagster.overlap",)).modules
    return {
        "the matching code": fingerprint({n: digest for n, digest in modules.items() if ".overlap." in n})
    }


def _questions(project: Project, skipped: dict[str, str]) -> dict[str, "Question"]:
    """Those beyond a `limit` too, since they show which phrases are stock."""
    from korbench_dagster.overlap.index import Question

    planner, questions = Planner(project), {}
    for name, benchmark in project.benchmarks.items():
        if isinstance(curated := planner.benchmark(name), Outdated):
            skipped[name] = curated.reason
            continue
        for item in load_items(project.store, benchmark, curated).selected:
            question = Question(item.question, item.passage or "", item.choices)
            questions[text_key(*question)] = question
    if not questions:
        causes = "".join(f" {name}: {reason.rstrip('.')}." for name, reason in skipped.items())
        raise KorbenchError(f"There are no items to look for.{causes or ' korbench.yaml needs a benchmark.'}")
    return dict(sorted(questions.items()))


def _rows(
    index: "Index", targets: Sequence["Target"], keys: Sequence[str], found: "Sightings"
) -> list[dict[str, Any]]:
    """For each text, the best of its targets."""
    seen = sorted(
        (bool(sighting.found >= index.needed[number]), sighting.found / int(index.size[number]), -number)
        for number, sighting in found.items()
    )
    rows = {
        keys[owner]: found[-number]._asdict()
        | {"text": keys[owner], "part": targets[-number].part, "share": share, "is_contaminated": is_so}
        for is_so, share, number in seen
        for owner in targets[-number].owners
    }
    return list(rows.values())


class _Notes:
    """The stored scans. They are saved now and then, so that a long scan resumes."""

    def __init__(self, project: Project, patterns: list[str], corpus: list[str]) -> None:
        import pyarrow as pa

        self._store, last = project.store, load_scan(project.store)
        self._schema = pa.schema(_FINDING.items())
        earlier: Mapping[str, FileScan] = last.facts["scans"] if last else {}
        scans = {
            n: scan for n, scan in earlier.items() if scan["stamp"] == stamp_of(project.root / scan["path"])
        }
        self._facts = ScanFacts(patterns=patterns, corpus=corpus, scans=scans)
        stored = self._store.get(last.files["findings"]) if last else self._schema.empty_table()
        self._earlier, self._kept, self._new = stored, set(scans), list[Any]()
        self._saved_at = time.monotonic()

    def unscanned(self, texts: set[str]) -> list[str]:
        scans = self._facts["scans"]
        lists = {scan["texts"] for scan in scans.values()}
        enough = {file for file in lists if texts <= set(self._store.get(file)["text"].to_pylist())}
        return [
            name for name in self._facts["corpus"] if name not in scans or scans[name]["texts"] not in enough
        ]

    def add(self, name: str, scan: FileScan, rows: Sequence[dict[str, Any]]) -> None:
        import pyarrow as pa

        self._facts["scans"][name] = scan
        self._kept.discard(name)
        if rows:
            self._new.append(pa.Table.from_pylist([row | {"file": name} for row in rows], self._schema))
        if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        kept = self._earlier.filter(pc.is_in(self._earlier["file"], pa.array(self._kept, pa.string())))
        findings = pa.concat_tables([kept, *self._new]).sort_by(
            [("file", "ascending"), ("text", "ascending")]
        )
        files = {scan["texts"]: scan["texts"] for scan in self._facts["scans"].values()}
        files["findings"] = self._store.put(findings.combine_chunks())
        self._store.save(
            SCAN, Result(_matching_code(), fingerprint([files, self._facts]), files, self._facts)
        )
        self._saved_at = time.monotonic()

    close = save
