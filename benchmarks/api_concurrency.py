"""How close the `openai` back end comes to the ideal request rate. Exits 1 below the target.

    python benchmarks/api_concurrency.py

A loopback server in another process takes 200 ms over each reply. With 32 requests at a time the ideal is 160
a second. The clock covers a whole cell, with its lone first request and the writes to the cache.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from korbench_dagster.core.records import Request
from korbench_dagster.models.cache import ResponseCache
from tests.backends.openai.harness import answered, backend_for, job_for, questions
from tests.scripted_server import Call, Reply, ScriptedServer, chat

LATENCY = 0.2
CONCURRENCY = 32
TARGET = 0.85


def serve(parent: Connection) -> None:
    def slowly(_: Call) -> Reply:
        time.sleep(LATENCY)
        return chat("정답은 B입니다.")

    with ScriptedServer(slowly) as server:
        parent.send(server.url)
        parent.recv()


def seconds_for(count: int, url: str, root: Path) -> float:
    backend = backend_for(root, url, concurrency=CONCURRENCY)
    answered(backend, questions(1))  # imports the SDK, which a process does once
    requests = [
        Request(item_id=f"s/{n}", prompt=f"{n}. {'다음 물음에 답하시오. ' * 30}") for n in range(count)
    ]
    stored = 0
    started = time.perf_counter()
    with closing(ResponseCache(root / "cache")) as cache:
        for index, response in backend.answer(requests, job_for()):
            cache.add(backend.request_key(requests[index]), response)
            stored += response.status == "ok"
    if stored != count:
        sys.exit(f"Only {stored} of {count} requests were answered.")
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=1600)
    count = parser.parse_args().requests
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        rate = count / seconds_for(count, ours.recv(), Path(scratch))
    ideal = CONCURRENCY / LATENCY
    print(
        f"{count} requests, {CONCURRENCY} at a time, {LATENCY * 1000:.0f} ms each: {rate:.1f} a second, "
        f"{rate / ideal:.1%} of the ideal {ideal:.0f} (target {TARGET:.0%})"
    )
    return int(rate / ideal < TARGET)


if __name__ == "__main__":
    sys.exit(main())
