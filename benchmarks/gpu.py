"""The engine on one GPU: scoring beside a padded batch, and long replies beside transformers' `generate`.

    python benchmarks/gpu.py [--shapes 1b 8b] [--work scoring generation]
    python benchmarks/gpu.py --shapes tiny --device cpu      # only shows that the script works

It needs torch and transformers, and downloads nothing. The 8b shape needs about 48 GB of GPU memory.

Method:
- The models are Llamas with random weights, in bfloat16 on CUDA.
- The tokens are random, in the shape of HAE-RAE's `label` requests: an instruction that all items share, 0 or
  3 fixed shots, a question of 60 to 200 tokens, and five options of three tokens that share the first.
- The padded side sorts the sequences by length, applies the output head only to the last positions, and
  keeps the fastest of several batch sizes. Each side's time is the better of two runs.
- Useful arithmetic counts each distinct prefix token once, against the best rate on large square matrices.
- Generation is greedy: 32 prompts of 128 tokens in one batch, with replies of 10 to 4,000 tokens. Each side
  learns that a reply is over only when it is. The engine's time includes reading prompts and capturing steps.
- The bytes that decoding must read are the weights once a step and each row's own keys and values. They are
  set against the rate of a large copy on the card, counting what it reads and what it writes.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import torch
import transformers
from arithmetic import decoding_bytes, memory_bandwidth, multiply_rate, seconds_for, useful_operations

from korbench_dagster.backends.transformers.engine import Engine
from korbench_dagster.backends.transformers.generation import Decoding, Prompt
from korbench_dagster.backends.transformers.memory import free_memory
from korbench_dagster.backends.transformers.tree import Span

SPEED_TARGET = 5
ARITHMETIC_TARGET = 0.5
GENERATION_TARGET = 3
BANDWIDTH_TARGET = 0.7
PROMPT_LENGTH = 128
BATCH_SIZES = (8, 32, 128)
WORK = ("scoring", "generation")
_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
SHAPES = {
    "tiny": (512, 32, 64, 2, 4, 2),
    "1b": (128256, 2048, 8192, 16, 32, 8),
    "8b": (128256, 4096, 14336, 32, 32, 8),
}


def random_model(shape: str, device: torch.device) -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        **dict(zip(_SIZES, SHAPES[shape], strict=True)), max_position_embeddings=32768, eos_token_id=None
    )
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    with device:
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def haerae_shaped(items: int, shots: int, vocabulary: int) -> list[Span]:
    random = np.random.default_rng(0)

    def draw(count: int) -> Any:
        return random.integers(3, vocabulary, count)

    instruction, (opening, closing, *letters) = draw(28), random.choice(vocabulary, 7, replace=False)
    options = [np.array([opening, letter, closing]) for letter in letters]
    questions = [np.concatenate([instruction, draw(random.integers(60, 201))]) for _ in range(shots + items)]
    examples = [part for question in questions[:shots] for part in (question, options[0])]
    contexts = [np.concatenate([*examples, question]) for question in questions[shots:]]
    return [
        Span(np.concatenate([context, option]), len(context)) for context in contexts for option in options
    ]


@torch.inference_mode()
def padded_scores(model: Any, spans: Sequence[Span], batch_size: int) -> Any:
    """Padding on the right needs no mask, which lets attention use its fastest kernel."""
    order = np.argsort([-len(span.tokens) for span in spans])
    sums = []
    for first in range(0, len(order), batch_size):
        batch = [spans[index] for index in order[first : first + batch_size]]
        padded = np.zeros((len(batch), len(batch[0].tokens)), dtype=np.int64)
        for row, span in zip(padded, batch, strict=True):
            row[: len(span.tokens)] = span.tokens
        tokens = torch.from_numpy(padded).to(model.device)
        places = torch.tensor([range(span.start, len(span.tokens)) for span in batch], device=model.device)
        hidden = model.model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
        logits = model.lm_head(hidden.take_along_dim(places[..., None] - 1, dim=1))
        targets = tokens.gather(1, places)[..., None]
        sums.append(logits.log_softmax(-1, dtype=torch.float32).gather(2, targets).sum((1, 2)))
    return torch.cat(sums).cpu().numpy()[np.argsort(order)]


def compare(engine: Engine, spans: Sequence[Span], peak_rate: float) -> str:
    model, ours, theirs = engine.model, np.zeros(len(spans)), np.zeros(len(spans))

    def run_engine() -> None:
        engine.scorer.forget()
        for index, value, _ in engine.score(spans):
            ours[index] = value

    def run_padded() -> None:
        theirs[:] = padded_scores(model, spans, batch_size)

    seconds = min(seconds_for(run_engine, model.device) for _ in range(2))
    trials = {}
    for batch_size in BATCH_SIZES:
        with suppress(torch.OutOfMemoryError):
            trials[batch_size] = min(seconds_for(run_padded, model.device) for _ in range(2))
    best = min(trials, key=trials.__getitem__)
    share = useful_operations(model, spans) / seconds / peak_rate
    return (
        f"{trials[best] / seconds:.1f} times the padded batch of {best} (target {SPEED_TARGET}), "
        f"{share:.0%} of the multiply rate (target {ARITHMETIC_TARGET:.0%}), {seconds:.2f} s on the "
        f"{engine.scorer.name} path, largest difference {np.abs(ours - theirs).max():.4f}"
    )


def compare_generation(engine: Engine, rows: int, longest: int, bandwidth: float) -> str:
    model, random = engine.model, np.random.default_rng(0)
    tokens = random.integers(3, model.config.vocab_size, (rows, PROMPT_LENGTH))
    lengths = random.permutation(np.linspace(10, longest, rows).astype(int)).tolist()
    inputs = torch.from_numpy(tokens).to(model.device)
    ends = torch.tensor(lengths, device=model.device) + PROMPT_LENGTH
    ours: dict[int, list[int]] = {}
    theirs: list[list[int]] = []

    def run_engine(cap: int) -> None:
        prompts = [
            Prompt(prompt, cap, lambda reply, length=length: len(reply) >= length)
            for prompt, length in zip(tokens, lengths, strict=True)
        ]
        ours.update((i, result.tokens) for i, result, _ in engine.generate(prompts, Decoding(frozenset())))

    def run_generate(cap: int) -> None:
        theirs[:] = model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            do_sample=False,
            max_new_tokens=cap,
            stopping_criteria=[lambda so_far, *_, **__: so_far.shape[1] >= ends],
        )[:, PROMPT_LENGTH:].tolist()

    def time_of(side: Callable[[int], None]) -> float:
        side(4)
        free_memory()
        return seconds_for(lambda: side(longest), model.device)

    seconds, peer_seconds = time_of(run_engine), time_of(run_generate)
    share = decoding_bytes(model, PROMPT_LENGTH, lengths) / seconds / bandwidth
    same = sum(ours[row] == theirs[row][:length] for row, length in enumerate(lengths))
    return (
        f"{peer_seconds / seconds:.1f} times `generate` (target {GENERATION_TARGET}), {share:.0%} of the "
        f"memory bandwidth (target {BANDWIDTH_TARGET:.0%}), {sum(lengths) / seconds:.0f} tokens a second "
        f"with {engine.batch_type.title}, {same} of {rows} replies the same"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["1b", "8b"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--items", type=int, default=176)
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--replies", type=int, default=32)
    parser.add_argument("--longest", type=int, default=4000, help="tokens in the longest reply")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. To try the script itself: --shapes tiny --device cpu")
    if device.type == "cuda":
        name, rate = (
            torch.cuda.get_device_name(),
            multiply_rate(torch.matmul, (4096, 8192), torch.bfloat16, device),
        )
    else:
        name, rate = "CPU", multiply_rate(torch.matmul, (512,), torch.float32, device)
    print(f"{name}, torch {torch.__version__}: matrices multiply at {rate / 1e12:.2f} TFLOP/s")
    bandwidth = memory_bandwidth(2 << 30 if device.type == "cuda" else 8 << 20, device)
    print(f"Memory is copied at {bandwidth / 1e9:.0f} GB/s")
    free_memory()
    for shape in arguments.shapes:
        engine = Engine(random_model(shape, device), log=print)
        for shots in (0, 3) if "scoring" in arguments.work else ():
            spans = haerae_shaped(arguments.items, shots, engine.model.config.vocab_size)
            print(f"{shape}, {shots} shots: {compare(engine, spans, rate)}", flush=True)
        if "generation" in arguments.work:
            figures = compare_generation(engine, arguments.replies, arguments.longest, bandwidth)
            print(f"{shape}, long replies: {figures}", flush=True)
        del engine
        free_memory()


if __name__ == "__main__":
    main()
