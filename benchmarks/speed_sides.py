"""The two sides of speed.py. Each function runs in a fresh process, so that its peak memory is its own."""

import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Job, Workspace
from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Request

MATRIX_SIZES = (1024, 2048)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    answers: list[Any]  # for each request, its text or its log-likelihoods
    prompts: Sequence[str] = ()
    batch_size: int | None = None
    tokens: int = 0  # generated


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _warm_up(request: Request) -> Request:
    return replace(request, prompt="Hello", shots=(), max_tokens=2)


def time_korbench(
    model: str, threads: int, requests: list[Request], sampling: dict[str, Any] | None = None
) -> Timing:
    import torch

    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        lock = LockFile(state / "lock", state / "guard", persist=False)
        settings = TransformersSettings(
            backend="transformers", model=model, dtype="float32", device="cpu", **(sampling or {})
        )
        backend = TransformersBackend(
            "speed", settings, Workspace(Path.cwd(), state, lock, FileHashes(state / "h"))
        )
        job = Job(benchmark="", shots=0, protocol="label", items={}, knows_item=bool, launch_id="", log=len)
        list(backend.answer([_warm_up(requests[0])], job))
        start = time.perf_counter()
        found = dict(backend.answer(requests, job))
        seconds = time.perf_counter() - start
    responses = [found[index] for index in range(len(requests))]
    if any(response.shots_dropped or response.status == "too_long" for response in responses):
        raise ValueError(f"The prompts do not fit the window of {model}, so the two sides would differ.")
    answers = [response.logprobs or response.text for response in responses]
    prompts, tokens = [r.prompt or "" for r in responses], sum(r.output_tokens or 0 for r in responses)
    return Timing(seconds, _peak_bytes(), answers, prompts, tokens=tokens)


def time_peer(
    model: str,
    threads: int,
    requests: list[Request],
    prompts: Sequence[str],
    batch_sizes: Sequence[int],
    trial_items: int | None,
) -> Timing:
    """`prompts` are the contexts that korbench ran, with the chat template already applied."""
    import torch
    import transformers
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    peer = HFLM(pretrained=model, dtype="float32", device="cpu", batch_size=1)

    def run(pairs: list[tuple[Request, str]], batch_size: int) -> Timing:
        peer.batch_size_per_gpu = batch_size
        start = time.perf_counter()
        if pairs[0][0].continuations:
            asked = [
                Instance("loglikelihood", {}, (text, c), 0) for r, text in pairs for c in r.continuations
            ]
            values = iter(peer.loglikelihood(asked, disable_tqdm=True))
            answers = [[next(values)[0] for _ in request.continuations] for request, _ in pairs]
        else:
            options = {"until": [], "do_sample": False, "max_gen_toks": pairs[0][0].max_tokens}
            if not peer.tokenizer.chat_template:
                options["until"] = list(pairs[0][0].plain_stop)
            asked = [Instance("generate_until", {}, (text, options), 0) for _, text in pairs]
            answers = peer.generate_until(asked, disable_tqdm=True)
        return Timing(time.perf_counter() - start, _peak_bytes(), answers, batch_size=batch_size)

    run([(_warm_up(requests[0]), "Hello")], 1)
    pairs = list(zip(requests, prompts, strict=True))
    trials = [run(pairs[:trial_items], size) for size in batch_sizes]
    best = min(trials, key=lambda trial: trial.seconds)
    if len(best.answers) < len(pairs):
        best = run(pairs, best.batch_size or 1)
    # The first trial is the smallest batch on the fewest items: the least memory that the peer can do with.
    return replace(best, peak_bytes=trials[0].peak_bytes)


def measure_arithmetic(model: str, threads: int, requests: list[Request]) -> tuple[float, dict[str, float]]:
    """The useful operations in these requests, and the rate of each kernel that multiplies matrices here."""
    import numpy as np
    import torch
    import transformers
    from arithmetic import multiply_rate, useful_operations

    from korbench_dagster.backends.transformers import compiled, cpu_kernels, memory
    from korbench_dagster.backends.transformers.tree import Span

    torch.set_num_threads(threads)
    encode = transformers.AutoTokenizer.from_pretrained(model).encode
    with torch.device("meta"):
        shapes = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(model))
    spans = [
        Span(np.array(encode(r.text + c)), len(encode(r.text))) for r in requests for c in r.continuations
    ]
    kernels = {"torch.matmul": torch.matmul}
    if cpu_kernels.suits(torch.zeros(1)):
        memory.keep_freed_memory()
        kernels["oneDNN"] = cpu_kernels.linear
    if compiled.suits(torch.zeros(1)):
        kernels["korbench"] = compiled.linear
    cpu = torch.device("cpu")
    rates = {
        name: multiply_rate(kernel, MATRIX_SIZES, torch.float32, cpu) for name, kernel in kernels.items()
    }
    return useful_operations(shapes, spans), rates
