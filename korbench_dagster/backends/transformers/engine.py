"""Token-level inference on a loaded model: picks the fastest path that is right, and survives low memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from korbench_dagster.backends.transformers import (
    batches,
    cpu_kernels,
    paged_batches,
    scorers,
    verification,
)
from korbench_dagster.backends.transformers.attention import UnsupportedModelError, why_unsupported
from korbench_dagster.backends.transformers.budget import size_budget
from korbench_dagster.backends.transformers.generation import Decoding, Generated, Prompt, Reply, generate
from korbench_dagster.backends.transformers.memory import free_memory, is_out_of_memory, keep_freed_memory
from korbench_dagster.backends.transformers.paged_attention import FusedPass
from korbench_dagster.backends.transformers.tree import Span, Tokens
from korbench_dagster.core.errors import KorbenchError

logger = logging.getLogger(__name__)
Task = TypeVar("Task")
Result = TypeVar("Result")
Path = TypeVar("Path", bound=scorers.Scorer | batches.Batch)


class Engine:
    def __init__(
        self,
        model: Any,
        *,
        batch_tokens: int | None = None,
        batch_size: int | None = None,
        held_tokens: int | None = None,
        plain: bool = False,
        is_lent: bool = False,
        log: Callable[[str], None] = logger.info,
    ) -> None:
        self.model = model
        self.log = log
        if not plain and model.device.type == "cpu":
            # State-space and T5 layers read their weights directly, which would unpack them on every call.
            # A lent model's owner keeps the unpacked weights, and the process is theirs to tune.
            cpu_kernels.adopt(model, pack=why_unsupported(model) is None and not is_lent)
            if not is_lent:
                keep_freed_memory()
        self.budget = size_budget(model, batch_tokens, batch_size, held_tokens)
        self._plain = plain
        self._shareable_length = _shareable_length(model.config.get_text_config())

    @cached_property
    def scorer(self) -> scorers.Scorer:
        fast: list[type[scorers.Scorer]] = [
            scorers.TreeScorer,
            scorers.ForkedCacheScorer,
            scorers.SteppedCacheScorer,
        ]
        if self.model.config.is_encoder_decoder:
            fast = [scorers.SharedEncoderScorer]
        elif self._is_on_cuda:
            fast.insert(0, scorers.FusedScorer)
        elif self._suits_compiled:
            fast.insert(0, scorers.CompiledScorer)
        probe = self._probe()
        chosen = self._first_right(
            "Scoring",
            fast,
            scorers.PlainScorer,
            lambda path: verification.scorer_values(path(self.model, self.budget), probe),
        )
        return chosen(self.model, self.budget)

    @cached_property
    def batch_type(self) -> type[batches.Batch]:
        fast: list[type[batches.Batch]] = [batches.PaddedBatch, batches.SingleBatch]
        if not self.model.config.is_encoder_decoder:
            fast.insert(0, paged_batches.TreeBatch)
            if self._is_on_cuda:
                fast[:0] = [paged_batches.CapturedBatch, paged_batches.FusedBatch]
            elif self._suits_compiled:
                fast.insert(0, paged_batches.CompiledBatch)
        probe = self._probe()
        return self._first_right(
            "Generation",
            fast,
            batches.PlainBatch,
            lambda path: verification.batch_values(path, self.model, self.budget, probe),
        )

    def _probe(self) -> list[Tokens]:
        """For fused attention, it is long enough for its rows to share a whole page."""
        model = self.model
        may_fuse = self._is_on_cuda and not (why_unsupported(model) or FusedPass.why_unusable(model))
        is_long = may_fuse and self._shareable_length > 1024
        return verification.probe_sequences(model, FusedPass.page_size if is_long else 0)

    @property
    def _is_on_cuda(self) -> bool:
        return bool(self.model.device.type == "cuda")

    @property
    def _suits_compiled(self) -> bool:
        is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
        return is_x86 and self.model.device.type == "cpu" and self.model.dtype == torch.float32

    @torch.inference_mode()
    def score(self, spans: Sequence[Span]) -> Iterator[tuple[int, float, str]]:
        """Yields each span's index, its log-likelihood and the path that ran."""
        self._check_vocabulary(span.tokens for span in spans)
        short, long = self._by_length([len(span.tokens) for span in spans])
        for indices, scorer in ((short, self.scorer), (long, scorers.PlainScorer(self.model, self.budget))):
            for index, values in self._surviving(scorer.score, spans, indices):
                yield index, float(values.sum()), scorer.name

    @torch.inference_mode()
    def generate(self, prompts: Sequence[Prompt], decoding: Decoding) -> Iterator[tuple[int, Generated, str]]:
        """Yields each prompt's index, its result and the path that ran. Neighbours should share prefixes."""
        self._check_vocabulary(prompt.tokens for prompt in prompts)
        short, long = self._by_length([len(prompt.tokens) + prompt.max_tokens for prompt in prompts])
        alone = self.batch_type if self.batch_type.is_single else batches.SingleBatch
        replies = [Reply(prompt) for prompt in prompts]
        for indices, path in ((short, self.batch_type), (long, alone)):
            for index, result in self._surviving(partial(self._generate, path, decoding), replies, indices):
                yield index, result, path.name

    def _generate(
        self, path: type[batches.Batch], decoding: Decoding, replies: Sequence[Reply]
    ) -> Iterator[tuple[int, Generated]]:
        if self.model.config.is_encoder_decoder:
            # Its reply is no continuation of its prompt, so after running out of memory it starts again.
            replies = [Reply(reply.prompt) for reply in replies]
        extents = [batches.Extent(reply.length, reply.room) for reply in replies]
        yield from generate(path(self.model, self.budget, extents), replies, decoding)

    def _check_vocabulary(self, sequences: Iterable[Tokens]) -> None:
        """On CUDA an unknown token would end the process with a device-side assertion."""
        size = len(self.model.get_input_embeddings().weight)
        if (highest := max((tokens.max(initial=0) for tokens in sequences), default=0)) >= size:
            raise KorbenchError(
                f"The tokenizer gave token {highest}, but the model knows only {size}, so it belongs to "
                "another model. Set `tokenizer` to the one that these weights were trained with."
            )

    def _by_length(self, lengths: list[int]) -> tuple[list[int], list[int]]:
        short = [index for index, length in enumerate(lengths) if length <= self._shareable_length]
        if len(short) < len(lengths) and not self._plain:
            self.log(
                f"{len(lengths) - len(short)} sequences take a slower path, one at a time, because beyond "
                f"{self._shareable_length} tokens this model's positions depend on the rest of the batch."
            )
        return short, sorted(set(range(len(lengths))) - set(short))

    def _surviving(
        self,
        run: Callable[[Sequence[Task]], Iterator[tuple[int, Result]]],
        tasks: Sequence[Task],
        indices: list[int],
    ) -> Iterator[tuple[int, Result]]:
        """Runs the tasks, and after running out of memory goes on with the rest on a smaller budget."""
        before = vars(self.budget).copy()
        while indices:
            finished = set()
            try:
                for place, result in run([tasks[index] for index in indices]):
                    finished.add(place)
                    yield indices[place], result
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, where the traceback no longer holds the failed pass's tensors.
            indices = [index for place, index in enumerate(indices) if place not in finished]
            if "scorer" in vars(self):
                self.scorer.forget()
            free_memory()
            if not self.budget.shrink():
                vars(self.budget).update(before)  # Or this item would slow every later cell to a crawl.
                raise KorbenchError(
                    "The model ran out of memory on a single item, even with the smallest batch. "
                    "Set a smaller `max_length` or `dtype`, or `device_map: auto`. Finished items are kept."
                )
            self.log(f"Out of memory. Going on with {self.budget.tokens} tokens per pass.")

    def _first_right(
        self,
        work: str,
        fast: list[type[Path]],
        plain: type[Path],
        values_of: Callable[[type[Path]], verification.Values],
    ) -> type[Path]:
        if self._plain:
            return plain
        with torch.inference_mode():
            # Through `_surviving`, since memory can run out here as anywhere else.
            ((_, reference),) = self._surviving(lambda _: enumerate([values_of(plain)]), [plain], [0])
            chosen, reasons = plain, []
            for path in fast:
                try:
                    if verification.agrees(values_of(path), reference, self.model.dtype):
                        chosen = path
                        break
                    reasons.append(f"its answers were wrong with {path.title}")
                except UnsupportedModelError as error:
                    reasons.append(str(error))
                except Exception as error:  # However an unknown architecture objects, a slower path remains.
                    reasons.append(f"it failed with {path.title} ({' '.join(str(error).split())[:160]})")
        if reasons:
            self.log(
                f"{work} takes a slower path, {chosen.title}, because {'; '.join(dict.fromkeys(reasons))}."
            )
        return chosen


def _shareable_length(config: Any) -> float:
    """Beyond this length some rotary embeddings depend on the longest sequence in the pass."""
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [float("inf")]
    for parameters in (rope, *(value for value in rope.values() if isinstance(value, dict))):
        if parameters.get("rope_type") == "longrope":
            limits.append(parameters.get("original_max_position_embeddings") or 0)
        elif parameters.get("rope_type") == "dynamic":
            limits.append(config.max_position_embeddings)
    return min(limits)
