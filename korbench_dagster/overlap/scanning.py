"""Searching many files, or one huge one, on every core."""

import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import fields
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.overlap.corpus import Block, blocks_of
from korbench_dagster.overlap.index import Index
from korbench_dagster.overlap.search import Sightings, keep_best, search

WORTH_PROCESSES = 8 * 2**20  # bytes; less is searched before they have started
_shared: list[Index] = []  # in a worker


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def scan_files(
    index: Index, sizes: Mapping[Path, int], workers: int
) -> Generator[tuple[Path, Sightings | KorbenchError]]:
    """Each file as it is finished. One that cannot be read does not stop the others."""
    total = sum(sizes.values())
    if workers == 1 or total < WORTH_PROCESSES:
        yield from ((path, _search_file(path, index)) for path in sizes)
        return
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="korbench-overlap-")))
        for name, array in vars(index).items():
            np.save(folder / name, array)
        context = get_context("spawn")
        leash, held = context.Pipe(duplex=False)
        readers = ThreadPoolExecutor(workers)
        pool = ProcessPoolExecutor(workers, context, _start_worker, (folder, leash))
        # In the reverse order: the workers end at once, even in the middle of a file.
        stack.callback(leash.close)
        stack.callback(readers.shutdown, cancel_futures=True)
        stack.callback(pool.shutdown)
        stack.callback(held.close)
        in_flight = threading.Semaphore(2 * workers)

        def scan(path: Path) -> Sightings | KorbenchError:
            if sizes[path] * 2 * workers > total:
                return _share_out(path, pool, in_flight)
            return pool.submit(_search_file, path).result()

        paths = {readers.submit(scan, path): path for path in sorted(sizes, key=lambda path: -sizes[path])}
        try:
            yield from ((paths.pop(done), done.result()) for done in as_completed(paths))
        except BrokenExecutor:
            raise KorbenchError(
                "A scanning process ended early, perhaps out of memory. Run again with fewer --workers. "
                'In a Python script, make the call under `if __name__ == "__main__":`.'
            ) from None


def _share_out(
    path: Path, pool: ProcessPoolExecutor, in_flight: threading.Semaphore
) -> Sightings | KorbenchError:
    """For a file that would keep one worker busy long after the others."""
    best: Sightings = {}
    pending: deque[Future[Sightings]] = deque()
    try:
        for block in blocks_of(path):
            in_flight.acquire()
            try:
                pending.append(pool.submit(_search_block, block))
            except RuntimeError:  # The pool has ended.
                in_flight.release()
                raise
            pending[-1].add_done_callback(lambda _: in_flight.release())
            while pending and pending[0].done():
                keep_best(best, pending.popleft().result())
    except KorbenchError as error:
        return error
    for future in pending:
        keep_best(best, future.result())
    return best


def _search_file(path: Path, index: Index | None = None) -> Sightings | KorbenchError:
    best: Sightings = {}
    try:
        for block in blocks_of(path):
            keep_best(best, search(index or _shared[0], block))
    except KorbenchError as error:
        return error
    return best


def _search_block(block: Block) -> Sightings:
    return search(_shared[0], block)


def _start_worker(folder: Path, leash: Connection) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            leash.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    arrays = (np.load(folder / f"{field.name}.npy", mmap_mode="r") for field in fields(Index))
    _shared.append(Index(*map(np.asarray, arrays)))
