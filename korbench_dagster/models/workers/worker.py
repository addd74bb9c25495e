"""A worker's process: it holds one model, and answers orders into the cache."""

import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.backends.local.devices import Lease, visible_gpus
from korbench_dagster.core.errors import KorbenchError, explain
from korbench_dagster.models.answering import answer_into, find_cached
from korbench_dagster.models.cache import ResponseCache
from korbench_dagster.models.keys import cache_name
from korbench_dagster.models.workers.mail import ALIVE, BACKEND, Mailbox, Order, lives_in, pause

_IDLE_SECONDS = 600  # Then its GPUs are given back. The run starts another worker if it needs one.
_ABANDONED_SECONDS = 300


def work_in_job(folder: Path) -> None:
    # submitit would ignore SIGTERM, and requeue at its own signal. All is cached, and the run resubmits.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    is_done = threading.Event()
    watch = threading.Thread(target=_end_when_abandoned, args=(folder, is_done), daemon=True)
    watch.start()
    mail = work(folder, takes_lease=False)
    # The run removes the folder once it has heard. The watch would take that for the run's death.
    is_done.set()
    watch.join()
    _leave(mail)
    os._exit(0)  # before submitit writes a result into a folder that may be gone


def work(folder: Path, *, takes_lease: bool) -> Mailbox:
    mail = Mailbox(folder, max(lives_in(folder), default=-1) + 1)
    threading.Thread(target=_keep_synced, args=(mail,), daemon=True).start()
    kind, *arguments = pickle.loads((folder / BACKEND).read_bytes())
    backend: Backend[Any] = kind(*arguments)
    lease = _lease_gpus(backend, mail) if takes_lease else None
    # The GPUs that it sees are its own by now, so the back end's lease is a formality.
    with tempfile.TemporaryDirectory(prefix="korbench-") as private, closing(backend):
        os.environ["KORBENCH_DEVICE_LOCKS"] = private
        mail.report("ready", socket.gethostname())
        while order := _next_order(mail):
            mail.report("done", *_fill(order, backend, mail))
    if lease:
        lease.release()
    return mail


def _leave(mail: Mailbox) -> None:
    mail.report("leaving")
    mail.sync()


def _lease_gpus(backend: Backend[Any], mail: Mailbox) -> Lease | None:
    """Before it is given work, which would otherwise wait for a GPU that an idle copy holds."""
    needs, present = backend.needs(), visible_gpus()
    if not needs.gpus or needs.gpus > len(present):
        return None
    lease = Lease(present, needs.gpus, partial(mail.report, "log"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(f"GPU-{present[index]}" for index in lease.indices)
    return lease


def _next_order(mail: Mailbox) -> Order | None:
    mail.sync()
    since = time.monotonic()
    while (idle := time.monotonic() - since) < _IDLE_SECONDS:
        if mail.has_order():
            return mail.take()
        time.sleep(pause(idle))
    return None


def _fill(order: Order, backend: Backend[Any], mail: Mailbox) -> tuple[str | None, bool]:
    """Returns why it could not, and whether the log says more."""
    job = Job(**order.job, log=partial(mail.report, "log"), mark=partial(mail.report, "mark"))
    kind = next(iter(order.wanted.values())).kind
    try:
        if unseen := next((path for path in order.paths if not path.exists()), None):
            raise KorbenchError(
                f"{socket.gethostname()} cannot see {unseen}. Unless it was just deleted, keep models, and "
                "$HF_HOME for those from the Hub, on a file system that the nodes share."
            )
        if cache_name(backend, kind) != order.cache.name:
            raise KorbenchError(f"{backend.name} changed while it was waiting to be loaded. Run again.")
        with closing(ResponseCache(order.cache)) as cache:
            # A worker that was killed may have cached more than it reported.
            known = find_cached(cache, backend, kind, order.wanted)
            for key, response in known.items():
                mail.report("response", key, response)
            if rest := {key: request for key, request in order.wanted.items() if key not in known}:
                for key, response in answer_into(cache, backend, rest, job):
                    mail.report("response", key, response)
    except (KorbenchError, OSError) as error:
        return explain(error), False
    except Exception as error:
        traceback.print_exc()
        return explain(error), True
    return None, False


def _keep_synced(mail: Mailbox) -> None:
    while True:
        time.sleep(1)
        with suppress(OSError):  # The next report will meet it too.
            mail.sync()


def _end_when_abandoned(folder: Path, is_done: threading.Event) -> None:
    """For when the run's whole machine has died. Both times are by the file server's clock."""
    while True:
        try:
            (folder / "now").touch()
            with (folder / ALIVE).open("rb") as alive, (folder / "now").open("rb") as now:
                silence = os.fstat(now.fileno()).st_mtime - os.fstat(alive.fileno()).st_mtime
        except FileNotFoundError:
            break
        except OSError:  # The file server may come back.
            silence = 0
        if silence > _ABANDONED_SECONDS:
            break
        if is_done.wait(5):
            return
    print("The run that submitted this job is gone.", flush=True)
    os._exit(1)


if __name__ == "__main__":
    _leave(work(Path(sys.argv[1]), takes_lease=True))
