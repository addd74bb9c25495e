"""`korbench overlap` with 35,000 items, against parsing the corpus alone. Exits 1 if it misses a target.

    python benchmarks/overlap.py [--megabytes 200] [--gzip]

It scans JSON Lines of that size and of ten times that size. Parsing alone is `json.loads` on each line, in as
many processes. The scan's clock includes loading the items, building the index and starting the processes.
With the reference folder (docs/development.md), some of the items and documents are real, and the rest are
drawn from the real words. Without it all are made up, and no real text is tried.
"""

import argparse
import csv
import gzip
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from korbench_dagster.overlap.scanning import usable_cores  # noqa: E402

DATA = Path(os.environ.get("KORBENCH_REFERENCE_DIR") or REPOSITORY.parent / "shared") / "data"
ITEMS, PLANTED, FILES = 35_000, 1_000, 8
SLOWEST, MOST_GROWTH = 1 / 3, 1.1
STEMS = ["다음 중 옳지 않은 것을 모두 고른 것은?", "에 대한 설명으로 가장 적절한 것을 고르시오.", ""]
REAL_BENCHMARKS = ("haerae", "kmmlu", "kobalt")


def real_documents() -> list[str]:
    """Korean that has nothing to do with those benchmarks: replies, verdicts, instructions and stories."""

    def texts(value):
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from texts(part)
        elif isinstance(value, str) and len(re.findall("[가-힣]", value)) > 20:
            yield value

    rows = []
    for folder in ("logickor", "komt_bench", "kite", "ifeval_ko", "kobest"):
        for path in sorted(DATA.glob(f"{folder}/**/*.jsonl")):
            rows += [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    for path in sorted([*DATA.glob("hrm8k/*/GSM8K.csv"), *DATA.glob("kobbq/KoBBQ*.tsv")]):
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows += csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
    return list(dict.fromkeys(texts(rows)))


def make_project(root: Path, words: list[str], draw: random.Random) -> list[dict]:
    """Returns its items."""
    from korbench_dagster.pipeline.materialization import materialize
    from korbench_dagster.pipeline.stages import STAGES
    from korbench_dagster.pipeline.work import Work
    from korbench_dagster.project import Cell, Project

    def curate(benchmarks: dict) -> list[dict]:
        (root / "korbench.yaml").write_text(json.dumps({"benchmarks": benchmarks}), "utf-8")
        with closing(Work(Project(root))) as work:
            for name in benchmarks:
                materialize(work, STAGES["raw"], Cell.of_benchmark(name))
            made = [materialize(work, STAGES["curated"], Cell.of_benchmark(name)) for name in benchmarks]
            return [row for own in made for row in work.project.store.get(own.files["items"]).to_pylist()]

    real = {name: {"path": str(DATA / name)} for name in REAL_BENCHMARKS if (DATA / name).exists()}
    with (root / "made.jsonl").open("w", encoding="utf-8") as file:
        for _ in range(ITEMS - len(curate(real))):
            row = {
                "question": f"{' '.join(draw.choices(words, k=draw.randint(10, 60)))} {draw.choice(STEMS)}"
            }
            row |= {label: " ".join(draw.choices(words, k=draw.randint(1, 8))) for label in "ABCD"}
            file.write(json.dumps(row | {"answer": "A"}, ensure_ascii=False) + "\n")
    return curate(real | {"made": {"type": "multiple_choice", "path": "made.jsonl"}})


def disguised(item: dict, draw: random.Random) -> str:
    options = " ".join(f"{label} {text}" for label, text in zip("①②③④⑤⑥⑦⑧⑨⑩", item["choices"], strict=False))
    text = f"{item['passage'] or ''}\n{item['question']}\n{options}"
    return draw.choice(
        [
            text,
            unicodedata.normalize("NFD", text),
            text.replace(" ", ""),
            " ".join(text),
            text.replace(" ", ", "),
        ]
    )


def write_corpus(folder: Path, size: int, documents: list[str], planted: list[str], zipped: bool) -> None:
    def line(text: str) -> bytes:
        return (json.dumps({"source": "web", "text": text}, ensure_ascii=False) + "\n").encode()

    folder.mkdir()
    filler, copies = cycle(list(map(line, documents))), list(map(line, planted))
    for number in range(FILES):
        path = folder / f"part-{number}.jsonl{'.gz' * zipped}"
        with gzip.open(path, "wb", 1) if zipped else path.open("wb") as file:
            own = copies[number::FILES] or [b""]
            for done, copy in enumerate(own, 1):
                file.write(copy)
                while file.tell() < size / FILES * done / len(own):
                    file.write(next(filler))


def parse(path: Path) -> None:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for line in file:
            json.loads(line)["text"]


def scan(root: Path, corpus: str) -> tuple[float, float, float]:
    """In a process of its own: seconds in all, seconds before the reading, and the peak MB while reading."""
    command = [sys.executable, __file__, "--scan", str(root), corpus]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        process, peak = psutil.Process(child.pid), 0
        preparing = float(child.stdout.readline())
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            time.sleep(0.1)
        return float(child.stdout.readline()), preparing, peak / 1e6


def scan_here(root: Path, corpus: str) -> None:
    from korbench_dagster.pipeline.overlap_scan import scan_corpus
    from korbench_dagster.project import Project

    def progress(done: int, total: int) -> None:
        if not done:
            print(time.perf_counter() - started, flush=True)

    project, started = Project(root), time.perf_counter()
    assert not scan_corpus(project, [corpus], progress=progress).unreadable
    print(time.perf_counter() - started)


def flagged(root: Path) -> set[tuple[str, str]]:
    from korbench_dagster.pipeline.overlap_tables import with_overlaps
    from korbench_dagster.pipeline.plan import Planner
    from korbench_dagster.project import Project

    project = Project(root)
    files = [file for (file,) in with_overlaps(Planner(project), []).files.values()]
    rows = [row for file in files for row in project.store.get(file).to_pylist()]
    return {(row["benchmark"], row["item_id"]) for row in rows if row["is_contaminated"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--scan", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.scan:
        scan_here(Path(arguments.scan[0]), arguments.scan[1])
        return 0
    draw, real = random.Random(0), real_documents()
    words = re.findall("[가-힣]+", " ".join(real)) or [
        "".join(chr(0xAC00 + 28 * draw.randrange(399)) for _ in range(draw.randint(1, 4)))
        for _ in range(50_000)
    ]
    documents = real + [" ".join([*draw.choices(words, k=400), draw.choice(STEMS)]) for _ in range(4000)]
    draw.shuffle(documents)
    with tempfile.TemporaryDirectory() as folder:
        root, peaks, is_met = Path(folder), [], True
        items = make_project(root, words, draw)
        genuine = [item for item in items if item["benchmark"] != "made"]
        print(f"{len(items):,} items, of which {len(genuine):,} are real; {usable_cores()} cores")
        if real:
            (root / "real.txt").write_text("\n".join(real), "utf-8")
            scan(root, "real.txt")
            is_met = not (wrong := flagged(root))
            print(f"Flagged in {sum(map(len, real)):,} characters of unrelated real Korean: {len(wrong)}")
        chosen = draw.sample(genuine, min(len(genuine), PLANTED // 2))
        chosen += draw.sample(items[len(genuine) :], PLANTED - len(chosen))
        for megabytes in (arguments.megabytes, arguments.megabytes * 10):
            corpus = root / f"corpus-{megabytes}"
            planted = [disguised(item, draw) for item in chosen]
            write_corpus(corpus, megabytes * 10**6, documents, planted, arguments.gzip)
            os.sync()
            started = time.perf_counter()
            with ProcessPoolExecutor(usable_cores()) as pool:
                list(pool.map(parse, corpus.iterdir()))
            alone = time.perf_counter() - started
            seconds, preparing, peak = scan(root, corpus.name)
            missed = {(item["benchmark"], item["item_id"]) for item in chosen} - flagged(root)
            peaks.append(peak)
            is_met &= not missed
            print(
                f"{megabytes:,} MB: parsed alone in {alone:.1f} s, scanned in {seconds:.1f} s "
                f"({preparing:.1f} s before reading): {alone / seconds:.2f} times as fast, or "
                f"{alone / (seconds - preparing):.2f} while reading. {peak:.0f} MB of memory. "
                f"Found {len(chosen) - len(missed):,} of {len(chosen):,} planted.",
                *sorted(missed),
            )
    return 0 if is_met and alone / seconds >= SLOWEST and peaks[1] <= peaks[0] * MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
